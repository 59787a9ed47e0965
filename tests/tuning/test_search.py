import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulated import sites

import tfstvae as tv
from tfstvae.cli.main import main
from tfstvae.models.classical.base import Classical
from tfstvae.tuning import folder
from tfstvae.tuning.sandbox import Died, Sandbox
from tfstvae.tuning.trials import Trial, run_trial

pytestmark = pytest.mark.usefixtures("inline")


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def sabotage(monkeypatch, error, spared):
    """Make `fit` raise `error`, except with the `spared` numbers of seasons."""
    fit = Classical.fit

    def failing(model, data, *, covariates=None, verbose=1):
        if model.seasons not in spared:
            raise error
        return fit(model, data)

    monkeypatch.setattr(Classical, "fit", failing)


def test_scores_are_those_of_backtests_and_the_best_is_fitted_on_all_rows(data, small, tmp_path):
    result = tv.search(data, tmp_path, **small, score="mae", horizon=6, test=48)
    best = json.loads((tmp_path / "best.json").read_text())
    model = tv.zoo.create(best["model"], **best["settings"])
    *folds, test = (
        tv.backtest(model, data[:stop], test=span, horizon=6, samples=20, verbose=0)["mae"].item()
        for stop, span in [(168, 24), (192, 24), (240, 48)]
    )
    table = pd.read_csv(tmp_path / "trials.csv", index_col="trial")
    assert list(table.index) == [1, 2, 3, 4]
    found = table.loc[result.best_trial, ["fold_1", "fold_2", "mean", "spread"]]
    assert list(found) == pytest.approx([*folds, np.mean(folds), np.std(folds, ddof=1)])
    assert table["seasons"][1] == tv.zoo.create("historical_average").seasons
    assert found["mean"] == table["mean"].min()
    assert pd.read_csv(tmp_path / "test.csv", index_col=0)["mae"]["best"] == pytest.approx(test)
    assert result.model.forecast(data).samples.equals(model.fit(data).forecast(data).samples)


def test_a_diverging_network_fails_and_the_search_goes_on(data, tmp_path):
    space = {"model": "mlp", "depth": 1, "units": 4, "learning_rate": [1e30, 1e-3], "steps_per_epoch": 3}
    result = tv.search(data, tmp_path, space=space, oracle="grid", folds=1, epochs=1, samples=10)
    assert list(result.trials["status"]) == ["completed", "failed"]
    cause = result.trials["message"][2]
    assert "nan" in cause.lower() and "File" not in cause
    assert result.best["fit"] == {"steps_per_epoch": 3, "epochs": 1}
    assert np.isfinite(result.model.forecast(data, samples=10).samples).all()


def test_a_hopeless_trial_stops_after_a_fold_and_has_no_mean(data, small, tmp_path):
    space = {"model": "historical_average", "season": ["day", "none"]}
    trials = tv.search(data, tmp_path, **small | {"space": space, "oracle": "grid"}).trials
    hopeless = trials[trials["season"] == "none"].squeeze()
    assert hopeless["status"] == "stopped"
    assert list(hopeless[["fold_1", "fold_2", "mean"]].isna()) == [False, True, True]


def test_failures_in_a_row_do_not_end_a_search(data, small, tmp_path, monkeypatch):
    sabotage(monkeypatch, MemoryError("no room"), spared=[8])
    result = tv.search(data, tmp_path, **small | {"oracle": "grid", "trials": 8})
    assert list(result.trials["message"]) == ["MemoryError: no room"] * 7 + [""]
    assert "the default failed" in result.summary()
    assert result.model.seasons == 8


def test_a_trial_that_kills_its_process_is_tried_twice(data, small, tmp_path, monkeypatch):
    run, deaths = Sandbox.run, []

    def dying(sandbox, function, *arguments, beat=None):
        if function is run_trial and "seasons" not in arguments[1].settings:
            deaths.append(arguments[1])
            raise Died
        return run(sandbox, function, *arguments)

    monkeypatch.setattr(Sandbox, "run", dying)
    trials = tv.search(data, tmp_path, **small | {"trials": 2}).trials
    assert (len(deaths), list(trials["status"])) == (2, ["failed", "completed"])
    assert "memory" in trials["message"][1]


