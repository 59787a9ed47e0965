"""Wide and long tables as labelled arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.data import names
from tfstvae.data.cells import kind
from tfstvae.data.columns import (
    check_wide,
    find_site,
    find_values,
    joined_labels,
    other_columns,
    positions,
    value_names,
)
from tfstvae.data.footers import stamped_rows
from tfstvae.data.records import Records
from tfstvae.data.schema import listed
from tfstvae.data.sites import site_coordinates
from tfstvae.data.table import Table, check_size
from tfstvae.data.time_columns import CLOCK, find_time, read_stamps
from tfstvae.data.timeline import Timeline


def _across(table: Table) -> tuple[str, list[int]]:
    """The columns of a table that has one for each date ("time") or each hour of a row's day ("hour")."""
    dates = [column for column in table.columns if kind(table.names[column]) == "date"]
    if len(dates) > 2 and not any(table.mostly(column, "date") for column in table.columns[:3]):
        return "time", dates
    # Bare numbers are hours only beside a site column; otherwise they are sites.
    prefix = "(?:h|hr|hour) ?" + "|" * bool(table.named(names.SITE, table.columns[:8]))
    clocks = [column for column in table.columns if CLOCK.fullmatch(table.names[column])]
    hours = clocks or table.named(rf"(?:{prefix})(?:[01]?\d|2[0-4])", table.columns)
    return "hour", hours if len(hours) >= 24 else []


def _unpivoted(table: Table) -> Table:
    """A table whose time runs across its columns as a long one, and any other as it is."""
    name, across = _across(table)
    if 2 * len(across) < len(table.names):
        return table
    heads = [table.names[c] if name == "time" else table.names[c].lower().lstrip("hour _") for c in across]
    kept = [c for c in sorted({*table.columns} - {*across}) if not table.named(names.TOTAL, [c])]
    frame = table.frame.iloc[np.tile(np.arange(len(table)), len(across)), kept].set_axis(kept, axis=1)
    frame["head"] = np.repeat(heads, len(table))
    frame["value"] = pd.concat([table[column] for column in across]).array
    titles = [*(table.names[column] for column in kept), name, "value"]
    return replace(table, frame=frame.sort_index(kind="stable"), names=titles)


def _without_total(data: xr.DataArray, notes: list[str]) -> xr.DataArray:
    """`data` without a site called 'Total' that is the sum of the others, and would count them twice."""
    ids = data.indexes["site"]
    for site in ids[ids.str.contains(names.TOTAL, case=False)]:
        if len(ids) > 2 and names.is_named(site, names.TOTAL):
            rest, total = data.drop_sel(site=site), data.sel(site=site).to_numpy()
            sums = rest.sum("site").to_numpy()
            agree = np.isclose(sums, total, rtol=0.01) | np.isclose(sums.sum(0), total, rtol=0.01)
            if agree.sum() >= 0.9 * np.count_nonzero(~np.isnan(total)):
                notes.append(f"left out {site!r}, which is the sum of the other sites")
                return rest
    return data


def _by_kind(
    table: Table, column: int, values: np.ndarray, titles: list[str]
) -> tuple[np.ndarray, list[str]]:
    """Values with a variable for each label of `column`, such as a direction, and the variables' names."""
    which, kinds = table.labels(column)
    check_size(values.size * len(kinds), f"The table, with a variable for each {table.names[column]!r},")
    spread = np.full((len(values), len(kinds), len(titles)), np.nan)
    spread[np.arange(len(values)), which] = values
    if len(titles) == 1:
        titles = list(kinds)
    elif len(kinds) > 1:
        titles = [f"{name} {title}" for name in kinds for title in titles]
    return spread.reshape(len(values), -1), titles


def _array(values: np.ndarray, times: pd.DatetimeIndex, sites: Any, variables: list[str]) -> xr.DataArray:
    coords = {"time": times, "site": np.array(sites, str), "variable": np.array(variables, str)}
    return xr.DataArray(values, coords=coords, dims=tuple(coords))


