"""Text files, workbooks, Parquet files and dataframes as a `Table`."""

import csv
import lzma
import math
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pandas.io.common import get_handle

from tfstvae.data.cells import label
from tfstvae.data.export import unescape
from tfstvae.data.header import Rows, column_kinds, find_header, find_separator, split
from tfstvae.data.schema import listed
from tfstvae.data.table import MAX_CELLS, Table, check_size
from tfstvae.files import PathLike

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
HEAD_ROWS = 100
MAX_LINE = 2**24


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in what goes wrong with it, and turn the engines' errors into `ValueError`."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"{path.name} is not text in the expected encoding, UTF-8 by default. Pass encoding=, such as "
            "'cp1252' for CSV from Excel on Windows or 'utf-16' for its Unicode text."
        ) from None
    except PermissionError:
        raise
    except (EOFError, OSError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path.name} is damaged, or is not what its suffix says: {error}") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path.name}: {error}") from None


def _layout(rows: Rows, header_row: int | None, dated: bool) -> tuple[list[str] | None, int]:
    """The names of the columns, and the position of the first row of data."""
    if not any(map(any, rows)):
        raise ValueError("The file is empty.")
    if header_row is None:
        header, first = find_header(rows, dated=dated)
    elif 0 <= header_row <= len(rows):
        header, first = (header_row - 1 if header_row else None), header_row
    else:
        raise ValueError(f"header_row must lie between 0 and {len(rows)}, got {header_row}.")
    return None if header is None else rows[header], first


def _table(frame: pd.DataFrame, names: list[str] | None) -> Table:
    if frame.empty:
        raise ValueError("The table has no rows of data.")
    check_size(frame.size, "The table")
    return Table(frame, [*(names or ()), *[""] * frame.shape[1]][: frame.shape[1]])


def _head(path: Path, encoding: str | None) -> list[str]:
    try:
        handle = get_handle(path, "r", encoding=encoding or "utf-8", compression="infer")
    except LookupError:
        raise ValueError(f"Unknown encoding {encoding!r}.") from None
    lines: list[str] = []
    with handle:
        while len(lines) < HEAD_ROWS and (line := handle.handle.readline(MAX_LINE)):
            if len(line) == MAX_LINE:
                raise ValueError(f"Row {len(lines) + 1} is longer than the limit of {MAX_LINE:,} characters.")
            lines.append(line.removeprefix("\ufeff"))
    return lines


def _text(path: Path, encoding: str | None, header_row: int | None, dated: bool) -> Table:
    lines = _head(path, encoding)
    stated = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
    separator = stated[1] if stated else find_separator(lines)
    rows = [[label(cell) for cell in row] for row in split(lines, separator)]
    names, first = _layout([[], *rows[1:]] if stated else rows, header_row, dated)
    width = max(map(len, rows))
    # Counting rows slows the parser, so it is left out where the file is too small to pass the limit.
    small = path.suffix == ".csv" and path.stat().st_size < 2 * MAX_CELLS
    # Without stamps, a row of bare separators is a step with no values, and a blank line is nothing.
    skip_blank_lines = not dated and max(map(len, rows[first:]), default=0) > 1
    try:
        frame = pd.read_csv(
            path,
            sep=r"\s+" if separator == " " else separator,
            encoding=encoding,
            header=None,
            names=range(width),
            dtype=pd.ArrowDtype(pa.string()),
            na_filter=False,
            skipinitialspace=any(f"{separator} " in line for line in lines),  # It slows the parser too.
            skip_blank_lines=skip_blank_lines,
            nrows=None if small else MAX_CELLS // width + HEAD_ROWS + 1,
        )
    except pd.errors.ParserError as error:
        raise ValueError(f"The rows do not form a table. {str(error).split('error: ')[-1].strip()}") from None
    # `skiprows` would lose a row of data after a blank line that ends in a lone carriage return.
    above = sum(len(row) > 1 or any(row) or not skip_blank_lines for row in rows[:first])
    frame = frame.iloc[above:]
    frame.index = pd.RangeIndex(first + 1, first + 1 + len(frame))
    table = _table(frame, names and list(map(unescape, names)))
    return replace(table, usual_decimal="." if separator == "," else None, escaped=True)


def _workbook(path: Path, sheet: str | None, header_row: int | None, dated: bool) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise ValueError(f"There is no sheet {sheet!r}, only {listed(book.sheet_names)}.")
            wanted = book.sheet_names if sheet is None else [sheet]
            sheets = {}
            for name in wanted:
                cells = book.get_sheet_by_name(name, load_merged_cells=False)
                check_size(math.prod(cells.end or ()), f"The sheet {name!r}")
                sheets[name] = cells.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"The workbook cannot be opened: {error}") from None
    heads = {name: [list(map(label, row)) for row in rows[:HEAD_ROWS]] for name, rows in sheets.items()}

    def fitness(name: str) -> tuple[bool, ...]:
        kinds = column_kinds(heads[name])
        tabular = "number" in kinds and sum(map(any, heads[name])) > 2
        return tabular, tabular and ("date" in kinds) == dated, any(map(any, heads[name]))

    best = max(map(fitness, sheets))
    name, *others = [name for name in sheets if fitness(name) == best]
    if others and any(best):
        raise ValueError(f"The sheets {listed([name, *others])} all hold a table: choose one with sheet=.")
    names, first = _layout(heads[name], header_row, dated)
    frame = pd.DataFrame(sheets[name][first:], dtype=object)
    frame.index += first + 1
    return _table(frame.mask(frame == "").infer_objects(), names)


def _dataframe(frame: pd.DataFrame) -> Table:
    if isinstance(frame.columns, pd.MultiIndex):
        if frame.columns.nlevels != 2 or frame.columns.get_level_values(0).nunique() > 1:
            raise ValueError("The columns have several levels: stack the level of the sites first.")
        frame = frame.droplevel(0, axis="columns")
    names = list(map(label, frame.columns))
    index, frame = frame.index, frame.set_axis(range(len(names)), axis="columns").reset_index(drop=True)
    for at in reversed(range(index.nlevels)):
        level = index.get_level_values(at)
        row_numbers = level.name is None and level.dtype.kind in "iu" and index.nlevels == 1
        if not row_numbers and label(level.name) not in filter(None, names):
            frame.insert(0, -1 - at, level.array)
            names.insert(0, label(level.name))
    frame.index += 1
    return _table(frame, names)


def open_table(
    source: PathLike | pd.DataFrame | pd.Series,
    *,
    dated: bool,
    encoding: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
) -> Table:
    """The table in `source`. `dated` says that it should have a time column."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return _dataframe(pd.DataFrame(source))
    path = Path(source).expanduser()
    if path.suffix.lower() in WORKBOOKS:
        return _workbook(path, sheet, header_row, dated)
    if path.suffix.lower() in (".parquet", ".pq"):
        import pyarrow.parquet

        metadata = pyarrow.parquet.read_metadata(path)
        check_size(metadata.num_rows * metadata.num_columns, "The table")
        return _dataframe(pd.read_parquet(path))
    return _text(path, encoding, header_row, dated)
