"""Forecasts from a training window that slides through a table."""

import copy
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfstvae.bma.average import Average
from tfstvae.bma.mixture import Mixture
from tfstvae.bma.rows import Rows
from tfstvae.models.forecaster import whole_number


class Sliding(NamedTuple):
    forecast: Mixture
    """Of the rows with a full window before them, in the table's order. Its samples are row by row."""
    rows: np.ndarray
    """Their positions in the table."""
    weights: pd.DataFrame
    """A row for each time forecast."""
    model: Average
    """The fit that forecast the last time."""


def _lag(lag: Any, times: pd.Index) -> Any:
    dated = isinstance(times, pd.DatetimeIndex)
    with_unit = isinstance(lag, timedelta | np.timedelta64) or any(map(str.isalpha, str(lag)))
    if dated != with_unit:
        wanted = "a duration such as '2D', as the times are dates" if dated else "a number, as the times are"
        raise ValueError(f"lag must be {wanted}; got {lag!r}.")
    gap = pd.Timedelta(lag) if dated else float(lag)
    if not gap > 0 * gap:
        raise ValueError(f"lag must be above 0, or a forecast would learn from its own answer; got {lag!r}.")
    return gap


def sliding(
    model: Average, members: Any, observations: Any, *, times: Any, window: int, lag: Any, places: Any = None
) -> Sliding:
    """Forecast each time from a fresh fit to the last `window` observed times at least `lag` before it.

    `lag` is how far ahead the members forecast: `"2D"` for dates, or a number. `model` is left as it is.
    """
    table = Rows.of(members, observations, places, times)
    if table.times is None:
        raise ValueError("A sliding window needs the time of each row: pass times.")
    window, gap = whole_number("window", window), _lag(lag, table.times)
    codes, stamps = table.times.factorize(sort=True)
    order = np.argsort(codes, kind="stable")
    rows_at = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    observed = np.unique(codes[~np.isnan(table.observations) & ~np.isnan(table.values).all(1)])
    ends = stamps[observed].searchsorted(stamps - gap, side="right")

    model, fitted_end = copy.copy(model), 0
    parts, positions, weights = [], [], {}
    for code in np.flatnonzero(ends >= window):
        if ends[code] != fitted_end:
            fitted_end = ends[code]
            past = table[np.concatenate([rows_at[c] for c in observed[fitted_end - window : fitted_end]])]
            where = None if past.places is None else past.places.set_axis(past.members.index)
            try:
                model.fit(past.members, past.observations, places=where, times=past.times)
            except ValueError as error:
                raise ValueError(f"In the window for {stamps[code]}: {error}") from error
        rows = rows_at[code][model.covers(table.values[rows_at[code]])]
        if len(rows):
            now = table[rows]
            part = model.predict(now.values, places=now.places, times=now.times)
            parts.append((part.weights, part.means, part.sds))
            positions.append(rows)
            weights[stamps[code]] = model.weights
    if not parts:
        raise ValueError(
            f"No time has {window} observed times at least {lag} before it: the table has {len(observed)}."
        )
    rows = np.concatenate(positions)
    order = np.argsort(rows)
    shares, means, sds = (np.concatenate(arrays)[order] for arrays in zip(*parts, strict=True))
    forecast = Mixture(shares, means, sds, table.members.index[rows[order]], table.members.columns)
    return Sliding(forecast, rows[order], pd.DataFrame(weights).T.rename_axis("time"), model)
