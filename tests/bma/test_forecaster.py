import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tfstvae as tv
from tfstvae.data.schema import Schema
from tfstvae.models.forecaster import Forecaster


class Level(Forecaster):
    """Forecasts noise about a fixed level, and nothing for the series `blind`."""

    history_needed = 3

    def __init__(self, *, level=0.0, blind=None):
        self.level, self.blind = level, blind

    def settings(self):
        return {"level": self.level, "blind": self.blind}

    def fit(self, data, *, covariates=None, verbose=1):
        self.schema = Schema.of(data)
        self.note_fitted(data.indexes["time"])
        return self

    def paths(self, history, times, covariates, samples, seed):
        paths = np.random.default_rng(seed).normal(self.level, 1, (samples, len(times) - 3, history.shape[1]))
        if self.blind is not None:
            paths[..., self.blind] = np.nan
        return paths


@pytest.fixture
def levels(monkeypatch):
    monkeypatch.setitem(tv.zoo.MODELS, "level", tv.zoo.Entry("tests:Level", ""))
    monkeypatch.setattr(tv.zoo, "create", lambda name, **settings: Level(**settings))
    return lambda *members, **settings: tv.bma.ModelAverage(members=members, horizon=4, **settings)


def series(means):
    values = np.random.default_rng(0).normal(np.reshape(means, (-1, 1, 1)), 1, (len(means), 3, 1))
    times = pd.date_range("2024-03-25", periods=len(means), freq="h", tz="Europe/Berlin")
    coords = {"time": times, "site": list("abc"), "variable": ["load"]}
    return xr.DataArray(values, coords, tuple(coords))


def test_weights_follow_the_held_out_rows_then_each_new_block(levels):
    data = series([20] * 80 + [0] * 20 + [20] * 42)
    model = levels(Level(), Level(level=20)).fit(data[:100])
    assert model.weights["level_0"] > 0.99
    assert model.forecast(data[:100]).samples.mean() == pytest.approx(0, abs=0.1)
    online = model.forecast(data).samples
    assert online.mean() == pytest.approx(20, abs=0.1)
    assert model.weights["level_0"] > 0.99, "a forecast leaves the model as it was"
    assert model.update(data).weights["level_1"] > 0.99
    xr.testing.assert_equal(model.forecast(data).samples, online)


def test_updates_in_pieces_equal_one_and_count_no_row_twice(levels):
    data = series([0.2] * 200)
    once, pieces = (levels(Level(), Level(level=0.4)).fit(data[:100]) for _ in range(2))
    for end in (110, 110, 105, 163, 200):
        pieces.update(data[:end])
    np.testing.assert_allclose(pieces.posterior.log_evidence, once.update(data).posterior.log_evidence)
    with pytest.raises(ValueError, match="flatter"):
        tv.backtest(once, data, test=20, horizon=4, verbose=0)


def test_each_path_comes_whole_from_one_member_in_proportion(levels):
    data = series([10] * 100)
    model = levels(Level(), Level(level=20)).fit(data)
    high = model.forecast(data, samples=500).samples.to_numpy().reshape(500, -1) > 10
    assert (high.all(1) == high.any(1)).all()
    assert 0 < high.mean() == pytest.approx(model.weights["level_1"], abs=1 / 500)


def test_another_member_stands_in_for_a_series_that_one_cannot_forecast(levels):
    data = series([0] * 100)
    assert levels(Level(blind=1), Level()).fit(data).forecast(data).samples.notnull().all()
    assert levels(Level(blind=1), Level(level=20)).fit(data).forecast(data).samples.notnull().all()


def test_leaks_and_mistakes_are_refused(levels):
    data = series([0] * 100)
    early = Level().fit(data[:80])
    assert levels(early, Level()).fit(data).members[0] is early
    for call, message in [
        (lambda: levels(Level().fit(data[:81]), Level()).fit(data), "has seen the rows"),
        (lambda: levels(Level()).fit(data[:10]), "too short"),
        (lambda: levels(Level()).fit(data * np.nan), "no observation"),
        (lambda: levels("nope"), "not a model of the zoo"),
        (lambda: levels(Level()).forecast(data), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_an_average_of_zoo_models_saves_loads_and_backtests(tmp_path):
    data = tv.simulate_city(sites=4, days=22, seed=0)
    model = tv.zoo.create("model_average", members=["seasonal_naive", {"model": "var", "jobs": 1}], recent=3)
    scores = tv.backtest({"average": model}, data, test=40, horizon=10, stride=10, samples=50, verbose=0)
    assert np.isfinite(scores.crps["average"])
    model.fit(data[:-40], verbose=0).save(tmp_path / "average.keras")
    loaded = tv.load(tmp_path / "average.keras")
    assert (loaded.settings(), loaded.fitted_span) == (model.settings(), model.fitted_span)
    expected = model.forecast(data[:-7], seed=1).samples
    xr.testing.assert_equal(loaded.forecast(data[:-7], seed=1).samples, expected)
    rolling = next(loaded.paths_from(data, [len(data) - 7], 10, 200, [1]))
    np.testing.assert_array_equal(rolling.ravel(), expected.to_numpy().ravel())
