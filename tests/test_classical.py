import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from tfstvae import scores, zoo
from tfstvae.models.classical import base, seasons

NAMES = [name for name, entry in zoo.MODELS.items() if ".classical." in entry.home]


def labelled(values, freq="h", start="2024-01-01", tz=None):
    values = np.reshape(values, (len(values), -1, 1))
    times = pd.date_range(start, periods=len(values), freq=freq, tz=tz)
    coords = {"time": times, "site": [f"s{at}" for at in range(values.shape[1])], "variable": ["load"]}
    return xr.DataArray(values.astype(float), coords, tuple(coords))


def noise(rows, sites=1, ar=(1,), ma=(1,), seed=0):
    return lfilter(ma, ar, np.random.default_rng(seed).normal(size=(rows, sites)), axis=0)


def daily_cycle(rows, sites=3):
    return 20 + 8 * np.sin(np.arange(rows) * np.pi / 12)[:, None] + noise(rows, sites, (1, -0.6))


def point_forecast(model, data, horizon):
    model.arrays["frames"] = np.zeros_like(model.arrays["frames"])
    return model.forecast(data, horizon, 1).samples.values[0, :, :, 0]


@pytest.mark.parametrize("name", NAMES)
def test_messy_counts_fit_forecast_save_and_load(name, tmp_path):
    values = np.random.default_rng(0).poisson(daily_cycle(300, 8).clip(13) - 13).astype(float)
    values[50:90, 0] = values[-3:, 0] = values[:, 1] = values[:-20, 4] = values[60:, 5] = np.nan
    values[:, 2], values[:, 3], values[100, 6] = 0, 7, 5000
    data = labelled(values)
    model = zoo.create(name).fit(data)
    paths = model.forecast(data, 60, 30, seed=1).samples
    assert paths[:, :, [1, 5]].isnull().all()
    known = paths.values[:, :, [0, 2, 3, 4, 6, 7]]
    assert (known >= 0).all() and (known == known.round()).all()
    assert (paths[:, :, 2] == 0).all() and (paths[:, :, 3] == 7).all()
    assert paths[:, :, 4].std("sample").mean() > 0.5
    assert 1 < paths[:, :, 7].mean() < 15

    model.save(tmp_path / "model.keras")
    loaded = zoo.load(tmp_path / "model.keras")
    xr.testing.assert_identical(loaded.forecast(data, 60, 30, seed=1).samples, paths)
    assert not loaded.forecast(data, 60, 30, seed=2).samples.equals(paths)
    assert (loaded.settings(), loaded.fitted_span) == (model.settings(), model.fitted_span)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("freq", "rows"), [("D", 16), ("MS", 48), ("7min", 40), ("W", 170)])
def test_other_steps_and_short_signed_series(name, freq, rows):
    data = labelled(noise(rows, 2) - 5, freq)
    paths = zoo.create(name).fit(data).forecast(data, 3, 50).samples
    assert -8 < paths.median() < -2 and paths.std("sample").min() > 0.05


def test_averages_are_the_textbook_ones():
    data = labelled(daily_cycle(200))
    days = data.values[-96:, :, 0].reshape(4, 24, 3)
    naive, average = (zoo.create(name).fit(data) for name in ("seasonal_naive", "historical_average"))
    np.testing.assert_allclose(point_forecast(naive, data, 48), np.tile(days[-1], (2, 1)), rtol=1e-5)
    np.testing.assert_allclose(point_forecast(average, data, 24), days.mean(0), rtol=1e-5)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "arima"])
@pytest.mark.parametrize("start", ["2024-03-20", "2024-09-18"])
def test_seasons_follow_the_local_clock(name, start):
    data = labelled(noise(18 * 24 + 30) / 10, start=start, tz="Australia/Melbourne")
    data = data + 10 * (data.indexes["time"].hour == 8)[:, None, None]
    for rows in (18 * 24 - 3, len(data)):  # The change lies in the horizon, then in the history.
        mean = zoo.create(name).fit(data[:rows]).forecast(data[:rows], 48, 20).mean()[:, 0, 0]
        assert mean.indexes["time"].hour[mean > 5].tolist() == [8, 8]


