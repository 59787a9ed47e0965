"""The bounds against a case with a closed form: Gaussians mixed over Gaussian means are Gaussian."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from tfstvae import bounds
from tfstvae.backend import keras, tf
from tfstvae.layers import StochasticLayer

DRAWS = 40_000
Q = {"mean": 0.7, "mixing": 0.8, "scale": 0.6}
P = {"mean": 0.0, "mixing": 0.9, "scale": 1.1}


def total_sd(side):
    return float(np.hypot(side["mixing"], side["scale"]))


def kl(mean, sd, other_mean, other_sd):
    return np.log(other_sd / sd) + (sd**2 + (mean - other_mean) ** 2) / (2 * other_sd**2) - 0.5


EXACT = -kl(Q["mean"], total_sd(Q), P["mean"], total_sd(P))


def components(side, count, seed):
    noise = np.random.default_rng(seed).standard_normal((count, DRAWS, 1)).swapaxes(0, 1)
    loc = np.float32(side["mean"] + side["mixing"] * noise)
    return loc, np.full_like(loc, side["scale"])


def posterior_with_draw(count):
    loc, scale = components(Q, count + 1, seed=0)
    z = loc[:, 0] + scale[:, 0] * np.float32(np.random.default_rng(1).standard_normal((DRAWS, 1)))
    return z, bounds.gaussians(loc, scale)


def explicit(mean, sd):
    return bounds.gaussians(np.full((1, 1), mean, "float32"), np.full((1, 1), sd, "float32"))


def test_sivi_bounds_close_in_on_the_exact_value():
    prior = explicit(P["mean"], total_sd(P))
    cases = [posterior_with_draw(count) for count in (1, 4, 16, 128)]
    lower = [np.mean(bounds.lower_bound(0.0, z, q, prior)) for z, q in cases]
    upper = [np.mean(bounds.sivi_upper_bound(0.0, z, q, prior)) for z, q in cases]
    assert all(a < b for a, b in itertools.pairwise(lower))
    assert all(a > b for a, b in itertools.pairwise(upper))
    assert lower[1] < EXACT < upper[1]
    assert lower[-1] == pytest.approx(EXACT, abs=0.015)
    assert upper[-1] == pytest.approx(EXACT, abs=0.015)


def test_dsivi_lower_bound_rises_with_the_draws_of_either_side():
    def bound(posterior_draws, prior_draws):
        prior = bounds.gaussians(*components(P, prior_draws, seed=2))
        return np.mean(bounds.lower_bound(0.0, *posterior_with_draw(posterior_draws), prior))

    assert bound(1, 1) < bound(8, 1) < bound(8, 8) < bound(128, 8) < bound(128, 128)
    assert bound(128, 128) == pytest.approx(EXACT, abs=0.02)


def test_a_trained_critic_brings_the_upper_bound_down_to_the_exact_value():
    random = np.random.default_rng(0)
    from_q, from_p = (np.float32(random.normal(side["mean"], total_sd(side), (DRAWS, 1))) for side in (Q, P))
    weights = tf.Variable(tf.zeros((3, 1)))
    optimizer = keras.optimizers.Adam(0.03)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            critic = [tf.concat([z**0, z, z**2], 1) @ weights for z in (from_q, from_p)]
            bound = tf.reduce_mean(bounds.dsivi_upper_bound(0.0, *critic))
        optimizer.apply(tape.gradient(bound, [weights]), [weights])
        return bound

    course = [float(step()) for _ in range(200)]
    assert course[0] == pytest.approx(0, abs=1e-6)
    assert min(course) > EXACT - 0.015
    assert course[-1] == pytest.approx(EXACT, abs=0.015)


@given(mean=st.floats(-2, 2), sd=st.floats(0.2, 3), z=st.floats(-3, 3), count=st.integers(2, 9))
def test_without_noise_the_semi_implicit_bounds_are_the_elbo(mean, sd, z, count):
    posterior = bounds.gaussians(np.full((count, 1), mean, "float32"), np.full((count, 1), sd, "float32"))
    prior = bounds.gaussians(np.zeros((count, 1), "float32"), np.ones((count, 1), "float32"))
    at = np.float32([z])
    sampled_elbo = -1.5 + norm.logpdf(z) - norm.logpdf(z, mean, sd)
    for bound in (bounds.lower_bound, bounds.sivi_upper_bound):
        assert float(bound(-1.5, at, posterior, prior)) == pytest.approx(sampled_elbo, rel=1e-4, abs=1e-4)
    assert float(bounds.mixing_gain(at, posterior)) == pytest.approx(0, abs=1e-4)
    analytic = bounds.elbo(-1.5, explicit(mean, sd), explicit(0, 1))
    assert float(analytic) == pytest.approx(-1.5 - kl(mean, sd, 0, 1), rel=1e-4, abs=1e-4)


def test_mixing_gain_is_what_further_draws_add_and_is_at_most_log_k_plus_one():
    prior = explicit(0, 1)
    (z, mixed), (_, single) = posterior_with_draw(7), posterior_with_draw(0)
    gain = bounds.mixing_gain(z, mixed).numpy()
    added = bounds.lower_bound(0.0, z, mixed, prior) - bounds.lower_bound(0.0, z, single, prior)
    np.testing.assert_allclose(gain, added, atol=1e-4)
    assert gain.mean() > 0.2
    assert gain.max() <= np.log(8) + 1e-5


def test_the_kl_weight_climbs_and_holds_in_each_cycle():
    weights = [bounds.cyclical_weight(progress / 8, cycles=2) for progress in range(8)]
    assert weights == [0, 0.5, 1, 1, 0, 0.5, 1, 1]
    assert bounds.cyclical_weight(0.0, cycles=0) == 1


@pytest.mark.parametrize("semi_implicit", [True, False])
def test_only_a_semi_implicit_layer_fits_two_modes(semi_implicit):
    keras.utils.set_random_seed(0)
    noise = {"semi_implicit": semi_implicit, "noise": "vector", "noise_distribution": "bernoulli"}
    layer = StochasticLayer(1, filters=1, kernel_size=1, **noise)
    target = bounds.gaussians(np.float32([[-2], [2]]), np.float32([[0.5], [0.5]]))
    maps, optimizer = tf.zeros((128, 1, 1, 1)), keras.optimizers.Adam(0.003)
    layer.build(maps.shape)
    # Narrow components on both sides of zero: the bound seeks modes, and from a timid start finds only one.
    layer.head.kernel.assign(layer.head.kernel * [100, 0])
    layer.head.bias.assign([-float(np.median(layer(maps, draws=40)[0])), -1])

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loc, scale = layer(maps, draws=40)
            z = loc[:, 0] + scale[:, 0] * tf.random.normal((128, 1))
            loss = -tf.reduce_mean(bounds.lower_bound(0.0, z, bounds.gaussians(loc, scale), target))
        optimizer.apply(tape.gradient(loss, layer.trainable_weights), layer.trainable_weights)
        return loss, z

    losses, draws = zip(*[step() for _ in range(500)][-40:], strict=True)
    if semi_implicit:
        assert np.mean(losses) < 0.1
        assert 0.35 < np.mean(np.array(draws) > 1) < 0.65
        assert np.mean(np.abs(draws) < 0.7) < 0.05
    else:
        assert np.mean(losses) > 0.65  # One Gaussian does no better than one mode: a KL of log 2.
