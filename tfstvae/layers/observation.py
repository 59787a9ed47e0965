"""What the recurrence asks of an observation model."""

from typing import Any

import keras
import numpy as np
from keras import ops

from tfstvae.backend import Batch, Tensor
from tfstvae.layers.domain import Domain


def with_known(hidden: Tensor, notes: Batch, *others: Tensor) -> Tensor:
    """The state's maps beside `others` and those of what is known ahead."""
    known = [notes["known"]] if "known" in notes else []
    known = [ops.broadcast_to(maps, (*hidden.shape[:-1], maps.shape[-1])) for maps in known]
    return ops.concatenate([*others, hidden, *known], -1)


class Observation(keras.layers.Layer):
    """All that touches raw frames: what to expect of one, what it shows, and how likely it is given `z`.

    It passes itself notes through the recurrence: dicts of (window, time, ...) tensors. Three entries
    are the recurrence's to read:

    - `known`: maps that the prior and the posterior read beside the state. Optional.
    - `evidence`: maps of a frame that was seen, for the posterior and the cell.
    - `guess`: a (..., 2 * latent) mean and log scale of `z`, which the posterior corrects. Optional.
    """

    warmup = 0
    """The frames of history that the recurrence filters before it forecasts."""
    history_needed: int
    lead_in = 0
    """The rows that a training window likes to have before it."""

    def __init__(self, domain: Domain, context: int, latent: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.domain, self.context, self.latent = domain, context, latent
        self.built = True

    def training_rows(
        self, origins: np.ndarray, random: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (window, row) rows that windows from `origins` read, and which of them are visible."""
        rows = origins[:, None] + np.arange(self.context)
        return rows, np.ones_like(rows, bool)

    def augment(self, values: np.ndarray, random: np.random.Generator) -> None:
        """Change a training batch's values in place."""

    def read(self, batch: Batch, seed: Tensor, training: bool) -> Batch:
        """Notes on windows whose frames were seen."""
        raise NotImplementedError

    def latent_maps(self, z: Tensor, notes: Batch) -> Tensor:
        """What one step's `z` shows the cell and the likelihood."""
        raise NotImplementedError

    def log_likelihood(self, notes: Batch, hidden: Tensor, maps: Tensor) -> Tensor:
        """`log p(X | z, H)` of each frame, in raw units."""
        raise NotImplementedError

    def expect(self, request: Batch, horizon: Tensor) -> Batch:
        """What all paths of a forecast share: notes by step, without a window axis."""
        raise NotImplementedError

    def first_memory(self, paths: int) -> Batch:
        """What `emit` carries from step to step, before the first."""
        return {}

    def emit(
        self, notes: Batch, hidden: Tensor, maps: Tensor, memory: Batch, seed: Tensor
    ) -> tuple[Tensor, Tensor, Batch]:
        """Sample one frame for each path: its raw (path, series) values, its evidence, and the memory."""
        raise NotImplementedError
