from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tfstvae import bma
from tfstvae.cli.main import main


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    truth = random.normal(10, 5, 80).round(2)
    frame = pd.DataFrame(
        {
            "date": pd.date_range("2024-01-01", periods=20).repeat(4),
            "station": ["007", "=1+1", "12", "B"] * 20,
            "lat": [50.1, 50.2, 50.5, 51.0] * 20,
            "lon": [8.1, 8.9, 8.4, 8.0] * 20,
            "elevation": [10, 20, 30, 40] * 20,
            "good": random.normal(truth + 2, 1).round(2),
            "poor": random.normal(truth, 2).round(2),
            "observed": np.where(np.arange(80) < 76, truth, np.nan),
        }
    )
    frame.to_csv("table.csv", index=False)
    return frame


def test_the_command_writes_what_the_library_computes(table):
    assert main(["bma", "table.csv"]) == 0
    model = bma.GaussianBMA().fit(table[["good", "poor"]], table.observed)
    np.testing.assert_allclose(pd.read_csv("bma/weights.csv", index_col="member").weight, model.weights)
    forecasts = pd.read_csv("bma/forecasts.csv")
    np.testing.assert_allclose(forecasts["q0.95"], model.predict(table).quantile(0.95))
    assert forecasts.in_sample.tolist() == [True] * 76 + [False] * 4
    assert forecasts.site[:2].tolist() == ["'007", "'=1+1"]
    assert forecasts.row[0] == 2
    assert Path("bma/mixture.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("method", ["spacetime", "deep"])
def test_a_saved_average_forecasts_a_file_without_observations_or_positions(table, method):
    assert main(["bma", "table.csv", "--method", method]) == 0
    table[76:][["poor", "good", "station", "date"]].to_csv("new.csv", sep=";", decimal=",", index=False)
    table[:4][["station", "lon", "lat"]].to_csv("sites.csv", index=False)
    assert main(["bma", "new.csv", "--sites", "sites.csv", "--model", "bma/average.bma", "--out", "new"]) == 0
    np.testing.assert_allclose(pd.read_csv("new/forecasts.csv").sd, pd.read_csv("bma/forecasts.csv").sd[76:])


@pytest.mark.parametrize("counted", [False, True])
def test_a_window_gives_weights_by_time_and_held_out_scores(table, capsys, counted):
    if counted:
        table.drop(columns="date").assign(time=np.arange(20).repeat(4)).to_csv("table.csv", index=False)
    assert main(["bma", "table.csv", "--window", "10", "--lag", "2" if counted else "2D"]) == 0
    weights = pd.read_csv("bma/weights.csv")
    assert (weights.columns.tolist(), len(weights)) == (["time", "good", "poor"], 9)
    assert "on 32 observed rows" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--window 5", "go together"),
        ("--members good nope", "'nope'"),
        ("--members good observed --observation observed", "both the observation and a member"),
        ("--observation good", "all look like observations"),
        ("--group good nope", "'nope'"),
        ("--model table.csv", "not a model"),
        ("--plot-row 999", "no forecast"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(table, capsys, tmp_path, options, message):
    assert main(["bma", "table.csv", *options.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "bma").exists()


def test_the_valid_date_goes_before_the_date_of_issue(table):
    table.rename(columns={"date": "idate"}).assign(vdate=table.date + pd.Timedelta("2D")).to_csv("table.csv")
    assert main(["bma", "table.csv"]) == 0
    assert pd.read_csv("bma/forecasts.csv").time[0] == "2024-01-03"
    assert pd.read_csv("bma/weights.csv").member.tolist() == ["good", "poor"]


def test_the_input_is_never_overwritten(table, tmp_path):
    source = (tmp_path / "table.csv").rename("forecasts.csv")
    before = source.read_bytes()
    assert main(["bma", "forecasts.csv", "--out", "."]) == 1
    assert source.read_bytes() == before
