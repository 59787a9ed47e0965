"""DeepST, of Zhang et al. (SIGSPATIAL 2016)."""

from typing import Any

import keras
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.models.baselines.dense import DenseStack
from tfstvae.models.baselines.lags import Step
from tfstvae.models.baselines.maps import OnMaps

CITY_UNITS = 10


@keras.saving.register_keras_serializable("tfstvae")
class DeepST(OnMaps):
    """A convolution each for recent, daily and weekly lags, fused early; the calendar is fused late."""

    def __init__(self, *, filters: int = 32, depth: int = 3, **shared: Any) -> None:
        super().__init__(filters=filters, depth=depth, **shared)

    def build_layers(self) -> None:
        self.branches = [self.convolution() for _ in self.reader.groups]
        self.hidden = [self.convolution() for _ in range(self.depth - 1)]
        self.head = self.output_layer()
        self.external = DenseStack(self.output_count, CITY_UNITS, 1, seed=self.seed)

    def advance(self, step: Step, state: Any, seed: Tensor | None) -> tuple[Tensor, Any]:
        branches = zip(self.branches, self.reader.groups, strict=True)
        maps = sum(branch(self.maps(step, lags)) for branch, lags in branches)
        for layer in self.hidden:
            maps = layer(maps)
        outputs = self.domain.site_map.to_series(self.head(maps))
        return outputs + ops.reshape(self.external(step.city), outputs.shape), state
