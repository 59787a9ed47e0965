"""Vector autoregression."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfstvae.models.classical.base import Arrays, Classical
from tfstvae.models.classical.elastic_net import damped
from tfstvae.models.classical.recursion import Predictor
from tfstvae.models.forecaster import whole_number

ROWS_PER_COEFFICIENT = 5
SHARED_RANGE = 5.0
"""The most standard deviations of a departure that reach other series: one spike must not upset them all."""


@dataclass(kw_only=True, eq=False)
class VAR(Classical):
    """A VAR(`lags`) by statsmodels on the leading principal components, plus an AR(1) for what they miss.

    With at most `factors` series this is the plain VAR. With more, its size stays linear in the series.
    """

    lags: int = 3
    factors: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        self.lags, self.factors = whole_number("lags", self.lags), whole_number("factors", self.factors)

    @property
    def memory(self) -> int:
        return 24 + self.lags

    def estimate(self, departures: np.ndarray) -> Arrays:
        from sklearn.utils.extmath import randomized_svd
        from statsmodels.tsa.vector_ar import util, var_model

        values = np.nan_to_num(departures)
        limit = SHARED_RANGE * values.std(0)
        shared = values.clip(-limit, limit)
        most = min(self.factors, values.shape[1], len(values) // (ROWS_PER_COEFFICIENT * self.lags))
        _, sizes, loadings = randomized_svd(shared, max(1, most), random_state=self.seed)
        loadings = loadings[sizes > 1e-4 * max(1, sizes[0])]
        if min(most, len(loadings)) < 2:  # A lone factor is left to the AR(1).
            loadings, ar = loadings[:0], np.zeros((self.lags, 0, 0))
        else:
            ar = var_model.VAR(shared @ loadings.T).fit(self.lags, trend="n").coefs
            ar = damped(ar, np.abs(np.linalg.eigvals(util.comp_matrix(ar))).max())
        rest = values - shared @ loadings.T @ loadings
        own = (rest[1:] * rest[:-1]).sum(0) / ((rest**2).sum(0) + 1e-6)
        return {"loadings": loadings, "ar": ar, "own": own, "limit": limit}

    def predictor(self, arrays: Arrays, slots: np.ndarray) -> Predictor:
        loadings, limit = arrays["loadings"], arrays["limit"]
        past = deque([np.zeros(len(loadings), "float32")] * self.lags, self.lags)
        rest: Any = 0.0
        for _ in slots:
            expected = sum(factors @ weights.T for weights, factors in zip(arrays["ar"], past, strict=True))
            value = yield expected @ loadings + arrays["own"] * rest
            past.appendleft(value.clip(-limit, limit) @ loadings.T)
            rest = value - past[0] @ loadings
