"""Stateless random numbers. A seed is an int32 pair, or one pair for each row of the result."""

from collections.abc import Sequence

from keras import ops

from tfstvae.backend import Tensor, stateless


def fold(seed: Tensor, stream: int | Tensor) -> Tensor:
    """Another seed for each `stream`. The generators need seeds that differ, not ones that look random."""
    seed = ops.cast(seed, "int32")
    first, second = seed[..., :1], seed[..., 1:]
    mixed = second * 1_664_525 + (stream + 1) * 69_069
    return ops.concatenate([mixed, first * 22_695_477 + mixed * (2 * mixed + 1)], -1)  # int32 wraps around.


def normal(shape: Sequence[int], seed: Tensor) -> Tensor:
    return stateless("normal", shape, seed)


def uniform(shape: Sequence[int], seed: Tensor) -> Tensor:
    return stateless("uniform", shape, seed)


def dropout(inputs: Tensor, rate: float, seed: Tensor) -> Tensor:
    return inputs * (ops.cast(uniform(ops.shape(inputs), seed) >= rate, inputs.dtype) / (1 - rate))
