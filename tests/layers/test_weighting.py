"""The weights of the outlook's losses."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulated import counts, untrained

from tfstvae.backend import tf
from tfstvae.layers.likelihoods import KNOTS
from tfstvae.layers.weighting import Weighting


def balanced(balance, scales, mask):
    """The balanced losses, their gradient, and the gradient at the quantiles."""
    losses = tf.constant(np.arange(len(scales)), "float32")
    quantiles = tf.constant(np.outer(KNOTS, scales), "float32")
    with tf.GradientTape() as tape:
        tape.watch([losses, quantiles])
        result = Weighting(balance=balance).balanced(losses, quantiles, tf.constant(mask, "float32"))
    return result.numpy(), *tape.gradient(result, [losses, quantiles])


@pytest.mark.parametrize("balance", [0, 1, 2])
def test_a_wide_interval_gives_less_gradient_and_the_same_loss(balance):
    losses, weights, at_quantiles = balanced(balance, [1, 3, 1000], [1, 1, 0])
    np.testing.assert_array_equal(losses, [0, 1, 2])
    np.testing.assert_allclose(weights[:2], np.array([1.3 / 0.8, 1.3 / 1.8]) ** balance, rtol=1e-5)
    assert at_quantiles is None


@given(st.lists(st.sampled_from([0, 1e-3, 1, 1e6]), min_size=1, max_size=5), st.booleans())
def test_weights_are_bounded_and_free_of_units(scales, observed):
    mask = [observed] * len(scales)
    weights = balanced(1, scales, mask)[1].numpy()
    assert ((weights > 0) & (weights < 4.34)).all()
    np.testing.assert_allclose(balanced(1, 1000 * np.array(scales), mask)[1], weights, rtol=1e-4)


def test_balance_moves_the_gradient_from_a_busy_site_to_a_quiet_one():
    data = counts()
    data[:, 0] *= 100

    def quiet_over_busy(balance):
        model = untrained(data, balance=balance)
        batch = {name: tf.constant(part) for name, part in model.windows_for(data, None)[3].items()}
        with tf.GradientTape() as tape:
            tape.watch(batch["values"])
            loss = model.observation.surprises(batch, batch["seed"], True)[1]["outlook"]
        slopes = np.abs(tape.gradient(loss, batch["values"])[:, model.observation.seasons.steps])
        return slopes[..., 1].mean() / slopes[..., 0].mean()

    assert quiet_over_busy(1) > 5 * quiet_over_busy(0)
