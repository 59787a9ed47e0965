"""Means over series: the whole city's, and those of each series' neighbours."""

import numpy as np
from keras import ops

from tfstvae.backend import Tensor


def pool(values: Tensor, city: Tensor) -> Tensor:
    """The mean of (window, series, ...) values over series, by (window, 1, series) weights."""
    flat = ops.reshape(values, (-1, values.shape[1], int(np.prod(values.shape[2:]))))
    return ops.reshape(ops.matmul(city, flat), (-1, *values.shape[2:]))


def with_neighbours(values: Tensor, neighbours: Tensor, share: float) -> Tensor:
    """(window, series, ...) values, plus `share` of their mean over (series, count) `neighbours`."""
    return values + share * ops.mean(ops.take(values, neighbours, 1), 2)
