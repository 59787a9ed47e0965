"""Training windows, cut from one (time, series) matrix on demand."""

from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np

from tfstvae.backend import Batch


class Table(NamedTuple):
    """Aligned data. `first_row` is the clock's row for its first stamp."""

    values: np.ndarray
    covariates: np.ndarray
    first_row: int


class Cutter(NamedTuple):
    """How a model cuts a window from an *origin*, the first row that it is scored on."""

    rows: Callable[[np.ndarray, np.random.Generator | None], tuple[np.ndarray, np.ndarray]]
    """Origins to (window, row) rows and their visibility. The generator is None outside training."""
    frames: int
    """The rows, from the origin on, that are scored."""
    lead_in: int = 0
    """The rows that a window should have before its origin."""
    augment: Callable[[np.ndarray, np.random.Generator], None] | None = None
    chances: Callable[[np.ndarray], np.ndarray] | None = None
    """How often training draws each origin; evenly if None."""
    overhang: int = 0
    """The frames of a training window that may lie past the last row, where they count as missing."""


class Windows(keras.utils.PyDataset):
    """Batches of windows whose scored rows lie in `start:stop`. No row from `stop` on is ever read.

    With `steps`, each epoch has that many batches drawn at random. Without, the batches run once through
    at most `most` evenly spaced origins. A batch depends only on the seed, the epoch and its index.
    """

    def __init__(
        self,
        table: Table,
        cutter: Cutter,
        batch_size: int,
        seed: int,
        *,
        start: int = 0,
        stop: int | None = None,
        stride: int = 1,
        steps: int | None = None,
        most: int | None = None,
    ) -> None:
        super().__init__()
        self.table, self.cutter, self.batch_size, self.seed = table, cutter, batch_size, seed
        self.start, self.stride, self.steps, self.most = start, stride, steps, most
        self.epoch = 0
        self.kl_weight: Callable[[int], float] = lambda index: 1.0
        observed = np.concatenate([~np.isnan(part).all(1) for part in np.array_split(table.values, 64)])
        self._observed_before = np.concatenate([[0], np.cumsum(observed)])
        self.reach(len(table.values) if stop is None else stop)

    def reach(self, stop: int) -> None:
        """Use the rows before `stop`."""
        frames, counts = self.cutter.frames, self._observed_before
        origins = np.arange(0, stop - frames + 1 + (self.cutter.overhang if self.steps else 0), self.stride)
        origins = origins[origins >= max(self.start, min(self.cutter.lead_in, (stop - frames) // 2))]
        origins = origins[counts[np.minimum(origins + frames, stop)] > counts[origins]]
        if not len(origins):
            raise ValueError(
                f"The history is too short: it has no window of {frames} rows with a value in it."
            )
        if self.most is not None and len(origins) > self.most:
            origins = origins[np.linspace(0, len(origins) - 1, self.most).round().astype(int)]
        self.stop, self.origins = stop, origins
        self._chances = np.cumsum((self.cutter.chances or np.ones_like)(origins))

    def __len__(self) -> int:
        return self.steps or -(-len(self.origins) // self.batch_size)

    def __getitem__(self, index: int) -> Batch:
        random = np.random.default_rng([self.seed, self.epoch, index])
        weights = np.ones(self.batch_size, "float32")
        if self.steps:
            picks = np.searchsorted(self._chances, random.random(self.batch_size) * self._chances[-1])
        else:
            # The last batch is filled up with windows that do not count, so that all have one shape.
            picks = index * self.batch_size + np.arange(self.batch_size)
            weights, picks = weights * (picks < len(self.origins)), picks % len(self.origins)
        values, covariates, first_row = self.table
        rows, visible = self.cutter.rows(self.origins[picks] + first_row, random if self.steps else None)
        index_in_table = rows - first_row
        inside = index_in_table.clip(0, self.stop - 1)
        windows = values[inside]
        windows[~visible | (inside != index_in_table)] = np.nan
        if self.steps and self.cutter.augment:
            self.cutter.augment(windows, random)
        return {
            "values": windows,
            "covariates": covariates[inside],
            "rows": rows.astype("int32"),
            "seed": random.integers(2**31, size=(self.batch_size, 2), dtype="int32"),
            "weight": weights,
            "kl_weight": np.full(self.batch_size, self.kl_weight(index), "float32"),
        }
