"""Keras layers. The public ones also work inside a model of your own."""

import tfstvae.backend  # noqa: F401  (quiets TensorFlow before Keras loads it)
from tfstvae.layers.cells import ConvGRUCell, ConvLSTMCell
from tfstvae.layers.stochastic import StochasticLayer

__all__ = ["ConvGRUCell", "ConvLSTMCell", "StochasticLayer"]
