"""A file with a row for each forecast and a column for each member."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.data import names
from tfstvae.data.columns import other_columns, value_names
from tfstvae.data.footers import stamped_rows
from tfstvae.data.schema import listed
from tfstvae.data.sites import attach_sites, site_coordinates
from tfstvae.data.sources import open_table, reading
from tfstvae.data.table import Table
from tfstvae.data.time_columns import find_time, read_stamps
from tfstvae.files import PathLike
from tfstvae.places import POSITIONS

OBSERVATION = "(?:.+ )?(?:obs|observed|observations?|actuals?|truth|measured|target|verification)(?: .+)?"
VALID_TIME = "(?:v|valid|verification|target) ?(?:date|time|date ?time)"
_POSITION = "|".join(names.POSITION.values())
_NOT_MEMBER = "|".join(
    [
        names.SITE,
        names.KEY,
        names.AREA,
        names.TIME,
        names.ATTRIBUTE,
        names.REMARK,
        _POSITION,
        ".*(?:date|time)|step|lead|horizon",
    ]
)


class Ensemble(NamedTuple):
    members: pd.DataFrame
    """Indexed by the file's row numbers."""
    observations: np.ndarray
    places: pd.DataFrame | None
    times: pd.Index | None
    sites: pd.Index | None
    notes: list[str]


def _times(
    table: Table, given: Sequence[str], dayfirst: bool | None, notes: list[str]
) -> tuple[Table, list[int], pd.Index | None]:
    """The rows that hold data, their time columns, and their stamps or step numbers."""
    # Beside the time of issue, the one that counts is the time that was forecast.
    given = given or [table.names[column] for column in table.named(VALID_TIME, table.columns)[:1]]
    found = find_time(table, (), numeric=True)
    counters = [table.find(name, "time") for name in given] or table.named(
        f"{names.TIME}|step", table.columns
    )
    if not found and len(counters) == 1 and table.mostly(counters[0], "number"):
        table = stamped_rows(table, counters[0], notes)
        return table, counters, pd.Index(table.numbers(counters)[:, 0])
    if not (found := find_time(table, given, numeric=True)):
        return table, [], None
    table = stamped_rows(table, next(iter(found.values())), notes)
    stamps, when, _ = read_stamps(table, found, dayfirst, notes)
    return table, list(found.values()), stamps[when]


def _places(coordinates: dict[str, np.ndarray]) -> pd.DataFrame | None:
    pair = next((pair for pair in POSITIONS if set(pair) <= set(coordinates)), None)
    return None if pair is None else pd.DataFrame({name: coordinates[name] for name in sorted(pair)})


def read_ensemble(
    path: PathLike,
    *,
    members: Sequence[str] = (),
    observation: str | None = None,
    sites: PathLike | None = None,
    time: Sequence[str] = (),
    site: str | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    missing: Sequence[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
) -> Ensemble:
    """Read a table as `tfstvae.read` does, but row by row.

    Without `members`, they are the columns of numbers that are not the observation, a time, an id or a
    position. Without a column of observations, those are all NaN.
    """
    notes: list[str] = []
    with reading(Path(path).expanduser()):
        table = open_table(path, dated=False, encoding=encoding, sheet=sheet)
        table, clock, times = _times(table, time, dayfirst, notes)
        free = other_columns(table, clock, dated=times is not None)
        chosen = [table.find(name, "members") for name in members]
        likely = [column for column in table.named(OBSERVATION, free) if column not in chosen]
        likely = [column for column in likely if not table.mostly(column, "text")]
        observed = [table.find(observation, "observation")] if observation else likely
        if len(observed) > 1 or (not chosen and set(likely) - set(observed)):
            raise ValueError(
                f"The columns {listed(table.names[column] for column in sorted({*likely, *observed}))} all "
                "look like observations: pass both --observation and --members."
            )
        if set(observed) & set(chosen):
            raise ValueError(f"Column {observation!r} cannot be both the observation and a member.")
        ids = [table.find(site, "site")] if site else table.named(f"{names.SITE}|id", free)[:1]
        others = [*observed, *ids, *table.named(_NOT_MEMBER, free)]
        chosen = chosen or [c for c in free if c not in others and not table.mostly(c, "text")]
        if not chosen:
            raise ValueError(f"Found no member among {listed(table.names, 12)}: name some in --members.")
        values = table.numbers(chosen + observed, decimal=decimal, missing=missing)
        frame = pd.DataFrame(values[:, : len(chosen)], table.frame.index, value_names(table, chosen))
        where = [c for c in table.named(_POSITION, free) if c not in chosen + observed]
        places = _places({name: at for name, (_, at) in site_coordinates(table, where, decimal).items()})
    codes, labels = table.labels(ids[0]) if ids else (None, None)
    if sites is not None:
        if labels is None:
            raise ValueError("--sites needs a column of site ids in the table: name it in --site.")
        with reading(Path(sites).expanduser()):
            bare = xr.DataArray(np.zeros(len(labels)), {"site": np.array(labels, str)})
            known = attach_sites(bare, open_table(sites, dated=False, encoding=encoding), decimal)
        places = _places({str(name): at.to_numpy()[codes] for name, at in known.coords.items()})
    notes += [
        f"{role} from {listed(table.names[c] for c in at)}"
        for role, at in (("observations", observed), ("time", clock))
        if at
    ]
    used = chosen + observed + clock + ids + (where if places is not None else [])
    if unused := [
        table.names[column] for column in table.columns if column not in used and table.names[column]
    ]:
        notes.append(f"columns not read: {listed(unused, 12)}")
    return Ensemble(
        frame.rename_axis("row"),
        values[:, -1] if observed else np.full(len(frame), np.nan),
        None if places is None else places.set_axis(frame.index),
        times,
        None if labels is None else labels[codes],
        notes,
    )
