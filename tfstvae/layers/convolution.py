"""The convolution of all networks."""

from typing import Any

import keras
from keras import ops

from tfstvae.backend import Tensor


class Conv2D(keras.layers.Conv2D):
    """Keras's own with "same" padding, but quick on a grid that has fewer rows than the kernel.

    There, without AVX-512, oneDNN takes a hundred times as long for the kernel's gradient.
    Saved weights are filed under the name of this class.
    """

    def __init__(self, filters: int, kernel_size: int, **kwargs: Any) -> None:
        super().__init__(filters, kernel_size, **kwargs | {"padding": "same"})

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        rows, size = inputs.shape[1], kernel.shape[0]
        if rows >= size:
            return super().convolution_op(inputs, kernel)
        if rows == 1:  # The kernel's other rows meet only padding.
            return super().convolution_op(inputs, kernel[(size - 1) // 2][None])
        taller = ops.pad(inputs, ((0, 0), (0, size - rows), (0, 0), (0, 0)))
        return super().convolution_op(taller, kernel)[:, :rows]
