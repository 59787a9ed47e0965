import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from effort import slow
from simulated import TINY, counts, grid, sites, untrained

import tfstvae as tv
from tfstvae.backend import keras, tf

pytestmark = pytest.mark.usefixtures("unoptimised_graphs")

NAMES = ["var_convlstm", "si_var_convlstm", "si_prior_var_convlstm", "dsi_var_convlstm"]
BRIEFLY = {"epochs": 1, "steps_per_epoch": 3, "batch_size": 2, "verbose": 0}
either_observation_model = pytest.mark.parametrize("features", [True, False])


def first_batch(model, data):
    return {name: tf.constant(array) for name, array in model.windows_for(data, None)[0].items()}


@pytest.mark.parametrize(
    ("name", "features", "cell"),
    [  # Each pair of choices occurs.
        (name, features, ["gru", "lstm"][(index + features) % 2])
        for index, name in enumerate(NAMES)
        for features in (True, False)
    ],
)
def test_trains_saves_loads_and_forecasts(name, features, cell, tmp_path):
    data = counts() if cell == "gru" else grid()
    model = tv.zoo.create(name, features=features, cell=cell, **TINY)
    model.compile(run_eagerly=True)  # One step costs less than its tracing, which other tests cover.
    logs = model.fit(data, **BRIEFLY | {"steps_per_epoch": 1}).history
    assert logs["bound"][0] == pytest.approx(logs["log_likelihood"][0] - logs["kl"][0], abs=1e-3)
    assert (logs["b_k"][0] != 0) == model.semi_implicit_posterior
    model.save(tmp_path / "model.keras")
    loaded = tv.load(tmp_path / "model.keras")
    assert type(loaded) is type(model)
    assert loaded.settings() == model.settings()
    np.testing.assert_equal(loaded.get_weights(), model.get_weights())
    paths = loaded.forecast(data, horizon=6, samples=7, seed=3).samples
    assert paths.shape == (7, 6, *data.shape[1:])
    assert (paths >= 0).all() and (paths == paths.round()).all() and paths.std("sample").mean() > 0
    if name == tv.zoo.DEFAULT:  # Tracing a second sampler takes seconds.
        assert paths.equals(model.forecast(data, horizon=6, samples=7, seed=3).samples)


@either_observation_model
@pytest.mark.parametrize(
    "settings",
    [
        {"noise": "channel", "noise_distribution": "bernoulli", "cells": 2, "cell": "lstm", "holidays": "US"},
        {"noise": "vector", "mixing": (3, 2), "prior_filters": 4, "prior_depth": 1, "kernel_size": 5},
        {"latent": 0, "likelihood": "negative_binomial"},
        {"likelihood": "student_t", "precision": "bfloat16"},
    ],
)
def test_gradients_reach_every_weight(features, settings, bfloat16_on_any_cpu):
    data = sites(counts(500, 18).to_numpy().reshape(500, 9, 2))
    model = untrained(data, features=features, **(settings | {"filters": 6}))
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model.objective(first_batch(model, data), training=True)["loss"])
    for weight, gradient in zip(
        model.trainable_weights, tape.gradient(loss, model.trainable_weights), strict=True
    ):
        assert 0 < np.abs(tf.convert_to_tensor(gradient)).max() < np.inf, weight.path
    assert np.isfinite(model.forecast(data, 2, 3).samples).all()


@either_observation_model
def test_the_prior_at_each_step_ignores_that_frame_and_later_ones(features):
    data = counts()
    model = untrained(data, features=features)
    windows = model.windows_for(data, None, since=data.indexes["time"][200])
    before = model.infer(windows[0])[1]
    windows.table.values[202:] *= 3  # The first window's frames are rows 200 to 203.
    after = model.infer(windows[0])[1]
    for old, new in zip(before.prior, after.prior, strict=True):
        np.testing.assert_array_equal(old[0, :3], new[0, :3])
        assert not np.array_equal(old[0, 3], new[0, 3])
    np.testing.assert_array_equal(before.log_likelihood[0, :2], after.log_likelihood[0, :2])
    assert not np.array_equal(before.posterior[0][0, 2], after.posterior[0][0, 2])


