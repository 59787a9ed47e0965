"""The dependence between the errors of one step."""

import keras
import numpy as np
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers import random
from tfstvae.layers.scaling import filled

FACTORS = 8
GAIN = 4.0
"""Loadings are stored this much smaller, so that they reach their size within a short fit."""


class FactorCopula(keras.layers.Layer):
    """Gaussian scores with unit variance, tied by a few factors `z` through loadings `W`:

    score = (W z + noise) / sqrt(1 + |W|^2)
    """

    def __init__(self, series: int) -> None:
        super().__init__(dtype="float32")
        self.loadings = self.add_weight(
            (series, FACTORS), keras.initializers.RandomNormal(0, 0.01), name="loadings"
        )
        self.built = True

    def _parts(self) -> tuple[Tensor, Tensor]:
        loadings = GAIN * self.loadings
        return loadings, 1 + ops.sum(ops.square(loadings), -1)

    def log_density(self, scores: Tensor, mask: Tensor) -> Tensor:
        """The copula's log density at (frame, series) scores, of which only those in `mask` count.

        Woodbury's identity keeps the cost linear in the series.
        """
        loadings, variance = self._parts()
        # A diverged model must reach the check on the loss, and not fail in the factorisation.
        tame = ops.clip(filled(loadings)[0], -1e3, 1e3)
        products = ops.reshape(tame[:, :, None] * tame[:, None], (-1, FACTORS**2))
        precision = ops.reshape(ops.matmul(mask, products), (-1, FACTORS, FACTORS))
        root = ops.cholesky(precision + (1 + 1e-5 * precision) * np.eye(FACTORS, dtype="float32"))
        pull = ops.matmul(scores * ops.sqrt(variance) * mask, loadings)
        explained = ops.square(ops.solve_triangular(root, pull[..., None], lower=True)[..., 0])
        pivots = ops.sum(root * np.eye(FACTORS, dtype="float32"), -1)
        alone = ops.sum(mask * (ops.log(variance) - (variance - 1) * ops.square(scores)), -1)
        return 0.5 * alone + ops.sum(0.5 * explained - ops.log(pivots), -1)

    def sample(self, count: int, seed: Tensor) -> Tensor:
        """(count, series) scores."""
        loadings, variance = self._parts()
        noise = random.normal((count, FACTORS + loadings.shape[0]), seed)
        shared = ops.matmul(noise[:, :FACTORS], ops.transpose(loadings))
        return (shared + noise[:, FACTORS:]) * ops.rsqrt(variance)
