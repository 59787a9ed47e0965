"""The convolution on grids with few rows."""

import numpy as np
import pytest

from tfstvae.backend import tf
from tfstvae.layers.convolution import Conv2D


@pytest.mark.parametrize("size", [2, 3, 4, 5])
@pytest.mark.parametrize("rows", [1, 2, 4])
def test_values_and_gradients_are_those_of_the_plain_convolution(rows, size):
    layer = Conv2D(3, size)
    maps = tf.constant(np.random.default_rng(0).normal(size=(2, rows, 6, 2)), "float32")
    layer.build(maps.shape)
    results = []
    for convolve in (layer, lambda maps: tf.nn.conv2d(maps, layer.kernel.value, 1, "SAME")):
        with tf.GradientTape() as tape:
            tape.watch(maps)
            values = tf.sin(convolve(maps))
        results.append([values, *tape.gradient(values, [maps, layer.kernel.value])])
    for found, wanted in zip(*results, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize(("rows", "size"), [(1, 3), (2, 3), (4, 5), (8, 3)])
def test_no_kernel_that_reaches_tensorflow_is_taller_than_its_grid(rows, size):
    layer = Conv2D(3, size)
    graph = tf.function(layer, autograph=False).get_concrete_function(tf.zeros((2, rows, 6, 2))).graph
    ((maps, kernel),) = [op.inputs for op in graph.get_operations() if op.type == "Conv2D"]
    assert kernel.shape[0] <= maps.shape[1]
