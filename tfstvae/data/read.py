"""A user's file as a labelled array."""

from typing import Any

import pandas as pd
import xarray as xr


def read(source: Any, *, sites: Any = None, **options: Any) -> xr.DataArray:
    """Read a clean wide CSV."""
    table = pd.read_csv(source, index_col=0, parse_dates=True)
    coords = {"time": table.index.rename("time"), "site": list(table), "variable": ["value"]}
    data = xr.DataArray(table.to_numpy(float)[..., None], coords=coords, dims=tuple(coords))
    if sites is None:
        return data
    places = pd.read_csv(sites, index_col=0, dtype={0: str}).loc[coords["site"]]
    return data.assign_coords({name: ("site", column.to_numpy()) for name, column in places.items()})


def read_covariates(source: Any, **options: Any) -> xr.DataArray:
    """Read a clean CSV of city-wide covariates."""
    return read(source).isel(variable=0, drop=True).rename(site="variable")