@either_observation_model
def test_a_forecast_ignores_later_data_at_any_horizon(features):
    data = counts(500)
    model = untrained(data[:400], features=features)
    changed = data.copy()
    changed[400:] = 7
    paths = [next(model.paths_from(series, [400], 200, 5, [0])) for series in (data, changed)]
    np.testing.assert_array_equal(*paths)
    np.testing.assert_array_equal(
        paths[0].ravel(), model.forecast(data[:400], 200, 5).samples.to_numpy().ravel()
    )


@either_observation_model
def test_more_paths_and_steps_extend_the_same_forecast_in_one_graph(features, monkeypatch):
    data, traces = counts(), []
    model = untrained(data, features=features)
    sampler = model.path_sampler
    monkeypatch.setattr(
        model, "path_sampler", lambda *args: traces.append(1) or sampler(*args), raising=False
    )
    small = model.forecast(data, 3, 30, seed=1).samples
    assert small.equals(model.forecast(data, 9, 250, seed=1).samples[:30, :3])
    assert not small.equals(model.forecast(data, 3, 30, seed=2).samples)
    model.forecast(data[:-7], 5, 10)
    assert len(traces) == 1


def test_results_come_back_by_site_id_in_the_order_given():
    data = counts()
    model = untrained(data)
    shuffled = model.forecast(data.isel(site=[3, 0, 4, 1, 2]), 2, 5).samples
    assert list(shuffled.site) == ["s3", "s0", "s4", "s1", "s2"]
    assert model.forecast(data.assign_coords(variable=["value"]), 2, 5).samples["variable"] == "value"
    assert shuffled.sel(site=data.site).equals(model.forecast(data, 2, 5).samples)


@either_observation_model
def test_a_missing_value_is_masked_and_is_not_a_zero(features):
    data = counts()
    model = untrained(data, features=features)

    def infer(value):
        changed = data.copy()
        changed[201] = value
        return model.infer(model.windows_for(changed, None, since=data.indexes["time"][200])[0])[1]

    missing, zero = infer(np.nan), infer(0)
    assert float(missing.log_likelihood[0, 1]) == 0
    assert float(zero.log_likelihood[0, 1]) < 0
    assert np.isfinite(missing.log_likelihood).all()
    assert not np.array_equal(missing.prior[0][0, 2], zero.prior[0][0, 2])


def test_the_default_models_density_of_a_frame_adds_up_to_one():
    """Over a grid of the second frame's value, for one signed series: an integral that knows no copula."""
    data = sites(np.random.default_rng(0).normal(size=(100, 1)))
    model = untrained(data, latent=0)
    model.observation.widening.assign(1.2)
    batch = {name: array[:1].repeat(600, 0) for name, array in model.windows_for(data, None)[0].items()}
    values = np.linspace(-12, 12, 600)
    batch["values"][:, model.observation.seasons.steps.start + 1, 0] = values
    density = np.exp(model.infer(batch)[1].log_likelihood[:, 1])
    assert np.trapezoid(density, values) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("name", NAMES)
def test_evaluate_gives_bounds_in_their_order(name):
    data = counts()
    model = untrained(data, name, features=False)
    for side in (model.recurrence.posterior, model.recurrence.prior):
        side.head.kernel.assign(15 * side.head.kernel)  # Noise that matters.
    scores = model.evaluate(data, windows=32, particles=8)
    assert scores["bound"] == pytest.approx(scores["log_likelihood"] - scores["kl"])
    assert scores["bound"] < scores["importance_weighted"] < 0
    assert (scores["bound"] < scores["upper_bound"]) == (name != "var_convlstm")
    assert 0 <= scores["b_k"] <= np.log(3)


@pytest.fixture(scope="module")
def fitted():
    model = tv.zoo.create(**TINY)
    model.compile(run_eagerly=True)
    model.fit(counts(), **BRIEFLY)
    return model


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_a_new_process_gives_the_same_paths_and_no_noise(fitted, tmp_path):
    fitted.save(tmp_path / "model.keras")
    counts().to_netcdf(tmp_path / "data.nc")
    done = run_python(
        f"""import os, tfstvae as tv, xarray as xr; os.chdir({str(tmp_path)!r})
print(tv.load("model.keras").forecast(xr.load_dataarray("data.nc"), 3, 4, seed=5).samples.values.tolist())"""
    )
    assert json.loads(done.stdout) == fitted.forecast(counts(), 3, 4, seed=5).samples.values.tolist()
    assert done.stderr == ""


