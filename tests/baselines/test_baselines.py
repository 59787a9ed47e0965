import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import tfstvae as tv
from tfstvae.backend import keras, ops
from tfstvae.models.baselines.copula import FACTORS, GAIN, FactorCopula
from tfstvae.models.baselines.dense import DenseStack

pytestmark = pytest.mark.usefixtures("unoptimised_graphs")

QUICK = {"epochs": 1, "steps_per_epoch": 2, "batch_size": 4, "verbose": 0}
SMALL = {
    "mlp": {"units": 8, "depth": 2, "likelihood": "student_t"},
    "cnn": {"filters": 4, "depth": 2, "likelihood": "negative_binomial"},
    "lstm": {"units": 4, "context": 3, "holidays": "US"},
    "convlstm": {"filters": 3, "depth": 2, "context": 3},
    "st_ann": {"filters": 4, "depth": 1, "days": 0, "weeks": 0},
    "deepst": {"filters": 4, "depth": 2, "likelihood": "normal"},
    "st_resnet": {"filters": 3, "depth": 1, "holidays": "US"},
    "deep_predictor": {"units": 8, "depth": 2, "selection": 0.5},
}


def labelled(values, start="2024-03-01", timezone=None):
    dims = ("time", "y", "x", "variable") if values.ndim == 4 else ("time", "site", "variable")
    times = pd.date_range(start, periods=len(values), freq="h", tz=timezone)
    return xr.DataArray(values if values.ndim > 2 else values[..., None], {"time": times}, dims)


def counts(*shape):
    values = np.random.default_rng(0).poisson(20, (400, *shape)).astype(float)
    values[100:130], values[-1, 0] = np.nan, np.nan
    return labelled(values, timezone="America/New_York")


def check_life_cycle(name, data, folder, covariates=None):
    """Settings survive a round trip, a step moves every weight, and the saved model forecasts."""
    model = tv.zoo.create(name, **SMALL[name])
    settings = json.loads(json.dumps(model.settings()))
    assert set(settings) == set(tv.zoo.keywords(name))
    assert tv.zoo.create(name, **settings).settings() == settings | SMALL[name]

    first = []
    note = keras.callbacks.LambdaCallback(
        on_train_begin=lambda _: first.extend(weight.numpy() for weight in model.trainable_weights)
    )
    model.fit(data, covariates=covariates, callbacks=[note], **QUICK)
    assert not [
        w.path for w, was in zip(model.trainable_weights, first, strict=True) if (w.numpy() == was).all()
    ]

    def paths(model, seed=3):
        return model.forecast(data, 26, 7, seed, covariates=covariates).samples

    model.save(folder / "model.keras")
    loaded = tv.load(folder / "model.keras")
    for saved, restored in zip(model.weights, loaded.weights, strict=True):
        np.testing.assert_array_equal(saved.numpy(), restored.numpy())
    if name in ("cnn", "deep_predictor"):  # Tracing a second sampler takes seconds.
        assert (paths(model) == paths(loaded)).all()
    assert (paths(loaded) != paths(loaded, seed=4)).any()
    assert 15 < paths(loaded).mean() < 25
    return loaded


@pytest.mark.parametrize("name", ["mlp", "cnn", "st_ann"])
def test_life_cycle_on_a_grid(name, tmp_path):
    check_life_cycle(name, counts(2, 3, 2), tmp_path)


@pytest.mark.parametrize("name", ["lstm", "convlstm", "deepst", "st_resnet", "deep_predictor"])
def test_life_cycle_on_sites_with_covariates(name, tmp_path):
    data = counts(5, 2)
    known = labelled(np.random.default_rng(1).normal(size=(430, 5)), timezone="America/New_York")
    covariates = known if name in ("convlstm", "deepst", "deep_predictor") else known.isel(site=0)
    model = check_life_cycle(name, data, tmp_path, covariates)
    changed = covariates.copy()
    changed[402] += 50
    before, after = (model.forecast(data, 4, 50, covariates=c).samples for c in (covariates, changed))
    assert (before[:, :2] == after[:, :2]).all()
    assert (before[:, 2] != after[:, 2]).any()
    if name == "lstm":
        assert tv.export(model, tmp_path / "served", horizon=3, samples=5).name == "1"


def test_lags_follow_the_local_clock_and_read_the_path_inside_the_horizon():
    # The clocks go forward on 10 March, during the forecast.
    data = labelled(np.random.default_rng(0).normal(size=(200, 2)), timezone="America/New_York")
    model = tv.zoo.create("mlp", units=2, depth=1, lags=1, days=1, weeks=0, likelihood="normal")
    model.fit(data, **QUICK)
    for weight in model.trainable_weights:
        weight.assign(np.zeros(weight.shape))
    model.linear.assign([0, 1])
    model.offsets.assign([[0, -30]] * 2)
    forecast = model.forecast(data, horizon=80, samples=3).samples
    hours = forecast.indexes["time"].hour
    last_day = dict(zip(data.indexes["time"].hour, data.to_numpy(), strict=True))
    exists = hours != 2  # One day has no 02:00 for the next to read.
    expected = np.stack([last_day[hour] for hour in hours[exists]])
    np.testing.assert_allclose(forecast[1, exists], expected, atol=0.02)


