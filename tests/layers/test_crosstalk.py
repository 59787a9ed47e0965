"""The gaps between variables, against totals that are added up by hand."""

import numpy as np
import pytest
from simulated import counts, sites, untrained

from tfstvae.backend import ops
from tfstvae.layers.crosstalk import MOST_VARIABLES

SITES = 6
DAY = np.tile(counts(24, SITES).to_numpy(), (15, 1, 2))
"""Every day is the same, and as many trips end at each site as start there."""


@pytest.fixture(scope="module")
def model():
    model = untrained(sites(DAY))
    for weight in model.observation.outlook.crosstalk.weights:
        weight.assign(np.random.default_rng(0).normal(size=weight.shape) / 3)
    return model


def read(model, latest):
    """The anchors after a last row that is `latest` times the usual one."""
    values = DAY.astype(float)
    values[-1] *= latest
    outlook, origin = model.observation.outlook, np.array([len(values)], "int32")
    rows = outlook.seasons.rows(origin, 0 * origin, np).reshape(1, -1)
    request = {"history": values.reshape(len(values), -1).astype("float32"), "origin": origin[0]}
    batch = model.domain.cut(request | {"covariates": np.zeros((1, 1, 0), "float32")}, rows, rows < origin)
    return outlook.anchors.attend(batch, None, outlook.neighbours.indices)


def city_shifts(model, latest):
    shifts = model.observation.outlook.crosstalk.by_city(read(model, latest))
    return ops.convert_to_numpy(shifts).reshape(SITES, 2, -1)


def test_more_starts_than_ends_move_all_sites_by_the_gap_between_the_totals(model):
    latest = np.stack([np.linspace(1, 1.4, SITES), np.ones(SITES)], -1)
    unit = np.linalg.norm(read(model, latest).units.spread.numpy().reshape(SITES, 2), axis=0)
    totals = np.sqrt((DAY[-1] * latest).sum(0)) / unit
    gaps = (totals - totals.mean()) / (totals.mean() + 0.3)
    kernel = model.observation.outlook.crosstalk.of_city.numpy().reshape(2, -1, 2, model.context)
    wanted = np.einsum("v,vws->ws", 9 * np.tanh(gaps / 0.24), kernel[:, -1])
    assert np.abs(wanted).max() > 0.1
    np.testing.assert_allclose(city_shifts(model, latest), np.tile(wanted, (SITES, 1, 1)), atol=0.01)


def test_trips_that_end_at_another_site_leave_no_gap(model):
    latest = np.ones((SITES, 2))
    latest[[0, 1], [0, 1]] += 30 / DAY[-1, :2, 0]
    np.testing.assert_allclose(city_shifts(model, latest), 0, atol=0.01)


@pytest.mark.parametrize("silent", [slice(2), slice(None)])
def test_a_late_feed_of_one_variable_is_no_gap(model, silent):
    latest = np.full((SITES, 2), 1.5)
    latest[silent, 1] = np.nan
    np.testing.assert_allclose(city_shifts(model, latest), 0, atol=0.02)


def test_a_sites_own_gap_moves_that_site_alone(model):
    residual = np.zeros((1, SITES, 2, 24), "float32")
    residual[:, 0, :, -1], residual[:, 3, 0, -1] = 0.2, 0.2
    shifts = model.observation.outlook.crosstalk.by_site(residual.reshape(1, -1, 24))
    assert np.flatnonzero(ops.convert_to_numpy(shifts).reshape(SITES, -1).any(1)).tolist() == [3]


@pytest.mark.parametrize("variables", [1, MOST_VARIABLES + 1])
def test_one_variable_or_very_many_have_no_crosstalk(variables):
    assert untrained(sites(np.tile(DAY[..., :1], variables))).observation.outlook.crosstalk is None
