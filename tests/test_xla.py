"""With a GPU, Keras compiles each training step by XLA, which refuses some graphs that run without it."""

import pytest
from effort import SLOW
from simulated import TINY, grid, started

import tfstvae as tv
from tfstvae.backend import tf
from tfstvae.models.neural import NeuralForecaster

PLAIN = TINY | {"features": False, "cell": "lstm", "precision": "bfloat16"}
MODELS = {"default": (tv.zoo.DEFAULT, TINY), "plain": (tv.zoo.DEFAULT, PLAIN)}
if SLOW:
    neural = [name for name in tv.zoo.MODELS if isinstance(tv.zoo.create(name), NeuralForecaster)]
    MODELS |= {name: (name, {}) for name in neural}


@pytest.mark.usefixtures("bfloat16_on_any_cpu")
@pytest.mark.parametrize(("name", "settings"), MODELS.values(), ids=MODELS)
def test_xla_takes_the_objective_and_its_gradient(name, settings):
    data = grid()
    model = started(tv.zoo.create(name, **settings), data)
    batch = {key: tf.constant(array) for key, array in model.windows_for(data, None)[0].items()}

    @tf.function(jit_compile=True, autograph=False)
    def gradients(batch):
        with tf.GradientTape() as tape:
            loss = model.objective(batch, training=True)["loss"]
        return tape.gradient(loss, model.trainable_weights)

    # The refusals come from this translation. Making machine code of it would take a minute more.
    assert "ENTRY" in gradients.experimental_get_compiler_ir(batch)(stage="hlo")
