import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tfstvae.data.schema import Schema, step_of


def array(times, sites=("a", "b")):
    values = np.arange(2.0 * len(times) * len(sites)).reshape(len(times), len(sites), 2)
    coords = {"time": times, "site": list(sites), "variable": ["in", "out"]}
    return xr.DataArray(values, coords, tuple(coords)).assign_coords(capacity=("site", np.arange(len(sites))))


HOURS = pd.date_range("2024-10-26 22:00", periods=4, freq="h", tz="Europe/Berlin")


@pytest.mark.parametrize(
    ("freq", "step", "seasons"),
    [
        ("15min", "900s", (96, 7)),
        ("h", "3600s", (24, 7)),
        ("D", "1D", (1, 7)),
        ("W", "7D", (1, 52)),
        ("MS", "1MS", (1, 12)),
        ("QE", "3ME", (1, 4)),
    ],
)
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_steps_continue_the_calendar(freq, step, seasons, zone):
    times = pd.date_range("2024-10-26", periods=40, freq=freq, tz=zone)
    data = array(times[:5])
    schema = Schema.of(data)
    assert (schema.step, schema.seasons) == (step, seasons)
    assert schema.label(np.zeros((1, 35, 4)), data).indexes["time"].equals(times[5:])
    assert Schema.from_config(json.loads(json.dumps(schema.to_config()))) == schema


@pytest.mark.parametrize("times", [HOURS[:1], HOURS[::-1], HOURS[[0, 1, 3]], HOURS[[0, 0]]])
def test_stamps_without_a_step(times):
    with pytest.raises(ValueError, match=r"too short|not evenly spaced"):
        step_of(times)


def test_another_order_is_aligned_and_given_back():
    data = array(HOURS, "abc")
    schema = Schema.of(data)
    other = data.isel(site=[2, 0, 1], variable=[1, 0]).transpose("site", "variable", "time")
    times, values = schema.align(other.assign_coords(time=HOURS.tz_convert("UTC")))
    assert times.equals(HOURS)
    np.testing.assert_array_equal(values, data.values.reshape(4, 6))
    paths = schema.label(values[None], other)
    assert list(paths["site"]) == list("cab") and list(paths["capacity"]) == [2, 0, 1]
    np.testing.assert_array_equal(paths[0], other.transpose("time", ...))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (array(HOURS, "ax"), "missing 'b'; unknown 'x'"),
        (array(HOURS, "aa"), "labels repeat"),
        (array(HOURS[::2]), "7200s, not the fitted 3600s"),
        (array(HOURS.tz_localize(None)), "timezone='Europe/Berlin'"),
        (
            array(HOURS).where(lambda data: data != 7, 1e39),
            r"infinite at 2024-10-26 23:00.*site 'b', variable 'out'",
        ),
        (array(HOURS)[..., 0], "dimensions"),
        (np.ones(3), "Expected an xarray"),
    ],
)
def test_other_data_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        Schema.of(array(HOURS)).align(data)


def test_covariates_are_matched_by_label_and_must_cover_the_horizon():
    known = pd.DataFrame({"rain": [1, 2, 3], "wind": [4, 5, 6]}, HOURS[1:])
    schema = Schema.of(array(HOURS), known)
    values = schema.covariate_values(known.iloc[::-1, ::-1], HOURS, needed_from=1)
    np.testing.assert_array_equal(values[:, 0], [[np.nan, np.nan], [1, 4], [2, 5], [3, 6]])
    for covariates, message in ((known[:2], "reach through the horizon"), (None, "pass them")):
        with pytest.raises(ValueError, match=message):
            schema.covariate_values(covariates, HOURS, needed_from=1)
    with pytest.raises(ValueError, match="fitted without covariates"):
        Schema.of(array(HOURS)).covariate_values(known, HOURS)
