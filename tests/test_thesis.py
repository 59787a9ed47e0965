"""The recipes of the thesis's experiments."""

import itertools

import h5py
import numpy as np
import pandas as pd
import pytest
import reproduce
from mnist import as_sequence
from simulated import untrained

import tfstvae as tv


@pytest.mark.parametrize("full", [True, False])
@pytest.mark.parametrize("name", sorted(path.stem for path in reproduce.RECIPES.iterdir()))
def test_each_recipe_names_models_that_can_be_created(name, full):
    recipe = reproduce.read_recipe(name, full)
    assert set(recipe["published"]) <= set(recipe["models"])
    for entry in recipe["models"].values():
        tv.zoo.create(entry["name"], **entry["settings"])


def test_the_taxibj_recipe_runs_on_small_files_of_its_layout(tmp_path, monkeypatch):
    (tmp_path / "taxibj").mkdir()
    for index, year in enumerate(range(13, 17)):
        days = pd.date_range("2013-07-01", periods=2) + pd.Timedelta(days=2 * index + (index > 0))
        with h5py.File(tmp_path / "taxibj" / f"BJ{year}_M32x32_T30_InOut.h5", "w") as file:
            file["date"] = [f"{day:%Y%m%d}{slot:02}".encode() for day in days for slot in range(1, 49)]
            file["data"] = np.random.default_rng(year).poisson(100.0, (96, 2, 32, 32))
    monkeypatch.setenv("TFSTVAE_DATA", str(tmp_path))
    recipe = reproduce.read_recipe("taxibj", full=False) | {"test": 3}
    scores = reproduce.run(recipe, "historical_average", tv.datasets.load("taxibj"), 0, tmp_path / "m.keras")
    assert scores["rmse_1"] == pytest.approx(10 * np.sqrt(1 + 1 / 4), rel=0.05)  # Noise, and a mean of four.


def test_each_pixel_is_in_exactly_one_frame():
    frames = as_sequence(np.arange(2 * 784).reshape(2, 28, 28)).to_numpy()
    assert frames.shape == (2 * 82, 1, 28, 1)
    first = frames[:82]
    np.testing.assert_array_equal(np.sort(first[~np.isnan(first)]), np.arange(784))


def test_no_pixel_is_seen_before_it_is_predicted():
    """The chances of all 256 images of 2 x 4 add up to one, which they would not for a model that peeks."""
    images = np.array(list(itertools.product([0, 1], repeat=8))).reshape(-1, 2, 4)
    data = as_sequence(images)
    model = untrained(
        data, "si_var_convlstm", features=False, filters=8, context=6, noise_distribution="bernoulli"
    )
    for weight in (model.observation.embed_frame.kernel, model.observation.decoder[0].kernel):
        weight.assign(5 * weight)  # So that what the model has seen matters.
    model.use_batch_size(256)
    windows, chances = model.windows_for(data, None, stride=6), []
    for windows.epoch in range(8):
        chances.append(np.exp(model.over(windows, "frame_terms")["bound"].sum(-1)))
    assert np.mean(chances, 0).max() > 3 / 256
    assert np.mean(chances, 0).sum() == pytest.approx(1, abs=0.06)
