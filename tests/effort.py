"""How much time the tests spend."""

import gc
import os

import pytest

gc.set_threshold(100_000)  # Tracing makes many objects, and each collection walks all of TensorFlow.
SLOW = bool(os.environ.get("TFSTVAE_SLOW"))
slow = pytest.mark.skipif(not SLOW, reason="takes minutes: set TFSTVAE_SLOW=1")


def optimise_graphs(wanted):
    """Optimising a graph takes longer than running it a few times."""
    from tfstvae.backend import tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not wanted})


def train_eagerly(patch=setattr):
    """A few steps of a variational model cost less than their tracing, which other tests cover."""
    from tfstvae.models.variational import VariationalModel

    compile_model = VariationalModel.compile
    patch(VariationalModel, "compile", lambda *args, **given: compile_model(*args, **given, run_eagerly=True))
