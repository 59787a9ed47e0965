"""Covariates' main effects, on simulated data. No model here is trained."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from simulated import counts, daily_rates, sites, untrained

from tfstvae.layers import significance
from tfstvae.layers.effects import WEAKEST
from tfstvae.layers.scaling import Units

ROWS, SITES = 24 * 20, 8


def slow(seed, *shape):
    return lfilter([0.31], [1, -0.95], np.random.default_rng(seed).normal(size=(ROWS, *shape)), axis=0)


def showers(seed, *shape):
    return (np.random.default_rng(seed).random((ROWS // 4, *shape)) < 0.15).repeat(4, 0) * 1.0


def table(**columns):
    return pd.DataFrame(columns, pd.date_range("2024-01-01", periods=ROWS, freq="h"))


def traffic(factors):
    """Counts with a slow swing that all sites share and no covariate explains."""
    rates = daily_rates(ROWS, SITES) * np.exp(0.05 * slow(9, 1)) * factors
    return np.random.default_rng(0).poisson(rates).astype(float)


def raw_slopes(model):
    return (
        model.observation.outlook.effects.slopes.numpy() / model.domain.covariate_moments.numpy()[1, :, None]
    )


@pytest.fixture(scope="module")
def mixed():
    """A model of counts that rain multiplies by 0.6, and of a signed variable that it lowers by 3."""
    rain = showers(0)
    signed = np.random.default_rng(1).normal(0, 1, (ROWS, SITES)) - 3 * rain[:, None]
    values = np.stack([traffic(0.6 ** rain[:, None]), signed], -1)
    values[100:130], values[:200, 0], values[:, 1], values[300, 2] = np.nan, np.nan, 5, 1e5
    data, known = sites(values), table(rain=rain, warmth=slow(2), still=1.0)
    known.iloc[50:53] = np.nan
    return untrained(data[:-4], covariates=known, width=128, context=12), data[:-4], known


def test_an_effect_reaches_the_forecast_before_any_training(mixed):
    model, data, known = mixed

    def mean(rain):
        ahead = known.copy()
        ahead.iloc[-4:, 0] = rain
        return model.forecast(data, 4, covariates=ahead).mean().to_numpy()[:, 3:]

    wet, dry = mean(1), mean(0)
    assert wet[..., 0].sum() / dry[..., 0].sum() == pytest.approx(0.6, abs=0.03)
    assert (wet - dry)[..., 1].mean() == pytest.approx(-3, abs=0.4)


def test_a_covariate_without_an_effect_is_left_out(mixed):
    model, *_ = mixed
    assert not raw_slopes(model)[1:].any()
    np.testing.assert_allclose(model.observation.outlook.effects.strengths.numpy()[:2], WEAKEST)


@given(st.integers(0, 2**32))
def test_restored_units_undo_the_removal(mixed, seed):
    model, random = mixed[0], np.random.default_rng(seed)
    effects, size = model.observation.outlook.effects, 2 * SITES
    values, main = np.float32([random.uniform(0, 99, size), random.normal(0, 4, size)])
    root = model.domain.scaling.root
    units = Units(np.float32(3) * ~root, np.float32(2), root)
    expected = units.encode(effects.removed(values, main))
    np.testing.assert_allclose(effects.restored(units, main).encode(values), expected, rtol=1e-4, atol=1e-4)


def test_a_covariate_by_site_is_matched_to_its_own_site():
    works = showers(3, SITES)
    model = untrained(sites(traffic(0.5**works)), covariates=sites(works))
    assert np.exp(raw_slopes(model).item()) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    "factors",
    [
        lambda x: 1 + 0.4 * x**2,
        lambda x: np.exp(0.3 * x * np.resize([1, -1], SITES)),
        lambda x: np.exp(0.3 * np.roll(x, 2)),
    ],
    ids=["at both extremes", "opposite at some sites", "late"],
)
def test_the_network_reads_a_covariate_whose_effect_no_slope_gives(factors):
    cause = np.random.default_rng(4).normal(size=(ROWS, 1))
    model = untrained(sites(traffic(factors(cause))), covariates=table(cause=cause[:, 0], other=slow(5)))
    np.testing.assert_allclose(model.observation.outlook.effects.strengths.numpy(), [1, WEAKEST])


def test_holidays_start_with_no_effect_on_the_shipped_outlook():
    def expected(**settings):
        model = untrained(counts(), width=128, context=12, **settings)
        outlook, batch = model.observation.outlook, model.windows_for(counts(), None)[0]
        outlook.embedding.assign(0 * outlook.embedding)
        return outlook.expect(batch).loc

    np.testing.assert_allclose(expected(holidays="US"), expected(), atol=1e-4)


def test_slopes_shrink_by_the_cluster_robust_t_statistic(monkeypatch):
    monkeypatch.setattr(significance, "RIDGE", 0)
    design = np.stack([slow(seed, 3, 1) for seed in range(3)])
    values = np.tensordot([1, 0.4, 0], design, 1) + slow(7, 1, 1)
    blocks = np.arange(ROWS * 3) * significance.BLOCKS // (ROWS * 3)
    fit = sm.OLS(values.ravel(), design.reshape(3, -1).T).fit(
        cov_type="cluster", cov_kwds={"groups": blocks, "use_correction": False}
    )
    slopes, _ = significance.sure_slopes(design, values, np.zeros((3, 1)))
    _, sure = significance.sure_slopes(design, values - np.tensordot(slopes[:, 0], design, 1), slopes)
    np.testing.assert_allclose(slopes[:, 0], fit.params, atol=1e-4)
    shares = np.maximum(0, 1 - significance.DOUBT / fit.tvalues**2)
    np.testing.assert_allclose(sure[:, 0], shares * fit.params, atol=1e-4)
    assert shares.min() < 0.5 < shares.max() < 1
