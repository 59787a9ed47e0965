"""The base of the baselines that read sites as maps."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers.convolution import Conv2D
from tfstvae.models.baselines.autoregressive import Autoregressive
from tfstvae.models.baselines.lags import Step
from tfstvae.models.forecaster import whole_number


class OnMaps(Autoregressive):
    """A baseline with `depth` layers of `filters` channels, whose kernels all sites share."""

    own_settings: Sequence[str] = ("filters", "depth", "kernel_size")
    cells_per_batch = 2048
    most_steps = 2000

    def __init__(self, *, filters: int, depth: int, kernel_size: int = 3, **shared: Any) -> None:
        super().__init__(**shared)
        self.filters, self.depth = whole_number("filters", filters), whole_number("depth", depth)
        self.kernel_size = whole_number("kernel_size", kernel_size)

    def default_plan(self) -> tuple[int, int]:
        cells = self.domain.site_map.cells * self.context
        batch_size = int(np.clip(self.cells_per_batch // cells, 2, 32))
        share = min(1, self.cells_per_batch / (batch_size * cells))
        return batch_size, max(300, int(self.most_steps * share))

    @property
    def paths_per_chunk(self) -> int:  # type: ignore[override]
        return 100 if self.domain.site_map.cells <= 2048 else 10

    @property
    def output_channels(self) -> int:
        return self.domain.site_map.variable_count * self.domain.output_kind.size

    def convolution(self, activation: str | None = "relu") -> Conv2D:
        return Conv2D(self.filters, self.kernel_size, activation=activation)

    def output_layer(self, size: int | None = None) -> keras.layers.Dense:
        """A linear layer that starts near zero, and by default gives a cell's outputs."""
        small = keras.initializers.VarianceScaling(0.01)
        return keras.layers.Dense(size or self.output_channels, kernel_initializer=small)

    def maps(self, step: Step, lags: slice = slice(None)) -> Tensor:
        """(window, y, x, channel) maps of some `lags` and of what else is known of each series."""
        return self.domain.site_map.to_grid(ops.concatenate([step.lagged[..., lags], step.local], -1))

    def with_city(self, maps: Tensor, step: Step) -> Tensor:
        city = ops.broadcast_to(step.city[:, None, None], (*maps.shape[:-1], step.city.shape[-1]))
        return ops.concatenate([maps, city], -1)
