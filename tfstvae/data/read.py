"""A user's file, as it was exported, to a labelled array."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.data import arrays
from tfstvae.data.sites import attach_sites
from tfstvae.data.sources import open_table, reading
from tfstvae.data.tabular import TableReader
from tfstvae.data.timeline import Timeline
from tfstvae.files import PathLike

type Source = PathLike | pd.DataFrame | pd.Series | np.ndarray | xr.DataArray | xr.Dataset
Names = str | Sequence[str] | None
Aggregate = Literal["sum", "mean", "last"]


def _several(given: Any) -> list:
    return [] if given is None else list(given) if pd.api.types.is_list_like(given) else [given]


def _naming(source: Source) -> AbstractContextManager[None]:
    if isinstance(source, str | os.PathLike):
        return reading(Path(source).expanduser())
    if isinstance(source, pd.DataFrame | pd.Series | np.ndarray | xr.DataArray | xr.Dataset):
        return nullcontext()
    raise ValueError(f"Expected a file's path, a dataframe or an array, got {type(source).__name__}.")


def _as_array(source: Source, values: list[str], dims: Names, by_site: bool) -> xr.DataArray | None:
    """`source` as it is stored, unless it is a table."""
    axes = dims.replace(",", " ").split() if isinstance(dims, str) else dims
    if isinstance(source, xr.DataArray):
        return source
    if isinstance(source, xr.Dataset):
        return arrays.from_dataset(source, values)
    if isinstance(source, np.ndarray):
        return arrays.from_numpy(source, axes, by_site=by_site)
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in arrays.SUFFIXES:
        return arrays.open_array(Path(source).expanduser(), values, axes, by_site=by_site)
    return None


def read(
    source: Source,
    *,
    sites: PathLike | pd.DataFrame | None = None,
    timezone: str | None = None,
    time: Names = None,
    site: Names = None,
    values: Names = None,
    start: str | pd.Timestamp | None = None,
    step: str | timedelta | None = None,
    duplicates: Aggregate | None = None,
    resample: Aggregate | None = None,
    dayfirst: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    missing: str | float | Sequence[str | float] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    dims: Names = None,
    as_covariates: bool = False,
) -> xr.DataArray:
    """Read sites over time as an array of (time, site, variable) or (time, y, x, variable).

    The array is evenly spaced in time, with NaN where nothing was observed. A file that can be understood
    in two ways raises a `ValueError` that names the keyword which settles it. `encoding["notes"]` of the
    result says how the file was understood.

    Args:
        source: A wide or long table (CSV, TSV, text, Excel, Parquet, dataframe) or an array (NetCDF, `.npy`,
            `.npz`, crowd-flow HDF5, NumPy, xarray).
        sites: A table with a row for each site. Its columns become coordinates along `site`.
        timezone: The local clock, such as "Australia/Melbourne".
        time: The time column, or those of date and hour, or of year, month, day, hour and minute.
        site: The site column of a long table, or several that make an id together.
        values: The columns or arrays to read. By default, all that hold numbers.
        start: The stamp of the first row, for a file without stamps. Needs `step`.
        step: Such as "15min", "1h", "1D" or "1MS". By default, the commonest distance between stamps.
        duplicates: How to merge rows of one stamp and site. By default they must be equal, and count once.
        resample: How to merge the rows within each `step`, for irregular or too frequent stamps.
        dayfirst: Whether 01/02/2024 is 1 February, where no other row tells.
        decimal: The decimal mark, where no number tells.
        missing: More codes for a missing value, such as -999.
        encoding: The encoding of text that is not UTF-8.
        sheet: The sheet of a workbook that has several tables.
        header_row: The number of the row with the column names, counted from 1; 0 for none.
        dims: The axes of a NumPy array, such as "time,variable,y,x".
        as_covariates: What `read_covariates` does.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {decimal!r}.")
    timeline = Timeline(timezone, start, step, duplicates, resample)
    notes: list[str] = []
    with _naming(source):
        array = _as_array(source, _several(values), dims, by_site=sites is not None)
        if array is not None:
            data = arrays.arrange_array(array, timeline, _several(missing), notes)
        else:
            table = open_table(
                source, dated=start is None, encoding=encoding, sheet=sheet, header_row=header_row
            )
            columns = _several(time), _several(site), _several(values)
            reader = TableReader(timeline, *columns, dayfirst, decimal, _several(missing), as_covariates)
            data = reader.read(table, notes)
    if sites is not None:
        if "site" not in data.dims:
            raise ValueError("sites= describes sites, but this is a grid: for an array of sites, pass dims=.")
        with _naming(sites):
            data = attach_sites(data, open_table(sites, dated=False, encoding=encoding), decimal)
    data.encoding["notes"] = notes
    return data


def read_covariates(source: Source, **options: Any) -> xr.DataArray:
    """Read what is known ahead, with the keywords of `read`.

    Each column of numbers, or of yes and no, is a covariate. With a site column the result is
    (time, site, variable); without one it holds for the whole city and is (time, variable).
    """
    data = read(source, as_covariates=True, **options)
    return data.isel(site=0, drop=True) if list(data.indexes.get("site", ())) == ["0"] else data
