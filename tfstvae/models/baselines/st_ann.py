"""ST-ANN, the dense baseline of Zhang, Zheng and Qi (AAAI 2017)."""

from typing import Any

import keras

from tfstvae.backend import Tensor
from tfstvae.models.baselines.dense import DenseStack
from tfstvae.models.baselines.lags import Step
from tfstvae.models.baselines.maps import OnMaps


@keras.saving.register_keras_serializable("tfstvae")
class STANN(OnMaps):
    """One dense network for all sites, on the lagged values of a site and of the eight cells around it."""

    most_steps = 3000

    def __init__(self, *, filters: int = 64, depth: int = 3, lags: int = 8, **shared: Any) -> None:
        super().__init__(filters=filters, depth=depth, lags=lags, **shared)

    def build_layers(self) -> None:
        # A dense layer on each cell's neighbourhood is a convolution.
        self.neighbourhood = self.convolution()
        self.dense = DenseStack(self.output_channels, self.filters, self.depth - 1, seed=self.seed)

    def advance(self, step: Step, state: Any, seed: Tensor | None) -> tuple[Tensor, Any]:
        maps = self.with_city(self.neighbourhood(self.maps(step)), step)
        return self.domain.site_map.to_series(self.dense(maps)), state
