"""The stochastic layer: a prior or a posterior, explicit or semi-implicit."""

from collections.abc import Collection, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers import random
from tfstvae.layers.convolution import Conv2D

NOISE_SIZE = 4
DENSE_UNITS = 32


def one_of(name: str, value: Any, known: Collection[Any]) -> Any:
    """`value`, or a `ValueError` that lists the known ones."""
    if value not in list(known):
        raise ValueError(f"Unknown {name} {value!r}. The known ones: {', '.join(map(repr, known))}.")
    return value


@keras.saving.register_keras_serializable("tfstvae")
class StochasticLayer(keras.layers.Layer):
    """Maps to a diagonal Gaussian over a `latent` vector, whose parameters may themselves be random.

    An explicit layer gives `N(loc(maps), scale(maps))`. A semi-implicit one also reads fresh noise,
    so `draws` passes give that many components of a mixture with no density of its own:

        q(z | maps) = E_noise N(z; loc(maps, noise), scale(maps, noise))

    Args:
        latent: the size of `z`.
        filters, depth, kernel_size: the convolutions over the maps.
        semi_implicit: whether noise is read. An explicit layer has one component, whatever `draws` is.
        noise: `"channel"` appends it to each convolution's input. `"vector"` appends it to a dense
            layer after them, so all draws share the convolutions.
        noise_distribution: `"gaussian"` or `"bernoulli"`.
        pool: average the maps over the grid instead of flattening them.

    >>> loc, scale = StochasticLayer(3)(ops.ones((2, 4, 4, 1)), draws=5)  # each (2, 5, 3)
    """

    def __init__(
        self,
        latent: int,
        *,
        filters: int = 32,
        depth: int = 1,
        kernel_size: int = 3,
        semi_implicit: bool = True,
        noise: str = "channel",
        noise_distribution: str = "gaussian",
        pool: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.latent, self.filters, self.depth, self.kernel_size = latent, filters, depth, kernel_size
        self.semi_implicit, self.pool = semi_implicit, pool
        self.noise = one_of("noise", noise, ("channel", "vector"))
        self.noise_distribution = one_of("noise_distribution", noise_distribution, ("gaussian", "bernoulli"))
        self.noisy_maps = semi_implicit and noise == "channel"
        self.seeds = keras.random.SeedGenerator()

    def build(self, maps_shape: Sequence[int], summary_shape: Sequence[int] | None = None) -> None:
        self.grid = tuple(maps_shape[1:3])
        widths = [maps_shape[-1]] + [self.filters + self.noisy_maps] * (self.depth - 1)
        # A convolution of a concatenation is a sum of convolutions: draws share the first one's maps.
        self.convolutions = [
            self._convolution(width, "relu" if i else None) for i, width in enumerate(widths)
        ]
        if self.noisy_maps:
            self.first_noise = self._convolution(1, None, use_bias=False)
        width = self.filters * (1 if self.pool else int(np.prod(self.grid)))
        width += summary_shape[-1] if summary_shape else 0
        if self.noise == "vector":
            self.shared = self._dense(width, DENSE_UNITS)
            self.mixer = self._dense(
                DENSE_UNITS + NOISE_SIZE * self.semi_implicit, DENSE_UNITS, activation="silu"
            )
            width = DENSE_UNITS
        small = keras.initializers.VarianceScaling(0.01)
        self.head = self._dense(width, 2 * self.latent, kernel_initializer=small)

    def _convolution(self, width: int, activation: str | None, use_bias: bool = True) -> Conv2D:
        layer = Conv2D(
            self.filters,
            self.kernel_size,
            activation=activation,
            use_bias=use_bias,
            dtype=self.dtype_policy,
        )
        layer.build((None, *self.grid, width))
        return layer

    def _dense(self, width: int, units: int, **kwargs: Any) -> keras.layers.Dense:
        layer = keras.layers.Dense(units, dtype=self.dtype_policy, **kwargs)
        layer.build((None, width))
        return layer

    def call(
        self, maps: Tensor, summary: Tensor | None = None, draws: int = 1, seed: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The (batch, draw, latent) `loc` and `scale`. A `summary` vector is read beside the maps."""
        seed = self.seeds.next() if seed is None else seed
        return self.components(self.trunk(maps, summary), self.draw_noise((ops.shape(maps)[0],), draws, seed))

    def draw_noise(self, leading: Sequence[int], draws: int, seed: Tensor) -> Tensor:
        """Noise of shape (*leading, draw, ...) for `components`."""
        if not self.semi_implicit:
            return ops.zeros((*leading, 1, 1))
        shape = (*leading, draws, *((*self.grid, self.depth) if self.noisy_maps else (NOISE_SIZE,)))
        if self.noise_distribution == "bernoulli":
            return ops.round(random.uniform(shape, seed))
        return random.normal(shape, seed)

    def trunk(self, maps: Tensor, summary: Tensor | None = None) -> list[Tensor]:
        """The part that no noise reaches, which all draws share."""
        summaries = [] if summary is None else [ops.cast(summary, self.compute_dtype)]
        maps = self.convolutions[0](maps)
        if self.noisy_maps:
            return [maps, *summaries]
        maps = ops.relu(maps)
        for convolution in self.convolutions[1:]:
            maps = convolution(maps)
        vector = ops.concatenate([self._vector(maps), *summaries], -1)
        return [ops.silu(self.shared(vector)) if self.noise == "vector" else vector]

    def components(self, trunk: Sequence[Tensor], noise: Tensor) -> tuple[Tensor, Tensor]:
        """One Gaussian for each draw of `noise`, in float32."""
        draws = noise.shape[1]
        noise = ops.cast(ops.reshape(noise, (-1, *noise.shape[2:])), self.compute_dtype)
        # The recurrence takes one draw a step, and XLA cannot compile the gradient of a repeat in a loop.
        vectors = [ops.repeat(part, draws, 0) if draws > 1 else part for part in trunk[self.noisy_maps :]]
        if self.noisy_maps:
            first, *others = ops.split(noise, self.depth, -1)
            size = int(np.prod(trunk[0].shape[1:]))
            maps = ops.reshape(self.first_noise(first), (-1, draws, size)) + ops.reshape(
                trunk[0], (-1, 1, size)
            )
            maps = ops.relu(ops.reshape(maps, (-1, *trunk[0].shape[1:])))
            for convolution, channel in zip(self.convolutions[1:], others, strict=True):
                maps = convolution(ops.concatenate([maps, channel], -1))
            vectors.insert(0, self._vector(maps))
        elif self.semi_implicit:
            vectors.append(noise)
        vector = ops.concatenate(vectors, -1)
        parameters = self.head(self.mixer(vector) if self.noise == "vector" else vector)
        loc, scale = ops.split(
            ops.reshape(ops.cast(parameters, "float32"), (-1, draws, 2 * self.latent)), 2, -1
        )
        return loc, ops.softplus(scale + 0.5413) + 1e-4  # The scale starts at one.

    def _vector(self, maps: Tensor) -> Tensor:
        return ops.mean(maps, (1, 2)) if self.pool else ops.reshape(maps, (-1, int(np.prod(maps.shape[1:]))))

    def get_config(self) -> dict[str, Any]:
        names = ["latent", "filters", "depth", "kernel_size", "semi_implicit", "pool"]
        names += ["noise", "noise_distribution"]
        return super().get_config() | {name: getattr(self, name) for name in names}
