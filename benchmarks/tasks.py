"""The four forecasting tasks on which every accuracy figure is measured.

A model learns from the rows before `start`. From each origin it reads the rows before that origin, and
forecasts that row and the nine after it. The data comes from `tfstvae.datasets`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

import tfstvae as tv

HORIZON = 10


@dataclass(frozen=True)
class Task:
    name: str
    test: int
    """The rows of the test span."""
    stride: int
    stations_only: bool = False
    """Whether to score only the cells that are ever above zero. Models still see the whole grid."""
    dropped: int = 0
    """Rows cut off the end of the data."""

    @cached_property
    def data(self) -> xr.DataArray:
        data = tv.datasets.load(self.name)
        return data[: len(data) - self.dropped]

    @property
    def start(self) -> int:
        return len(self.data) - self.test

    @property
    def train(self) -> xr.DataArray:
        return self.data[: self.start]

    @property
    def origins(self) -> np.ndarray:
        return np.arange(self.start, len(self.data) - HORIZON + 1, self.stride)

    @property
    def scored(self) -> xr.DataArray | None:
        return (self.data > 0).any(["time", "variable"]) if self.stations_only else None

    def validation(self) -> Task:
        """The same task one test span earlier, for development: it never sees the test rows."""
        return Task(self.name, self.test, self.stride, self.stations_only, self.dropped + self.test)

    def backtest(self, models: Any, **options: Any) -> Any:
        """`tfstvae.backtest` on this task. The models are unfitted, or fitted on `train`."""
        task = {"test": self.test, "horizon": HORIZON, "stride": self.stride, "where": self.scored}
        return tv.backtest(models, self.data, **(task | options))


TASKS = {
    task.name: task
    for task in (
        Task("bikenyc", test=240, stride=7, stations_only=True),
        Task("melbourne", test=672, stride=13),
        Task("nanjing", test=72, stride=7),
        Task("los_loop", test=404, stride=19),
    )
}