def test_sarima_matches_statsmodels():
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    lag = np.eye(8)[7]
    ar, ma = np.convolve([1, -0.7], np.eye(8)[0] - lag), np.convolve([1, 0.3], np.eye(8)[0] - 0.5 * lag)
    data = labelled(noise(1200, ar=ar, ma=ma), "D")
    model = zoo.create("sarima", order=(1, 0, 1)).fit(data)
    exact = SARIMAX(data.values.ravel(), order=(1, 0, 1), seasonal_order=(0, 1, 1, 7)).fit(disp=False)
    np.testing.assert_allclose(model.arrays["coefficients"][[2, 3, 1], 0], exact.params[:3], atol=0.03)
    np.testing.assert_allclose(point_forecast(model, data, 15)[:, 0], exact.forecast(15), atol=0.15)


def test_arima_matches_statsmodels_and_spreads_as_theory_says():
    from statsmodels.tsa.arima.model import ARIMA

    data = labelled(noise(2000, ar=(1, -0.5)).cumsum(0))
    model = zoo.create("arima", order=(1, 1, 0)).fit(data)
    exact = ARIMA(data.values.ravel(), order=(1, 1, 0)).fit().get_forecast(8)
    spread = model.forecast(data, 8, 500).samples.std("sample").values.ravel()
    np.testing.assert_allclose(spread, exact.se_mean, rtol=0.25)
    np.testing.assert_allclose(point_forecast(model, data, 8)[:, 0], exact.predicted_mean, atol=0.02)


def test_holt_winters_matches_statsmodels():
    from statsmodels.tsa.holtwinters import ExponentialSmoothing

    data = labelled(daily_cycle(192, 1))
    model = zoo.create("holt_winters", alpha=0.5, beta=0.1, gamma=0.2).fit(data)
    start = {"initial_level": 0, "initial_trend": 0, "initial_seasonal": model.arrays["profile"][:, 0]}
    exact = ExponentialSmoothing(
        data.values.ravel(), "add", True, "add", seasonal_periods=24, initialization_method="known", **start
    ).fit(0.5, 0.1, 0.2, 0.9, optimized=False)
    np.testing.assert_allclose(point_forecast(model, data, 20)[:, 0], exact.forecast(20), rtol=1e-4)


def test_var_on_few_series_is_the_plain_var():
    from statsmodels.tsa.api import VAR

    values = noise(600, 3, (1, -0.5))
    values[1:, 1] += values[:-1, 0]
    values -= values.mean(0)
    model = zoo.create("var", lags=2, season="none").fit(labelled(values))
    exact = VAR(values).fit(2, trend="n").forecast(values[-2:], 5)
    np.testing.assert_allclose(point_forecast(model, labelled(values), 5), exact, atol=1e-4)


def test_a_spike_in_the_history_does_not_reach_far_into_other_sites():
    data = labelled(daily_cycle(400, 20))
    model = zoo.create("var").fit(data)
    before = model.forecast(data).mean()
    data[-1, 0] *= 1000
    assert np.abs(model.forecast(data).mean() - before)[:, 1:].max() < 5


def test_elastic_net_finds_the_lags_that_matter():
    model = zoo.create("elastic_net", season="none").fit(labelled(noise(2000, ar=(1, -0.5, 0, -0.3))))
    np.testing.assert_allclose(model.arrays["ar"][:, 0], [0.5, 0, 0.3] + [0] * 21, atol=0.06)


def test_paths_are_calibrated_for_sites_and_their_total():
    rows = np.arange(3000)
    size = 1.2 + np.sin(rows * np.pi / 12)[:, None]
    data = labelled(30 + size * (noise(3000, 1, (1, -0.6), seed=1) + noise(3000, 10) / 2))
    model, origins = zoo.create("var").fit(data[:2000]), range(2000, 2990, 7)
    paths = np.stack(list(model.paths_from(data, origins, 5, 200, origins)), 1)
    truth = np.stack([data.values[origin : origin + 5, :, 0] for origin in origins])
    assert 0.85 < scores.coverage(paths, truth).mean() < 0.95
    assert 0.85 < scores.coverage(*scores.totals(paths, truth)).mean() < 0.95


