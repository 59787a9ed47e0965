"""What a briefly fitted default model must get right on simulated data whose truth is known."""

import holidays
import numpy as np
import pandas as pd
import pytest
from simulated import counts, daily_rates, sites, untrained

import tfstvae as tv

pytestmark = pytest.mark.usefixtures("unoptimised_graphs")


def fit(data, steps=20, covariates=None, **settings):
    model = tv.zoo.create(**settings)
    model.fit(data, covariates=covariates, epochs=4, steps_per_epoch=steps, batch_size=16, verbose=0)
    return model


def test_a_covariate_and_a_holiday_effect_are_recovered():
    rows, random = 24 * 560, np.random.default_rng(0)
    times = pd.date_range("2023-01-01", periods=rows, freq="h")
    rain = pd.DataFrame({"rain": (random.random(rows // 6) < 0.2).repeat(6) * 1.0}, times)
    calendar = holidays.country_holidays("US", years=[2023, 2024])
    holiday = np.isin(times.date, list(calendar))
    rates = daily_rates(rows, 6) * ((1 - 0.3 * rain["rain"].to_numpy()) * (1 - 0.5 * holiday))[:, None]
    data = sites(random.poisson(rates), start="2023-01-01")
    model = fit(data[: 24 * 540], steps=70, covariates=rain, holidays="US", weeks=4, latent=0)

    def ratio(day, wet):
        origin = times.get_loc(day)
        known = rain.copy()
        known.iloc[origin:] = wet
        mean = model.forecast(data[:origin], 12, covariates=known).mean()
        return float(mean.sum()) / daily_rates(12, 6).sum()

    assert ratio("2024-06-27 00:00", wet=0) == pytest.approx(1, abs=0.05)
    assert ratio("2024-06-27 00:00", wet=1) == pytest.approx(0.7, abs=0.05)
    assert ratio("2024-07-04 00:00", wet=0) == pytest.approx(0.5, abs=0.08)
    with pytest.raises(ValueError, match="reach through the horizon"):
        model.forecast(data, 12, covariates=rain)


def test_messy_sites_leave_the_others_sound():
    data = counts(24 * 30, 14)
    data[:600, 0], data[300:, 1], data[:, 2], data[:, 3], data[:, 4] = np.nan, np.nan, 7, 0, np.nan
    data[[100, -30, -5], 5] *= 1000
    data[200:330], data[-3:] = np.nan, np.nan
    model = fit(data)
    forecast = model.forecast(data, 24)
    paths, truth = forecast.samples[..., 0], daily_rates(24, 14)
    assert (paths[..., 2] == 7).all() and (paths[..., 3] == 0).all()
    assert paths[..., 4].isnull().all()
    assert np.isfinite(paths.drop_sel(site="s4")).all()
    for sound in (0, *range(6, 14)):
        assert np.abs(paths[..., sound].mean("sample") / truth[:, sound] - 1).mean() < 0.08
        assert 0.7 < (paths[..., sound].std("sample") / np.sqrt(truth[:, sound])).mean() < 1.8

    woken = data.copy()
    woken[-200:, 3:5, 0] = counts(24 * 30, 14)[-200:, 3:5, 0]
    mean = model.forecast(woken, 24).mean()[:, 3:5, 0]
    assert np.abs(mean / truth[:, 3:5] - 1).mean() < 0.3


def test_signed_data_with_shared_shocks_has_calibrated_sites_and_totals():
    rows, random = 940 + 2000, np.random.default_rng(0)  # The shocks are slow, so coverage needs a long span.
    shared = np.zeros(rows)
    for row in range(1, rows):
        shared[row] = 0.9 * shared[row - 1] + random.normal()
    cycle = 4 * np.sin(2 * np.pi * np.arange(rows) / 24)
    data = sites((cycle + shared)[:, None] + random.normal(0, 0.7, (rows, 12)))
    model = fit(data[:-2000], steps=30)
    origins = range(rows - 2000, rows - 6, 19)
    paths = np.stack(list(model.paths_from(data, origins, 6, 200, origins)), 1)
    truth = np.stack([data[origin : origin + 6, :, 0] for origin in origins])
    assert paths.min() < -4
    for axes in ((), (-1,), (-1, -2)):
        low, high = np.quantile(paths.sum(axes), [0.05, 0.95], axis=0)
        assert 0.8 < np.mean((low <= truth.sum(axes)) & (truth.sum(axes) <= high)) < 0.97


@pytest.mark.parametrize("features", [True, False])
@pytest.mark.parametrize("step", ["5min", "6h", "D", "W", "MS"])
def test_any_time_step_and_mixed_variables_stay_in_their_support(step, features):
    random = np.random.default_rng(0)
    values = np.stack(
        [random.poisson(3, (60, 2)), random.normal(0, 5, (60, 2)), random.normal(1013, 2, (60, 2))], -1
    )
    data = sites(values, step, zone="Europe/Paris")
    paths = untrained(data, features=features).forecast(data, 15, 50).samples
    assert paths.indexes["time"][0] == pd.date_range(data.indexes["time"][-1], periods=2, freq=step)[1]
    assert (paths[..., 0] >= 0).all() and (paths[..., 0] % 1 == 0).all()
    assert paths[..., 1].min() < 0
    assert abs(paths[..., 2].median() - 1013) < 3


@pytest.mark.parametrize("features", [True, False])
def test_binary_data_and_covariates_by_site_work(features):
    data = counts(100) % 2
    covariates = counts(110, seed=1).rename("load")
    model = untrained(data, covariates=covariates, features=features)
    paths = model.forecast(data, 10, covariates=covariates).samples
    assert set(np.unique(paths)) == {0, 1}
    assert not paths.equals(model.forecast(data, 10, covariates=covariates * 3).samples)


def test_seasons_follow_the_local_clock_across_a_change():
    data = counts(24 * 21, 3, start="2024-03-10", zone="Europe/Paris")  # The next day loses an hour.
    data[:] = np.where(data.indexes["time"].hour == 8, 400.0, 100.0)[:, None, None]
    mean = untrained(data, context=12).forecast(data, 48).mean().sum(["site", "variable"]).to_series()
    assert [day.idxmax().hour for _, day in mean.groupby(mean.index.date)][:2] == [8, 8]


def test_the_pretrained_outlook_forecasts_before_any_training():
    data = tv.simulate_city(sites=30, days=56)
    models = {
        name: untrained(data[:-336], width=128, context=12, pretrained=name == "shipped")
        for name in ("shipped", "random")
    }
    for model in models.values():
        model.note_fitted(data.indexes["time"][:-336])
    crps = tv.backtest(models, data, test=336, stride=7, verbose=0)["crps"]
    assert crps["shipped"] < 0.9 * crps["random"]


def test_large_gradients_of_the_bound_do_not_slow_the_outlook():
    def first_update(kl_weight):
        data = counts()
        model = untrained(data)
        batch = model.windows_for(data, None)[0]
        batch["kl_weight"] *= kl_weight
        model.train_step(batch)
        return model.observation.outlook.head.kernel.numpy()

    np.testing.assert_allclose(first_update(1), first_update(1e9), atol=1e-6)
