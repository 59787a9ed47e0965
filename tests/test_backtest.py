from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import tfstvae as tv
from tfstvae import scores
from tfstvae.data.schema import Schema
from tfstvae.evaluation import tally
from tfstvae.evaluation.plan import Plan
from tfstvae.models.forecaster import Forecaster

OPTIONS = {"test": "3D", "horizon": 4, "stride": 5, "samples": 30, "verbose": 0}
ORIGINS = np.arange(168, 237, 5)


@pytest.fixture
def data():
    data = tv.simulate_city(sites=4, days=10)
    data[200:205, 1] = np.nan
    data[210, 2] = 0
    return data


def create(*names):
    return {name: tv.zoo.create(name) for name in names}


class Last(Forecaster):
    """The last row again, plus a shift. It has no forecast for the series in `blind`."""

    history_needed = 2

    def __init__(self, shift=0.0, blind=()):
        self.shift, self.blind = shift, blind

    def settings(self):
        return {"shift": self.shift, "blind": self.blind}

    def fit(self, data, *, covariates=None, verbose=1, epochs=None):
        self.schema, self.epochs = Schema.of(data), epochs
        self.note_fitted(data.indexes["time"])

    def paths(self, history, times, covariates, samples, seed):
        paths = np.tile(np.nan_to_num(history[-1]) + self.shift, (samples, len(times) - 2, 1))
        paths[:, :, list(self.blind)] = np.nan
        return paths


def test_scores_match_a_direct_computation(data):
    result = tv.backtest(create("seasonal_naive"), data, **OPTIONS)
    model = tv.zoo.create("seasonal_naive").fit(data[:168])
    forecasts = [model.forecast(data[:origin], 4, 30, seed) for seed, origin in enumerate(ORIGINS)]
    paths = np.stack([forecast.samples.values[..., 0] for forecast in forecasts], 1)
    truth = data.values[ORIGINS[:, None] + np.arange(4), :, 0].astype("float32")
    levels = np.arange(1, 20)[:, None, None, None] / 20
    quantiles = np.quantile(paths, levels.ravel(), 0)
    crps = 2 * np.maximum(levels * (truth - quantiles), (levels - 1) * (truth - quantiles)).mean(0)
    seen, capacity = ~np.isnan(truth), data.capacity.values
    sums, total = (paths * seen).sum(-1), np.nansum(truth, -1)
    expected = {
        "crps": np.nanmean(crps),
        "crps_fair": np.nanmean(scores.crps(paths, truth)),
        "mae": scores.mae(quantiles[9], truth),
        "rmse": scores.rmse(paths.mean(0), truth),
        "nrmse": scores.nrmse(paths.mean(0), truth),
        "mape": scores.mape(quantiles[9], truth),
        "cover50": ((quantiles[4] <= truth) & (truth <= quantiles[14]))[seen].mean(),
        "cover90": ((quantiles[0] <= truth) & (truth <= quantiles[18]))[seen].mean(),
        "width90": (quantiles[18] - quantiles[0])[seen].mean(),
        "brier": (((paths > capacity).mean(0) - (truth > capacity)) ** 2)[seen].mean(),
        "total_crps": scores.quantile_crps(np.quantile(sums, levels.ravel(), 0), total).mean(),
        "total_cover90": scores.coverage(sums, total).mean(),
        "energy": scores.energy(paths, truth).mean(),
        "variogram": scores.variogram(paths, truth).mean(),
        "count": seen.sum(),
        "zeros": 1,
    }
    assert result.loc["seasonal_naive"].to_dict() == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(result.by_step().crps, np.nanmean(crps, (0, 2)), rtol=1e-4)
    np.testing.assert_allclose(result.by_site().crps, np.nanmean(crps, (0, 1)), rtol=1e-4)
    np.testing.assert_allclose(result.by_origin().crps, np.nanmean(crps, (1, 2)), rtol=1e-4)
    np.testing.assert_allclose(result.calibration().series, np.nanmean(scores.below(paths, truth), (1, 2, 3)))
    assert result.by_site().index[1] == ("seasonal_naive", "BS002", "traffic")


def test_scoring_in_chunks_changes_nothing(data, monkeypatch):
    whole = tv.backtest(create("var"), data, **OPTIONS)
    monkeypatch.setattr(tally, "CHUNK_VALUES", 1)
    chunked = tv.backtest(create("var"), data, **OPTIONS)
    pd.testing.assert_frame_equal(chunked.by_step(), whole.by_step(), rtol=1e-5)


@pytest.mark.parametrize("refit", [False, 3])
def test_later_rows_never_change_an_earlier_score(data, refit):
    models = create("historical_average", "var")
    before = tv.backtest(models, data.drop_vars("capacity"), refit=refit, **OPTIONS).by_origin()
    data[ORIGINS[6] + 4 :] *= 50
    after = tv.backtest(models, data.drop_vars("capacity"), refit=refit, **OPTIONS).by_origin()
    for name, model in models.items():
        pd.testing.assert_frame_equal(after.loc[name][:7], before.loc[name][:7])
        assert after.loc[name].crps.iloc[7] > 10 * before.loc[name].crps.iloc[7]
        assert model.schema is None


