"""A forecast's sites by label: selections, thresholds, groups and their totals."""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.data.schema import listed

LEFT_OUT = "left_out"
POSITIONS = (("longitude", "latitude"), ("x", "y"))


class Groups(NamedTuple):
    dims: tuple[Hashable, ...]
    """The dimensions that are added up."""
    members: list[np.ndarray]
    """Each group's positions in the flattened `dims`."""
    labels: pd.Index | None
    """The groups' labels, named as their dimension; None for one total that leaves no dimension."""


def place_dims(array: xr.DataArray) -> tuple[Hashable, ...]:
    return tuple(dim for dim in array.dims if dim not in ("quantile", "sample", "time", "variable"))


def capacities(array: xr.DataArray) -> list[Hashable]:
    """The coordinates that add up with the sites: `capacity`, `capacity_mbps` and the like."""
    named = [name for name in array.coords if str(name).lower().startswith("capacity")]
    return [name for name in named if name not in array.dims and array[name].dtype.kind in "fiu"]


def _unknown(name: str, array: xr.DataArray, note: str = "") -> ValueError:
    known = [other for other in (*array.dims, *array.coords) if other != "sample"]
    return ValueError(f"The forecast has no {name!r}. It has {listed(dict.fromkeys(known), 12)}.{note}")


def selected(array: xr.DataArray, labels: Mapping[str, Any]) -> xr.DataArray:
    for name, label in labels.items():
        if name in array.dims:
            try:
                found = array.sel({name: label})
                # xarray drops the zone of a lone stamp, so time stays a dimension.
                array = array.sel(time=[label]) if name == "time" and name not in found.dims else found
            except TypeError as error:
                raise ValueError(f"Cannot select {name}={label!r}: {error}.") from error
            except KeyError:
                raise ValueError(
                    f"No {name} is {label!r}. There are {listed(array.get_index(name))}."
                ) from None
        elif name in array.coords and array[name].ndim == 1:
            array = array.isel({array[name].dims[0]: array[name].isin(label).to_numpy()})
        else:
            raise _unknown(name, array)
        if array.size == 0:
            raise ValueError(f"The forecast has nothing at {name}={label!r}.")
    return array


def _positions(wanted: pd.Index, among: pd.Index) -> np.ndarray:
    """Where each wanted label stands, or -1. Ids are text, so 7 finds "7" but not "007"."""
    if not (isinstance(wanted, pd.DatetimeIndex) and isinstance(among, pd.DatetimeIndex)):
        wanted, among = wanted.astype(str), among.astype(str)
    if among.has_duplicates:
        raise ValueError(f"These labels repeat: {listed(among[among.duplicated()])}.")
    return among.get_indexer(wanted)


def _labels_along(frame: xr.DataArray, dim: Hashable) -> pd.Index:
    return (frame if dim in frame.dims else frame[dim].expand_dims(dim)).get_index(dim)


def threshold_for(threshold: Any, frame: xr.DataArray) -> np.ndarray:
    """A threshold in any form that `Forecast.exceedance` takes, as floats in the shape of `frame`."""
    if threshold is None:
        raise ValueError("Give a threshold: a number, a coordinate's name, or values by label.")
    if isinstance(threshold, pd.DataFrame):
        threshold = xr.DataArray(threshold)
    if isinstance(threshold, str):
        if threshold not in frame.coords:
            note = " Sums over sites keep only capacity, and sums over time or variables drop it."
            raise _unknown(threshold, frame, note)
        limit = frame[threshold].variable
    elif isinstance(threshold, Mapping | pd.Series | xr.DataArray):
        limit = _by_label(threshold, frame)
    else:
        places = place_dims(frame)
        layouts = [(), places, tuple(dim for dim in frame.dims if dim != "time"), frame.dims]
        shapes = {tuple(frame.sizes[dim] for dim in dims): dims for dims in reversed(layouts)}
        if np.shape(threshold) not in shapes:
            raise ValueError(
                f"A threshold of shape {np.shape(threshold)} does not fit the forecast's "
                f"{dict(frame.sizes)}: give one value for each site, or label the values."
            )
        limit = xr.Variable(shapes[np.shape(threshold)], np.asarray(threshold))
    try:
        return limit.astype(float).set_dims(frame.sizes).to_numpy()
    except (TypeError, ValueError) as error:
        raise ValueError(f"The threshold must hold numbers: {error}.") from error


