import numpy as np
import pytest
from simulated import counts, grid, sites, untrained

from tfstvae.backend import CPU_HAS_BFLOAT16, tf
from tfstvae.models import variational

pytestmark = pytest.mark.usefixtures("unoptimised_graphs", "bfloat16_on_any_cpu")


def twins(data, **settings):
    return [untrained(data, precision=precision, **settings) for precision in ("float32", "bfloat16")]


def test_training_in_bfloat16_has_the_bound_and_the_gradients_of_float32_up_to_rounding():
    @tf.function(autograph=False)
    def step(model, batch):
        with tf.GradientTape() as tape:
            terms = model.objective(batch, training=True)
        # Other CPUs get the biases' gradients wrong, which is why they train in float32.
        weights = [weight for weight in model.trainable_weights if CPU_HAS_BFLOAT16 or weight.name != "bias"]
        return terms["bound"], tape.gradient(terms["loss"], weights)

    data, bounds, gradients = grid(), [], []
    for model in twins(data, features=False, filters=16):
        bound, by_weight = step(model, model.windows_for(data, None)[0])
        bounds.append(bound.numpy())
        gradients.append(np.concatenate(by_weight, axis=None))
    assert bounds[1].dtype == "float32" and (bounds[0] != bounds[1]).any()
    np.testing.assert_allclose(*bounds, rtol=2e-3)
    assert np.linalg.norm(gradients[1] - gradients[0]) < 0.05 * np.linalg.norm(gradients[0])


@pytest.mark.parametrize("features", [True, False])
def test_scores_and_forecasts_do_not_depend_on_the_precision_of_training(features):
    data = counts()
    exact, mixed = twins(data, features=features)
    batch = exact.windows_for(data, None)[0]
    mixed.objective(batch, training=True)
    np.testing.assert_array_equal(exact.objective(batch)["bound"], mixed.objective(batch)["bound"])
    assert exact.forecast(data, 3, 5, seed=0).samples.equals(mixed.forecast(data, 3, 5, seed=0).samples)


@pytest.mark.parametrize(
    ("native", "settings", "dtype"),
    [
        (True, {}, "bfloat16"),
        (False, {}, "float32"),
        (False, {"precision": "bfloat16"}, "float32"),
        (True, {"precision": "bfloat16", "filters": 8}, "bfloat16"),
        (True, {"filters": 8}, "float32"),
        (True, {"precision": "float32"}, "float32"),
    ],
)
def test_a_cpu_trains_in_bfloat16_only_where_that_is_sound_and_faster_or_asked_for(
    native, settings, dtype, monkeypatch
):
    monkeypatch.setattr(variational, "CPU_HAS_BFLOAT16", native)
    data = sites(np.random.default_rng(0).normal(size=(40, 128)))
    model = untrained(data, features=False, **({"filters": 45} | settings))
    assert model.training_dtype == dtype
    model.compile(run_eagerly=True)
    assert model.training_dtype == "float32"
