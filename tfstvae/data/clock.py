"""Local stamps to instants, across the changes of a zone's clock."""

from dataclasses import replace
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from tfstvae.data.records import Records

NEAR = pd.Timedelta(hours=12)


def find_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(str(name))
    except KeyError, OSError, ValueError:
        city = str(name).lower().replace(" ", "_").split("/")[-1]
        like = sorted(zone for zone in available_timezones() if zone.lower().split("/")[-1] == city)
        example = f"did you mean {like[0]!r}?" if like else "use a name such as 'Europe/Istanbul'."
        raise ValueError(f"Unknown timezone {name!r}: {example}") from None


def _direction(rows: pd.DataFrame) -> int:
    """1 where each site's rows run forward in time, -1 where backward, 0 where they are shuffled."""
    moves = np.sign(rows.groupby("site")["wall"].diff().dropna().to_numpy())
    forward, backward = (moves > 0).sum(), (moves < 0).sum()
    return 1 if forward >= 8 * backward else -1 if backward >= 8 * forward else 0


def _second_pass(twice: pd.DataFrame, around: pd.DataFrame) -> pd.Series:
    """Which rows of the repeated hour, given in order of time, belong to its second pass."""
    occurrences = twice.groupby(["site", "wall"])
    most = occurrences["content"].transform("size")
    if len(around) and abs(twice.index[-1] - twice.index[0]) == len(twice) - 1 and most.max() <= 2:
        # The file runs by time and then by site, so the place where it starts over tells for every site,
        # also for one that has a single row.
        order = around.loc[around["wall"] == around["wall"].mode()[0], "site"].unique()
        known = twice.assign(rank=pd.Index(order).get_indexer(twice["site"])).query("rank >= 0")
        again = (known["wall"] * len(order) + known["rank"]).diff() <= 0
        if again.sum() == 1:
            second = pd.Series(twice.index == again.idxmax(), twice.index).cumsum() > 0
            if not twice.assign(second=second).duplicated(["site", "wall", "second"]).any():
                return second
    again = (twice.groupby("site")["wall"].diff() <= 0).groupby(twice["site"])
    changed = twice["content"] != occurrences["content"].transform("first")
    repeat = (most > 1) & (changed | (occurrences.cumcount(ascending=False) == 0))
    return (again.cumsum() > 0).where(again.transform("sum") == 1, repeat)


def _unfold(records: Records, repeated: np.ndarray, merging: bool) -> np.ndarray:
    """The rows that belong to the second pass through a repeated hour. Only their order tells."""
    wall, late = records.stamps, []
    for change in wall[repeated].to_series().groupby(wall[repeated].to_period("M")).min():
        near = np.flatnonzero((abs(wall - change) <= NEAR)[records.when])
        when = records.when[near]
        rows = pd.DataFrame({"wall": (wall[when] - change).asi8, "site": records.sites_of(near)}, index=near)
        twice, around = rows[repeated[when]], rows[~repeated[when]]
        twice["content"] = pd.util.hash_pandas_object(pd.DataFrame(records.values[twice.index]), False).array
        direction = _direction(around)
        differ = twice.groupby(["site", "wall"])["content"].transform("nunique") > 1
        if direction or not differ.any():
            second = _second_pass(twice[:: direction or 1], around[:: direction or 1])
            late += list(second.index[second])
        elif not merging:
            raise ValueError(
                f"{records.place(differ.idxmax())} is in an hour that the clock repeats, with rows in "
                "no order that tells its two passes apart. Sort them, add offsets, or pass duplicates=."
            )
    return np.array(late, int)


def localize(records: Records, zone: ZoneInfo, *, merging: bool, notes: list[str]) -> Records:
    """`records`, whose stamps are read off the clock of `zone`, with stamps that know it."""
    wall = records.stamps
    early, late = (
        wall.tz_localize(zone, ambiguous=np.full(len(wall), summer), nonexistent="NaT")
        for summer in (True, False)
    )
    early, late = early.where(early <= late, late), late.where(early <= late, early)
    skipped = early.isna()
    when, stamps = records.when, early
    if (repeated := ~skipped & (early != late)).any():
        when, stamps = when.copy(), early.append(late)
        second = _unfold(records, repeated, merging)
        when[second] += len(wall)
        rows = np.flatnonzero(repeated[records.when])
        if 2 * len(second) < len(rows):
            notes.append("where the hour that the clock repeats has one row, it counts as the first pass")
    if not skipped.any():
        return replace(records, stamps=stamps, when=when).take(slice(None))

    # A file with 24 rows on every day fills the skipped hour with zeros or blanks.
    rows = np.flatnonzero(skipped[records.when])
    filler = ~np.nan_to_num(records.values[rows]).any(1)
    if not merging and not filler.all():
        raise ValueError(
            f"{records.place(rows[filler.argmin()])} holds values, but the clock of {zone} skips that time. "
            "If the file's clock never changes, read it without timezone=; "
            "duplicates= merges the row into the hour after."
        )
    if filler.any():
        notes.append(f"left out {filler.sum():,} rows of zeros or blanks in hours that the clock skips")
    moved = (wall + pd.Timedelta(hours=1)).tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    stamps = early.where(~skipped, moved).append(late)
    keep = np.ones(len(when), bool)
    keep[rows[filler]] = False
    return replace(records, stamps=stamps, when=when).take(keep)
