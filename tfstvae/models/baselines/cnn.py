"""A plain convolutional network."""

from typing import Any

import keras

from tfstvae.backend import Tensor
from tfstvae.models.baselines.lags import Step
from tfstvae.models.baselines.maps import OnMaps


@keras.saving.register_keras_serializable("tfstvae")
class CNN(OnMaps):
    """`depth` ReLU convolutions of `filters` channels over maps of the lagged values."""

    def __init__(self, *, filters: int = 32, depth: int = 4, **shared: Any) -> None:
        super().__init__(filters=filters, depth=depth, **shared)

    def build_layers(self) -> None:
        self.hidden = [self.convolution() for _ in range(self.depth)]
        self.head = self.output_layer()

    def advance(self, step: Step, state: Any, seed: Tensor | None) -> tuple[Tensor, Any]:
        maps = self.with_city(self.maps(step), step)
        for layer in self.hidden:
            maps = layer(maps)
        return self.domain.site_map.to_series(self.head(maps)), state
