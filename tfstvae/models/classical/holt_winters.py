"""Holt-Winters exponential smoothing."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tfstvae.models.classical.base import Arrays, Classical, fraction, interpolated
from tfstvae.models.classical.recursion import Predictor

RATES = ("smoothing_level", "smoothing_trend", "smoothing_seasonal")


def _estimate(series: np.ndarray, period: int, rates: list[float | None], damping: float) -> np.ndarray:
    from statsmodels.tsa.holtwinters import ExponentialSmoothing

    seasonal = {"seasonal": "add", "seasonal_periods": period, "initial_seasonal": np.zeros(period)}
    start = {"initialization_method": "known", "initial_level": 0.0, "initial_trend": 0.0}
    given = dict(zip(RATES[: 2 + (period > 1)], rates, strict=False))
    with warnings.catch_warnings(action="ignore"):  # The optimiser's best is good enough when it stops early.
        model = ExponentialSmoothing(
            interpolated(series), trend="add", damped_trend=True, **start, **(seasonal if period > 1 else {})
        )
        found = model.fit(**given, damping_trend=damping, use_brute=False).params
    return np.nan_to_num(np.array([found[rate] for rate in RATES], float))


@dataclass(kw_only=True, eq=False)
class HoltWinters(Classical):
    """An additive level, damped trend and season for each series.

    statsmodels fits those of the rates `alpha` (level), `beta` (trend) and `gamma` (season) that are None.
    The thesis fixes them at 0.9, 0.1 and 0.001, with `damping=1`.
    """

    alpha: float | None = None
    beta: float | None = None
    gamma: float | None = None
    damping: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        fraction("damping", self.damping)
        for name in ("alpha", "beta", "gamma"):
            if getattr(self, name) is not None:
                fraction(name, getattr(self, name))

    @property
    def memory(self) -> int:
        return max(200, 4 * self.period)

    def estimate(self, departures: np.ndarray) -> Arrays:
        rates = [self.alpha, self.beta, self.gamma]
        if None not in rates:
            return {"rates": np.array(rates)}
        estimate = partial(_estimate, period=self.period, rates=rates, damping=self.damping)
        return {"rates": self.each_series(estimate, departures, len(RATES))}

    def predictor(self, arrays: Arrays, slots: np.ndarray) -> Predictor:
        alpha, beta, gamma = arrays["rates"]
        level: Any = 0.0
        trend: Any = 0.0
        season: list[Any] = [0.0] * self.period
        for slot in slots % self.period:
            trend = self.damping * trend
            expected = level + trend + season[slot]
            error = (yield expected) - expected
            level = level + trend + alpha * error
            trend = trend + alpha * beta * error
            season[slot] = season[slot] + gamma * error
