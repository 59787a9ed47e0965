"""Which columns of a table hold the site and the values, and which rows hold no data."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tfstvae.data import names
from tfstvae.data.cells import FLAGS, MISSING, kind, label
from tfstvae.data.schema import listed
from tfstvae.data.table import Table

_CALENDAR = "|".join(names.CALENDAR.values())
_POSITION = "|".join(names.POSITION.values())


def _is_total(table: Table, row: int) -> bool:
    """Whether a row without a stamp is labelled a total, or holds the sum of the rows above it."""
    cells = [label(cell) for cell in table.frame.iloc[row]]
    if any(names.is_named(cell, names.TOTAL) for cell in cells):
        return True
    numeric = [column for column, cell in enumerate(cells) if kind(cell) == "number"]
    values = table.take(np.arange(len(table)) <= row).numbers(numeric)
    return bool(np.allclose(np.nansum(values[:-1], 0), values[-1], rtol=1e-3))


def stamped_rows(table: Table, column: int, notes: list[str]) -> Table:
    """`table` without empty rows, repeated headers, totals and footnotes, as its time column shows them."""
    codes, cells = table.labels(column)
    # A mistyped stamp starts with a digit or a month, and must be refused rather than dropped.
    odd = np.array(~cells.str.match(r"[-+]?\d"))
    odd[odd] = [kind(cell) != "date" for cell in cells[odd]]
    if not odd.any():
        return table
    rows = odd[codes]
    last = len(rows) - 1 - int(rows[::-1].argmin())
    if rows.all():
        raise table.fault(0, column, "is not a date, nor is any other cell of that column")
    content = table.frame.iloc[rows].astype("str").fillna("")
    filled = content.apply(lambda cells: cells.str.contains(r"\d")).any(axis="columns").to_numpy()
    for row in np.flatnonzero(rows)[filled]:
        cell = cells[codes[row]]
        if cell == table.names[column] != "":
            continue
        numbers = any(kind(label(other)) == "number" for other in table.frame.iloc[row])
        footer = row > last and (kind(cell) != "blank" or not numbers or _is_total(table, row))
        if numbers and not footer and not names.is_named(cell, names.TOTAL):
            raise table.fault(row, column, "is not a date, but the row holds values")
        if len(notes) < 10:
            notes.append(f"left out row {table.frame.index[row]}, which has no stamp: {cell[:40]!r}")
    return table.take(~rows)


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
    if table.names[column]:
        return len(cells) == len(table) > 1
    return column == 0 and len(cells) == len(table) and (any(table.names) or cells[0] in "01")


def other_columns(table: Table, used: Sequence[int], *, dated: bool) -> list[int]:
    """The columns that may hold sites or values: not dates, row numbers or nameless blanks."""
    return [
        column
        for column in table.columns
        if column not in used
        and (table.names[column] or table.kinds(column) or not any(table.names))
        and not table.mostly(column, "date")
        and not (dated and names.is_named(table.names[column], f"{_CALENDAR}|{names.TIME}") and _is_calendar(table, column))
        and not (any(table.names) and _is_row_number(table, column))
        and not (not dated and column == 0 and names.is_named(table.names[0], f"{names.TIME}|step"))
    ]


def _is_calendar(table: Table, column: int) -> bool:
    """Whether a column with a name such as 'Month' is not, after all, a site or a measure by that name."""
    name = names.plain(table.names[column])
    return len(name) > 3 and all(cell.isdecimal() or kind(cell) != "number" for cell in table.sample(column))


def _holds_labels(table: Table, column: int) -> bool:
    cells = table.sample(column)
    return not table.mostly(column, "number") or all(re.fullmatch(r"\d+(\.0)?", cell) for cell in cells)


def find_site(table: Table, free: Sequence[int], when: np.ndarray, stamps: int, *, events: bool) -> list[int]:
    """The column of a long table's site ids, or its two of positions; none for a wide table.

    `when` gives each row's position among the `stamps` distinct stamps. With `events`, rows may be irregular.
    """
    repeats = stamps < 0.75 * len(table)
    free = [column for column in free if not table.named(f"{names.VARIABLE}|{names.REMARK}", [column])]
    numeric = [column for column in free if table.mostly(column, "number")]

    def distinct(column: int) -> int:
        return len(table.labels(column)[1])

    def plausible(column: int) -> bool:
        """A wide table can have a site that is called 'Station' or 'Place'."""
        if repeats or (table.kinds(column) and column not in numeric) or table.named(names.KEY, [column]):
            return True
        return bool(table.kinds(column)) and _holds_labels(table, column) and len(numeric) > 1 and (
            distinct(column) == 1 or (events and 2 * distinct(column) < len(table))
        )

    def tells_apart(column: int) -> bool:
        codes, ids = table.labels(column)
        if column in numeric and len(ids) * stamps > 3 * len(table):
            return False
        return len(ids) < len(table) and len(pd.unique(when * len(ids) + codes)) > 1.3 * stamps

    named = [column for column in table.named(f"{names.SITE}|id", free) if plausible(column)]
    named.sort(key=lambda column: not table.named(names.KEY, [column]))
    named = [column for column in named if table.kinds(column)]
    if named and (not repeats or max(map(distinct, named)) > 1):
        best = max(named, key=distinct)
        # Of an id and a name, the id is the site even if a few names have changed.
        return [named[0] if distinct(named[0]) >= 0.8 * distinct(best) else best]
    positions = table.named(_POSITION, numeric)
    if repeats:
        labelled = [c for c in free if c not in positions and table.kinds(c) and _holds_labels(table, c)]
        text = [column for column in labelled if column not in numeric]
        for candidates in (text, table.named(names.KEY, labelled), labelled[:3]):
            if (found := list(filter(tells_apart, candidates))) and set(numeric) - {found[0]}:
                return [max(found, key=distinct) if candidates is text else found[0]]
        if len(positions) == 2 and not named:
            return positions
    text = [column for column in free if table.kinds(column) and column not in numeric]
    if events and not named and (text := [column for column in text if distinct(column) > 1]):
        raise ValueError(
            f"Column {table.names[text[0]]!r} may hold site ids: pass it as site=, or the sites' columns as values=."
        )
    return named[:1] or [c for c in table.named(names.AREA, free) if c not in numeric and distinct(c) == 1 and table.kinds(c)][:1]


def find_values(table: Table, free: Sequence[int], *, long: bool, flags: bool) -> list[int]:
    """The columns of measurements. One stray word does not make a column text, so it is refused later."""

    def holds_values(column: int) -> bool:
        kinds = table.kinds(column)
        if flags and kinds and all(cell.lower() in FLAGS for cell in table.sample(column)):
            return True
        if table.named(names.REMARK, [column]) and not table.mostly(column, "number"):
            return False
        if long:
            other = f"{names.SITE}|{names.KEY}|{names.AREA}|{_POSITION}"
            labels = table.named(other, [column]) and (_holds_labels(table, column) or table.named(_POSITION, [column]))
            return not labels and (table.mostly(column, "number") or not kinds)
        if "number" in kinds or not kinds:
            return True
        cells = table.labels(column)[1]
        return any(kind(cell) == "number" for cell in cells[~cells.str.lower().isin(MISSING)][:1000])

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
