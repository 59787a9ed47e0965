"""Anchors by regression: the blend of earlier days, signs allowed, that explains the recent steps.

Attention can only average earlier days. A regression can also go beyond them, as after a holiday, when
each day is further from it than the last. It is solved anew for each window, so it has no weights to train.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers.pooling import with_neighbours

RIDGE = 0.02
"""The penalty, as a share of a lag's mean sum of squares."""
NEIGHBOUR_SHARE = 2.0


def products_of(rows: Tensor) -> Tensor:
    """Each pair of rows' inner product, kept finite: a solver that fails would fail a whole served batch."""
    return ops.nan_to_num(ops.matmul(rows, ops.swapaxes(rows, -2, -1)), posinf=0.0, neginf=0.0)


class Emphasis(NamedTuple):
    """What a regression listens to in the recent steps."""

    centring: float
    """The share of each series' mean that is taken out, to fit shapes rather than levels."""
    memory: float
    """The steps over which a step's weight falls by `e`."""
    tolerance: float
    """The multiple of the mean error past which a value counts as an outlier."""

    def matrix(self, steps: int) -> np.ndarray:
        fading = np.exp(np.arange(-steps, 0) / (2 * self.memory))
        return ((np.eye(steps) - self.centring / steps) * fading).astype("float32")


class Regression:
    """One set of coefficients for all series, of the recent steps on the lags and on `usual` itself.

    Args:
        seasons: the (window, series, lag, stretch) lags. A stretch begins with the recent steps.
        usual: the (window, series, 1, stretch) guess that is corrected.
        recent: (window, series, step) values.
        city: (window, 1, series) weights of the series' errors, which add up to one.
    """

    def __init__(
        self, seasons: Tensor, usual: Tensor, recent: Tensor, city: Tensor, emphasis: Emphasis
    ) -> None:
        _, series, lags, _ = seasons.shape
        steps = recent.shape[-1]
        self._regressors = ops.concatenate([seasons - usual, usual], 2)
        error = recent[:, :, None] - usual[..., :steps]
        table = ops.concatenate([self._regressors[..., :steps], error], 2)
        table = ops.matmul(table, emphasis.matrix(steps))

        size = series * ops.swapaxes(city, 1, 2)[..., None]
        squares = ops.matmul(np.array([[1 / lags] * lags + [0, 1]], "float32"), ops.square(table))
        limit = emphasis.tolerance * ops.mean(size * ops.abs(table[:, :, -1:]), (1, 3), keepdims=True) + 1e-4
        self._table = table * (size * ops.rsqrt(1 + squares * ops.square(size / limit)))

        rows = ops.reshape(ops.swapaxes(self._table, 1, 2), (-1, lags + 2, series * steps))
        products = products_of(rows)
        gram, identity = products[:, :-1, :-1], np.eye(lags + 1, dtype="float32")
        typical = ops.sum((gram * identity)[:, :lags], (1, 2), keepdims=True) / lags
        ridge = (RIDGE + 10 / (series * steps)) * typical + 1e-4 * gram + 1e-6
        self._coefficients = ops.swapaxes(ops.solve(gram + ridge * identity, products[:, :-1, -1:]), 1, 2)
        self.guess = usual + ops.matmul(self._coefficients[:, None], self._regressors)
        """The corrected (window, series, 1, stretch) guess."""

    def local_guess(self, neighbours: Tensor) -> Tensor:
        """`guess`, moved towards the lags that resemble what is left at each series and its neighbours."""
        left = ops.concatenate([-self._coefficients, ops.ones_like(self._coefficients[..., :1])], -1)
        left, lags = ops.matmul(left[:, None], self._table), self._table[:, :, :-2]
        overlap, norms = (
            with_neighbours(ops.sum(lags * other, -1), neighbours, NEIGHBOUR_SHARE) for other in (left, lags)
        )
        # One damped step for each lag alone: a series has too few recent values to solve for them all.
        step = overlap / (3 * norms + 4 * ops.mean(norms, -1, keepdims=True) + 1e-6)
        return self.guess + ops.matmul(step[:, :, None], self._regressors[:, :, :-1])
