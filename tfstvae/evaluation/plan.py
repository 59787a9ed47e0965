"""Which rows a backtest forecasts, and from where."""

import math
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import numpy as np
import pandas as pd

from tfstvae.data.schema import DAY, Schema
from tfstvae.models.forecaster import whole_number

Span = int | str | timedelta


def steps_in(name: str, span: Span, schema: Schema) -> int:
    """A number of steps, given as such or as a duration such as "28D"."""
    if isinstance(span, str) and span.strip().lstrip("-").isdecimal():
        span = int(span)
    if not isinstance(span, str | timedelta):
        return whole_number(name, span)
    try:
        steps = round(pd.Timedelta(span).total_seconds() / schema.step_seconds)
    except ValueError:
        raise ValueError(
            f"{name} must be a number of steps or a duration such as 28D, got {span!r}."
        ) from None
    if steps < 1:
        raise ValueError(f"{name}={span!r} is shorter than one step of the data ({schema.step}).")
    return steps


@dataclass(frozen=True)
class Plan:
    times: pd.DatetimeIndex
    start: int
    """The first row of the test span."""
    horizon: int
    stride: int
    steps_per_day: int

    @classmethod
    def of(
        cls, schema: Schema, times: pd.DatetimeIndex, test: Span | None, horizon: Span, stride: Span | None
    ) -> Self:
        steps, day = steps_in("horizon", horizon, schema), schema.seasons[0]
        if test is None:
            most = 28 * day if schema.step_seconds < DAY else len(times)
            test = max(steps, min(len(times) // 5, most))
        rows = steps_in("test", test, schema)
        if rows < steps:
            raise ValueError(f"The test span ({rows} rows) is shorter than the horizon ({steps} steps).")
        if len(times) - rows < 2:
            raise ValueError(
                f"A test span of {rows} rows leaves nothing to fit on: the data has {len(times)}."
            )
        if stride is None:
            # Sharing no factor with the season, the origins fall on every hour and weekday in turn.
            stride = steps
            while math.gcd(stride, math.prod(schema.seasons)) > 1:
                stride += 1
        return cls(times, len(times) - rows, steps, steps_in("stride", stride, schema), day)

    @property
    def origins(self) -> np.ndarray:
        """The first row of each forecast."""
        return np.arange(self.start, len(self.times) - self.horizon + 1, self.stride)

    @property
    def block(self) -> int:
        """How many origins in a row have errors that go together: those that overlap, or share a day."""
        count = len(self.origins)
        together = math.ceil(max(self.horizon, self.steps_per_day) / self.stride)
        return max(1, min(max(together, round(count ** (1 / 3))), count // 2))
