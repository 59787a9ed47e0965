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
    find_site,
    find_values,
    joined_labels,
    other_columns,
    stamped_rows,
    value_names,
)
from tfstvae.data.records import Records
from tfstvae.data.schema import listed
from tfstvae.data.sites import site_coordinates
from tfstvae.data.table import Table, check_size
from tfstvae.data.time_columns import CLOCK, find_time, read_stamps
from tfstvae.data.timeline import Timeline


def _unpivoted(table: Table) -> Table:
    """A table with a column for each date, or for each hour of a row's day, as a long one."""
    for name, across in (
        ("time", [c for c in table.columns if kind(table.names[c]) == "date"]),
        ("hour", [c for c in table.columns if CLOCK.fullmatch(table.names[c])]),
        ("hour", table.named(r"(?:h|hr|hour) ?(?:[01]?\d|2[0-4])", table.columns)),
        (
            "hour",
            table.named(r"[01]?\d|2[0-4]", table.columns) * bool(table.named(names.SITE, table.columns)),
        ),
    ):
        if len(across) < (3 if name == "time" else 24) or 2 * len(across) < len(table.names):
            continue
        heads = [table.names[c] if name == "time" else table.names[c].lower().strip("hour _") for c in across]
        kept = [c for c in table.columns if c not in across and not table.named(names.TOTAL, [c])]
        frame = table.frame.iloc[np.tile(np.arange(len(table)), len(across)), kept].set_axis(kept, axis=1)
        frame["head"] = np.repeat(heads, len(table))
        frame["value"] = pd.concat([table[column] for column in across]).array
        frame = frame.sort_index(kind="stable")
        return replace(table, frame=frame, names=[*(table.names[c] for c in kept), name, "value"])
    return table


def _constant_by_site(table: Table, column: int, where: np.ndarray, first: np.ndarray) -> bool:
    codes, cells = table.labels(column)
    return len(cells) <= len(first) and bool((codes[first][where] == codes).all())


def _without_total(data: xr.DataArray, notes: list[str]) -> xr.DataArray:
    """`data` without a site called 'Total' that is the sum of the others, and would count them twice."""
    for site in data.indexes["site"]:
        if data.sizes["site"] > 2 and names.is_named(site, names.TOTAL):
            rest = data.drop_sel(site=site)
            total = data.sel(site=site).to_numpy()
            if (np.isclose(rest.sum("site"), total, rtol=0.01) | np.isnan(total)).mean() > 0.9:
                notes.append(f"left out {site!r}, which is the sum of the other sites")
                return rest
    return data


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
        table = table if self.values or self.time else _unpivoted(table)
        time = find_time(table, self.time, numeric=self.timeline.start is None)
        if time and self.timeline.start is not None:
            raise ValueError(
                f"start= is for a file without stamps, and column {min(time.values()) + 1} has some."
            )
        if time:
            table = stamped_rows(table, next(iter(time.values())), notes)
            stamps, when, utc = read_stamps(table, time, self.dayfirst, notes)
            records = Records(stamps, when, np.empty((len(table), 0)), table.frame.index, utc=utc)
            notes.append(f"time from {listed(table.names[c] or f'column {c + 1}' for c in time.values())}")
        elif len(table) < 2 and self.timeline.start is None:
            raise ValueError("The table has no rows of data.")
        else:
            records = self.timeline.counted(np.empty((len(table), 0)), self.dayfirst)

        chosen = [table.find(name, "values") for name in self.values]
        site = [table.find(name, "site") for name in self.site]
        free = other_columns(table, [*time.values(), *site, *chosen], dated=bool(time))
        if not site:
            events = bool(self.timeline.resample) and not chosen
            site = find_site(table, free, records.when, len(records.stamps), events=events)
        if site and not time:
            raise ValueError(
                f"A table with a site column ({table.names[site[0]]!r}) needs a time column too."
            )
        free = [column for column in free if column not in site]
        columns = chosen or find_values(table, free, long=bool(site), flags=self.covariates)
        if site:
            notes.insert(
                0, f"long table, with site ids from {listed(table.names[column] for column in site)}"
            )
            data, used = self._long(table, records, site, columns, free, notes)
        else:
            notes.insert(0, "wide table, with a column for each site")
            times, grid = self.timeline.arrange(replace(records, values=self._numbers(table, columns)), notes)
            data = _array(grid.transpose(0, 2, 1), times, value_names(table, columns), ["value"])
            used = columns
        used = [*time.values(), *site, *used]
        if unused := [c for c in sorted(set(table.columns) - set(used)) if table.names[c]]:
            if (
                self.covariates
                and not chosen
                and (words := [c for c in unused if c in free and not table.named(names.REMARK, [c])])
            ):
                raise ValueError(
                    f"Covariates are numbers or yes and no, but column {table.names[words[0]]!r} holds other "
                    "text: turn it into columns of 0 and 1, or remove it."
                )
            notes.append(f"columns not read: {listed((table.names[column] for column in unused), 12)}")
        if self.covariates:
            return data if site else data.isel(variable=0, drop=True).rename(site="variable")
        return data if chosen and not site else _without_total(data, notes)

    def _numbers(self, table: Table, columns: Sequence[int]) -> np.ndarray:
        if not columns:
            raise ValueError(
                f"Found no column of numbers among {listed(table.names, 12)}: name one in values=."
            )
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
        first = np.empty(len(ids), int)
        first[where[::-1]] = np.arange(len(table))[::-1]
        kinds = table.named(names.VARIABLE, [column for column in free if column not in columns])[:1]
        described = [
            c
            for c in free
            if c not in kinds
            and (c not in columns or (not self.covariates and table.named(names.ATTRIBUTE, [c])))
        ]
        static = [c for c in described if _constant_by_site(table, c, where, first)]
        static += site * (len(table.named("|".join(names.POSITION.values()), site)) == 2)
        columns = [column for column in columns if column not in static] or columns
        values, variables = self._numbers(table, columns), value_names(table, columns)
        if not self.values and (seen := ~np.isnan(values).all(0)).any() and not seen.all():
            values, variables = values[:, seen], list(np.compress(seen, variables))
            columns = list(np.compress(seen, columns))
        if kinds and _constant_by_site(table, kinds[0], where, first) and table.named("direction", kinds):
            static, kinds = static + kinds, []
        if kinds:
            which, found = table.labels(kinds[0])
            check_size(
                values.size * len(found), f"The table, with a variable for each {table.names[kinds[0]]!r},"
            )
            spread = np.full((len(values), len(found), len(columns)), np.nan)
            spread[np.arange(len(values)), which] = values
            values = spread.reshape(len(values), -1)
            if len(columns) == 1 or len(found) > 1:
                variables = [f"{a} {b}" if len(columns) > 1 else a for a in found for b in variables]
        times, grid = self.timeline.arrange(replace(records, values=values, sites=ids, where=where), notes)
        described_sites = replace(table, frame=table.frame.iloc[first])
        coordinates = site_coordinates(described_sites, static, self.decimal)
        return _array(grid, times, ids, variables).assign_coords(coordinates), columns + static + kinds


def _array(values: np.ndarray, times: pd.DatetimeIndex, sites: Any, variables: list[str]) -> xr.DataArray:
    coords = {"time": times, "site": np.array(sites, str), "variable": np.array(variables, str)}
    return xr.DataArray(values, coords=coords, dims=tuple(coords))
