"""Order books from LOBSTER's files and from a plain table of levels."""

import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.data import names
from tfstvae.data.cells import CellError
from tfstvae.data.schema import listed
from tfstvae.data.sources import open_table, reading
from tfstvae.data.stamps import parse_clocks, parse_text
from tfstvae.data.table import Table
from tfstvae.files import PathLike
from tfstvae.orderbook.book import VARIABLES, as_book

LOBSTER_EMPTY = 9_999_999_999
LOBSTER_UNIT = 10_000
_WORDS = {"ask": "asks?|offers?", "bid": "bids?", "size": "size|sz|qty|quantity|volume|vol|amount|depth"}
_PRICE = "price|px|prc"
_FILLER = "best|level|lvl|lv|l"
_INSTRUMENT = "symbol|ticker|instrument|pair|product|contract|isin"


def _role(name: str) -> tuple[int | None, int] | None:
    """The level and the place in `VARIABLES` of a column such as ask_price_1, BidSize2 or asks[0].amount."""
    text = names.plain(re.sub(r"\(.*\)", "", name))
    parts = re.fullmatch(
        rf"(?:(?P<ask>{_WORDS['ask']})|(?P<bid>{_WORDS['bid']})|(?P<size>{_WORDS['size']})"
        rf"|(?P<level>\d{{1,4}})|{_PRICE}|{_FILLER}| )+",
        text[:40],
    )
    if parts is None or bool(parts["ask"]) == bool(parts["bid"]):
        return None
    return int(parts["level"]) if parts["level"] else None, 2 * bool(parts["bid"]) + bool(parts["size"])


def _level_columns(table: Table) -> list[int]:
    """The columns in the order of levels, and of `VARIABLES` within each."""
    found: dict[tuple[int, int], int] = {}
    for column, name in enumerate(table.names):
        if role := _role(name):
            key = (1 if role[0] is None else role[0], role[1])
            if found.setdefault(key, column) != column:
                raise ValueError(f"The columns {listed([table.names[found[key]], name])} mean the same.")
    if not found:
        raise ValueError(
            f"No column is named like ask_price_1, ask_size_1, bid_price_1 or bid_size_1, in "
            f"{listed(table.names)}. LOBSTER's files have no header: use read_lobster for them."
        )
    levels = range(min(1, min(found)[0]), max(found)[0] + 1)
    wanted = [(level, variable) for level in levels for variable in range(4)]
    if lacking := [f"{VARIABLES[at]}_{level}" for level, at in wanted if (level, at) not in found]:
        raise ValueError(f"The table lacks {listed(lacking)}.")
    return [found[key] for key in wanted]


def _checked(table: Table, columns: list[int], values: np.ndarray) -> np.ndarray:
    """(event, level, variable) values with empty levels marked, or an error where they are no book."""
    if (negative := (values < 0) & (np.arange(len(columns)) % 2 == 1)).any():
        row, at = np.argwhere(negative)[0]
        raise table.fault(row, columns[at], "is a negative size")
    book = values.reshape(len(values), -1, 4).copy()
    prices, sizes = book[..., ::2], book[..., 1::2]
    if (halves := (np.isnan(prices) & (sizes > 0)) | (np.isnan(sizes) & (np.abs(prices) > 0))).any():
        row, level, side = np.argwhere(halves)[0]
        at = 4 * level + 2 * side + np.isnan(sizes[row, level, side])
        raise table.fault(row, columns[at], "is missing, though the rest of its quote is there")
    empty = ~(sizes > 0)
    prices[empty], sizes[empty] = np.nan, 0
    spread, outward = prices[:, 0, 0] - prices[:, 0, 1], np.diff(prices, axis=1) * [1, -1]
    if (spread < 0).sum() > (spread >= 0).sum() or (outward < 0).sum() > (outward > 0).sum():
        raise ValueError(
            "The prices are mostly out of order: asks lie above bids, and the first level is the best. "
            "Are the columns swapped?"
        )
    return book


