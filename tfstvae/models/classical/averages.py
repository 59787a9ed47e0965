"""Forecasts that repeat earlier seasons."""

from dataclasses import dataclass

import numpy as np

from tfstvae.models.classical.base import Arrays, Classical
from tfstvae.models.classical.recursion import Predictor, Recursion, chained
from tfstvae.models.forecaster import whole_number


@dataclass(kw_only=True, eq=False)
class HistoricalAverage(Classical):
    """The mean of the values at the same local time in the last `seasons` seasons."""

    seasons: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self.seasons = whole_number("seasons", self.seasons)

    @property
    def memory(self) -> int:
        return self.seasons * self.period

    def predictor(self, arrays: Arrays, slots: np.ndarray) -> Predictor:
        return chained([Recursion([1 / self.seasons] * self.seasons, period=self.period)], slots)


@dataclass(kw_only=True, eq=False)
class SeasonalNaive(Classical):
    """The value at the same local time one season earlier, or two seasons where that is missing."""

    @property
    def memory(self) -> int:
        return 2 * self.period

    def predictor(self, arrays: Arrays, slots: np.ndarray) -> Predictor:
        return chained([Recursion([1], period=self.period)], slots)