def test_refits_learn_from_all_rows_before_their_origin(data):
    options = {"fit_options": {"epochs": 3}, **OPTIONS}
    for refit, origin in ((False, ORIGINS[0]), (5, ORIGINS[10]), (True, ORIGINS[-1])):
        result = tv.backtest({"last": Last(), **create("seasonal_naive")}, data, refit=refit, **options)
        assert result.models["last"].fitted_span[1] == data.indexes["time"][origin - 1].isoformat()
        assert result.models["last"].epochs == 3


def test_a_fitted_model_is_used_in_any_site_order_unless_it_saw_the_test_span(data):
    model = Last()
    model.fit(data[:168, [2, 0, 3, 1]])
    result = tv.backtest({"fitted": model, "fresh": Last()}, data, **OPTIONS)
    pd.testing.assert_frame_equal(result.by_site().loc["fitted"], result.by_site().loc["fresh"])
    assert result.models["fitted"] is model
    model.fit(data[:169])
    with pytest.raises(ValueError, match="leaky was fitted on data up to"):
        tv.backtest({"leaky": model}, data, **OPTIONS)


def test_models_are_compared_on_the_same_observations(data):
    result = tv.backtest({"all": Last(), "blind": Last(blind=[0])}, data, **OPTIONS)
    chosen = tv.backtest({"all": Last()}, data, where=data.site != "BS001", **OPTIONS)
    for other in (result.loc["blind"], chosen.loc["all"]):
        pd.testing.assert_series_equal(result.loc["all"], other, check_names=False)
    assert "56 observations" in result.summary()


def test_the_difference_interval_holds_its_level_for_correlated_errors(data):
    result = tv.backtest(
        {"worse": Last(500), "better": Last()}, data, **OPTIONS | {"test": "9D", "stride": 4}
    )
    assert result.index.tolist() == ["better", "worse"]
    estimate, low, high = result.difference("worse", "better")
    assert 0 < low < estimate == result.crps["worse"] - result.crps["better"] < high

    rng, held = np.random.default_rng(0), []
    worse, better = (result.record.tallies[name].by_origin for name in ("worse", "better"))
    worse[:, 0], better[:, 0] = 1, 1
    for _ in range(100):
        worse[:, 0, 0] = 1 + np.convolve(rng.normal(size=len(worse) + 2), np.ones(3), "valid")
        result["crps"] = [1, worse[:, 0, 0].mean()]
        _, low, high = result.difference("worse", "better")
        held.append(low < 0 < high)
    assert 0.88 <= np.mean(held) <= 0.99


def test_default_origins_fall_on_every_hour():
    data = tv.simulate_city(sites=1, days=200)
    plan = Plan.of(Schema.of(data), data.indexes["time"], None, "1D", None)
    assert (len(data) - plan.start, plan.horizon, plan.stride) == (672, 24, 25)
    assert plan.times[plan.origins].hour.nunique() == 24


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test": 3}, "shorter than the horizon"),
        ({"test": "30D"}, "leaves nothing"),
        ({"test": 230}, "var: The history is too short"),
        ({"test": "soon"}, "duration such as"),
        ({"stride": 0}, "stride must be"),
        ({"samples": 10**9}, "over the limit"),
        ({"where": 0}, "no observation"),
    ],
)
def test_bad_requests_are_named(data, change, message):
    with pytest.raises(ValueError, match=message):
        tv.backtest(create("var"), data, **OPTIONS | change)


def test_the_report_stands_alone_and_keeps_ids_as_text(data, tmp_path):
    ids = ["<script>alert(1)</script>", "$x^$", '"><img src=x>', "007"]
    result = tv.backtest({"<b>a</b>": Last(), "_b": Last(1)}, data.assign_coords(site=ids), **OPTIONS)
    result.report(tmp_path / "report.html", "<i>title")
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert {*ids, "<b>a</b>", "<i>title", "The data is simulated."} <= set(text)
    assert not {"script", "b", "i", "link"} & {tag for tag, _ in tags}
    assert [attributes["src"][:14] for tag, attributes in tags if tag == "img"] == ["data:image/png"] * 4


def test_the_seasonal_average_on_bikenyc_scores_the_station_cells(data_folder):
    data = tv.datasets.load("bikenyc")
    stations = (data > 0).any(["time", "variable"])
    result = tv.backtest(create("historical_average"), data, test="10D", stride=7, where=stations, verbose=0)
    assert result["count"].item() == 33 * 10 * 81 * 2
    rows = np.arange(len(data) - 240, len(data) - 9, 7)[:, None] + np.arange(10)
    flows = data.values[:, stations.values]
    mean = np.mean([flows[rows - 168 * weeks] for weeks in (1, 2, 3, 4)], 0)
    assert result.rmse.item() == pytest.approx(scores.rmse(mean, flows[rows]), rel=0.01)
