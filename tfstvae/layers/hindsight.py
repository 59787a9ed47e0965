"""Hindsight: a forecast's correction by how the same outlook's latest forecasts have turned out.

Across series, their surprises are regressed on the features that they were made from. It is solved anew for
each forecast, so it has no weights to train.
"""

import numpy as np
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers.regression import products_of
from tfstvae.layers.seasons import AMPLE_DAYS

AGES = np.array([2, 5, 10], "int32")
"""How many steps before a forecast the earlier ones start."""
MEMORY = 4
"""The steps over which an outcome's weight falls by `e`."""
REACH = 12
"""The steps ahead that get the whole correction. It fades out over as many again."""
AMPLE_SERIES = 180
"""With this many series in sight, the ridge penalty equals a feature's mean sum of squares."""
CITY_SHARE = 0.15
"""How much counts of the surprise that all series shared. Much of it is weather, and passes."""


def trust_for(days: float, series: int) -> float:
    """The share of the correction that a model takes, by the data that it was fitted on.

    A fit on a few weeks has seen few changes, and mistakes the next one. Few series cannot show how.
    """
    return float(np.interp(days, (AMPLE_DAYS / 2, AMPLE_DAYS), (0.6, 0))) if series >= 100 else 0.0


def _centred(values: Tensor, weights: Tensor) -> Tensor:
    """(window, series, step, ...) values, less their weighted mean over series."""
    total = ops.sum(weights, 1, keepdims=True)
    return values - ops.divide_no_nan(ops.sum(values * weights, 1, keepdims=True), total)


class Hindsight:
    """The lesson of the earlier forecasts, whose windows are the first axis of each argument.

    Args:
        features: (window, series, step, feature).
        surprises, mask: (window, step, series) Gaussian scores, and 1 for those that are known by now.
        trust: the share of the correction to take.
    """

    def __init__(self, features: Tensor, surprises: Tensor, mask: Tensor, trust: float) -> None:
        self._trust = trust
        steps, size = features.shape[2:]
        ages = np.maximum(AGES[:, None] - 1 - np.arange(steps), 0)
        fading = np.exp(-ages / MEMORY, dtype="float32")[:, None, :, None]
        weights = ops.swapaxes(mask, 1, 2)[..., None] * fading
        surprises = ops.swapaxes(surprises, 1, 2)[..., None]
        self._shared = ops.divide_no_nan(ops.sum(weights * surprises), ops.sum(weights))
        table = _centred(ops.concatenate([features, surprises], -1), weights) * ops.sqrt(weights)
        products = products_of(ops.transpose(ops.reshape(table, (-1, size + 1))))
        gram, identity = products[:-1, :-1], np.eye(size, dtype="float32")
        series = ops.maximum(ops.sum(ops.max(mask, (0, 1))), 1)
        ridge = (AMPLE_SERIES / series) ** 2 * ops.sum(gram * identity) / size + 1e-6
        self._coefficients = ops.solve(gram + ridge * identity, products[:-1, -1:])

    def shift(self, features: Tensor, varies: Tensor, skip: Tensor) -> Tensor:
        """The (window, step, series) surprise to expect of a block that starts `skip` steps ahead."""
        by_series = _centred(ops.matmul(features, self._coefficients)[..., 0], varies[None, :, None])
        leads = ops.cast(skip, "float32") + np.arange(1, features.shape[2] + 1, dtype="float32")
        fading = ops.clip(2 - leads / REACH, 0, 1)[:, None]
        return self._trust * fading * ops.swapaxes(by_series + CITY_SHARE * self._shared, 1, 2)
