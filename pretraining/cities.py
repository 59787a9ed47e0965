"""Cities made ready for the outlook, and the windows that are cut from them."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from sources import SOURCES, Shape, with_faults

from tfstvae.backend import Batch, keras
from tfstvae.data.schema import Schema
from tfstvae.layers.anchored_frames import AnchoredFrames
from tfstvae.layers.domain import Domain
from tfstvae.layers.seasons import RECENT
from tfstvae.layers.weighting import Weighting
from tfstvae.models.pretrained import CONTEXT, WIDTH

FITTED_SHARE = 0.7
"""Scaling and neighbours come from this share of the rows, as a forecast's come from the rows before it."""
WEEKS = 12
"""Fewer than a fit reads, to save time. No weight belongs to a lag."""
WEIGHTING = Weighting(focus=0.3, balance=0.5)
"""Milder than a fit's: with endless cities, little can be learned by heart."""


class City(NamedTuple):
    values: np.ndarray
    first_row: np.ndarray
    difficulty: np.ndarray
    """A naive forecast's loss. Dividing by it makes easy and hard cities count alike."""
    own_weights: list[np.ndarray]


class Cuts(NamedTuple):
    """Windows for any city of one shape."""

    rows: np.ndarray
    visible: np.ndarray
    hidden: np.ndarray
    """NaN at the recent steps that `augment` hides, else zero."""

    def batch(self, city: City, windows: int, random: np.random.Generator) -> Batch:
        picks = random.integers(len(self.rows), size=windows)
        rows, visible, hidden = (part[picks] for part in self)
        values = city.values[rows.clip(0, len(city.values) - 1)]
        values[~visible] = np.nan
        values[:, :RECENT] += hidden
        covariates = np.zeros((*rows.shape, 1, 0), "float32")
        return {"values": values, "covariates": covariates, "rows": rows + city.first_row}


@cache
def frames_for(shape: Shape) -> AnchoredFrames:
    """The observation model for cities of `shape`, with its dense layers not yet built."""
    times = pd.date_range(
        "2024-01-01", periods=shape.days * shape.per_day, freq=f"{1440 // shape.per_day}min"
    )
    coords = {"time": times, "site": np.arange(shape.sites).astype(str), "variable": ["value"]}
    schema = Schema.of(xr.DataArray(np.ones((len(times), shape.sites, 1)), coords, tuple(coords)))
    example = np.random.default_rng(0).integers(-9 * shape.signed, 9, (len(times), shape.sites))
    described = Domain.describe(schema, times[0], example + 0.5 * (not shape.whole), "auto", True, None)
    frames = AnchoredFrames(Domain(**described), CONTEXT, 0, WIDTH, WEEKS, WEIGHTING, hindsight=False)
    frames.outlook.embedding.assign(np.zeros(frames.outlook.embedding.shape))
    return frames


def own_weights(frames: AnchoredFrames) -> list[keras.Variable]:
    return [*frames.domain.scaling.weights, *frames.outlook.neighbours.non_trainable_weights]


def draw_city(name: str, random: np.random.Generator) -> City:
    _, shape, draw = SOURCES[name]
    frames, rows, skipped = frames_for(shape), shape.days * shape.per_day, random.integers(7)
    values = draw(random, shape.days + skipped, shape.per_day, shape.sites)[-rows:]
    values = with_faults(random, values, shape).astype("float32")
    lags = (CONTEXT // 2, shape.per_day, 7 * shape.per_day)
    naive = min(np.nanmean(np.abs(values[lag:] - values[:-lag])) for lag in lags if 2 * lag < rows)
    if np.isnan(naive):  # An excerpt that fell into a gap.
        return draw_city(name, random)
    fitted = values[: int(FITTED_SHARE * rows)]
    frames.domain.scaling.adapt(fitted)
    frames.outlook.adapt(fitted)
    difficulty = np.float32(naive / frames.domain.scaling.size.numpy().mean() + 0.05)
    return City(
        values, np.int32(skipped * shape.per_day), difficulty, [w.numpy() for w in own_weights(frames)]
    )


@cache
def cuts_for(shape: Shape, count: int = 4096) -> Cuts:
    """Most start after the fitted rows. The others may read later days, as some of a fit's do."""
    frames, random = frames_for(shape), np.random.default_rng(0)
    length = frames.domain.length
    late = random.integers(FITTED_SHARE * length, length - CONTEXT, 3 * count)
    rows, visible = frames.training_rows(late, random)
    forward = np.flatnonzero(rows[:, frames.seasons.stretch] < rows[:, 0])[: 2 * count // 3]
    early = frames.training_rows(random.integers(RECENT, length - CONTEXT, count - len(forward)), random)
    rows, visible = np.concatenate([rows[forward], early[0]]), np.concatenate([visible[forward], early[1]])
    hidden = np.zeros((count, RECENT, shape.sites), "float32")
    frames.augment(hidden, random)
    return Cuts(rows.astype("int32"), visible & (rows >= 0) & (rows < length), hidden)
