import numpy as np
import pandas as pd
import pytest

import tfstvae as tv
from tfstvae.cli.main import main


@pytest.fixture
def city(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = tv.simulate_city(sites=6, days=8)
    data[:, :, 0].to_pandas().to_csv("city.csv")
    data.site.to_dataframe().drop(columns="site").to_csv("sites.csv")
    return data


def run(command):
    try:
        return main(command.split())
    except SystemExit as stop:
        return stop.code


def test_fit_then_forecast_gives_pythons_answer_on_the_models_clock(city):
    fit = "fit city.csv --timezone Europe/Rome --model arima --set order=1,1,0 season=day --out m.keras"
    assert run(fit) == 0
    model = tv.load("m.keras")
    assert (model.order, model.season) == ((1, 1, 0), "day")
    forecast = "forecast m.keras city.csv --sites sites.csv --horizon 6h --samples 50 --seed 3"
    assert run(f"{forecast} --out f.csv --paths paths.csv --plot f.png --map map.png") == 0
    expected = model.forecast(tv.read("city.csv", sites="sites.csv", timezone="Europe/Rome"), 6, 50, 3)
    table = pd.read_csv("f.csv")
    assert table.time[0] == "2025-06-13 18:00:00+02:00"
    np.testing.assert_allclose(table.q95, expected.quantile(0.95).values.ravel(), rtol=1e-6)
    np.testing.assert_allclose(pd.read_csv("paths.csv").value, expected.samples.values.ravel(), rtol=1e-6)
    assert run(f"{forecast} --sum district --peak --out risk.csv") == 0
    risk = expected.sum("district").max("time").exceedance("capacity")
    np.testing.assert_allclose(pd.read_csv("risk.csv").p_exceed, risk.values.ravel())


def test_covariates_reach_fit_forecast_and_backtest(city):
    times = pd.date_range(city.indexes["time"][0], periods=len(city) + 10, freq="h", name="time")
    pd.DataFrame({"rain": np.random.default_rng(0).random(len(times))}, times).to_csv("rain.csv")
    assert run("fit city.csv --model var --covariates rain.csv --out m.keras") == 0
    assert tv.load("m.keras").schema.covariates == ("rain",)
    assert run("forecast m.keras city.csv --covariates rain.csv") == 0
    assert run("forecast m.keras city.csv --covariates rain.csv --horizon 11") == 1
    assert run("backtest city.csv --models var --covariates rain.csv --quiet") == 0


def test_backtest_writes_its_tables_and_report(city, tmp_path, capsys):
    data = tv.read("city.csv")
    tv.zoo.create("var").fit(data[:100]).save("early.keras")
    command = "backtest city.csv --models seasonal_naive,historical_average early.keras --test 2D --epochs 2"
    assert run(f"{command} --set historical_average.seasons=2 --out result") == 0
    table = pd.read_csv("result/scores.csv", index_col="model")
    expected = tv.backtest(tv.zoo.create("historical_average", seasons=2), data, test=48, verbose=0)
    assert table.crps["historical_average"] == pytest.approx(expected.crps.item())
    assert "early.keras" in table.index and len(pd.read_csv("result/by_site.csv")) == 3 * 6
    assert "has the lowest CRPS" in capsys.readouterr().out
    assert "Backtest of city.csv" in (tmp_path / "result/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit city.csv --model nope --out m.keras", "seasonal_naive"),
        ("fit city.csv --model var --set depth=3 --out m.keras", "var has season"),
        ("fit city.csv --model var --set lags --out m.keras", "KEY=VALUE"),
        ("fit city.csv --model var --set lags=many --out m.keras", "lags must be"),
        ("fit city.csv --model var --out m.csv", ".keras"),
        ("fit city.csv --model var --out city.csv/m.keras", "not a folder"),
        ("forecast m.keras city.csv --out city.csv", "is an input"),
        ("forecast city.csv city.csv", "not a model"),
        ("forecast m.keras city.csv --horizon 0", "horizon must be"),
        ("forecast m.keras city.csv --sum district", "no 'district'"),
        ("backtest city.csv --models m.keras", "was fitted on data up to"),
        ("backtest city.csv --models var --out city.csv", "is an input"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(city, tmp_path, capsys, command, message):
    tv.zoo.create("seasonal_naive").fit(tv.read("city.csv")).save("m.keras")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run(command) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_models_lists_names_and_settings(capsys):
    assert run("models") == run("models sarima") == 0
    words = capsys.readouterr().out.split()
    assert {*tv.zoo.MODELS, *tv.zoo.presets(), "seasonal_order"} <= set(words)


def test_the_demo_says_simulated_and_ends_with_the_answer(tmp_path, capsys):
    assert main(["demo", "--model", "var", "--out", str(tmp_path)]) == 0
    lines = capsys.readouterr().out.splitlines()
    top = pd.read_csv(tmp_path / "peaks_tonight.csv").iloc[0]
    assert lines[0].startswith("Simulated") and 0 < top.p_exceed < 1
    assert lines[-1] == f"How likely is {top.district} to exceed capacity tonight? {top.p_exceed:.0%}"
    assert len(list(tmp_path.glob("*.png"))) == 3
    written = tv.read(tmp_path / "simulated_traffic.csv", sites=tmp_path / "simulated_sites.csv")
    assert tv.load(tmp_path / "model.keras").forecast(written).exceedance("capacity").notnull().all()
