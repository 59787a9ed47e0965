"""An LSTM over all sites."""

from typing import Any

import keras
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.models.baselines.dense import AllSites
from tfstvae.models.baselines.lags import Step
from tfstvae.models.forecaster import whole_number


@keras.saving.register_keras_serializable("tfstvae")
class LSTM(AllSites):
    """`depth` LSTM layers of `units` over all sites as one vector, trained on `context` frames."""

    own_settings = ("units", "depth", "context")

    def __init__(
        self, *, units: int = 100, depth: int = 2, context: int = 12, lags: int = 3, **shared: Any
    ) -> None:
        super().__init__(units=units, depth=depth, lags=lags, **shared)
        self.context = whole_number("context", context, 2)

    def build_layers(self) -> None:
        self.embed = keras.layers.Dense(self.units)
        self.cells = [keras.layers.LSTMCell(self.units) for _ in range(self.depth)]
        self.head = self.stack(0)

    def default_plan(self) -> tuple[int, int]:
        return 8, super().default_plan()[1] * 2 // 3

    def first_state(self, windows: int) -> Any:
        return [[ops.zeros((windows, self.units))] * 2 for _ in self.cells]

    def advance(self, step: Step, state: Any, seed: Tensor | None) -> tuple[Tensor, Any]:
        hidden, after = self.embed(self.vector(step)), []
        for cell, before in zip(self.cells, state, strict=True):
            hidden, kept = cell(hidden, before)
            after.append(list(kept))
        return self.by_series(self.head(hidden)), after
