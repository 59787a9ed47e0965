"""Gated residual blocks: a series hears from those that are like it now, or a step from the other steps."""

import keras
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers.neighbours import Neighbours
from tfstvae.layers.pooling import pool
from tfstvae.layers.small import hidden, soft

HALF_HEARD = 20
"""With this many series, half of what they say counts. Fewer say mostly noise."""


class Gated(keras.layers.Layer):
    """A block that can stand where an `Exchange` does. It starts near the identity."""

    def __init__(self, name: str, width: int, message: int, inner: int) -> None:
        super().__init__(dtype="float32")
        self.send = hidden(f"{name}_send", message, gain=1)
        self.mix = hidden(f"{name}_mix", inner, gain=1)
        self.gate = hidden(f"{name}_gate", inner, gain=1, activation="silu")
        self.back = hidden(f"{name}_back", width, gain=1e-4)
        self.built = True

    def hear(self, messages: Tensor, city: Tensor) -> Tensor:
        raise NotImplementedError

    def update(self, features: Tensor, neighbours: Neighbours, city: Tensor) -> Tensor:
        # Unbounded, a gate's product would square an outlier.
        bounded = features * ops.rsqrt(ops.mean(ops.square(features), -1, keepdims=True) + 0.5)
        inputs = ops.concatenate([bounded, self.hear(self.send(bounded), city)], -1)
        return features + self.back(self.gate(inputs) * self.mix(inputs))


class Kin(Gated):
    """Linear attention over the other series: what those with like features have lately done.

    Unlike neighbours, kin are found anew in each window. The work is linear in series.
    """

    def hear(self, messages: Tensor, city: Tensor) -> Tensor:
        everyone = pool(messages, city)[:, None]
        queries, keys, values = ops.split(soft(2 * (messages - everyone), 2), 3, -1)
        keys *= ops.swapaxes(city, 1, 2)
        heard = ops.matmul(queries, ops.matmul(ops.swapaxes(keys, 1, 2), values))
        heard -= ops.sum(queries * keys, -1, keepdims=True) * values
        trust = 1 / (1 + HALF_HEARD * ops.sum(ops.square(city), -1, keepdims=True))
        return soft(0.5 * trust * heard)


class Course(Gated):
    """Each step hears the one before it, the one after it, and the mean of its series' steps."""

    def hear(self, messages: Tensor, city: Tensor) -> Tensor:
        padded = ops.concatenate([messages[:, :, :1], messages, messages[:, :, -1:]], 2)
        mean = ops.broadcast_to(ops.mean(messages, 2, keepdims=True), ops.shape(messages))
        return ops.concatenate([padded[:, :, :-2], padded[:, :, 2:], mean], -1)
