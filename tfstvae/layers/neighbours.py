"""Which series inform each other, and the block through which they do."""

import keras
import numpy as np
from keras import ops
from scipy.signal import lfilter

from tfstvae.backend import Tensor
from tfstvae.data import layout
from tfstvae.layers.pooling import pool
from tfstvae.layers.small import dense, hidden

NEIGHBOURS, TIES = 8, 4


class Neighbours(keras.layers.Layer):
    """For each series, the others that moved most like it in the training rows, best first.

    `ties` has four correlations with each: of their news at once, with the neighbour's a step or two
    earlier, the same later, and of their slower swings.
    """

    def __init__(self, series: int) -> None:
        super().__init__(dtype="float32", name="outlook_neighbours")
        shape = (series, NEIGHBOURS)
        self.indices = self.add_weight(shape, "zeros", "int32", trainable=False, name="indices")
        self.ties = self.add_weight((*shape, TIES), "zeros", trainable=False, name="ties")
        self.offsets = self.add_weight((*shape, TIES), "zeros", name="offsets_embedding")
        self.built = True

    def adapt(self, news: np.ndarray) -> None:
        """From `Domain.signals`."""
        swings = lfilter([1], [1, -0.7], news, axis=0).astype("float32")
        swings /= np.linalg.norm(swings, axis=0) + 1e-6
        earlier = lfilter([0, 1, 1], [1], news, axis=0).astype("float32")
        indices = layout.leading_neighbours(swings, NEIGHBOURS)
        pairs = ((news, news), (news, earlier), (earlier, news), (swings, swings))
        ties = [[np.einsum("ts,ts->s", own, other[:, rank]) for rank in indices.T] for own, other in pairs]
        self.indices.assign(indices)
        self.ties.assign(np.transpose(ties))

    @property
    def traits(self) -> Tensor:
        """(series, neighbour, trait): the ties, as they are and beside the other neighbours'."""
        ties = 3 * self.ties + self.offsets
        return ops.concatenate([ties, 2 * (ties - ops.mean(ties, 1, keepdims=True))], -1)


class Exchange(keras.layers.Layer):
    """A residual block in which each series hears a message from its neighbours and one from the whole city.

    Each channel of the message has its own weights for the neighbours, and may listen to none of them.
    """

    def __init__(self, name: str, width: int, message: int, inner: int) -> None:
        super().__init__(dtype="float32")
        self.send, self.listen = hidden(f"{name}_send", message), dense(f"{name}_listen", message)
        self.mix = hidden(f"{name}_mix", inner, activation="silu")
        self.back = hidden(f"{name}_back", width, gain=0.05)
        self.built = True

    def update(self, features: Tensor, neighbours: Neighbours, city: Tensor) -> Tensor:
        """`features` are (window, series, width), or have an axis of steps before the last."""
        messages = self.send(features)
        odds = ops.exp(ops.clip(2 * self.listen(neighbours.traits), -15, 15))
        weights = odds / (4 + ops.sum(odds, 1, keepdims=True))
        weights = weights[:, :, None] if len(features.shape) == 4 else weights
        near = ops.sum(ops.take(messages, neighbours.indices, 1) * weights, 2)
        everyone = ops.broadcast_to(pool(messages, city)[:, None], ops.shape(messages))
        return features + self.back(self.mix(ops.concatenate([features, near, everyone], -1)))