def _by_label(threshold: Any, frame: xr.DataArray) -> xr.Variable:
    axes = [*place_dims(frame), *(name for name in ("site", "variable", "time") if name in frame.coords)]
    axes += [name for name in frame.coords if frame[name].ndim == 0]
    if not isinstance(threshold, xr.DataArray):
        series = pd.Series(threshold)
        along = [dim for dim in axes if (_positions(_labels_along(frame, dim), series.index) >= 0).any()]
        if not along:
            raise ValueError(f"The threshold's labels ({listed(series.index)}) are none of the forecast's.")
        dim = series.index.name if series.index.name in along else along[0]
        threshold = xr.DataArray(series.to_numpy(), coords=[(dim, series.index.rename(dim))])
    limit = threshold.variable
    for dim in threshold.dims:
        if dim not in axes:
            raise ValueError(f"The threshold varies along {dim!r}, and the forecast does not.")
        wanted = _labels_along(frame, dim)
        if dim not in threshold.coords and threshold.sizes[dim] == len(wanted):
            continue
        found = _positions(wanted, threshold.get_index(dim))
        if (found < 0).any():
            raise ValueError(f"The threshold lacks {dim} {listed(wanted[found < 0])}.")
        limit = limit.isel({dim: found if dim in frame.dims else found[0]})
    return limit


def groups_of(array: xr.DataArray, by: Any) -> Groups:
    """The groups that a list of dimensions, a coordinate's name or a mapping describes."""
    places = place_dims(array)
    if isinstance(by, list):
        dims = places if "site" in by else tuple(by)
        if not dims:
            raise _unknown("site", array.drop_vars("site", errors="ignore"))
        return Groups(dims, [np.arange(np.prod([array.sizes[dim] for dim in dims]))], None)
    if isinstance(by, str):
        if by not in array.coords or not array[by].dims or not set(array[by].dims) <= set(places):
            raise _unknown(by, array.drop_vars(by, errors="ignore"))
        codes, labels = pd.factorize(array[by].to_numpy().ravel())
        members = [np.flatnonzero(codes == code) for code in range(len(labels))]
        return Groups(array[by].dims, members, pd.Index(labels, name=by))
    named: dict[Any, list[Any]] = {}
    for key, value in by.items():
        if pd.api.types.is_list_like(value):
            named[key] = list(value)
        elif not pd.isna(value):
            named.setdefault(value, []).append(key)
    if not named or not places:
        raise ValueError("Summing by a mapping needs at least one group, and a forecast that has sites.")
    cells = pd.MultiIndex.from_product([array.get_index(dim) for dim in places])
    ids = cells.get_level_values(0) if len(places) == 1 else cells.to_flat_index()
    members = []
    for group, sites in named.items():
        wanted = pd.Index(sites, tupleize_cols=False)
        found = _positions(wanted, ids)
        if (found < 0).any():
            raise ValueError(f"Group {group!r} names unknown sites: {listed(wanted[found < 0])}.")
        members.append(np.unique(found))
    return Groups(places, members, pd.Index(list(named), name="group"))


def totals(
    samples: xr.DataArray, history: xr.DataArray | None, groups: Groups
) -> tuple[xr.DataArray, xr.DataArray | None]:
    """The groups' paths and history. Paths, history and capacity all count the same series."""
    name = "group" if groups.labels is None else groups.labels.name
    counted = samples.variable.notnull().any([dim for dim in ("sample", "time") if dim in samples.dims])

    def added(values: xr.Variable, only: xr.Variable | None = counted) -> xr.Variable:
        values = values if only is None else values.where(only, 0)
        lacking = {dim: samples.sizes[dim] for dim in groups.dims}
        values = values.set_dims(dict(values.sizes) | lacking).transpose(..., *groups.dims)
        rest = values.dims[: values.ndim - len(groups.dims)]
        flat = values.to_numpy().reshape(*values.shape[: len(rest)], -1)
        sums = [flat.take(members, axis=-1).sum(-1) for members in groups.members]
        return xr.Variable((*rest, name), np.stack(sums, -1))

    present = added(counted, None)
    only = None if counted.all() else counted
    coords = {capacity: added(samples[capacity].variable, only) for capacity in capacities(samples)}
    if only is not None or LEFT_OUT in samples.coords:
        earlier = samples[LEFT_OUT].variable if LEFT_OUT in samples.coords else 0
        coords[LEFT_OUT] = added(np.maximum(~counted, earlier), None)
    if (count := int(added(~counted, None).sum())) > 0:
        warnings.warn(
            f"The totals and their capacity leave out {count} series with no forecast: see {LEFT_OUT!r}.",
            stacklevel=4,
        )
    if groups.labels is not None:
        sizes = xr.Variable(name, [max(1, len(members)) for members in groups.members])
        for axis in (axis for pair in POSITIONS for axis in pair if axis != name):
            if axis in samples.coords and samples[axis].dtype.kind in "fiu":
                coords[axis] = added(samples[axis].variable, None) / sizes

    def labelled(array: xr.DataArray) -> xr.DataArray:
        sums = added(array.variable, only).where(present > 0)
        order = dict.fromkeys(name if dim in groups.dims else dim for dim in array.dims)
        kept = {key: coord for key, coord in array.coords.items() if not set(coord.dims) & set(groups.dims)}
        result = xr.DataArray(sums.transpose(*order), name=array.name, attrs=array.attrs)
        result = result.assign_coords({key: coord.variable for key, coord in kept.items()} | coords)
        return result.squeeze(name) if groups.labels is None else result.assign_coords({name: groups.labels})

    return labelled(samples), None if history is None else labelled(history)