@pytest.mark.parametrize("features", [False, pytest.param(True, marks=slow)])
def test_jax_trains_and_forecasts_and_shares_the_saved_file(features, tmp_path):
    model = tv.zoo.create(features=features, **TINY)
    model.compile(run_eagerly=True)
    model.fit(counts(), **BRIEFLY)
    model.save(tmp_path / "from_tensorflow.keras")
    counts().to_netcdf(tmp_path / "data.nc")
    done = run_python(
        f"""import os, tfstvae as tv, xarray as xr; os.chdir({str(tmp_path)!r})
data = xr.load_dataarray("data.nc")
model = tv.load("from_tensorflow.keras")
model.fit(data[:200], validation_data=data[200:], **{BRIEFLY})
model.save("from_jax.keras")
print(model.forecast(data, 3, 4000).mean().values.tolist())""",
        KERAS_BACKEND="jax",
        JAX_DISABLE_MOST_OPTIMIZATIONS="1",  # Compiling is all the cost.
    )
    back = tv.load(tmp_path / "from_jax.keras")
    assert int(back.optimizer.iterations) == 6
    paths = back.forecast(counts(), 3, 4000).samples.to_numpy()
    standard_error = paths.std(0) * np.sqrt(2 / len(paths))  # The backends draw different noise.
    np.testing.assert_array_less(abs(json.loads(done.stdout) - paths.mean(0)), 4 * standard_error)


def test_an_interrupted_save_leaves_the_old_file_whole(fitted, tmp_path, monkeypatch):
    path = tmp_path / "model.keras"
    fitted.save(path)
    whole = path.read_bytes()
    assert set(zipfile.ZipFile(path).namelist()) == {
        "config.json",
        "metadata.json",
        "model.weights.h5",
        "tfstvae.json",
    }

    def interrupted(model, scratch):
        scratch.write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(keras.Model, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fitted.save(path)
    assert path.read_bytes() == whole
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:3], "too short"),
        (lambda data: data[:, :4], "missing 's4'"),
        (lambda data: data.assign_coords(variable=["speed"]), "unknown 'speed'"),
        (lambda data: data[::2], "time step"),
        (lambda data: data.where(data.time != data.time[-2], np.inf), "infinite"),
        (lambda data: data - 1000, "negative"),
        (lambda data: data.to_numpy(), "DataArray"),
    ],
)
def test_bad_histories_are_refused(fitted, change, message):
    with pytest.raises(ValueError, match=message):
        fitted.forecast(change(counts()))


def test_bad_requests_are_refused(fitted, tmp_path):
    data = counts()
    for attempt, message in [
        (lambda: tv.zoo.create().forecast(data), "not fitted"),
        (lambda: tv.zoo.create().save(tmp_path / "model.keras"), "not fitted"),
        (lambda: tv.zoo.create("convlstm_var"), "dsi_var_convlstm"),
        (lambda: tv.zoo.create(likelihood="poisson"), "negative_binomial"),
        (lambda: tv.zoo.create(filter=3), "filters"),
        (lambda: tv.zoo.create(balance=100), "balance must be a number of at least 0 and below 4"),
        (lambda: tv.zoo.create(mixing=0), "mixing"),
        (lambda: tv.zoo.create().fit(data[:10]), "too short"),
        (lambda: tv.zoo.create().fit(data * np.nan), "too short"),
        (lambda: tv.zoo.create(likelihood="bernoulli").fit(data), "cannot produce"),
        (lambda: fitted.forecast(data, horizon=0), "horizon"),
        (lambda: fitted.forecast(data, 10**5, 10**6), "GiB"),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()


def test_a_nan_loss_stops_training_and_nothing_is_saved(tmp_path):
    model = untrained(counts(), features=False)
    model.recurrence.cells[0].gates.bias.assign(np.full(6, np.nan))
    with pytest.raises(ValueError, match="the loss became nan"):
        model.fit(counts(), **BRIEFLY)
    for attempt in (lambda: model.save(tmp_path / "model.keras"), lambda: model.forecast(counts())):
        with pytest.raises(ValueError, match="diverged"):
            attempt()
    assert not list(tmp_path.iterdir())
