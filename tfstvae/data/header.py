"""Where a table starts within the first rows of a file, and what separates its fields."""

import csv
from collections import Counter
from contextlib import suppress

from tfstvae.data import names
from tfstvae.data.cells import Kind, kind

Rows = list[list[str]]
COLUMNS_SEEN = 60  # Enough to tell a header from data, however wide the table.


def split(lines: list[str], separator: str) -> Rows:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def find_separator(lines: list[str]) -> str:
    """The separator that cuts most lines alike, into the most dates and numbers."""
    found: dict[str, tuple[int, int]] = {}
    for separator in "\t;|, ":
        with suppress(csv.Error):  # A wrong separator can make a field too long.
            rows = [row for row in split(lines, separator) if len(row) > 1]
            if rows and (separator != " " or 2 * max((n for n, _ in found.values()), default=0) < len(rows)):
                alike = Counter(map(len, rows)).most_common(1)[0][1]
                typed = sum(kind(cell) in ("date", "number") for row in rows for cell in row[:COLUMNS_SEEN])
                if separator != " " or typed:
                    found[separator] = (alike, typed)
    most = max((alike for alike, _ in found.values()), default=0)
    return max((s for s in found if found[s][0] >= 0.5 * most), key=lambda s: found[s][1], default=",")


def column_kinds(rows: Rows) -> list[Kind]:
    """What each column mostly holds, in the later half of the rows that are not titles or notes."""
    filled = [sum(map(bool, row)) for row in rows]
    full = [row for row, count in zip(rows, filled, strict=True) if count >= min(2, max(filled, default=0))]
    later = full[len(full) // 2 :]
    kinds: list[Kind] = []
    for column in range(min(COLUMNS_SEEN, max(map(len, later), default=0))):
        seen = Counter(kind(row[column]) for row in later if column < len(row))
        del seen["blank"]
        kinds.append(max(seen, key=lambda k: (seen[k], k != "text")) if seen else "blank")
    return kinds


def _is_data(row: list[str], columns: list[Kind]) -> bool:
    found = [(wanted, kind(cell)) for wanted, cell in zip(columns, row, strict=False)]
    numbers = found.count(("number", "number"))
    if ("date", "date") in found:
        return numbers > 0 or "number" not in columns
    return numbers > 0 and not {("number", "text"), ("date", "text"), ("date", "blank")} & set(found)


def _usual_names(row: list[str]) -> int:
    return sum(names.is_named(cell, names.USUAL) for cell in row[:COLUMNS_SEEN] if not cell.endswith(":"))


def _header_score(row: list[str]) -> float:
    distinct = {cell for cell in row if cell and cell[0] + cell[-1] not in ("()", "[]")}
    return len(distinct) + 0.5 * min(_usual_names(row), 2)


def _numbers_are_names(rows: Rows, at: int) -> bool:
    """Whether the first row of a table of numbers alone is a header of site ids."""
    first = [cell for cell in rows[at] if cell]
    if not all(cell.isdecimal() for cell in first) or len(set(first)) < len(first):
        return False
    ids = list(map(int, first))
    below = [cell for row in rows[at + 1 :] for cell in row[:COLUMNS_SEEN] if kind(cell) == "number"]
    if (
        2 * sum(cell.lstrip("-").isdecimal() for cell in below) < len(below)
        or any(cell[0] == "0" and len(cell) > 1 for cell in first)
        or (len(ids) > 2 and ids[0] < 2 and ids == list(range(ids[0], ids[0] + len(ids))))
    ):
        return True
    raise ValueError(
        f"Row {at + 1} may hold ids or values: pass header_row={at + 1} for ids, header_row=0 for values."
    )


def find_header(rows: Rows, *, dated: bool) -> tuple[int | None, int]:
    """The positions of the header, or None where there is none, and of the first row of data.

    `dated` says that the table should have a time column.
    """
    columns = column_kinds(rows)
    data = [at for at, row in enumerate(rows) if _is_data(row, columns)]
    if dated and columns[:1] == ["number"] and "date" not in columns:
        data = [at for at in data if rows[at][0]]  # Above nameless Unix times, numbers are site ids.
    named = next((at for at, row in enumerate(rows) if at not in data and _usual_names(row) > 1), 0)
    # A few export details above a header with the usual names can look like data.
    start = next((at for at in data[:4] if at >= named), min(data, default=None))
    if start is None:
        header = max(range(len(rows)), key=lambda at: _header_score(rows[at]))
        return header, header + 1

    def holds_a_stamp(row: list[str]) -> bool:
        return any(k == "date" and any(map(str.isdigit, c[:4])) for k, c in zip(columns, row, strict=False))

    width = sum(map(bool, rows[start]))
    above = [
        at for at in range(start) if 2 * sum(map(bool, rows[at])) >= width and not holds_a_stamp(rows[at])
    ]
    if not above:
        if "date" not in columns and not dated and _numbers_are_names(rows, start):
            return start, start + 1
        return None, next((at for at in range(start) if holds_a_stamp(rows[at])), start)
    header = max(reversed(above), key=lambda at: _header_score(rows[at]))

    def is_units(row: list[str]) -> bool:
        found = {
            kind(cell) for wanted, cell in zip(columns, row, strict=False) if wanted in ("number", "date")
        }
        return "text" in found and found <= {"text", "blank"} and not holds_a_stamp(row)

    first = header + 1
    while first < start and is_units(rows[first]):
        first += 1
    return header, first