def test_an_interrupted_search_keeps_its_trials_and_reruns_the_last(data, small, tmp_path, monkeypatch):
    calm = tv.search(data, tmp_path / "calm", **small).trials
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        sabotage(patch, KeyboardInterrupt, spared=list(calm["seasons"][:2]))
        tv.search(data, tmp_path / "broken", **small)
    before = json.loads((tmp_path / "broken/search.json").read_text())["trials"]
    assert before[2]["status"] == "running"
    result = tv.search(data, tmp_path / "broken", **small)
    assert result.state.trials[:2] == [Trial(**trial) for trial in before[:2]]
    pd.testing.assert_frame_equal(result.trials.drop(columns="seconds"), calm.drop(columns="seconds"))


def test_another_question_in_the_same_folder_is_refused_and_changes_nothing(data, small, tmp_path):
    small |= {"trials": 1, "data": data, "out": tmp_path}
    tv.search(**small)
    before = contents(tmp_path)
    for change, cause in [
        ({"data": data + 1}, "on other data"),
        ({"settings": {"seasons": 2}}, "of another space"),
        ({"folds": 3}, "with folds 2, not 3"),
        ({"seed": 1}, "with seed 0, not 1"),
    ]:
        with pytest.raises(ValueError, match=cause):
            tv.search(**small | change)
        assert contents(tmp_path) == before
    with folder.opened(tmp_path, {}), pytest.raises(ValueError, match="Another search is running"):
        tv.search(**small)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("best.keras", "mine", "no search to resume"),
        ("search.json", "", "damaged"),
        ("search.json", '{"format": 2}', "format 2"),
    ],
)
def test_a_folder_of_other_files_is_left_alone(data, small, tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=cause):
        tv.search(data, tmp_path, **small)
    assert contents(tmp_path) == {name: text.encode()}


def test_a_folder_of_format_1_resumes(small, tmp_path):
    """Its search, on these simulated rows, ran three trials to the end and was interrupted in a fourth."""
    rows = np.arange(240)[:, None]
    data = sites(5 * abs(rows % 24 - 12) + rows**2 * [7, 11, 13] % 31)
    shutil.copytree(Path(__file__).parents[1] / "fixtures/search_format_1", tmp_path, dirs_exist_ok=True)
    *ended, interrupted = json.loads((tmp_path / "search.json").read_text())["trials"]
    assert np.isfinite(tv.load(tmp_path / "best.keras").forecast(data).samples).all()
    result = tv.search(data, tmp_path, **small | {"trials": 5})
    assert result.state.trials[:3] == [Trial(**trial) for trial in ended]
    assert result.state.trials[3].settings == interrupted["settings"]
    assert len(result.trials) == result.trials["fold_1"].count() == result.trials["seasons"].nunique() == 5
    assert result.model.seasons == result.trials["seasons"][result.best_trial]


@pytest.fixture
def command(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data[:, :, 0].to_pandas().to_csv("counts.csv")

    def run(options):
        status = main(f"search counts.csv --model historical_average --samples 20 {options}".split())
        return status, *(text.splitlines() for text in capsys.readouterr())

    return run


def test_the_command_names_the_device_shows_progress_and_keeps_a_budget(command):
    status, out, _ = command("--out a --budget 1ms")
    assert status == 0
    assert out[0].startswith("Device: CPU")
    assert out[2].startswith("1/20 done, about 00:00 left")
    assert out[3].endswith("the time is up.")
    assert command("--out a --trials 2 --workers 2")[0] == 0
    assert len(pd.read_csv("a/trials.csv")) == 2


def test_the_command_says_why_all_trials_failed(command, monkeypatch):
    sabotage(monkeypatch, MemoryError("no room"), spared=[])
    status, _, errors = command("--out a --trials 2")
    assert (status, errors) == (
        1,
        ["tfstvae search: All 2 trials failed, 2 of them so: MemoryError: no room"],
    )
    assert not Path("a/best.keras").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--out"),
        ("--out counts.csv", "is a file"),
        ("--out a --set saesons=2", "'saesons' is no setting"),
        ("--out a --oracle best", "Unknown oracle"),
        ("--out a --oracle hyperband", "give epochs"),
        ("--out a --budget 30", "duration"),
        ("--out a --workers 0", "workers must be"),
        ("--out a --listen here", "HOST:PORT"),
    ],
)
def test_a_mistake_gets_one_line_before_anything_is_written(command, options, cause):
    status, _, (error,) = command(options)
    assert status == 1
    assert cause in error
    assert not Path("a").exists()
