"""Tables written so that a spreadsheet keeps their text as text."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from tfstvae.files import PathLike, replacing

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".xlsx", ".parquet")
# What a spreadsheet would run as a formula, or turn into a number or date that is spelled otherwise.
_FRAGILE = re.compile(
    r"""'*(?:
        [=+\-@\t\r].* | 0\d+ | \d{12,} | \d+\.\d*0 | \d+(?:\.\d+)?e[+-]?\d+ | \d{1,2}(?:[-/:]\d{1,4}){1,2}
        | (?:jan|feb|mar|march|apr|may|jun|jul|aug|sept?|oct|nov|dec)[- ]?\d{1,4}
    )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def escape(cell: Any) -> Any:
    """`cell` behind an apostrophe, if it is text that a spreadsheet would change."""
    return f"'{cell}" if isinstance(cell, str) and _FRAGILE.fullmatch(cell) else cell


def unescape(text: str) -> str:
    """The inverse of `escape`."""
    return text[1:] if text.startswith("'") and _FRAGILE.fullmatch(text) else text


def _write_text(frame: pd.DataFrame, path: Path) -> None:
    frame = frame.rename(columns=escape)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OUS":
            frame.isetitem(position, frame.iloc[:, position].astype("category").map(escape, "ignore"))
    # With Windows line ends the writer also quotes a lone carriage return, which would start a new row.
    frame.to_csv(path, sep="\t" if path.suffix.lower() == ".tsv" else ",", index=False, lineterminator="\r\n")


def _write_excel(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    if len(frame) >= 2**20 or frame.shape[1] > 2**14:
        raise ValueError(f"A table of shape {frame.shape} does not fit an Excel sheet: use CSV or Parquet.")
    zoned = frame.select_dtypes("datetimetz")  # Excel's dates have no zone.
    frame = frame.astype(dict.fromkeys(zoned, "str"))
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as writer:
        try:
            frame.to_excel(writer, index=False)
        except IllegalCharacterError:
            raise ValueError("Excel cannot hold text with control characters: use CSV or Parquet.") from None
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type in "fe":  # openpyxl takes "=..." for a formula and "#N/A" for an error.
                    cell.data_type, cell.quotePrefix = "s", True


def check_table_path(path: PathLike) -> None:
    """Refuse a name that `write_table` would refuse. Call it before long work."""
    if not Path(path).name.lower().endswith(SUFFIXES):
        raise ValueError(f"Cannot write a table to {path}: its name must end in {', '.join(SUFFIXES)}.")


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write CSV, TSV, Excel or Parquet, by the suffix of `path`. A named index becomes columns.

    An interrupted write leaves the old file whole. In CSV, text that a spreadsheet would run or change
    (`=1+1`, `007`) stands behind an apostrophe, which `read` takes off again.
    """
    check_table_path(path)
    frame = frame.reset_index(drop=not any(frame.index.names))
    with replacing(path) as scratch:
        if scratch.suffix.lower() == ".parquet":
            frame.rename(columns=str).to_parquet(scratch, index=False)
        elif scratch.suffix.lower() == ".xlsx":
            _write_excel(frame, scratch)
        else:
            _write_text(frame, scratch)
