"""The local clock and calendar, as tables that a graph can read."""

import math
from typing import Any

import numpy as np
import pandas as pd
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.data.schema import DAY, MONTH, Schema

YEARS = 60
"""The tables reach this far on either side of the first fitted stamp, which keeps seconds in int32."""


def holiday_dates(country: str, years: range) -> list[Any]:
    """The public holidays of `country`, such as "US", or "AU-VIC" with a subdivision."""
    import holidays

    code, _, subdivision = country.upper().partition("-")
    try:
        return sorted(holidays.country_holidays(code, subdiv=subdivision or None, years=years))
    except NotImplementedError as error:
        raise ValueError(
            f"No holidays for {country!r} ({error}). Use a code such as 'US' or 'AU-VIC'."
        ) from error


class Clock:
    """Turns a *row*, the number of steps since `epoch`, into local time.

    Methods that take `xp` run on NumPy as well as on `keras.ops`.
    """

    def __init__(self, schema: Schema, epoch: int, holidays: str | None) -> None:
        self.epoch, self.step = epoch, schema.step_seconds
        self.has_holidays = holidays is not None
        first = pd.Timestamp(epoch, unit="s", tz="UTC").tz_convert(schema.timezone)
        wall = first.tz_localize(None)
        self.first_second = int((wall - wall.normalize()).total_seconds())
        self.first_weekday = wall.day_of_week
        self.changes, self.shifts = np.zeros(0, "int32"), np.zeros(1, "int32")
        if schema.timezone is not None and self.step < DAY:
            self._find_clock_changes(first)
        dates = holiday_dates(holidays, range(wall.year - 5, wall.year + YEARS)) if holidays else []
        self.holidays = np.array([(date - wall.date()).days for date in dates], "int32")

    def _find_clock_changes(self, first: pd.Timestamp) -> None:
        def shift(seconds: np.ndarray) -> np.ndarray:
            stamps = pd.to_datetime(self.epoch + seconds, unit="s")
            wall = stamps.tz_localize("UTC").tz_convert(first.tz).tz_localize(None)
            return (wall - stamps - first.utcoffset()).total_seconds().to_numpy()

        days = np.arange(-365 * YEARS, 365 * YEARS) * DAY
        eves = days[:-1][np.diff(shift(days)) != 0]
        rows = (eves[:, None] // self.step + np.arange(DAY // self.step + 2)).ravel()
        shifts = np.append(shift(days[:1]), shift(rows * self.step))
        changed = np.diff(shifts) != 0
        self.changes = rows[changed].astype("int32")
        self.shifts = np.append(shifts[0], shifts[1:][changed]).astype("int32")

    def row(self, unix_seconds: Tensor) -> Tensor:
        """The nearest row to int64 Unix times. Stamps without a zone count as UTC."""
        return (unix_seconds - self.epoch + self.step // 2) // self.step

    def _shift(self, rows: Tensor, xp: Any) -> Tensor:
        return xp.take(self.shifts, xp.searchsorted(self.changes, rows, side="right"))

    def earlier(self, rows: Tensor, lags: Tensor, xp: Any = ops) -> Tensor:
        """The rows that lie `lags` steps before `rows` on the local clock."""
        plain = rows - lags
        if not len(self.changes):
            return plain
        return plain + (self._shift(rows, xp) - self._shift(plain, xp) + self.step // 2) // self.step

    def _seconds(self, rows: Tensor) -> Tensor:
        seconds = rows * self.step + self.first_second
        return seconds + self._shift(rows, ops) if len(self.changes) else seconds

    def _days(self, rows: Tensor) -> Tensor:
        return self._seconds(rows) // DAY if self.step < DAY else rows * round(self.step / DAY)

    def _day_of_week(self, rows: Tensor) -> Tensor:
        return (self._days(rows) + self.first_weekday) % 7

    def waves(self, rows: Tensor) -> Tensor:
        """Six harmonics of the day, or of the year where a step is a day or longer."""
        if self.step < DAY:
            turns = ops.cast(self._seconds(rows) % DAY, "float32") / DAY
        else:
            turns = ops.cast(rows, "float32") * (self.step / (12 * MONTH))
        speeds = (2 * math.pi * np.repeat([1, 2, 3], 2)).astype("float32")
        return ops.sin(turns[..., None] * speeds + np.tile([0, math.pi / 2], 3).astype("float32"))

    def weekday(self, rows: Tensor) -> Tensor:
        """One-hot, Monday first; all zero where a step is longer than a day."""
        day = self._day_of_week(rows)
        return ops.cast(day[..., None] == np.arange(7, dtype="int32"), "float32") * float(self.step <= DAY)

    def weekend(self, rows: Tensor) -> Tensor:
        return ops.cast(self._day_of_week(rows) >= 5, "float32") * float(self.step <= DAY)

    def holiday(self, rows: Tensor) -> Tensor:
        """The number of public holidays in each row's day or days."""
        days = self._days(rows)
        if not len(self.holidays):
            return ops.zeros_like(days, "float32")
        after = days + max(1, round(self.step / DAY))
        return ops.cast(
            ops.searchsorted(self.holidays, after) - ops.searchsorted(self.holidays, days), "float32"
        )
