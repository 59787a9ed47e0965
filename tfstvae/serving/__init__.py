"""Exports for TF-Serving, a gRPC client, and a small server of the same protocol."""
