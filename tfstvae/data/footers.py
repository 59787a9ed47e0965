"""The rows of a table that hold no data: empty ones, repeated headers, totals and footnotes."""

import numpy as np

from tfstvae.data import names
from tfstvae.data.cells import kind, label
from tfstvae.data.table import Table


def _is_total(table: Table, row: int) -> bool:
    """Whether a row without a stamp is labelled a total, or holds the sum of the rows above it."""
    cells = [label(cell) for cell in table.frame.iloc[row]]
    if any(names.is_named(cell, names.TOTAL) for cell in cells):
        return True
    numeric = [column for column, cell in enumerate(cells) if kind(cell) == "number"]
    values = table.take(np.arange(len(table)) <= row).numbers(numeric)
    return bool(np.allclose(np.nansum(values[:-1], 0), values[-1], rtol=1e-3))


def _is_footer(table: Table, row: int, cell: str) -> bool:
    """Whether a last row with numbers, and `cell` for its stamp, sums up the rest in any language."""
    if kind(cell) == "blank":
        return _is_total(table, row)
    return sum(map(str.isdigit, cell)) < 6 or names.is_named(cell, f"(?:{names.TOTAL}).*")


def stamped_rows(table: Table, column: int, notes: list[str]) -> Table:
    """`table` without empty rows, repeated headers, totals and footnotes, as its time column shows them."""
    codes, cells = table.labels(column)
    # A mistyped stamp starts with a digit or a month, and must be refused rather than dropped.
    odd = np.array(~cells.str.match(r"[-+]?\d") | cells.str.match(r"\d+ [A-Za-z ]+$"))
    odd[odd] = [kind(cell) != "date" for cell in cells[odd]]
    if not odd.any():
        return table
    rows = odd[codes]
    if rows.all():
        raise table.fault(0, column, "is not a date, nor is any other cell of that column")
    last = len(rows) - 1 - int(rows[::-1].argmin())
    content = table.frame.iloc[rows].astype("str").fillna("")
    filled = content.apply(lambda cells: cells.str.contains(r"\d")).any(axis="columns").to_numpy()
    for row in np.flatnonzero(rows)[filled]:
        cell = cells[codes[row]]
        if cell == table.names[column] != "":
            continue
        numbers = any(kind(label(other)) == "number" for other in table.frame.iloc[row])
        if numbers and not (
            names.is_named(cell, names.TOTAL) or (row > last and _is_footer(table, row, cell))
        ):
            raise table.fault(row, column, "is not a date, but the row holds values")
        if len(notes) < 10:
            notes.append(f"left out row {table.frame.index[row]}, which has no stamp: {cell[:40]!r}")
    return table.take(~rows)
