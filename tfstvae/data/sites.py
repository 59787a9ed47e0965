"""What is known of each site: its position, district, capacity and the like."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.data import names
from tfstvae.data.cells import kind
from tfstvae.data.schema import listed
from tfstvae.data.table import Table

_RESERVED = ("", "time", "site", "variable", "sample", "quantile")
_RANGES = {"latitude": (-90, 90), "longitude": (-180, 360)}


def _coordinate_name(name: str) -> str:
    usual = [usual for usual, pattern in names.POSITION.items() if names.is_named(name, pattern)]
    return usual[0] if usual else names.plain(name).replace(" ", "_")


def site_coordinates(table: Table, columns: list[int], decimal: str | None = None) -> dict[str, Any]:
    """The `columns` of a table with one row a site, as coordinates with lower-case names."""
    found: dict[str, int] = {}
    for column in columns:
        name = _coordinate_name(table.names[column])
        if name in found:
            pair = listed([table.names[found[name]], table.names[column]])
            raise ValueError(f"The columns {pair} both give the sites' {name}: rename or remove one.")
        if name not in _RESERVED and table.kinds(column):
            found[name] = column

    # Degrees have no thousands, so they show the file's decimal mark.
    degrees = "".join(cell for name in _RANGES if name in found for cell in table.sample(found[name]))
    mark = "," if "," in degrees else "." if "." in degrees else None
    coordinates = {}
    for name, column in found.items():
        cells = table.sample(column)
        code = names.is_named(name, f"{names.KEY}|{names.AREA}") or any(
            c[:1] == "0" and c.isdecimal() and c != "0" for c in cells
        )
        measure = name in names.POSITION or names.is_named(name, f"(?:.+ )?(?:{names.ATTRIBUTE})(?: .+)?")
        codes, labels = table.labels(column)
        if measure or (not code and all(kind(cell) in ("number", "blank") for cell in labels)):
            usual = mark if name in _RANGES else decimal or table.usual_decimal or mark
            values = replace(table, usual_decimal=usual).numbers([column])[:, 0]
            low, high = _RANGES.get(name, (-np.inf, np.inf))
            if (wrong := (values < low) | (values > high)).any():
                raise table.fault(int(wrong.argmax()), column, f"is not a {name} in degrees")
        else:
            values = np.array(labels[codes], str)
        coordinates[name] = ("site", values)
    return coordinates


def _id_column(table: Table, ids: pd.Index) -> int:
    """The column that holds the data's ids. One with a usual name is trusted even if it lacks some."""
    free = [c for c in table.columns if not table.named("|".join(names.POSITION.values()), [c])]
    if not any(table.names):
        raise ValueError("The sites file needs a header, such as id,latitude,longitude.")
    if not free:
        raise ValueError(f"The sites file has no column of ids, only {listed(table.names)}.")

    def merit(column: int) -> tuple[bool, int, bool, bool]:
        held = int(ids.isin(table.labels(column)[1]).sum())
        named = bool(table.named(f"{names.SITE}|id", [column]))
        return named and held > 0, held, bool(table.named(names.SITE, [column])), named

    usual = table.named(f"{names.SITE}|{names.KEY}", free)
    # A column of row numbers can hold ids such as 1, 2, 3 by chance.
    rivals = [c for c in free if c in usual or not usual or not table.mostly(c, "number")]
    complete = [column for column in rivals if merit(column)[1] == len(ids)]
    return max(complete or rivals, key=merit)


def attach_sites(data: xr.DataArray, table: Table, decimal: str | None = None) -> xr.DataArray:
    """`data` with the columns of a sites file as coordinates. Spare rows are not even parsed."""
    ids = data.indexes["site"]
    key = _id_column(table, ids)
    codes, labels = table.labels(key)
    if len(lacking := ids[~ids.isin(labels)]):
        zeros = lacking.str.lstrip("0").isin(labels.str.lstrip("0")).any()
        raise ValueError(
            f"The sites file lacks {listed(lacking)} in its column {table.names[key]!r}."
            + " Ids are text, so leading zeros count: a spreadsheet may have dropped them." * bool(zeros)
        )
    position = ids.get_indexer(labels)[codes]
    table, position = table.take(position >= 0), position[position >= 0]
    _, first = np.unique(position, return_index=True)
    columns = [c for c in table.columns if c != key and not table.named("index|unnamed \\d+", [c])]
    coordinates = site_coordinates(table, columns, decimal)
    for name, (_, values) in coordinates.items():
        kept = values[first][position]
        if (differ := (kept != values) & ~(pd.isna(kept) & pd.isna(values))).any():
            raise table.fault(int(differ.argmax()), key, f"is listed before with another {name}")
    halves = [len({*pair} & {*coordinates}) for pair in (("latitude", "longitude"), ("x", "y"))]
    if max(halves) == 1:
        raise ValueError("The sites' positions need both latitude and longitude, or both x and y.")
    return data.assign_coords({name: ("site", values[first]) for name, (_, values) in coordinates.items()})