def _times(table: Table, dayfirst: bool | None, decimal: str | None) -> pd.Index | None:
    """The time column as numbers, stamps or times of day, joined to a date column if there is one."""
    found = table.named(names.TIME, table.columns) or table.named(names.TIME_WORD, table.columns)
    if not found:
        return None

    def parsed(column: int) -> pd.Index:
        if table[column].dtype.kind == "M":
            times = pd.Index(table[column])
        elif table.mostly(column, "number"):
            times = pd.Index(table.numbers([column], decimal=decimal)[:, 0])
        else:
            codes, text = table.labels(column)
            try:
                times = (parse_text(text, dayfirst) if table.mostly(column, "date") else parse_clocks(text))[
                    codes
                ]
            except CellError as error:
                raise table.fault(int((codes == error.position).argmax()), column, str(error)) from None
        if times.hasnans:
            raise table.fault(int(times.isna().argmax()), column, "is not a time")
        return times

    first, *others = map(parsed, found[:2])
    return first + others[0] if others and {first.dtype.kind, others[0].dtype.kind} == {"M", "m"} else first


def _filled_rows(table: Table, columns: list[int], decimal: str | None) -> tuple[Table, np.ndarray]:
    values = table.numbers(columns, decimal=decimal)
    filled = ~np.isnan(values).all(1)
    if not filled.any():
        raise ValueError("The table has no quotes.")
    return table.take(filled), values[filled]


def read_levels(
    source: PathLike | pd.DataFrame,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
) -> xr.DataArray:
    """A book from a table with a row for each event, and a price and a size for each side of each level.

    Columns are found by name, in any order. Rows are put in the order of the time column, if there is one.
    The keywords are those of `tfstvae.read`.
    """
    with nullcontext() if isinstance(source, pd.DataFrame) else reading(Path(source).expanduser()):
        table = open_table(source, dated=True, encoding=encoding, sheet=sheet, header_row=header_row)
        columns = _level_columns(table)
        table, values = _filled_rows(table, columns, decimal)
        for column in table.named(_INSTRUMENT, table.columns):
            if len(instruments := table.labels(column)[1]) > 1:
                raise ValueError(f"The table mixes the books of {listed(instruments)}: keep one.")
        book, times = _checked(table, columns, values), _times(table, dayfirst, decimal)
        if times is None:
            return as_book(book)
        if times.is_monotonic_decreasing and not times.is_monotonic_increasing:
            book, times = book[::-1], times[::-1]
        elif not times.is_monotonic_increasing:
            # Sorting could not order events with one stamp, and would interleave days that have no date.
            row = table.frame.index[1 + (times[1:] < times[:-1]).argmax()]
            raise ValueError(f"Row {row} is earlier than the row before it: sort the events by time.")
        return as_book(book, times)


def _lobster_table(path: Path) -> tuple[Table, np.ndarray]:
    table = open_table(path, dated=True, header_row=0)
    used = [column for column in table.columns if table.mostly(column, "number")]
    if any(_role(str(cell)) for cell in table.frame.iloc[0]):
        raise ValueError("The file has a header, which LOBSTER's have not: use read_levels.")
    return _filled_rows(table, used or list(table.columns), None)


def read_lobster(orderbook: PathLike, messages: PathLike | None = None) -> xr.DataArray:
    """A book from LOBSTER's `..._orderbook_N.csv`, with prices in dollars.

    The matching `..._message_N.csv` adds `time`, in seconds after midnight.
    """
    path = Path(orderbook).expanduser()
    with reading(path):
        table, values = _lobster_table(path)
        if values.shape[1] % 4:
            raise ValueError(
                f"It has {values.shape[1]} columns, and an orderbook file has four for each level."
            )
        prices = values[:, ::2]
        values[:, 1::2][np.abs(prices) == LOBSTER_EMPTY] = 0
        prices /= LOBSTER_UNIT
        book = _checked(table, list(table.columns), values)
    if messages is None:
        return as_book(book)
    path = Path(messages).expanduser()
    with reading(path):
        _, events = _lobster_table(path)
        if events.shape != (len(book), 6):
            raise ValueError(
                f"It has {len(events):,} rows of {events.shape[1]} numbers, and the book's message file "
                f"has {len(book):,} of 6."
            )
    return as_book(book, events[:, 0])
