"""NetCDF, NumPy and crowd-flow HDF5 files as labelled arrays."""

import re
import zipfile
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.data import names
from tfstvae.data.cells import label
from tfstvae.data.records import Records
from tfstvae.data.schema import GRID_DIMS, SITE_DIMS, listed
from tfstvae.data.table import Table, check_size
from tfstvae.data.time_columns import read_stamps
from tfstvae.data.timeline import Timeline

SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf", ".h5", ".hdf5", ".npy", ".npz")
_AXES = {
    "time": names.TIME,
    "variable": "variables?|channels?|features?|bands?",
    "y": f"{names.POSITION['latitude']}|{names.POSITION['y']}|rows?|rlat|south north",
    "x": f"{names.POSITION['longitude']}|{names.POSITION['x']}|cols?|columns?|rlon|west east",
    "site": f"(?:{names.SITE})s?",
}


def _one_of(found: Sequence[Hashable], values: Sequence[str], present: Sequence[Hashable]) -> list:
    if unknown := [name for name in values if name not in present]:
        raise ValueError(f"values= names {listed(unknown)}, but the file holds {listed(present, 12)}.")
    if not values and not found:
        raise ValueError(f"Found no array of numbers over time among {listed(present, 12) or 'nothing'}.")
    return list(values or found)


def from_numpy(array: np.ndarray, dims: Sequence[str] | None, *, by_site: bool) -> xr.DataArray:
    """`array` with named axes, of which time is the first unless `dims` says otherwise."""
    if dims is None:
        if array.ndim == 4 and array.shape[1] < array.shape[3]:
            raise ValueError(
                f"The variables of an array of shape {array.shape} may come first or last: pass "
                "dims='time,variable,y,x' or dims='time,y,x,variable'."
            )
        dims = ("time", *(SITE_DIMS if by_site or array.ndim < 3 else GRID_DIMS))[: array.ndim]
    if len(dims) != array.ndim or not array.ndim or len(set(dims) & set(_AXES)) < len(dims):
        raise ValueError(
            f"An array of shape {array.shape} needs dims=, one for each axis, from {listed(_AXES)}."
        )
    return xr.DataArray(array, dims=tuple(dims))


def _npz(path: Path, values: Sequence[str], dims: Sequence[str] | None, by_site: bool) -> xr.DataArray:
    with zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()) / 8, "The archive")
    with np.load(path, allow_pickle=False) as file:
        times = [key for key in file if names.is_named(key, f"(?:{names.TIME})s?")][:1]
        ids = [key for key in file if names.is_named(key, f"{_AXES['site']}|ids?")][:1]
        chosen = _one_of([key for key in file if key not in times + ids], values, list(file))
        arrays = {key: file[key] for key in chosen}
        if not values:
            arrays = {key: array for key, array in arrays.items() if array.ndim > 1} or arrays
            if len(arrays) > 1:
                raise ValueError(f"The file holds the arrays {listed(arrays)}: choose with values=.")
        parts = {key: from_numpy(array, dims, by_site=by_site or bool(ids)) for key, array in arrays.items()}
        coords = {dim: file[key] for dim, keys in (("time", times), ("site", ids)) for key in keys}
    data = xr.Dataset(parts).to_dataarray() if len(parts) > 1 else parts.popitem()[1]
    return data.assign_coords(coords)


