"""The chief and its oracles, with a formula in the place of each fit."""

import math

import pytest

from tfstvae.tuning import chief as module
from tfstvae.tuning import folder
from tfstvae.tuning.chief import Chief, packed, unpacked
from tfstvae.tuning.space import Range

CHOICES = {"mlp": {"depth": [1, 2, 3], "units": [4, 8]}, "var": {"lags": [1, 3]}}
RANGES = {"mlp": {"depth": Range(1, 9), "learning_rate": Range(1e-4, 0.1, True)}}
DEFAULTS = {"mlp": {"depth": 2, "units": 8, "learning_rate": 1e-3, "seed": 0}, "var": {"lags": 3}}


def opened(path, space=RANGES, oracle="random", trials=8, seed=0, seconds=None):
    with folder.opened(path, {"oracle": oracle, "seed": seed, "epochs": 9}) as state:
        state.defaults = DEFAULTS
        return Chief(path, state, space, trials, seconds)


def loss(trial):
    settings = DEFAULTS["mlp"] | trial["settings"]
    return 1 + (math.log10(settings["learning_rate"]) + 2) ** 2 + settings["depth"] / 10


def report(chief, offer, ending="COMPLETED", **outcome):
    scores = [loss(unpacked(offer.hyperparameters)["trial"])] * 2
    outcome = {"status": "completed", "scores": scores, "worker": "one"} | outcome
    chief.end_trial(packed(outcome, offer.trial_id, ending))


def finish(chief):
    while (offer := chief.create_trial("one")).status != "STOPPED":
        assert offer.status == "RUNNING"
        report(chief, offer)
    return chief.state.trials


@pytest.mark.parametrize("oracle", ["random", "bayesian", "hyperband", "grid"])
def test_a_search_reopened_during_every_trial_makes_the_same_trials(tmp_path, oracle):
    calm = finish(opened(tmp_path / "calm", oracle=oracle))
    for _ in calm:
        begun = opened(tmp_path / "broken", oracle=oracle).create_trial("one")
        chief = opened(tmp_path / "broken", oracle=oracle)
        offer = chief.create_trial("one")
        assert offer.trial_id == begun.trial_id
        report(chief, offer)
    assert chief.finished()
    assert chief.state.trials == calm
    assert calm[0].settings == {"seed": 0}
    assert len({str(trial.settings) for trial in calm}) == 8


def test_the_seed_chooses_the_trials(tmp_path):
    zero, again, one = (
        [trial.point for trial in finish(opened(tmp_path / str(at), seed=seed))]
        for at, seed in enumerate([0, 0, 1])
    )
    assert zero == again != one


@pytest.mark.parametrize("oracle", ["grid", "random"])
def test_a_small_space_is_tried_once_with_the_defaults_first(tmp_path, oracle):
    trials = finish(opened(tmp_path, CHOICES, oracle, trials=20))
    assert [(t.model, t.settings) for t in trials[:2]] == [("mlp", {"seed": 0}), ("var", {})]
    assert len(trials) == len({str(DEFAULTS[t.model] | t.settings) for t in trials}) == 8


def test_hyperband_gives_more_epochs_to_the_best_of_a_round(tmp_path):
    default, *others = finish(opened(tmp_path, oracle="hyperband", trials=17))
    first, second = ([t for t in others if t.fit["epochs"] == epochs] for epochs in (1, 3))
    assert default.fit == {"epochs": 9}
    assert second[0].settings in [t.settings for t in sorted(first, key=lambda t: t.mean)[: len(first) // 3]]


def test_a_trial_is_hopeless_above_both_the_median_and_a_margin_over_the_best(tmp_path):
    chief, limits = opened(tmp_path), []
    for first_fold in (2.0, 6.0, 1.0):
        offer = chief.create_trial("one")
        limits.append(unpacked(offer.hyperparameters)["limits"])
        report(chief, offer, scores=[first_fold, 1.0])
    assert limits == [[], [2.2], [4.0]]


def test_a_silent_workers_trial_goes_to_another_and_counts_once(tmp_path, monkeypatch):
    chief = opened(tmp_path, trials=1)
    first = chief.create_trial("one")
    assert chief.create_trial("two").status == "IDLE"
    monkeypatch.setattr(module, "SILENCE_SECONDS", -1)
    report(chief, chief.create_trial("two"), scores=[1.0, 1.0])
    report(chief, first, scores=[5.0, 5.0])
    assert [trial.scores for trial in chief.state.trials] == [[1.0, 1.0]]


def test_no_trial_begins_that_would_outlast_the_budget(tmp_path):
    chief = opened(tmp_path, seconds=3600)
    for seconds in (1000, 7000):
        report(chief, chief.create_trial("one"), seconds=seconds)
    assert chief.create_trial("one").status == "STOPPED"
    assert len(chief.state.trials) == 2
