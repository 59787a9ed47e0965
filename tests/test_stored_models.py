"""Files of each released format must open and forecast as they did. Never write the fixtures again."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
from simulated import counts
from tasks import TASKS

import tfstvae as tv
from tfstvae.files import bundled

FORMAT_1 = Path(__file__).parent / "fixtures" / "models_format_1"
MEANS = json.loads((FORMAT_1 / "means.json").read_text())


@pytest.mark.parametrize("name", MEANS)
def test_a_model_of_format_1_forecasts_as_it_did(name):
    mean = tv.load(FORMAT_1 / f"{name}.keras").forecast(counts(), 3, 200).mean()
    np.testing.assert_allclose(mean[..., 0], MEANS[name], rtol=2e-3)


@pytest.mark.parametrize("name", ["bikenyc", "melbourne", "mobile"])
def test_a_preset_is_small_and_opens_offline(name):
    folder = bundled("zoo") / name
    assert (folder / "model.keras").stat().st_size <= 2_000_000
    assert (folder / "README.md").is_file()
    recipe = tomllib.loads((folder / "recipe.toml").read_text())
    assert recipe["held_out_rows"] == TASKS[recipe["dataset"]].test
    assert tv.zoo.load(name).settings() == tv.zoo.create(recipe["model"], **recipe["settings"]).settings()


def test_the_melbourne_preset_has_not_seen_its_test_span_and_scores_as_its_card_says(data_folder):
    assert TASKS["melbourne"].backtest(tv.zoo.load("melbourne"), verbose=0)["crps"].item() == pytest.approx(
        43.26, abs=0.05
    )