def _crowd_flows(path: Path) -> xr.DataArray | None:
    """As in BikeNYC and TaxiBJ: `data` (time, flow, row, column) and `date` as YYYYMMDD and a slot."""
    import h5py

    with h5py.File(path) as file:
        if not all(isinstance(file.get(key), h5py.Dataset) for key in ("data", "date")):
            return None
        check_size(file["data"].size + file["date"].size, "The file")
        flows, dates = file["data"][()], pd.Index([label(date) for date in file["date"][()].ravel()])
    if flows.ndim != 4 or not 0 < len(dates) == len(flows):
        raise ValueError(
            f"Expected (time, flow, row, column) for {len(dates)} dates, got shape {flows.shape}."
        )
    days = pd.to_datetime(dates.str[:8], format="%Y%m%d", errors="coerce")
    if (wrong := days.isna() | ~dates.str.fullmatch(r"\d{9,11}")).any():
        raise ValueError(f"Row {wrong.argmax() + 1}: {dates[wrong.argmax()]!r} is not YYYYMMDD and a slot.")
    slots = dates.str[8:].astype(int).to_numpy()
    slots = slots - min(slots.min(), 1)
    stated = re.search(r"_T(5|10|15|20|30|60)_", path.name)
    fitting = [int(stated[1])] if stated else [60, 30, 15, 10, 5]
    minutes = next((length for length in fitting if length * slots.max() < 1440), None)
    if minutes is None or (not stated and days.nunique() > 2 and 2 * minutes * slots.max() < 1.5 * 1440):
        raise ValueError(
            f"Row {slots.argmax() + 1}: the slot of {dates[slots.argmax()]!r} does not fit a day."
        )
    coords = {"time": days + pd.to_timedelta(slots * minutes, "m")}
    if flows.shape[1] == 2:
        coords["variable"] = ["new", "end"] if "newend" in path.name.lower() else ["in", "out"]
    return xr.DataArray(flows, dims=("time", "variable", "y", "x"), coords=coords)


def from_dataset(dataset: xr.Dataset, values: Sequence[str]) -> xr.DataArray:
    """The variables that vary over time and the most axes, as one array."""
    times = [dim for dim in dataset.dims if _axis(dataset, dim) == "time"]
    bounds = {array.attrs.get("bounds") for array in dataset.coords.values()}
    found = [
        name
        for name, array in dataset.data_vars.items()
        if array.dtype.kind in "iuf" and name not in bounds and (not times or set(times) & set(array.dims))
    ]
    most = max((dataset[name].ndim for name in found), default=0)
    chosen = _one_of([name for name in found if dataset[name].ndim == most], values, list(dataset.data_vars))
    if len({frozenset(dataset[name].dims) for name in chosen}) > 1:
        raise ValueError(f"The variables {listed(chosen)} have different axes: choose with values=.")
    check_size(sum(dataset[name].size for name in chosen), "The file")
    static = [name for name, a in dataset.data_vars.items() if a.ndim == 1 and a.dims[0] not in times]
    dataset = dataset.set_coords([name for name in static if name not in chosen])
    data = dataset[chosen[0]] if len(chosen) == 1 else dataset[chosen].to_dataarray()
    # The CF conventions keep time in UTC.
    return (
        data.load().assign_attrs(utc=True) if "CF" in str(dataset.attrs.get("Conventions")) else data.load()
    )


def open_array(
    path: Path, values: Sequence[str], dims: Sequence[str] | None, *, by_site: bool
) -> xr.DataArray:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        with path.open("rb") as file:
            np.lib.format.read_magic(file)
        return from_numpy(np.load(path, mmap_mode="r", allow_pickle=False), dims, by_site=by_site)
    if suffix == ".npz":
        return _npz(path, values, dims, by_site)
    if suffix in (".h5", ".hdf5") and (flows := _crowd_flows(path)) is not None:
        return flows
    with xr.open_dataset(path, decode_timedelta=False) as dataset:
        return from_dataset(dataset, values)


def _axis(data: xr.DataArray | xr.Dataset, dim: Hashable) -> str | None:
    if isinstance(data.indexes.get(dim), pd.DatetimeIndex):
        return "time"
    return next((axis for axis, pattern in _AXES.items() if names.is_named(str(dim), pattern)), None)


