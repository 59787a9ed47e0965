"""Rows in any order, with gaps and repeats, to an evenly spaced series."""

import re
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Self

import numpy as np
import pandas as pd

from tfstvae.data.clock import find_zone, localize
from tfstvae.data.records import Records
from tfstvae.data.stamps import parse_text
from tfstvae.data.table import MAX_CELLS

AGGREGATES = ("sum", "mean", "last")
SECOND, DAY = 10**6, 86_400 * 10**6  # In microseconds.
_CALENDAR = {"ms": (1, "MS"), "me": (1, "ME"), "m": (1, "MS"), "month": (1, "MS"), "qs": (3, "MS")}
_CALENDAR |= {"quarter": (3, "MS"), "ys": (12, "MS"), "y": (12, "MS"), "year": (12, "MS")}


@dataclass(frozen=True)
class Step:
    """`count` seconds ("s"), calendar days ("D"), or months between their starts ("MS") or ends ("ME")."""

    count: int
    unit: str

    def __str__(self) -> str:
        for size, unit in ((3600, "h"), (60, "min")):
            if self.unit == "s" and self.count % size == 0:
                return f"{self.count // size}{unit}"
        return f"{self.count}{self.unit}"

    @classmethod
    def parse(cls, step: str | timedelta) -> Self:
        found = re.fullmatch(r"\s*(\d*)\s*([a-z]+)\s*", str(getattr(step, "freqstr", step)), re.IGNORECASE)
        length = step
        if found:
            count, unit = int(found[1] or 1), found[2]
            # To pandas, "m" is a minute and "ms" a millisecond.
            name = re.sub("(?<=...)s$", "", unit.lower())
            if name in _CALENDAR and unit not in ("m", "ms") and count:
                return cls(count * _CALENDAR[name][0], _CALENDAR[name][1])
            length = f"{count}" + {"d": "D", "w": "W", "week": "W", "t": "min"}.get(name, name)
        try:
            seconds = pd.Timedelta(length).total_seconds() if isinstance(length, str | timedelta) else 0
        except ValueError, OverflowError:
            seconds = 0
        if not (seconds >= 1 and seconds % 1 == 0):
            raise ValueError(
                f"step must be whole seconds or more, such as '15min', '1h', '1D' or '1MS': {step!r}."
            )
        return cls(int(seconds) // 86_400, "D") if seconds % 86_400 == 0 else cls(int(seconds), "s")

    @classmethod
    def infer(cls, stamps: pd.DatetimeIndex) -> Self:
        """The commonest distance between distinct, sorted stamps."""
        wall = stamps.tz_localize(None)
        unit = "s"
        if np.unique(wall.asi8 % DAY, return_counts=True)[1].max() > 0.9 * len(wall):
            unit = (
                "MS" if wall.is_month_start.mean() > 0.9 else "ME" if wall.is_month_end.mean() > 0.9 else "D"
            )
        gaps, counts = np.unique(np.diff(cls(1, unit).ticks(stamps)), return_counts=True)
        return cls(max(1, int(gaps[counts.argmax()])) if len(gaps) else 1, unit)

    def ticks(self, stamps: pd.DatetimeIndex) -> np.ndarray:
        """The whole units from a fixed origin to each stamp."""
        if self.unit == "s":
            return stamps.asi8 // SECOND
        return stamps.tz_localize(None).to_numpy().astype(f"datetime64[{self.unit[0]}]").astype("int64")

    def range(self, start: pd.Timestamp, count: int) -> pd.DatetimeIndex:
        return pd.date_range(start, periods=count, freq=str(self), name="time", unit="us")

    def floor(self, stamp: pd.Timestamp) -> pd.Timestamp:
        """The stamp of the resampling bin that holds `stamp`. Bins are counted from its local midnight."""
        day = stamp.normalize()
        if self.unit == "s":
            return stamp - (stamp - day) % pd.Timedelta(seconds=self.count)
        if self.unit == "D":
            return day
        first = day.replace(day=1, month=day.month - (day.month - 1) % min(self.count, 12))
        return first if self.unit == "MS" else first + pd.offsets.MonthEnd(0)


def _check_span(records: Records, stamps: pd.DatetimeIndex, step: Step, width: int) -> None:
    """Refuse a stray date, or a span that would not fit in memory, before anything is allocated."""
    if len(stamps) < 2:
        return
    steps = np.diff(step.ticks(stamps)) / step.count
    gaps = np.diff(stamps.asi8) / DAY
    beyond = np.minimum(np.arange(1, len(stamps)), np.arange(len(gaps), 0, -1))
    stray = (gaps > 180) & (steps > 30) & ((steps > 100 * beyond) | (steps > 20 * (steps.sum() - steps)))
    cells = (steps.sum() + 1) * width
    if not stray.any() and cells <= min(MAX_CELLS, max(10**7, 1000 * records.values.size)):
        return
    at = int(np.argmax(stray if stray.any() else gaps))
    place = records.place_of(stamps[at if 2 * (at + 1) < len(stamps) else at + 1])
    if stray.any():
        raise ValueError(
            f"{place} lies {gaps[at]:,.0f} days from the other rows: correct its date or remove it."
        )
    raise ValueError(
        f"{steps.sum() + 1:,.0f} steps of {step} for {width:,} series are past the limit of {MAX_CELLS:,} "
        f"cells, or of 1,000 for each value in the file. {place} borders the longest gap. "
        "Check the dates and site=, or pass a longer step= with resample=."
    )


def _merge(keys: np.ndarray, values: np.ndarray, how: str) -> pd.DataFrame:
    groups = pd.DataFrame(values, copy=False).groupby(keys, sort=False)
    return groups.sum(min_count=1) if how == "sum" else groups.agg(how)


def _without_repeats(
    records: Records, keys: np.ndarray, duplicates: str | None, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """One row of values for each distinct key."""
    merged = _merge(keys, records.values, duplicates or "last")
    if duplicates is None:
        last = merged.to_numpy()[merged.index.get_indexer(keys)]
        differ = np.abs(last - records.values) > 0
        if differ.any():
            row, column = np.unravel_index(differ.argmax(), differ.shape)
            other = np.flatnonzero((keys == keys[row]) & (records.values[:, column] == last[row, column]))[-1]
            hints = [
                "duplicates='sum', 'mean' or 'last' to merge them",
                *["timezone= if the clock went back"] * (records.stamps.tz is None),
                "site= if another column tells them apart",
            ]
            raise ValueError(
                f"{records.place(int(row))} is repeated in row {records.rows[other]} with another value "
                f"({records.values[row, column]:.10g} and {last[row, column]:.10g}). "
                f"Pass {'; or '.join(hints)}."
            )
    if len(merged) < len(keys):
        how = f"by {duplicates}" if duplicates else "with equal values"
        notes.append(f"merged {len(keys) - len(merged):,} repeated rows {how}")
    return merged.index.to_numpy(), merged.to_numpy()


@dataclass(frozen=True)
class Timeline:
    """The user's choices about time: the keywords of `read` by the same names."""

    timezone: str | None = None
    start: str | pd.Timestamp | None = None
    step: str | timedelta | None = None
    duplicates: str | None = None
    resample: str | None = None

    def __post_init__(self) -> None:
        for name in ("duplicates", "resample"):
            if (how := getattr(self, name)) not in (None, *AGGREGATES):
                example = ", as in step='1h', resample='mean'" * (name == "resample")
                raise ValueError(f"{name} must be 'sum', 'mean' or 'last'{example}; got {how!r}.")
        if self.step is not None:
            Step.parse(self.step)
        elif self.start is not None or self.resample:
            raise ValueError(f"{'resample' if self.resample else 'start'}= needs step=, such as '1h'.")
        if self.start is not None and self.resample:
            raise ValueError("resample= needs a file with stamps, and start= is for one without.")
        if self.timezone is not None:
            find_zone(self.timezone)

    def counted(self, values: np.ndarray, dayfirst: bool | None = None) -> Records:
        """Rows without stamps, a step apart from `start` on."""
        if self.start is None or self.step is None:
            raise ValueError(
                "Found no time stamps. Name their column in time=, or pass start= and step= without one."
            )
        try:
            start = parse_text(pd.Index([str(self.start)]), dayfirst)[0]
        except ValueError as error:
            raise ValueError(f"start={self.start!r} {error}.") from None
        start = self.start if isinstance(self.start, pd.Timestamp) else start
        if self.timezone is not None:
            zone = find_zone(self.timezone)
            start = start.tz_convert(zone) if start.tz else start.tz_localize(zone, ambiguous=True)
        stamps = Step.parse(self.step).range(start, len(values))
        if stamps[0] != start:
            raise ValueError(f"start={self.start!r} is not where a step of {self.step} begins.")
        return Records(stamps, np.arange(len(values)), values, pd.RangeIndex(1, len(values) + 1))

    def _zoned(self, records: Records, notes: list[str]) -> Records:
        stamps = records.stamps.as_unit("us")
        # Spreadsheets and floats miss the second by a hair.
        off = pd.to_timedelta((stamps.asi8 + SECOND // 2) % SECOND - SECOND // 2, "us")
        records = replace(records, stamps=stamps - off if abs(off).max().value <= 5e7 else stamps)
        zoned = stamps.tz is not None
        if self.timezone is None:
            if records.utc or str(stamps.tz) == "UTC":
                notes.append("the stamps are in UTC: pass timezone= for days that follow the local clock")
            return records
        zone = find_zone(self.timezone)
        if zoned or records.utc:
            instants = records.stamps if zoned else records.stamps.tz_localize("UTC")
            return replace(records, stamps=instants.tz_convert(zone))
        return localize(records, zone, merging=self.duplicates is not None, notes=notes)

    def arrange(self, records: Records, notes: list[str]) -> tuple[pd.DatetimeIndex, np.ndarray]:
        """Evenly spaced stamps and their (time, site, column) values; a wide table has one such site."""
        records = self._zoned(records, notes)
        if not len(records.when):
            raise ValueError("There are no rows of data.")
        rank, stamps = records.stamps.factorize(sort=True)
        step = Step.infer(stamps) if self.step is None else Step.parse(self.step)
        sites = 1 if records.sites is None else len(records.sites)
        _check_span(records, stamps, step, sites * records.values.shape[1])
        first = step.floor(stamps[0]) if self.resample else stamps[0]
        slots = (step.ticks(stamps) - step.ticks(pd.DatetimeIndex([first]).as_unit("us"))) // step.count
        times = step.range(first, slots[-1] + 1)
        if not self.resample and (off := times[slots] != stamps).any():
            # Where the first stamp is the odd one, all the others are off.
            stamp = stamps[0 if off[1:].all() and len(off) > 2 else off.argmax()]
            raise ValueError(
                f"{records.place_of(stamp)} is off the step of {step} between most rows. For irregular "
                "stamps, pass step= with resample='mean', 'sum' or 'last'. At a clock change, see timezone=."
            )

        keys = ((rank if self.resample else slots[rank]) * sites)[records.when]
        if records.where is not None:
            keys += records.where
        values = records.values
        if self.resample:
            keys, values = _without_repeats(records, keys, self.duplicates, notes)
            order = np.argsort(keys)
            keys, values = keys[order], values[order]
            merged = _merge(slots[keys // sites] * sites + keys % sites, values, self.resample)
            keys, values = merged.index.to_numpy(), merged.to_numpy()
        else:
            taken = np.zeros(len(times) * sites, bool)
            taken[keys] = True
            if np.count_nonzero(taken) < len(keys):
                keys, values = _without_repeats(records, keys, self.duplicates, notes)
            if len(times) > len(stamps):
                notes.append(f"{len(times) - len(stamps):,} stamps have no row, and are left missing")
        grid = np.full((len(times) * sites, values.shape[1]), np.nan)
        grid[keys] = values
        return times, grid.reshape(len(times), sites, -1)
