"""Convolutional recurrent cells. Call them in a loop of your own, from `get_initial_state` on."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers.convolution import Conv2D


class _ConvCell(keras.layers.Layer):
    state_count: int

    def __init__(self, filters: int, kernel_size: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters = self.output_size = filters
        self.kernel_size = kernel_size
        self.state_size = [filters] * self.state_count

    def _convolution(self, input_shape: Sequence[int], gates: int) -> Conv2D:
        self.grid = tuple(input_shape[1:3])
        layer = Conv2D(gates * self.filters, self.kernel_size, dtype=self.dtype_policy)
        layer.build((None, *self.grid, input_shape[-1] + self.filters))
        return layer

    def get_initial_state(self, batch_size: int) -> list[Tensor]:
        return [ops.zeros((batch_size, *self.grid, size), self.compute_dtype) for size in self.state_size]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"filters": self.filters, "kernel_size": self.kernel_size}


@keras.saving.register_keras_serializable("tfstvae")
class ConvGRUCell(_ConvCell):
    """One step of a convolutional GRU on (batch, y, x, channel) maps.

    With `*` a convolution of `kernel_size` to `filters` channels:

        update, reset = sigmoid(W * [inputs, H])
        H' = update H + (1 - update) tanh(V * [inputs, reset H])

    >>> cell = ConvGRUCell(8)
    >>> output, states = cell(ops.ones((2, 4, 4, 1)), [ops.zeros((2, 4, 4, 8))])
    """

    state_count = 1

    def build(self, input_shape: Sequence[int]) -> None:
        self.gates = self._convolution(input_shape, 2)
        self.candidate = self._convolution(input_shape, 1)

    def call(self, inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        (hidden,) = states
        update, reset = ops.split(ops.sigmoid(self.gates(ops.concatenate([inputs, hidden], -1))), 2, -1)
        proposal = ops.tanh(self.candidate(ops.concatenate([inputs, reset * hidden], -1)))
        hidden = proposal + update * (hidden - proposal)
        return hidden, [hidden]


@keras.saving.register_keras_serializable("tfstvae")
class ConvLSTMCell(_ConvCell):
    """One step of a convolutional LSTM with peepholes, on (batch, y, x, channel) maps.

    With `*` a convolution of `kernel_size` to `filters` channels, and a peephole weight `P` for
    each cell of the grid and each filter:

        i, f = sigmoid(W * [inputs, H] + P C)
        C' = f C + i tanh(V * [inputs, H])
        H' = sigmoid(U * [inputs, H] + P C') tanh(C')

    >>> cell = ConvLSTMCell(8)
    >>> output, states = cell(ops.ones((2, 4, 4, 1)), [ops.zeros((2, 4, 4, 8))] * 2)
    """

    state_count = 2

    def build(self, input_shape: Sequence[int]) -> None:
        self.gates = self._convolution(input_shape, 4)
        self.peepholes = self.add_weight((3, *self.grid, self.filters), "zeros", name="peepholes")

    def call(self, inputs: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        hidden, memory = states
        write, forget, new, read = ops.split(self.gates(ops.concatenate([inputs, hidden], -1)), 4, -1)
        peep_write, peep_forget, peep_read = ops.unstack(self.peepholes)
        kept = ops.sigmoid(forget + peep_forget * memory) * memory
        memory = kept + ops.sigmoid(write + peep_write * memory) * ops.tanh(new)
        hidden = ops.sigmoid(read + peep_read * memory) * ops.tanh(memory)
        return hidden, [hidden, memory]


CELLS = {"gru": ConvGRUCell, "lstm": ConvLSTMCell}
