"""A book is a DataArray (event, level, variable), oldest event and best level first.

The variables are `VARIABLES`. An empty level has no price and a size of zero.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.data.table import check_size
from tfstvae.models.forecaster import whole_number

DIMS = ("event", "level", "variable")
VARIABLES = ("ask_price", "ask_size", "bid_price", "bid_size")
MOVES = ("down", "flat", "up")
GAP = 100


def as_book(values: np.ndarray, times: Any = None) -> xr.DataArray:
    """Label an (event, level, variable) array."""
    events, levels, _ = values.shape
    coords = {"event": np.arange(events), "level": np.arange(1, levels + 1), "variable": list(VARIABLES)}
    book = xr.DataArray(values, coords, DIMS)
    return book if times is None else book.assign_coords(time=("event", times))


def columns(book: xr.DataArray) -> np.ndarray:
    """The (variable, event, level) values, in the order of `VARIABLES`."""
    labelled = isinstance(book, xr.DataArray) and set(book.dims) == set(DIMS)
    if not labelled or not set(VARIABLES) <= set(book["variable"].to_numpy()) or not book.size:
        raise ValueError("Expected a book with events, as read_levels and read_lobster return it.")
    return book.sel(variable=list(VARIABLES)).transpose("variable", "event", "level").to_numpy()


def moves(book: xr.DataArray, horizon: int = 1) -> pd.Series:
    """How the mid price moves from each event to the one `horizon` later; missing where either has none."""
    ask, _, bid, _ = columns(book)[..., 0]
    mid = pd.Series((ask + bid) / 2, book["event"].to_index())
    change = mid.shift(-whole_number("horizon", horizon)) - mid
    # Two quotes with the same mid price can differ in its last binary digit.
    codes = np.sign(change.mask(change.abs() < 1e-12 * mid.abs(), 0)).fillna(-2).astype(int) + 1
    return pd.Series(pd.Categorical.from_codes(codes, MOVES), mid.index, name="move")


def split(book: xr.DataArray, test: float = 0.25, gap: int = GAP) -> tuple[xr.DataArray, xr.DataArray]:
    """The earlier events, and the last `test` share. The `gap` events between them are in neither.

    Inputs and moves are worked out within a part, so nothing of one reaches the other.
    """
    events = columns(book).shape[1]
    if not isinstance(test, float) or not 0 < test < 1:
        raise ValueError(f"test must be a share between 0 and 1, got {test!r}.")
    start = events - round(events * test)
    if start <= whole_number("gap", gap, 0) or start == events:
        raise ValueError(f"{events} events are too few to hold out {test:.0%} after a gap of {gap}.")
    return book.isel(event=slice(start - gap)), book.isel(event=slice(start, None))


def features(book: xr.DataArray, levels: int, lags: int, units: np.ndarray) -> np.ndarray:
    """(event, feature) inputs from each event and the `lags - 1` before it.

    They are the log depth on both sides and the imbalance at each level, and the spread; then the change
    of each at the latest events. `units` holds a typical size and a typical spread.
    """
    ask, ask_size, bid, bid_size = columns(book)[..., :levels]
    if ask.shape[1] < levels:
        raise ValueError(f"The book has {ask.shape[1]} levels, and the classifier was fitted on {levels}.")
    check_size(len(ask) * (3 * levels + 1) * lags, "The table of inputs")
    ask_size, bid_size = np.nan_to_num([ask_size, bid_size]) / units[0]
    imbalance = (bid_size - ask_size) / np.maximum(bid_size + ask_size, 1e-12)
    spread = np.arcsinh(np.nan_to_num(ask - bid)[:, :1] / units[1])
    now = np.hstack([np.log1p(ask_size), np.log1p(bid_size), imbalance, spread], dtype="float32")
    changes = np.pad(np.diff(now, axis=0), ((lags, 0), (0, 0)))
    return np.hstack([now, *(changes[lags - lag : lags - lag + len(now)] for lag in range(1, lags))])


def typical_units(book: xr.DataArray) -> np.ndarray:
    """The median size and the median spread, of those above zero."""
    ask, ask_size, bid, bid_size = columns(book)
    parts = (np.stack([ask_size, bid_size]), (ask - bid)[:, 0])
    return np.array([np.median(part[part > 0]) if (part > 0).any() else 1.0 for part in parts])


def simulate_book(*, events: int = 5000, levels: int = 3, seed: int = 0) -> xr.DataArray:
    """A simulated book whose mid price tends to move away from the deeper side of the best level.

    With `i` that level's imbalance, the odds of down, flat and up are `exp(-3 i) : 30 : exp(3 i)`.
    """
    rng = np.random.default_rng(seed)
    shape = (2, whole_number("events", events), whole_number("levels", levels))
    ask_size, bid_size = np.ceil(100 * rng.lognormal(size=shape))
    imbalance = ((bid_size - ask_size) / (bid_size + ask_size))[:, 0]
    log_odds = np.stack([-3 * imbalance, np.full(events, np.log(30)), 3 * imbalance], 1)
    ticks = (log_odds + rng.gumbel(size=log_odds.shape)).argmax(1) - 1
    best_bid = 10_000 + (np.cumsum(ticks) - ticks)[:, None]
    ask, bid = (best_bid + 1 + np.arange(levels)) / 100, (best_bid - np.arange(levels)) / 100
    return as_book(np.stack([ask, ask_size, bid, bid_size], -1))
