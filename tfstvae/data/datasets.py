"""Public data sets, by name."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr


def _flows(path: Path, first: int, names: list[str]) -> xr.DataArray:
    import h5py

    with h5py.File(path) as file:
        values, dates = file["data"][:], pd.Index(file["date"][:].astype(str))
    times = pd.to_datetime(dates.str[:8]) + pd.to_timedelta(dates.str[8:].astype(int) - first, "h")
    table = pd.DataFrame(values.transpose(0, 2, 3, 1).reshape(len(values), -1)).groupby(times).sum()
    table = table.asfreq("h")
    return _grid(table.to_numpy().reshape(-1, 16, 8, 2), table.index, names)


def _grid(values: np.ndarray, times: pd.DatetimeIndex, names: list[str]) -> xr.DataArray:
    coords = {"time": times, "y": range(values.shape[1]), "x": range(values.shape[2]), "variable": names}
    return xr.DataArray(values, coords=coords, dims=tuple(coords))


def _sites(table: pd.DataFrame, times: pd.DatetimeIndex, sites: Path | None = None) -> xr.DataArray:
    coords = {"time": times.rename("time"), "site": list(map(str, table)), "variable": ["value"]}
    data = xr.DataArray(table.to_numpy(float)[..., None], coords=coords, dims=tuple(coords))
    if sites is None:
        return data
    places = pd.read_csv(sites, dtype={"sensor_id": str}).set_index("sensor_id").loc[coords["site"]]
    return data.assign_coords({name: ("site", places[name].to_numpy()) for name in ("latitude", "longitude")})


def load(name: str) -> xr.DataArray:
    """A data set from the folder that TFSTVAE_DATA names."""
    root = Path(os.environ["TFSTVAE_DATA"])
    if name == "bikenyc":
        return _flows(root / "bikenyc/NYC14_M16x8_T60_NewEnd.h5", 1, ["new", "end"])
    if name == "taxinyc":
        return _flows(root / "taxinyc/NYC14_Taxi_M16x8_T60_InOut.h5", 0, ["in", "out"])
    if name == "nanjing":
        values = np.load(root / "mobile_nanjing/MobileNJ.npy")[..., None]
        return _grid(values, pd.date_range("2001-01-01", periods=len(values), freq="h"), ["value"])
    if name == "melbourne":
        table = pd.read_csv(root / "melbourne_pedestrians/counts.csv.gz", index_col=0, parse_dates=True)
        return _sites(table, table.index, root / "melbourne_pedestrians/sensors.csv")
    if name == "los_loop":
        table = pd.read_csv(root / "los_loop/los_speed.csv")
        times = pd.date_range("2012-03-01", periods=len(table), freq="5min")
        return _sites(table, times, root / "los_loop/graph_sensor_locations.csv")
    if name == "milan":
        table = pd.read_csv(root / "milan/milan_grid_data.csv", header=None)
        return _sites(table, pd.date_range("2013-11-01", periods=len(table), freq="10min"))
    raise ValueError(f"Unknown data set {name!r}.")
