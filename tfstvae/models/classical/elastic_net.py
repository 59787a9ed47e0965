"""Autoregression with an elastic-net penalty."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np

from tfstvae.models.classical.base import Arrays, Classical, fraction
from tfstvae.models.classical.recursion import Predictor, Recursion, chained
from tfstvae.models.forecaster import whole_number

LARGEST_ROOT = 0.999


def damped(coefficients: np.ndarray, radius: float) -> np.ndarray:
    """Autoregressive coefficients, by lag on the first axis, shrunk so that no path explodes."""
    shrink = min(1, LARGEST_ROOT / max(radius, 1e-9)) ** np.arange(1, len(coefficients) + 1)
    return (coefficients.T * shrink).T


def _estimate(series: np.ndarray, lags: int, penalty: float, l1_ratio: float) -> np.ndarray:
    from sklearn import linear_model
    from sklearn.exceptions import ConvergenceWarning

    seen = ~np.isnan(series)
    padded = np.concatenate([np.zeros(lags), np.nan_to_num(series)]) / np.sqrt(np.nanmean(series**2))
    windows = np.lib.stride_tricks.sliding_window_view(padded, lags + 1)[seen, ::-1]
    regression = linear_model.ElasticNet(penalty, l1_ratio=l1_ratio, fit_intercept=False, precompute=True)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        weights = regression.fit(windows[:, 1:], windows[:, 0]).coef_
    return damped(weights, np.abs(np.roots([1, *-weights])).max())


@dataclass(kw_only=True, eq=False)
class ElasticNet(Classical):
    """Each series regressed on its last `lags` values, by scikit-learn, with `penalty` as its alpha."""

    lags: int = 24
    penalty: float = 0.01
    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.lags = whole_number("lags", self.lags)
        fraction("penalty", self.penalty)
        fraction("l1_ratio", self.l1_ratio)

    @property
    def memory(self) -> int:
        return 2 * self.lags

    def estimate(self, departures: np.ndarray) -> Arrays:
        if self.lags > max(len(departures), 24):
            raise ValueError(f"The history is too short for lags={self.lags}.")
        estimate = partial(_estimate, lags=self.lags, penalty=self.penalty, l1_ratio=self.l1_ratio)
        return {"ar": self.each_series(estimate, departures, self.lags)}

    def predictor(self, arrays: Arrays, slots: np.ndarray) -> Predictor:
        return chained([Recursion(list(arrays["ar"]))], slots)
