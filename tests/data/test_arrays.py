import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tfstvae.data.read import read
from tfstvae.data.schema import Schema
from tfstvae.data.simulate import simulate_city

HOURLY = {"start": "2024-01-01", "step": "1h"}
TIMES = pd.date_range("2024-01-01", periods=6, freq="h")


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((6,), {}, {"site": 1, "variable": 1}),
        ((6, 3), {}, {"site": 3, "variable": 1}),
        ((6, 3, 2), {}, {"y": 3, "x": 2, "variable": 1}),
        ((6, 3, 2), {"dims": "time,site,variable"}, {"site": 3, "variable": 2}),
        ((6, 4, 3, 2), {}, {"y": 4, "x": 3, "variable": 2}),
    ],
)
def test_numpy(tmp_path, shape, options, expected):
    array = np.arange(np.prod(shape)).reshape(shape)
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "a.npz", data=array)
    for source in (array, tmp_path / "a.npy", tmp_path / "a.npz"):
        data = read(source, **HOURLY, **options)
        assert list(data.sizes.items()) == [("time", 6), *expected.items()]
        assert data.indexes["time"].equals(TIMES) and data.values.ravel().tolist() == list(range(array.size))


def test_variables_first_must_be_said():
    array = np.random.default_rng(0).random((6, 2, 4, 3))
    with pytest.raises(ValueError, match="dims="):
        read(array, **HOURLY)
    np.testing.assert_array_equal(
        read(array, dims="time,variable,y,x", **HOURLY), array.transpose(0, 2, 3, 1)
    )


def test_an_archive_with_stamps_and_ids(tmp_path):
    np.savez(
        tmp_path / "a.npz",
        time=TIMES[::-1].values,
        sites=["007", "07"],
        up=np.eye(6, 2),
        down=np.ones((6, 2)),
    )
    with pytest.raises(ValueError, match=r"'up', 'down'.*values="):
        read(tmp_path / "a.npz")
    data = read(tmp_path / "a.npz", values=["up", "down"])
    assert data.sel(site="007", variable="up").values.tolist() == [0, 0, 0, 0, 0, 1]


def test_pickles_are_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.save(tmp_path / "a.npy", np.array([Trap()]))
    np.savez(tmp_path / "a.npz", data=np.array([[Trap()]]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(ValueError, match=name):
            read(tmp_path / name, **HOURLY)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_netcdf_round_trip(tmp_path, engine):
    city = simulate_city(sites=4, days=2)
    city.to_netcdf(tmp_path / "a.nc", engine=engine)
    xr.testing.assert_equal(read(tmp_path / "a.nc"), city)


def test_a_cf_grid(tmp_path):
    rain = np.random.default_rng(0).random((3, 6, 1, 2))
    dims = ("lon", "valid_time", "level", "lat")
    coords = {"valid_time": TIMES, "lat": [50.0, 49.0], "lon": [1.0, 2.0, 3.0]}
    dataset = xr.Dataset(
        {"rain": (dims, rain), "wind": (dims, -rain), "crs": 0}, coords, {"Conventions": "CF-1.8"}
    )
    dataset.to_netcdf(tmp_path / "a.nc")
    data = read(tmp_path / "a.nc", timezone="Europe/Paris")
    assert data.dims == ("time", "y", "x", "variable") and list(data["y"]) == [50, 49]
    assert data.indexes["time"][0] == pd.Timestamp("2024-01-01", tz="UTC")
    np.testing.assert_array_equal(data.sel(variable="wind"), -rain[:, :, 0].transpose(1, 2, 0))


def test_stations_keep_their_positions():
    dataset = xr.Dataset(
        {
            "flow": (("station", "time"), np.ones((2, 6))),
            "lat": ("station", [1, 2]),
            "lon": ("station", [3, 4]),
        },
        {"time": TIMES, "station": [7, 8]},
    )
    data = read(dataset)
    assert list(data["site"]) == ["7", "8"] and list(data["longitude"]) == [3, 4]


@pytest.mark.parametrize(("per_day", "first"), [(24, 0), (24, 1), (48, 1)])
def test_crowd_flows(tmp_path, per_day, first):
    slots = [(day, slot) for day in (22, 1, 2) for slot in range(per_day)]
    flows = np.random.default_rng(0).random((len(slots), 2, 3, 2))
    with h5py.File(tmp_path / "flows.h5", "w") as file:
        file["data"], file["date"] = (
            flows,
            [f"201503{day:02d}{slot + first:02d}".encode() for day, slot in slots],
        )
    data = read(tmp_path / "flows.h5")
    assert Schema.of(data).step_seconds == 86400 // per_day and len(data) == 22 * per_day
    assert data.indexes["time"][0] == pd.Timestamp("2015-03-01")
    np.testing.assert_array_equal(data[-per_day:], flows[:per_day].transpose(0, 2, 3, 1))
    assert data[2 * per_day : -per_day].isnull().all()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.array([1, np.inf]), "Row 2 is infinite"),
        (np.array(["a", "b"]), "Expected numbers"),
        (np.ones((0, 2)), "Expected numbers"),
        (np.ones((2,) * 5), "dims="),
        (xr.DataArray(np.ones((2, 2, 2)), dims=("time", "a", "b")), "Cannot tell"),
        ([1, 2], "Expected a file's path"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(ValueError, match=message):
        read(source, **HOURLY)