def test_a_gap_at_the_end_widens_the_forecast():
    data = labelled(noise(800, 2, (1, -0.95)))
    model = zoo.create("elastic_net").fit(data)
    whole = model.forecast(data, 1).samples.std("sample").values.ravel()
    data[-12:, 0] = np.nan
    gapped = model.forecast(data, 1).samples.std("sample").values.ravel()
    assert gapped[0] > 1.7 * whole[0] and gapped[1] == pytest.approx(whole[1], rel=0.25)


@pytest.mark.parametrize("by_site", [False, True])
def test_a_covariates_effect_is_recovered(by_site):
    events = labelled(np.random.default_rng(1).random((410, 2)) < 0.1)
    events = events if by_site else events.isel(site=0, drop=True)
    data = (labelled(daily_cycle(410, 2)) + events * xr.DataArray([6, -3], dims="site"))[:400]
    model = zoo.create("historical_average").fit(data, covariates=events)
    means = []
    for value in (0, 1):
        events[400:] = value
        means.append(model.forecast(data, covariates=events).mean())
    np.testing.assert_allclose((means[1] - means[0])[0, :, 0], [6, -3], atol=0.5)


@given(st.floats(0.01, 1e4), st.integers(0, 50))
def test_forecasts_scale_with_the_data(factor, seed):
    data = labelled(noise(80, 2, seed=seed))
    first, second = (
        zoo.create("historical_average").fit(x).forecast(x, 3, 5).samples for x in (data, data * factor)
    )
    np.testing.assert_allclose(second / factor, first, atol=1e-4)


def test_processes_give_the_same_parameters(monkeypatch):
    from joblib.externals.loky import get_reusable_executor

    monkeypatch.setattr(base, "SERIES_PER_JOB", 1)
    data = labelled(daily_cycle(100))
    one, two = (zoo.create("elastic_net", jobs=jobs).fit(data).arrays["ar"] for jobs in (1, 2))
    get_reusable_executor().shutdown()
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("arima", {"order": (1, 1)}, "three whole numbers"),
        ("holt_winters", {"alpha": 2}, "from 0 to 1"),
        ("var", {"lags": 0}, "lags must be"),
        ("seasonal_naive", {"season": "month"}, "auto, none, day, week"),
        ("seasonal_naive", {"season": "week"}, "too short"),
    ],
)
def test_bad_settings_are_named(name, settings, message):
    with pytest.raises(ValueError, match=message):
        zoo.create(name, **settings).fit(labelled(daily_cycle(100)))


def test_a_failed_fit_leaves_the_model_as_it_was():
    data = labelled(daily_cycle(100))
    model = zoo.create("seasonal_naive").fit(data)
    before = model.forecast(data).samples
    with pytest.raises(ValueError, match="nothing can be fitted"), warnings.catch_warnings(action="error"):
        model.fit(data[:, :2] * np.nan)
    xr.testing.assert_identical(model.forecast(data).samples, before)


def test_a_classical_backtest_loads_no_tensorflow_and_no_matplotlib():
    script = (
        "import sys, tfstvae as tv;"
        "tv.backtest(tv.zoo.create('seasonal_naive'), tv.simulate_city(sites=2, days=4));"
        "print([name for name in ('tensorflow', 'keras', 'matplotlib') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_no_covariates_have_no_effect_whatever_lies_in_memory(monkeypatch):
    """The strides are those of a new empty array and of one read from a file."""
    stray = np.full(1, np.nan)
    covariates = np.ndarray((9, 1, 0), float, stray, strides=(0, 0, 0))
    weights = np.ndarray((1, 6, 0), float, stray, strides=(48, 8, 8))
    monkeypatch.setattr(np, "nan_to_num", lambda array: array)  # A copy would lie elsewhere.
    assert seasons.effect_of(covariates, weights).tolist() == [[0] * 6] * 9
