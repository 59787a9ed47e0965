"""Dense layers, and the base of the baselines that read all sites as one vector."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.data.schema import Schema
from tfstvae.layers import random
from tfstvae.models.baselines.autoregressive import Autoregressive
from tfstvae.models.baselines.lags import Step
from tfstvae.models.forecaster import whole_number

MAX_WEIGHTS = 20_000_000


class DenseStack(keras.layers.Layer):
    """`depth` ReLU layers of `units`, each followed by dropout when given a seed, then a linear layer."""

    def __init__(self, outputs: int, units: int, depth: int, dropout: float = 0.0, seed: int = 0) -> None:
        super().__init__(dtype="float32")
        self.rate = dropout
        last, *seeds = np.random.default_rng(seed).integers(2**31, size=depth + 1).tolist()
        self.hidden = [
            keras.layers.Dense(units, "relu", kernel_initializer=keras.initializers.GlorotUniform(own))
            for own in seeds
        ]
        small = keras.initializers.VarianceScaling(0.01, seed=last)
        self.head = keras.layers.Dense(outputs, kernel_initializer=small)

    def build(self, input_shape: Sequence[int | None]) -> None:
        for layer in (*self.hidden, self.head):
            layer.build(input_shape)
            input_shape = (None, layer.units)

    def call(self, inputs: Tensor, seed: Tensor | None = None) -> Tensor:
        for index, layer in enumerate(self.hidden):
            inputs = layer(inputs)
            if seed is not None and self.rate:
                inputs = random.dropout(inputs, self.rate, random.fold(seed, index))
        return self.head(inputs)

    def penalty(self, l1: float, l2: float) -> Tensor:
        """`l1 sum |W| + l2 sum W^2` over the weight matrices."""
        kernels = [layer.kernel for layer in (*self.hidden, self.head)]
        return sum(l1 * ops.sum(ops.abs(kernel)) + l2 * ops.sum(ops.square(kernel)) for kernel in kernels)


class AllSites(Autoregressive):
    """A baseline with `depth` layers of `units`, whose first and last have weights for each series."""

    own_settings: Sequence[str] = ("units", "depth")

    def __init__(self, *, units: int, depth: int, **shared: Any) -> None:
        super().__init__(**shared)
        self.units, self.depth = whole_number("units", units), whole_number("depth", depth)

    def _outer_weights(self, schema: Schema) -> int:
        """At most this many weights read and write the series."""
        covariates = len(schema.covariates) * schema.covariates_by_site
        return schema.series * (self.lags + self.days + self.weeks + covariates + 7) * self.units

    def start(self, schema: Schema, *rows: Any) -> None:
        if (weights := self._outer_weights(schema)) > MAX_WEIGHTS:
            raise ValueError(
                f"{type(self).__name__} would need {weights:,} weights for {schema.series:,} series, over "
                f"the limit of {MAX_WEIGHTS:,}. Use fewer units or lags, or st_ann, whose sites share theirs."
            )
        super().start(schema, *rows)

    def default_plan(self) -> tuple[int, int]:
        return 32, int(np.clip(3e9 / self._outer_weights(self.domain.schema), 300, 3000))

    def stack(self, depth: int, dropout: float = 0.0) -> DenseStack:
        return DenseStack(self.output_count, self.units, depth, dropout, self.seed)

    def vector(self, step: Step) -> Tensor:
        """(window, feature) inputs, scaled so that many series weigh no more than a few."""
        by_series = ops.reshape(ops.concatenate([step.lagged, step.local], -1), (step.city.shape[0], -1))
        return ops.concatenate([by_series * min(1, (64 / by_series.shape[1]) ** 0.5), step.city], -1)

    def by_series(self, outputs: Tensor) -> Tensor:
        return ops.reshape(outputs, (-1, self.domain.series, self.domain.output_kind.size))
