"""A multilayer perceptron over all sites."""

from typing import Any

import keras

from tfstvae.backend import Tensor
from tfstvae.models.baselines.dense import AllSites
from tfstvae.models.baselines.lags import Step


@keras.saving.register_keras_serializable("tfstvae")
class MLP(AllSites):
    """`depth` ReLU layers of `units` over the lagged values of all sites."""

    def __init__(self, *, units: int = 200, depth: int = 5, **shared: Any) -> None:
        super().__init__(units=units, depth=depth, **shared)

    def build_layers(self) -> None:
        self.dense = self.stack(self.depth)

    def advance(self, step: Step, state: Any, seed: Tensor | None) -> tuple[Tensor, Any]:
        return self.by_series(self.dense(self.vector(step))), state
