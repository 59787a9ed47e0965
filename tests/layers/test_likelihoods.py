import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tfstvae.layers.likelihoods import KNOTS, LIKELIHOODS
from tfstvae.layers.marginal import Marginal, Output
from tfstvae.layers.scaling import Support, Units, robust_moments

KINDS = {
    "signed": [False, False, False, False],
    "rates": [True, False, False, True],
    "counts": [True, True, False, True],
    "binary": [True, True, True, False],
}
CASES = [
    ("normal", "signed"),
    ("student_t", "signed"),
    ("skewed", "signed"),
    ("skewed", "rates"),
    ("skewed", "counts"),
    ("flexible", "signed"),
    ("flexible", "rates"),
    ("flexible", "counts"),
    ("negative_binomial", "counts"),
    ("bernoulli", "binary"),
]


def marginal(name, kind, loc=0.6, scale=0.5, shape=0.4):
    likelihood, support = LIKELIHOODS[name], Support.from_flags([KINDS[kind]], 1)
    spread = 1.0 if kind == "binary" else 3.0
    units = Units(np.float32([0]), np.float32([spread]), support.proportional)
    shapes = np.full((1, likelihood.shapes), shape, "float32")
    return Marginal(Output(likelihood, support), np.float32([loc]), np.float32([scale]), shapes, units)


def column(values):
    return np.float32(values)[:, None]


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_samples_stay_in_the_support_and_their_levels_are_uniform(name, kind):
    random, subject = np.random.default_rng(0), marginal(name, kind)
    samples = subject.quantile(column(random.random(3000))).numpy()
    assert Support.flags(samples, 1)[0][:3] == KINDS[kind][:3]
    levels = subject.level(samples, column(random.random(3000))).numpy()
    assert stats.kstest(levels[:, 0], "uniform").statistic < 0.03


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_probability_adds_up_to_one(name, kind):
    subject = marginal(name, kind)

    def probability(values):
        return np.exp(subject.log_prob(column(values)).numpy()[:, 0])

    if kind == "signed":
        grid = np.linspace(-150, 150, 30_001)
        total = np.trapezoid(probability(grid), grid)
    elif kind == "rates":
        grid = np.geomspace(1e-8, 5000, 20_000)
        total = probability([0])[0] + np.trapezoid(probability(grid), grid)
    else:
        total = probability(np.arange(2 if kind == "binary" else 3000)).sum()
    # A continuous likelihood reads a count's mass off its density.
    rough = kind == "counts" and not subject.likelihood.discrete
    assert total == pytest.approx(1, abs=0.01 if rough else 1e-3)


def test_negative_binomial_quantiles_are_scipys():
    subject, levels = marginal("negative_binomial", "counts", loc=2.0), np.linspace(0.013, 0.987, 40)
    count, mean = (float(x[0]) for x in (subject.distribution.total_count, subject.distribution.mean()))
    expected = stats.nbinom(count, count / (count + mean)).ppf(levels)
    np.testing.assert_array_equal(subject.quantile(column(levels))[:, 0], expected)


@given(
    shape=st.floats(-2, 2), scale=st.floats(0.05, 2), name=st.sampled_from(["normal", "skewed", "flexible"])
)
def test_the_trained_knots_are_the_distributions_quantiles(shape, scale, name):
    subject = marginal(name, "signed", scale=scale, shape=shape)
    knots = subject.likelihood.knots(subject.loc, subject.scale, subject.shape)
    quantiles = subject.distribution.quantile(column(stats.norm.cdf(KNOTS)))
    np.testing.assert_allclose(knots, quantiles, rtol=2e-3, atol=1e-3)


@given(st.lists(st.floats(-1, 1), min_size=7, max_size=7))
def test_the_flexible_distribution_interpolates_between_its_knots(shapes):
    subject, scores = marginal("flexible", "signed", shape=shapes), np.linspace(-2.45, 2.45, 24)
    knots = subject.likelihood.knots(subject.loc, subject.scale, subject.shape)[:, 0]
    values = np.interp(np.sinh(scores / 2), np.sinh(KNOTS / 2), knots)
    np.testing.assert_allclose(
        subject.distribution.cdf(column(values))[:, 0], stats.norm.cdf(scores), atol=1e-4
    )


def test_pinball_loss_is_least_at_the_true_distribution():
    values = marginal("skewed", "rates").quantile(column((np.arange(50_000) + 0.5) / 50_000))

    def loss(**changes):
        subject = marginal("skewed", "rates", **changes)
        subject.loc = subject.loc[None]
        return float(np.mean(subject.pinball(values)))

    # The small pull on quantiles below zero moves the best `loc` by a few hundredths.
    assert loss() < min(loss(loc=0.55), loss(loc=0.7), loss(scale=0.45), loss(scale=0.55), loss(shape=0.2))


def test_moments_ignore_gaps_and_a_wild_spike():
    values = np.float32(np.tile([1, 3], 200))[:, None].repeat(3, 1)
    values[5, 0], values[:100, 1], values[:, 2] = 2000, np.nan, np.nan
    np.testing.assert_allclose(robust_moments(values), [[2, 2, np.nan], [1, 1, np.nan]], atol=0.02)
