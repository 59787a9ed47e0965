"""A distribution given by its quantiles at a few Gaussian scores."""

from typing import Any

import numpy as np
from keras import ops

from tfstvae.backend import Tensor, tfd

_FAR = 1e9


def _stretched(scores: Tensor, xp: Any = ops) -> Tensor:
    """`2 sinh(score / 2)`: the score itself near zero, with heavier tails."""
    grown = xp.exp(scores / 2)
    return grown - 1 / grown


def _inside(values: Tensor, edges: Tensor, xp: Any = ops) -> Tensor:
    """The signed part of the way from zero to `values` that lies between each pair of (..., edge) `edges`."""
    low, high = edges[..., :-1], edges[..., 1:]
    return xp.minimum(xp.maximum(values[..., None], low), high) - xp.minimum(xp.maximum(low, 0), high)


class BentNormal:
    """`loc` plus a broken line of a stretched Gaussian score, with one of `slopes` between two knots.

    The first and last slopes go on past the outer knots. The methods are named as in `tfp`.
    """

    def __init__(self, loc: Tensor, slopes: Tensor, knots: np.ndarray) -> None:
        self.loc, self.slopes, self.normal = loc, slopes, tfd.Normal(0.0, 1.0)
        self.knots = _stretched(knots, np)
        self.edges = np.r_[-_FAR, self.knots[1:-1], _FAR].astype("float32")

    def _offsets(self, stretched: np.ndarray) -> Tensor:
        return ops.matmul(self.slopes, _inside(stretched, self.edges, np).T)

    def at_knots(self) -> Tensor:
        """The (..., knot) quantiles."""
        return self.loc[..., None] + self._offsets(self.knots)

    def quantile(self, level: Tensor) -> Tensor:
        stretched = _stretched(self.normal.quantile(level))
        return self.loc + ops.sum(self.slopes * _inside(stretched, self.edges), -1)

    def _score(self, values: Tensor) -> Tensor:
        stretched = ops.sum(_inside(values - self.loc, self._offsets(self.edges)) / self.slopes, -1)
        return 2 * ops.arcsinh(stretched / 2)

    def cdf(self, values: Tensor) -> Tensor:
        return self.normal.cdf(self._score(values))

    def log_cdf(self, values: Tensor) -> Tensor:
        return self.normal.log_cdf(self._score(values))

    def log_prob(self, values: Tensor) -> Tensor:
        score = self._score(values)
        stretched = _stretched(score)[..., None]
        between = ops.cast((stretched >= self.edges[:-1]) & (stretched < self.edges[1:]), "float32")
        slope = ops.sum(self.slopes * between, -1) * ops.cosh(score / 2)
        return self.normal.log_prob(score) - ops.log(slope + 1e-30)
