"""Which columns of a table hold the site and the values."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tfstvae.data import names
from tfstvae.data.cells import FLAGS, kind
from tfstvae.data.schema import listed
from tfstvae.data.table import Table

_QUANTITY = re.compile(r"[$€£<>] ?[\d.,]+|-?[\d.,]+ ?\D{1,6}")  # A number with its unit.


def joined_labels(table: Table, columns: Sequence[int]) -> tuple[np.ndarray, pd.Index]:
    """Like `Table.labels`, for ids that several columns make up together."""
    codes, ids = table.labels(columns[0])
    for column in columns[1:]:
        more, parts = table.labels(column)
        codes, pairs = pd.factorize(codes * len(parts) + more)
        ids = ids[pairs // len(parts)] + "/" + parts[pairs % len(parts)]
    return codes, ids


def _is_row_number(table: Table, column: int) -> bool:
    if not names.is_named(table.names[column], names.ROW_NUMBER) or not table.kinds(column):
        return False
    if not all(cell.isdecimal() for cell in table.sample(column)):
        return False
    cells = table.labels(column)[1]
    return len(cells) == len(table) > 1 and (column == 0 or table.names[column] != "")


def _restates_time(table: Table, column: int) -> bool:
    """Whether a column is a part of the stamp, such as its month. 'Min' may be a site or a measure."""
    name = table.names[column]
    if not names.is_named(name, "|".join([*names.CALENDAR.values(), names.TIME])):
        return False
    return (len(name) > 3 or name.lower() == "day") and _holds_labels(table, column)


def other_columns(table: Table, used: Sequence[int], *, dated: bool) -> list[int]:
    """The columns that may hold sites or values: not dates, row numbers or nameless blanks."""

    def is_free(column: int) -> bool:
        if column in used or (table.mostly(column, "date") and not table.named(names.SITE, [column])):
            return False
        if not any(table.names):
            return column != table.columns[-1] or bool(table.kinds(column))
        if not (table.names[column] or table.kinds(column)) or _is_row_number(table, column):
            return False
        if dated:
            return not _restates_time(table, column)
        return column > 0 or not names.is_named(table.names[0], f"{names.TIME}|step")

    return list(filter(is_free, table.columns))


def _holds_labels(table: Table, column: int) -> bool:
    cells = table.sample(column)
    return not table.mostly(column, "number") or all(re.fullmatch(r"\d+(\.0)?", cell) for cell in cells)


def positions(table: Table, among: Sequence[int]) -> list[int]:
    """The columns of a pair of coordinates. A lone `y` is a measurement."""
    for pair in (("latitude", "longitude"), ("x", "y")):
        found = [table.named(names.POSITION[name], among) for name in pair]
        if all(found):
            return [column for columns in found for column in columns]
    return []


def _distinct(table: Table, column: int) -> int:
    return len(table.labels(column)[1])


def _site_by_name(table: Table, free: list[int], *, repeats: bool, events: bool) -> list[int]:
    def plausible(column: int) -> bool:
        """A wide table can have a site that is called 'Station' or 'Place'."""
        if not table.kinds(column):
            return repeats and _distinct(table, column) > 1
        if repeats or not table.mostly(column, "number") or table.named(names.KEY, [column]):
            return True
        few = _distinct(table, column) <= (len(table) / 2 if events else 1)
        likely = few or bool(table.named(names.SURELY_SITE, [column]))
        return likely and _holds_labels(table, column) and len(free) > 1

    named = list(filter(plausible, table.named(f"{names.SITE}|id", free)))
    named.sort(key=lambda column: not table.named(names.KEY, [column]))
    # The finest of site and cell is meant; of an id and a name it is the id, even if a few names changed.
    most = max((_distinct(table, column) for column in named), default=0)
    return [column for column in named if _distinct(table, column) >= 0.9 * most][:1]


def _site_by_contents(table: Table, free: list[int], when: np.ndarray, stamps: int) -> list[int]:
    """The column that tells the rows of one stamp apart."""
    placing = positions(table, free)
    labelled = [c for c in free if c not in placing and table.kinds(c) and _holds_labels(table, c)]
    text = [column for column in labelled if not table.mostly(column, "number")]

    def tells_apart(column: int) -> bool:
        codes, ids = table.labels(column)
        pairs = len(pd.unique(when * len(ids) + codes))
        if column not in text and (len(ids) * stamps > 2 * len(table) or pairs < 0.99 * len(table)):
            return False
        return len(ids) < len(table) and pairs > 1.3 * stamps and len(free) > 1

    if found := list(filter(tells_apart, text)):
        return [max(found, key=lambda column: _distinct(table, column))]
    for column in filter(tells_apart, table.named(names.KEY, labelled)):
        return [column]
    if len(placing) == 2:
        return placing
    for column in filter(tells_apart, labelled[:3]):
        ids = pd.to_numeric(table.labels(column)[1], errors="coerce")
        slots = len(ids) in (24, 48, 96) and ids.min() < 2 and ids.max() <= len(ids)
        if slots or table.named(f"{names.TIME_WORD}|slot", [column]):
            raise ValueError(
                f"Column {table.names[column]!r} may hold hours or site ids: "
                "pass it in time= after the date, or as site=."
            )
        return [column]
    return []


def find_site(table: Table, free: Sequence[int], when: np.ndarray, stamps: int, *, events: bool) -> list[int]:
    """The column of a long table's site ids, or its two of positions; none for a wide table.

    `when` gives each row's position among the `stamps` distinct stamps. With `events`, stamps need not
    repeat from site to site.
    """
    repeats = stamps < 0.75 * len(table)
    free = [column for column in free if not table.named(f"{names.VARIABLE}|{names.REMARK}", [column])]
    named = _site_by_name(table, free, repeats=repeats, events=events)
    if named and not (repeats and _distinct(table, named[0]) == 1):
        return named
    return (_site_by_contents(table, free, when, stamps) if repeats else []) or named


def check_wide(table: Table, words: Sequence[int]) -> None:
    """Refuse to read a table as wide when one of its columns of `words` could be ids."""
    for column in words:
        if table.named(names.REMARK, [column]) or not table.mostly(column, "text"):
            continue
        if _distinct(table, column) > 1 and "" not in table.labels(column)[1]:
            raise ValueError(
                f"Column {table.names[column]!r} may hold site ids: pass it as site=, "
                "or the sites' columns as values=."
            )


def find_values(table: Table, free: Sequence[int], *, long: bool, flags: bool) -> list[int]:
    """The columns of measurements. One stray word does not make a column text, so it is refused later."""
    placing = positions(table, free) if long else []

    def holds_values(column: int) -> bool:
        kinds = table.kinds(column)
        if flags and kinds and all(cell.lower() in FLAGS for cell in table.sample(column)):
            return True
        if column in placing or (table.named(names.REMARK, [column]) and not table.mostly(column, "number")):
            return False
        if long:
            codes = table.named(f"{names.SITE}|{names.CODE}|{names.AREA}", [column])
            return not (codes and _holds_labels(table, column)) and (
                table.mostly(column, "number") or not kinds
            )
        if "number" in kinds or not kinds or all(map(_QUANTITY.fullmatch, table.sample(column))):
            return True
        return any(kind(cell) == "number" for cell in table.labels(column)[1][:1000])

    return list(filter(holds_values, free))


def value_names(table: Table, columns: Sequence[int]) -> list[str]:
    """The names of the value columns, which must tell them apart."""
    found = [table.names[column] for column in columns]
    if not any(table.names) or found == [""]:
        return [str(number) for number in range(len(found))] if len(found) > 1 else ["value"]
    if "" in found:
        raise ValueError(
            f"Column {columns[found.index('')] + 1} holds values but has no name: check the header and the "
            "separators, or name the columns to read in values=."
        )
    if (index := pd.Index(found)).has_duplicates:
        raise ValueError(f"The column names repeat: {listed(index[index.duplicated()].unique())}.")
    return found
