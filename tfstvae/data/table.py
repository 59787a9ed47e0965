"""A user's table, with its cells as they came, and the places that messages name."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Number
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from tfstvae.data.cells import CellError, Kind, kind, label, parse_numbers
from tfstvae.data.export import unescape
from tfstvae.data.names import is_named, plain
from tfstvae.data.schema import listed

MAX_CELLS = 250_000_000


def check_size(cells: float, what: str) -> None:
    if cells > MAX_CELLS:
        raise ValueError(f"{what} has over {MAX_CELLS:,} cells, which is the limit. Read a part of it.")


@dataclass
class Table:
    """Columns are known by position, as names can be absent or repeat. The index holds row numbers."""

    frame: pd.DataFrame
    names: list[str]
    usual_decimal: str | None = None
    """The decimal mark that the file's format suggests."""
    escaped: bool = False
    """Whether text may stand behind the apostrophe that `write_table` adds."""
    _labels: dict[int, tuple[np.ndarray, pd.Index]] = field(default_factory=dict, init=False)
    _samples: dict[int, list[str]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, column: int) -> pd.Series:
        return self.frame.iloc[:, column]

    @property
    def columns(self) -> range:
        return range(len(self.names))

    def named(self, pattern: str, among: Sequence[int]) -> list[int]:
        return [column for column in among if is_named(self.names[column], pattern)]

    def find(self, name: str, keyword: str) -> int:
        """The column that the user means by `name`."""
        for spell in (label, lambda text: plain(label(text))):
            if len(found := [c for c in self.columns if spell(self.names[c]) == spell(name)]) == 1:
                return found[0]
        raise ValueError(f"{keyword}={name!r} does not name one of the columns {listed(self.names, 12)}.")

    def take(self, rows: np.ndarray) -> Self:
        """The rows where `rows` is true."""
        if rows.all():
            return self
        count = int(rows.sum())
        return replace(self, frame=self.frame.iloc[slice(count) if rows[:count].all() else rows])

    def fault(self, row: int, column: int, fault: str) -> ValueError:
        where = repr(self.names[column]) if self.names[column] else column + 1
        cell = label(self.frame.iat[row, column])[:60]
        return ValueError(f"Row {self.frame.index[row]}, column {where}: {cell!r} {fault}.")

    def labels(self, column: int) -> tuple[np.ndarray, pd.Index]:
        """Each row's position among the column's distinct cells, and those cells as text, in file order."""
        if column not in self._labels:
            cells = self[column]
            if cells.dtype == object and any(pd.api.types.is_list_like(cell) for cell in cells.dropna()[:1]):
                cells = cells.map(str)  # Lists cannot be hashed.
            codes, cells = cells.factorize(use_na_sentinel=False)
            if cells.dtype.kind in "iM":
                text = cells.astype("str").fillna("")
            elif cells.dtype.kind == "U" and cells.str.fullmatch(r"\w(?:[ -~]*[!-~])?").all():
                text = cells.astype("str")  # Nothing to tidy, and there may be millions.
            else:
                tidy = map(label, cells.tolist())
                merged, text = pd.Index(
                    list(map(unescape, tidy) if self.escaped else tidy), "str"
                ).factorize()
                codes = merged[codes] if len(text) < len(cells) else codes
            self._labels[column] = codes, text
        return self._labels[column]

    def sample(self, column: int) -> list[str]:
        """Some cells that are not blank, from all over the column."""
        if column not in self._samples:
            cells = self[column].array
            spread = [label(cells[row]) for row in np.unique(np.linspace(0, len(self) - 1, 24).astype(int))]
            found = [text for text in spread if kind(text) != "blank"]
            self._samples[column] = found or [t for t in self.labels(column)[1][:200] if kind(t) != "blank"]
        return self._samples[column]

    def kinds(self, column: int) -> list[Kind]:
        return list(map(kind, self.sample(column)))

    def mostly(self, column: int, wanted: Kind) -> bool:
        kinds = self.kinds(column)
        return wanted in kinds and 2 * kinds.count(wanted) >= len(kinds)

    def numbers(
        self,
        columns: Sequence[int],
        *,
        decimal: str | None = None,
        missing: Sequence[str | float] = (),
        flags: bool = False,
    ) -> np.ndarray:
        """A (row, column) matrix of floats, NaN where a cell is missing."""
        values = np.full((len(columns), len(self)), np.nan)
        texts: dict[int, pa.ChunkedArray] = {}
        for at, column in enumerate(columns):
            cells = self[column]
            if cells.dtype.kind in "biuf":
                values[at] = cells.to_numpy(float, na_value=np.nan)
                continue
            if cells.dtype.kind != "U":  # A spreadsheet's column can mix numbers and text.
                cells = cells.astype(object)
                typed = np.array([isinstance(cell, Number) for cell in cells], bool)
                values[at, typed] = cells[typed].astype(float)
                cells = cells.mask(typed).astype("str")
            texts[at] = pa.chunked_array(pa.array(cells)).cast(pa.large_string())
        codes = [label(code).lower() for code in missing]
        if texts:
            text = pa.chunked_array([c for cells in texts.values() for c in cells.chunks], pa.large_string())
            try:
                parsed = parse_numbers(
                    text, decimal=decimal, usual=self.usual_decimal, missing=codes, flags=flags
                )
            except CellError as error:
                at, row = divmod(error.position, len(self))
                raise self.fault(row, columns[list(texts)[at]], str(error)) from None
            for at, part in zip(texts, parsed.reshape(len(texts), -1), strict=True):
                np.fmax(values[at], part, out=values[at])
        if codes:
            values[np.isin(values, pd.to_numeric(codes, errors="coerce"))] = np.nan
        if (infinite := np.isinf(values)).any():
            at, row = divmod(int(infinite.argmax()), len(self))
            raise self.fault(row, columns[at], "is infinite: correct it, or pass missing='inf'")
        return values.T
