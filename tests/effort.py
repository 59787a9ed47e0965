"""How much time the tests spend."""

import os

SLOW = bool(os.environ.get("TFSTVAE_SLOW"))


def optimise_graphs(wanted):
    """Optimising a graph takes longer than running it a few times."""
    from tfstvae.backend import tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not wanted})
