"""What the gated blocks hear, against plain loops."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfstvae.backend import ops
from tfstvae.layers.gated import HALF_HEARD, Course, Kin


def drawn(seed, *shape):
    """Features, and the weights of the city's mean."""
    random = np.random.default_rng(seed)
    city = random.dirichlet(np.ones(shape[1]), (shape[0], 1))
    return (ops.convert_to_tensor(part, "float32") for part in (random.normal(size=shape), city))


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(1, 30))
def test_kin_agree_with_attention_over_each_pair_of_different_series(seed, series):
    messages, city = drawn(seed, 2, series, 12)
    found = Kin("test", 6, 12, 6).hear(messages, city)
    for own, (weights,), heard in zip(messages.numpy(), city.numpy(), found.numpy(), strict=True):
        queries, keys, values = np.split(2 * np.tanh(own - weights @ own), 3, 1)
        attention = queries @ keys.T * weights * (1 - np.eye(series))
        effective = 1 / (weights @ weights)
        wanted = 0.5 * attention @ values * effective / (effective + HALF_HEARD)
        np.testing.assert_allclose(heard, 3 * np.tanh(wanted / 3), atol=1e-5)


def test_a_step_hears_its_two_sides_and_its_series_mean():
    messages = ops.convert_to_tensor([[[[1.0], [2.0], [6.0]], [[0.0], [0.0], [3.0]]]])
    wanted = [[[1, 2, 3], [1, 6, 3], [2, 6, 3]], [[0, 0, 1], [0, 3, 1], [0, 3, 1]]]
    np.testing.assert_allclose(Course("test", 6, 1, 6).hear(messages, None)[0], wanted)


@pytest.mark.parametrize(("kind", "shape"), [(Kin, (2, 9, 6)), (Course, (2, 9, 4, 6))])
def test_an_outlier_gets_no_larger_a_change_than_an_ordinary_value(kind, shape):
    (features, city), block = drawn(0, *shape), kind("test", 6, 12, 6)
    ordinary, wild = (np.abs(block.update(x, None, city) - x).max() for x in (5 * features, 500 * features))
    assert 0 < wild < 2 * ordinary