def test_paths_learn_the_ties_between_sites_and_steps():
    rng = np.random.default_rng(0)
    values = 0.8 * rng.normal(size=(1500, 1)) + 0.6 * rng.normal(size=(1500, 6))
    for row in range(1, len(values)):
        values[row] += 0.7 * values[row - 1]
    values[rng.random(values.shape) < 0.03] = np.nan
    values[-1] = 3.0
    data = labelled(values)
    model = tv.zoo.create("st_ann", filters=4, depth=1, lags=1, days=0, weeks=0, likelihood="normal")
    history = model.fit(data, epochs=6, steps_per_epoch=80, verbose=0).history
    assert np.isfinite(history["held_out"][0])
    paths = model.forecast(data, horizon=2, samples=3000).samples.to_numpy()[..., 0]
    np.testing.assert_allclose(paths.mean((0, 2)), [2.1, 1.47], atol=0.25)
    np.testing.assert_allclose(paths.std(0).mean(1), [1, 1.49**0.5], rtol=0.12)
    assert np.corrcoef(paths[:, 0].T)[np.triu_indices(6, 1)].mean() == pytest.approx(0.64, abs=0.08)
    assert np.corrcoef(paths[:, :, 0].T)[0, 1] == pytest.approx(0.7 / 1.49**0.5, abs=0.08)


@given(st.integers(0, 1000), st.integers(1, 12))
def test_the_copula_is_the_gaussian_one_of_the_observed_series(seed, series):
    rng = np.random.default_rng(seed)
    loadings, scores = rng.normal(0, 0.5, (series, FACTORS)), rng.normal(size=series)
    seen = (rng.random(series) < 0.7) | (np.arange(series) == 0)
    copula = FactorCopula(series)
    copula.loadings.assign(loadings / GAIN)
    covariance = (loadings @ loadings.T + np.eye(series))[seen][:, seen]
    correlation = covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))
    expected = (
        stats.multivariate_normal(cov=correlation).logpdf(scores[seen])
        - stats.norm.logpdf(scores[seen]).sum()
    )
    found = copula.log_density(
        *(ops.convert_to_tensor(part[None], "float32") for part in (scores, 1.0 * seen))
    )
    assert float(found[0]) == pytest.approx(expected, abs=1e-3)


def test_the_penalty_and_dropout_of_the_dense_stack():
    stack = DenseStack(2, 50, 2, dropout=0.5)
    inputs, seed = ops.ones((3, 4)), np.array([1, 2], "int32")
    plain, noisy = (ops.convert_to_numpy(stack(inputs, seed=own)) for own in (None, seed))
    np.testing.assert_allclose(plain[0], plain[1], atol=1e-6)
    assert not np.allclose(noisy[0], noisy[1])
    np.testing.assert_array_equal(noisy, stack(inputs, seed=seed))
    kernels = np.concatenate([weight.ravel() for weight in stack.get_weights()[::2]])
    expected = 0.1 * np.abs(kernels).sum() + 0.3 * np.square(kernels).sum()
    assert float(stack.penalty(0.1, 0.3)) == pytest.approx(expected, rel=1e-4)


def test_selection_finds_the_leading_site_from_the_training_rows_alone():
    values = np.random.default_rng(0).normal(size=(900, 8))
    values[2:600, 1:] += 2 * values[:598, :1]
    values[600:, 1:3] += 20 * values[599:-1, 5:6]
    model = tv.zoo.create(
        "deep_predictor", units=4, lags=3, days=0, weeks=0, selection=0.6, likelihood="normal"
    )
    model.fit(labelled(values)[:600], validation_data=labelled(values), **QUICK)
    assert np.argwhere(model.selected.numpy()).tolist() == [[0, 1]]


def test_dense_models_refuse_too_many_series_and_stay_usable():
    model = tv.zoo.create("mlp")
    with pytest.raises(ValueError, match=r"weights for 10,000 series.*st_ann"):
        model.fit(labelled(np.ones((30, 100, 100, 1))))
    assert not model.weights


@pytest.mark.parametrize(
    ("name", "setting"),
    [("mlp", {"lags": 0}), ("cnn", {"filters": 1.5}), ("lstm", {"context": 1})]
    + [
        ("deep_predictor", wrong)
        for wrong in ({"dropout": 1}, {"l1": -1}, {"l2": np.nan}, {"selection": True})
    ],
)
def test_a_wrong_setting_is_named(name, setting):
    with pytest.raises(ValueError, match=f"^{next(iter(setting))} must be"):
        tv.zoo.create(name, **setting)