def _with_usual_axes(data: xr.DataArray) -> xr.DataArray:
    """`data` as (time, site, variable) or (time, y, x, variable), with text for ids."""
    axes = {dim: _axis(data, dim) for dim in data.dims}
    spare = [dim for dim, axis in axes.items() if axis is None and data.sizes[dim] == 1]
    data = data.isel(dict.fromkeys(spare, 0))
    axes = {dim: axis for dim, axis in axes.items() if dim not in spare}
    places = [dim for dim, axis in axes.items() if axis not in ("time", "variable")]
    if len(places) == 1:
        axes[places[0]] = "site"
    if set(axes.values()) - {"variable"} not in ({"time"}, {"time", "site"}, {"time", "y", "x"}) or (
        len(set(axes.values())) < len(axes)
    ):
        raise ValueError(
            f"Cannot tell time, site or y and x, and variable among the axes {listed(data.dims)}."
        )
    data = data.drop_vars([name for name, coord in data.coords.items() if not coord.ndim])
    data = data.rename({dim: axis for dim, axis in axes.items() if dim != axis})
    if "variable" not in data.dims:
        named = isinstance(data.name, str) and not data.name.startswith("__")
        data = data.expand_dims(variable=[data.name if named else "value"])
    dims = GRID_DIMS if "y" in data.dims else SITE_DIMS
    data = data if dims[0] in data.dims else data.expand_dims("site")
    for name, coord in data.coords.items():
        usual = [usual for usual, pattern in names.POSITION.items() if names.is_named(str(name), pattern)]
        if coord.dims == ("site",) and usual and usual[0] not in data.coords:
            data = data.rename({name: usual[0]})
        elif coord.dims == ("site",) and coord.attrs.get("cf_role") == "timeseries_id":
            data = data.assign_coords(site=coord.to_numpy())
    for dim in dims:
        ids = data[dim].to_numpy()
        if dim in SITE_DIMS:
            ids = np.array([label(cell) for cell in ids], str)
        if (index := pd.Index(ids)).has_duplicates:
            raise ValueError(f"The {dim} labels repeat: {listed(index[index.duplicated()])}.")
        data = data.assign_coords({dim: ids})
    return data.transpose("time", *dims)


def arrange_array(
    data: xr.DataArray, timeline: Timeline, missing: Sequence[str | float], notes: list[str]
) -> xr.DataArray:
    """`data` with the usual axes, floats and evenly spaced stamps."""
    check_size(data.size, "The array")
    if data.dtype.kind not in "biuf" or not data.size:
        raise ValueError(f"Expected numbers, but the array of shape {data.shape} holds {data.dtype}.")
    data = _with_usual_axes(data)
    values = data.to_numpy().astype(float, order="C").reshape(len(data), -1)
    values[np.isin(values, pd.to_numeric(list(map(label, missing)), errors="coerce"))] = np.nan
    if (infinite := np.isinf(values).any(1)).any():
        raise ValueError(f"Row {infinite.argmax() + 1} is infinite: correct it, or pass missing='inf'.")
    attrs = dict(data.attrs)
    utc = bool(attrs.pop("utc", False))
    stamps = data.indexes.get("time")
    if stamps is None or (timeline.start is not None and stamps.dtype.kind in "iuf"):
        records = timeline.counted(values)
    elif timeline.start is not None:
        raise ValueError("start= is for a file without stamps, and this one has some.")
    else:
        table = Table(pd.DataFrame({0: stamps}, index=pd.RangeIndex(1, len(data) + 1)), ["time"])
        found, when, unix = read_stamps(table, {"date": 0}, None, notes)
        records = Records(found, when, values, table.frame.index, utc=utc or unix)
    times, grid = timeline.arrange(records, notes)
    notes.insert(0, f"array of ({', '.join(map(str, data.dims))})")
    coords = {name: coord.variable for name, coord in data.coords.items() if "time" not in coord.dims}
    return xr.DataArray(
        grid.reshape(len(times), *data.shape[1:]), {"time": times, **coords}, data.dims, data.name, attrs
    )
