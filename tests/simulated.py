"""Small simulated data, and models that are built without the cost of tracing a training step."""

import numpy as np
import pandas as pd
import xarray as xr

import tfstvae as tv
from tfstvae.data.layout import positions_of
from tfstvae.data.schema import Schema

TINY = {"filters": 3, "depth": 2, "latent": 2, "mixing": 2, "context": 4, "width": 16}


def sites(values, step="h", start="2024-01-01", zone=None):
    values = np.asarray(values, float).reshape(len(values), np.shape(values)[1], -1)
    coords = {
        "time": pd.date_range(start, periods=len(values), freq=step, tz=zone),
        "site": [f"s{index}" for index in range(values.shape[1])],
        "variable": [f"v{index}" for index in range(values.shape[2])],
    }
    return xr.DataArray(values, coords, ("time", "site", "variable"))


def daily_rates(rows, count, seed=0):
    """Each site's mean, with a daily cycle."""
    levels = np.random.default_rng(seed).uniform(40, 200, count)
    return (1 + 0.6 * np.sin(2 * np.pi * np.arange(rows) / 24))[:, None] * levels


def counts(rows=240, count=5, seed=0, **options):
    return sites(np.random.default_rng(seed).poisson(daily_rates(rows, count, seed)), **options)


def grid(rows=120):
    values = counts(rows, 12).to_numpy().reshape(rows, 2, 3, 2)
    return xr.DataArray(
        values, {"time": pd.date_range("2024-01-01", periods=rows, freq="h")}, ("time", "y", "x", "variable")
    )


def started(model, data, covariates=None):
    schema = Schema.of(data, covariates)
    times, values = schema.align(data)
    known = schema.covariate_values(covariates, times, len(times))
    model.start(schema, times, values, known, positions_of(data))
    return model


def untrained(data, name="dsi_var_convlstm", covariates=None, **settings):
    return started(tv.zoo.create(name, **(TINY | settings)), data, covariates)
