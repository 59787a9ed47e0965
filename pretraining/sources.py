"""The cities to pretrain on. BikeNYC, Los-loop and Nanjing are not among them, nor any row that is scored."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from activity import activity, disturbance
from fields import weather
from numpy.random import Generator
from processes import log_uniform, pulses
from roads import speeds

import tfstvae as tv

Draw = Callable[[Generator, int, int, int], np.ndarray]
"""From days, steps a day and sites to (time, site) values that start on a Monday at midnight."""


class Shape(NamedTuple):
    """What a compiled training step is fixed to."""

    per_day: int
    days: int
    sites: int
    whole: bool = False
    signed: bool = False


class Source(NamedTuple):
    share: float
    shape: Shape
    draw: Draw


@cache
def _real(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The (time, site, variable) values that may be learned from, and the rows at which weeks start."""
    data = tv.datasets.load(name)
    data = data.sel(time="2021") if name == "melbourne" else data[: -672 if name == "taxinyc" else -432]
    times, values = data.indexes["time"], data.to_numpy().reshape(len(data), -1, data.shape[-1])
    mondays = np.flatnonzero((times.day_of_week == 0) & (times == times.normalize()))
    return values[:, np.nanmean(values, (0, 2)) > 1], mondays


def excerpt(name: str, whole: bool, random: Generator, days: int, per_day: int, sites: int) -> np.ndarray:
    """Some weeks of some real sites, changed so that they cannot be learned by heart."""
    (values, mondays), rows = _real(name), days * per_day
    chosen = np.resize(random.permutation(values.shape[1]), -(-sites // values.shape[2]))
    seen = ~np.isnan(values[:, :8]).all((1, 2))
    starts = [row for row in mondays if row + rows <= len(seen) and seen[row : row + rows].mean() > 0.72]

    def weeks(chosen: np.ndarray) -> np.ndarray:
        start = random.choice(starts)
        return values[start : start + rows, chosen].reshape(rows, -1)[:, :sites]

    part = weeks(chosen)
    if random.random() < 0.4:
        other = weeks(chosen if random.random() < 0.5 else random.permutation(chosen))
        part = part + np.nan_to_num(other) * random.random()
    part = part * (part / np.nanmean(part) + 0.01) ** random.uniform(-0.2, 0.2)
    if random.random() < 0.6:
        part = part * disturbance(random, days, per_day, sites)
    part = np.roll(part, round(random.normal(0, per_day / 24)), 0)
    if not whole:
        return part * random.lognormal(0, log_uniform(random, 0.005, 0.1), part.shape)
    # Thinning keeps each unit with one chance, as in a quieter city.
    kept = min(1, log_uniform(random, 0.01, 3))
    return random.binomial(np.rint(np.nan_to_num(part)).astype(int), kept) + 0 * part


def with_faults(random: Generator, values: np.ndarray, shape: Shape) -> np.ndarray:
    """Outages at some sites, or at all, left empty or filled in by straight lines."""
    if random.random() < 0.7:
        return values
    rows, sites = values.shape
    out = pulses(random, rows, sites, log_uniform(random, 1, 20) * rows, log_uniform(random, 2, rows / 8)) > 0
    out |= pulses(random, rows, 1, rows, 8) > 0
    values = np.where(out, np.nan, values)
    return values if shape.whole or random.random() < 0.5 else pd.DataFrame(values).interpolate().to_numpy()


_LONG_COUNTS, _LARGE_COUNTS = Shape(24, 112, 48, whole=True), Shape(24, 112, 128, whole=True)
_SHORT_AMOUNTS, _FINE_AMOUNTS = Shape(24, 21, 128), Shape(144, 8, 16)
_counts, _amounts = partial(activity, whole=True), partial(activity, whole=False)
SOURCES = {
    "TaxiNYC": Source(2.2, _LARGE_COUNTS, partial(excerpt, "taxinyc", True)),
    "TaxiNYC as amounts": Source(0.8, _SHORT_AMOUNTS, partial(excerpt, "taxinyc", False)),
    "Melbourne 2021": Source(2.2, _LONG_COUNTS, partial(excerpt, "melbourne", True)),
    "Milan": Source(0.3, _FINE_AMOUNTS, partial(excerpt, "milan", False)),
    "hourly counts": Source(2, _LONG_COUNTS, _counts),
    "hourly counts of many sites": Source(2, _LARGE_COUNTS, _counts),
    "hourly traffic": Source(1.5, _SHORT_AMOUNTS, _amounts),
    "hourly traffic of many sites": Source(2, Shape(24, 21, 256), _amounts),
    "ten-minute traffic": Source(0.5, _FINE_AMOUNTS, _amounts),
    "quarter-hourly counts": Source(1, Shape(96, 28, 32, whole=True), _counts),
    "daily counts": Source(0.7, Shape(1, 500, 32, whole=True), _counts),
    "road speeds": Source(4, Shape(288, 8, 128), speeds),
    "hourly fields": Source(1, _SHORT_AMOUNTS, partial(weather, signed=False)),
    "ten-minute fields": Source(0.4, _FINE_AMOUNTS, partial(weather, signed=False)),
    "signed hourly fields": Source(1.2, Shape(24, 70, 16, signed=True), partial(weather, signed=True)),
    "signed daily fields": Source(0.5, Shape(1, 900, 8, signed=True), partial(weather, signed=True)),
}
