"""The ConvLSTM of Shi et al. (2015), with no latent variable."""

from typing import Any

import keras
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers.cells import ConvLSTMCell
from tfstvae.models.baselines.lags import Step
from tfstvae.models.baselines.maps import OnMaps
from tfstvae.models.forecaster import whole_number


@keras.saving.register_keras_serializable("tfstvae")
class ConvLSTM(OnMaps):
    """`depth` ConvLSTM cells of `filters` channels, trained on windows of `context` frames."""

    own_settings = (*OnMaps.own_settings, "context")
    cells_per_batch, most_steps = 3072, 1500

    def __init__(
        self, *, filters: int = 16, depth: int = 1, context: int = 8, lags: int = 3, **shared: Any
    ) -> None:
        super().__init__(filters=filters, depth=depth, lags=lags, **shared)
        self.context = whole_number("context", context, 2)

    def build_layers(self) -> None:
        self.embed = keras.layers.Dense(self.filters)
        self.cells = [ConvLSTMCell(self.filters, self.kernel_size) for _ in range(self.depth)]
        self.head = self.output_layer()

    def first_state(self, windows: int) -> Any:
        return [[ops.zeros((windows, *self.domain.site_map.grid, self.filters))] * 2 for _ in self.cells]

    def advance(self, step: Step, state: Any, seed: Tensor | None) -> tuple[Tensor, Any]:
        hidden, after = self.embed(self.with_city(self.maps(step), step)), []
        for cell, before in zip(self.cells, state, strict=True):
            hidden, kept = cell(hidden, before)
            after.append(kept)
        return self.domain.site_map.to_series(self.head(hidden)), after
