import numpy as np
import pandas as pd
import pytest
import scoringrules
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from tfstvae.bma import Mixture


def mixture(seed, rows=5, names=("a", "b", "c")):
    random = np.random.default_rng(seed)
    shape = (rows, len(names))
    weights = random.dirichlet(np.full(len(names), 0.5), rows)
    parts = weights, random.normal(0, 5, shape), random.lognormal(size=shape)
    return Mixture(*parts, pd.RangeIndex(rows), pd.Index(names))


@given(st.integers(0, 10**6), st.floats(1e-6, 1 - 1e-6))
def test_quantile_inverts_the_cdf(seed, level):
    forecast = mixture(seed)
    np.testing.assert_allclose(forecast.cdf(forecast.quantile(level)), level, rtol=1e-8)


@given(st.integers(0, 10**6), st.floats(-50, 50))
def test_crps_matches_scoringrules(seed, value):
    forecast = mixture(seed)
    expected = scoringrules.crps_mixnorm(
        np.full(5, value), forecast.means, forecast.sds, forecast.weights, backend="numpy"
    )
    np.testing.assert_allclose(forecast.crps(value), expected)


def test_density_cdf_moments_and_samples_agree():
    forecast = mixture(1)
    grid = np.linspace(-80, 80, 20_001)
    density = forecast.density(grid[:, None])
    area = integrate.cumulative_trapezoid(density, grid, axis=0, initial=0)
    np.testing.assert_allclose(area, forecast.cdf(grid[:, None]), atol=1e-4)
    np.testing.assert_allclose(np.trapezoid(grid[:, None] * density, grid, axis=0), forecast.mean())
    samples = forecast.sample(5000, seed=3)
    assert stats.kstest(forecast.cdf(samples).ravel(), "uniform").pvalue > 0.01
    np.testing.assert_allclose(samples.std(0), forecast.std(), rtol=0.1)
    np.testing.assert_array_equal(samples, forecast.sample(5000, seed=3))


def test_a_far_value_has_a_finite_log_density():
    assert np.isfinite(mixture(0).log_density(1e9)).all()


def test_misaligned_values_and_senseless_requests_are_refused():
    forecast = mixture(0)
    for call, message in [
        (lambda: forecast.crps(pd.Series(range(5))[::-1]), "index"),
        (lambda: forecast.cdf([1, 2]), "each of 5 rows"),
        (lambda: forecast.quantile(95), "between 0 and 1"),
        (lambda: forecast.sample(10**9), "limit"),
        (lambda: forecast.plot(5), "no row 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_plotted_components_add_up_to_the_mixture_and_names_stay_text():
    axes = mixture(2, names=("_a", r"$\nope$", "c")).plot(0, observed=1.0)
    axes.figure.canvas.draw()
    total, *components = (line.get_ydata() for line in axes.lines[:4])
    np.testing.assert_allclose(np.sum(components, 0), total)
    assert any(text.get_text().endswith(r"$\nope$") for text in axes.get_legend().get_texts())
