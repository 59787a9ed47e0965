"""Forecasters. Each is imported on demand, through `tfstvae.zoo`."""
