"""The thesis's observation model: a frame embedding and a convolutional decoder."""

from typing import Any

import keras
from keras import ops

from tfstvae.backend import Batch, Tensor
from tfstvae.layers import random
from tfstvae.layers.convolution import Conv2D
from tfstvae.layers.domain import Domain
from tfstvae.layers.marginal import Marginal
from tfstvae.layers.observation import Observation, with_known
from tfstvae.layers.scaling import filled

LATENT_MAPS = 4


class PlainFrames(Observation):
    def __init__(
        self, domain: Domain, context: int, latent: int, filters: int, kernel_size: int, **kwargs: Any
    ) -> None:
        super().__init__(domain, context, latent, **kwargs)
        self.warmup = self.history_needed = context

        def convolution(width: int, activation: str | None) -> Conv2D:
            return Conv2D(width, kernel_size, activation=activation, **kwargs)

        self.embed_frame = convolution(filters, "relu")
        outputs = domain.site_map.variable_count * domain.output_kind.size
        self.decoder = [
            convolution(filters, "relu"),
            convolution(filters, "relu"),
            convolution(outputs, None),
        ]
        if latent:
            self.embed_latent = keras.layers.Dense(LATENT_MAPS * domain.site_map.cells, "relu", **kwargs)

    def _evidence(self, values: Tensor) -> Tensor:
        standard, seen = self.domain.scaling.standardise(values)
        maps = self.domain.site_map.to_grid(ops.stack([standard, seen], -1))
        embedded = self.embed_frame(ops.reshape(maps, (-1, *maps.shape[-3:])))
        return ops.reshape(embedded, (*ops.shape(maps)[:-1], embedded.shape[-1]))

    def _known(self, batch: Batch) -> Batch:
        if not self.domain.known_size:
            return {}
        return {
            "known": ops.cast(self.domain.known_maps(batch["covariates"], batch["rows"]), self.compute_dtype)
        }

    def _marginal(self, notes: Batch, hidden: Tensor, maps: Tensor) -> Marginal:
        maps = ops.concatenate([maps, with_known(hidden, notes)], -1)
        leading = ops.shape(maps)[:-3]
        maps = ops.reshape(maps, (-1, *maps.shape[-3:]))
        for convolution in self.decoder:
            maps = convolution(maps)
        outputs = self.domain.site_map.to_series(ops.reshape(maps, (*leading, *maps.shape[1:])))
        return self.domain.output_kind.marginal(outputs, self.domain.scaling.units)

    def read(self, batch: Batch, seed: Tensor, training: bool) -> Batch:
        values, seen = filled(batch["values"])
        mask = seen * self.domain.scaling.varies
        notes = {"evidence": self._evidence(batch["values"]), "values": values, "mask": mask}
        return notes | self._known(batch)

    def latent_maps(self, z: Tensor, notes: Batch) -> Tensor:
        return ops.reshape(self.embed_latent(z), (-1, *self.domain.site_map.grid, LATENT_MAPS))

    def log_likelihood(self, notes: Batch, hidden: Tensor, maps: Tensor) -> Tensor:
        return ops.sum(self._marginal(notes, hidden, maps).log_prob(notes["values"]) * notes["mask"], -1)

    def expect(self, request: Batch, horizon: Tensor) -> Batch:
        rows = request["origin"] + ops.arange(horizon, dtype="int32")
        known = self._known({"covariates": request["covariates"][self.history_needed :], "rows": rows})
        return known | {"rows": rows}

    def emit(
        self, notes: Batch, hidden: Tensor, maps: Tensor, memory: Batch, seed: Tensor
    ) -> tuple[Tensor, Tensor, Batch]:
        scaling = self.domain.scaling
        level = random.uniform((hidden.shape[0], self.domain.series), seed)
        values = self._marginal(notes, hidden, maps).quantile(level)
        # Series that never moved are left out of training, so the network does not read its guesses of them.
        return values, self._evidence(ops.where(scaling.varies > 0, values, scaling.constant.value)), memory
