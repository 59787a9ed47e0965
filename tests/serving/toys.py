"""Simulated data, and models that are quick to export."""

import numpy as np
import pandas as pd
from simulated import TINY, sites, started

import tfstvae as tv
from tfstvae.layers import random
from tfstvae.models.network import Network

# isort: split
import tensorflow as tf


class Jitter(Network):
    """The last row plus noise of size `spread`: an export of it loads ten times as fast as a real one."""

    history_needed = 2

    def __init__(self, data, spread=1.0):
        super().__init__()
        self.spread = self.add_weight((), lambda *_, **__: spread)
        started(self, data)

    def build_network(self):
        pass

    def _blank_window(self):
        return {}

    def first_call(self, batch):
        pass

    def path_sampler(self, request, horizon):
        shape = (horizon, self.paths_per_chunk, self.domain.series)
        return lambda seed: (
            request["history"][-1] + tf.convert_to_tensor(self.spread) * random.normal(shape, seed)
        )


def city(rows=400):
    """Data with a zone, two variables, gaps and a site that was never seen, and its covariates."""
    noise = np.random.default_rng(0)
    values = noise.gamma(20, 2, (rows, 5, 2))
    values[-3:, 0], values[:, 4] = np.nan, np.nan
    data = sites(values, start="2024-03-15", zone="Europe/Rome").assign_coords(
        district=("site", list("aabcc")), capacity=("site", [40.0, 42, 44, 46, 48])
    )
    times = pd.date_range(data.indexes["time"][0], periods=rows + 24, freq="h")
    return data, pd.DataFrame({"rain": noise.random(len(times))}, times)


def shake(model, seed=0):
    """Move every weight. Those that start at zero would hide the layers before them."""
    noise = np.random.default_rng(seed)
    for weight in model.trainable_weights:
        weight.assign(weight.numpy() + noise.normal(0, 0.05, weight.shape))
    return model


def tiny(data, name="dsi_var_convlstm", covariates=None):
    """A small model of the zoo with random weights."""
    settings = TINY if name.endswith("var_convlstm") else {"depth": 1}
    return shake(started(tv.zoo.create(name, **settings), data, covariates))
