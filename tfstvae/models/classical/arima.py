"""ARIMA and seasonal ARIMA."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tfstvae.models.classical.base import Arrays, Classical, interpolated
from tfstvae.models.classical.recursion import Predictor, Recursion, chained
from tfstvae.models.forecaster import whole_number

Order = tuple[int, int, int]
Stage = tuple[Order, int]
"""An order (p, d, q), and the steps in one of its lags."""
HIGHEST_ORDER = 24


def _order(name: str, order: Any) -> Order:
    if not isinstance(order, list | tuple) or len(order) != 3:
        raise ValueError(f"{name} must be three whole numbers (p, d, q), got {order!r}.")
    p, d, q = (whole_number(name, part, 0) for part in order)
    if d > 2 or max(p, q) > HIGHEST_ORDER:
        raise ValueError(f"{name} allows d up to 2, and p and q up to {HIGHEST_ORDER}, got {order!r}.")
    return p, d, q


def _estimate(series: np.ndarray, stages: Sequence[Stage]) -> np.ndarray:
    """Each stage's AR coefficients, differences included, then its MA ones, by conditional least squares.

    The exact likelihood needs a state as long as the season, and takes minutes a series at 168 steps.
    """
    from scipy.optimize import least_squares
    from scipy.signal import lfilter
    from statsmodels.tsa.statespace.tools import constrain_stationary_univariate

    series = series[np.isnan(series).argmin() :]
    values, scored = interpolated(series), ~np.isnan(series)
    scored[: min(sum((p + d) * lag for (p, d, _), lag in stages), scored.sum() // 2)] = False
    sizes = [size for (p, _, q), _ in stages for size in (p, q)]

    def polynomials(free: np.ndarray) -> list[np.ndarray]:
        parts = np.split(free, np.cumsum(sizes)[:-1])
        found = [np.append(1, -constrain_stationary_univariate(part) if len(part) else []) for part in parts]
        for at, ((_, differences, _), _) in enumerate(stages):
            found[2 * at] = np.convolve(found[2 * at], np.poly([1] * differences))
        return found

    def residuals(free: np.ndarray) -> np.ndarray:
        left, found = values, polynomials(free)
        for ar, ma, (_, lag) in zip(found[::2], found[1::2], stages, strict=True):
            by_season = np.append(left, np.zeros(-len(left) % lag)).reshape(-1, lag)
            left = lfilter(ar, np.append(ma, 0), by_season, axis=0).ravel()[: len(values)]
        return left[scored]

    free = np.zeros(sum(sizes))
    if free.size:
        free = least_squares(residuals, free, ftol=1e-5, max_nfev=30).x
    return np.concatenate([(1 if at % 2 else -1) * found[1:] for at, found in enumerate(polynomials(free))])


@dataclass(kw_only=True, eq=False)
class ARIMA(Classical):
    """ARIMA(p, d, q) for each series, kept stationary and invertible. The order is the thesis's."""

    order: Order = (3, 1, 2)
    season: str = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.order = _order("order", self.order)

    @property
    def stages(self) -> list[Stage]:
        return [(self.order, 1)]

    @property
    def memory(self) -> int:
        return max(200, *(8 * lag for _, lag in self.stages))

    def estimate(self, departures: np.ndarray) -> Arrays:
        size = sum(sum(order) for order, _ in self.stages)
        return {"coefficients": self.each_series(partial(_estimate, stages=self.stages), departures, size)}

    def predictor(self, arrays: Arrays, slots: np.ndarray) -> Predictor:
        rows, recursions = list(arrays["coefficients"]), []
        for (p, d, q), lag in self.stages:
            recursions.append(Recursion(rows[: p + d], rows[p + d : p + d + q], period=lag))
            rows = rows[p + d + q :]
        return chained(recursions, slots)


@dataclass(kw_only=True, eq=False)
class SARIMA(ARIMA):
    """ARIMA(p, d, q) times a seasonal (P, D, Q), whose lags follow the local clock."""

    order: Order = (2, 0, 1)
    seasonal_order: Order = (0, 1, 1)
    season: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.seasonal_order = _order("seasonal_order", self.seasonal_order)

    @property
    def stages(self) -> list[Stage]:
        return [(self.seasonal_order, self.period), (self.order, 1)]
