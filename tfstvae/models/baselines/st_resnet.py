"""ST-ResNet, of Zhang, Zheng and Qi (AAAI 2017)."""

from typing import Any

import keras
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.models.baselines.deepst import CITY_UNITS
from tfstvae.models.baselines.dense import DenseStack
from tfstvae.models.baselines.lags import Step
from tfstvae.models.baselines.maps import OnMaps


class Branch(keras.layers.Layer):
    """A convolution, residual units of two more, and an output with a fusion weight for each cell."""

    def __init__(self, model: OnMaps) -> None:
        super().__init__(dtype="float32")
        self.first, self.head = model.convolution(None), model.output_layer()
        self.inner = [model.convolution() for _ in range(model.depth)]
        self.outer = [model.convolution(None) for _ in range(model.depth)]
        self.fusion = self.add_weight(
            (*model.domain.site_map.grid, model.output_channels), "ones", name="fusion"
        )
        self.built = True

    def call(self, maps: Tensor) -> Tensor:
        maps = self.first(maps)
        for inner, outer in zip(self.inner, self.outer, strict=True):
            maps = maps + outer(inner(ops.relu(maps)))
        return self.fusion * self.head(ops.relu(maps))


@keras.saving.register_keras_serializable("tfstvae")
class STResNet(OnMaps):
    """A branch of `depth` residual units each for recent, daily and weekly lags, and one for the calendar."""

    def __init__(self, *, filters: int = 16, depth: int = 2, **shared: Any) -> None:
        super().__init__(filters=filters, depth=depth, **shared)

    def build_layers(self) -> None:
        self.branches = [Branch(self) for _ in self.reader.groups]
        self.external = DenseStack(self.output_count, CITY_UNITS, 1, seed=self.seed)

    def advance(self, step: Step, state: Any, seed: Tensor | None) -> tuple[Tensor, Any]:
        branches = zip(self.branches, self.reader.groups, strict=True)
        outputs = self.domain.site_map.to_series(
            sum(branch(self.maps(step, lags)) for branch, lags in branches)
        )
        return outputs + ops.reshape(self.external(step.city), outputs.shape), state
