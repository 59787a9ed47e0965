"""Persistence: how far, on earlier days, what was unusual up to this hour carried into each next step.

Like the other regressions it is solved anew for each window, so it has no weights to train.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers.pooling import pool

RIDGE = 0.03
"""The penalty, as a share of each regressor's sum of squares."""
BORROWED = 1.5
"""The weight of the whole city's days in a series' own regression, beside 1 for its own."""


class Persisted(NamedTuple):
    guesses: Tensor
    """(window, series, 2, step): by the city's coefficients, and by the series' own."""
    errors: Tensor
    """(window, series, lag, step): what the city's coefficients leave unexplained on earlier days."""


def _ridge_solve(products: Tensor) -> Tensor:
    """Coefficients from (..., regressor, regressor and target) products, by Gauss-Jordan elimination.

    The penalty makes pivoting needless. A library's solver is slower on thousands of tiny systems, and JAX's
    can hang on them with two cores.
    """
    size = products.shape[-2]
    identity = np.eye(size, products.shape[-1], dtype="float32")
    products += (RIDGE * products + 3e-3) * identity
    for index in range(size):
        one = slice(index, index + 1)
        row = products[..., one, :] / products[..., one, one]
        products -= (products[..., one] - identity[:, one]) * row
    return products[..., size:]


def persist(
    before: Tensor, after: Tensor, today: Tensor, weights: Tensor, neighbours: Tensor, city: Tensor
) -> Persisted:
    """Regress the lags' steps on their own, their neighbours' and the city's recent means.

    Args:
        before: (window, series, lag, span) means of each lag's recent steps, shortest span first.
        after: the (window, series, lag, step) values that followed.
        today: the window's own (window, series, span) means.
        weights: (window, series, 1, lag), adding up to one.
    """
    usual = ops.matmul(weights, after)
    own = ops.concatenate([before, today[:, :, None]], 2) - ops.matmul(weights, before)
    near = ops.mean(ops.take(own[..., :2], neighbours, 1), 2)
    everyone = ops.broadcast_to(pool(own[..., ::2], city)[:, None], ops.shape(own[..., ::2]))
    regressors = ops.concatenate([own, near, everyone], -1)
    earlier = regressors[:, :, :-1]

    table = ops.concatenate([earlier, after - usual], -1)
    # Noisy series count less, and so do wild days.
    squares = ops.mean(ops.square(table), -1)[:, :, None]
    typical = ops.sum(weights * squares, -1, keepdims=True)
    products = ops.matmul(ops.swapaxes(earlier, 2, 3) * (weights / (typical + 0.3 * squares + 1e-5)), table)
    shared = pool(products, city)[:, None]
    by_city = usual + ops.matmul(regressors, _ridge_solve(shared))
    by_series = usual + ops.matmul(regressors[:, :, -1:], _ridge_solve(products + BORROWED * shared))
    return Persisted(ops.concatenate([by_city[:, :, -1:], by_series], 2), after - by_city[:, :, :-1])