@dataclass(frozen=True)
class TableReader:
    """The user's choices about columns and their spelling: the keywords of `read` by the same names."""

    timeline: Timeline
    time: Sequence[str]
    site: Sequence[str]
    values: Sequence[str]
    dayfirst: bool | None
    decimal: str | None
    missing: Sequence[str | float]
    covariates: bool

    def read(self, table: Table, notes: list[str]) -> xr.DataArray:
        table, time, records = self._stamped(table if self.values or self.time else _unpivoted(table), notes)
        chosen = [table.find(name, "values") for name in self.values]
        site = [table.find(name, "site") for name in self.site]
        free = other_columns(table, [*time, *site, *chosen], dated=bool(time))
        if not site:
            events = bool(self.timeline.resample) and not chosen
            site = find_site(table, free, records.when, len(records.stamps), events=events)
        if site and not time:
            raise ValueError(f"A table with a site column ({table.names[site[0]]!r}) needs a time column.")
        free = [column for column in free if column not in site]
        used = chosen or find_values(table, free, long=bool(site), flags=self.covariates)
        if not used:
            raise ValueError(f"Found no column of numbers among {listed(table.names, 12)}: pass values=.")

        if site:
            notes.insert(0, f"long table, with site ids from {listed(table.names[c] for c in site)}")
            data, used = self._long(table, records, site, used, free, notes)
        else:
            # Stamps that do not repeat prove nothing in a log of events, or beside one column of numbers.
            if not (chosen or self.covariates) and (self.timeline.resample or len(used) == 1):
                check_wide(table, [column for column in free if column not in used])
            notes.insert(0, "wide table, with a column for each site")
            ids = value_names(table, used)
            times, grid = self.timeline.arrange(replace(records, values=self._numbers(table, used)), notes)
            data = _array(grid.transpose(0, 2, 1), times, ids, ["value"])
        unused = [c for c in sorted({*table.columns} - {*time, *site, *used}) if table.names[c]]
        if unused:
            notes.append(f"columns not read: {listed((table.names[column] for column in unused), 12)}")
        if not self.covariates:
            return data if chosen and not site else _without_total(data, notes)
        for column in () if chosen else unused:
            if column in free and table.mostly(column, "text") and not table.named(names.REMARK, [column]):
                raise ValueError(
                    f"Covariates are numbers or yes and no, but column {table.names[column]!r} holds other "
                    "text: turn it into columns of 0 and 1, or remove it."
                )
        return data if site else data.isel(variable=0, drop=True).rename(site="variable")

    def _stamped(self, table: Table, notes: list[str]) -> tuple[Table, list[int], Records]:
        """The rows of data, the time columns, and records that have stamps but no values yet."""
        start = self.timeline.start
        parts = find_time(table, self.time, numeric=start is None)
        if not (time := list(parts.values())):
            if len(table) < 2 and start is None:
                raise ValueError("The table has no rows of data.")
            return table, time, self.timeline.counted(np.empty((len(table), 0)), self.dayfirst)
        if start is not None:
            raise ValueError(f"start= is for a file without stamps, and column {time[0] + 1} has some.")
        notes.append(f"time from {listed(table.names[c] or f'column {c + 1}' for c in time)}")
        table = stamped_rows(table, time[0], notes)
        stamps, when, utc = read_stamps(table, parts, self.dayfirst, notes)
        return table, time, Records(stamps, when, np.empty((len(table), 0)), table.frame.index, utc=utc)

    def _numbers(self, table: Table, columns: Sequence[int]) -> np.ndarray:
        return table.numbers(columns, decimal=self.decimal, missing=self.missing, flags=self.covariates)

    def _long(
        self,
        table: Table,
        records: Records,
        site: list[int],
        columns: list[int],
        free: list[int],
        notes: list[str],
    ) -> tuple[xr.DataArray, list[int]]:
        """The array of a long table, and the columns that went into it."""
        where, ids = joined_labels(table, site)
        if "" in ids:
            raise table.fault(int((where == ids.get_loc("")).argmax()), site[0], "is not a site id")
        # Ids are numbered as they first appear, so the running maximum rises at each site's first row.
        first = np.searchsorted(np.maximum.accumulate(where), np.arange(len(ids)))

        def describes_sites(column: int) -> bool:
            if table.named(names.VARIABLE, [column]) and not table.named("direction", [column]):
                return False
            attribute = not self.covariates and table.named(f"{names.ATTRIBUTE}|{names.KEY}", [column])
            if column in columns and not (attribute and len(columns) > 1):
                return False
            codes, cells = table.labels(column)
            return len(cells) <= len(ids) and bool((codes[first][where] == codes).all())

        static = [*filter(describes_sites, free), *(site if positions(table, site) else ())]
        columns = [column for column in columns if column not in static] or columns
        values = self._numbers(table, columns)
        if not self.values and len(columns) > 1 and (seen := ~np.isnan(values).all(0)).any():
            values, columns = values[:, seen], list(np.compress(seen, columns))
        variables = value_names(table, columns)
        kinds = table.named(names.VARIABLE, [c for c in free if c not in columns + static])[:1]
        if kinds:
            values, variables = _by_kind(table, kinds[0], values, variables)
        times, grid = self.timeline.arrange(replace(records, values=values, sites=ids, where=where), notes)
        data = _array(grid, times, ids, variables)
        if static:
            sites = replace(table, frame=table.frame.iloc[first])
            data = data.assign_coords(site_coordinates(sites, static, self.decimal))
        return data, columns + static + kinds
