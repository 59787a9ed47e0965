"""Rows of values, each with a stamp and a site: what every format is brought to."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Records:
    stamps: pd.DatetimeIndex
    """The stamps that occur, in any order. There are often far fewer than rows."""
    when: np.ndarray
    """Each row's position in `stamps`."""
    values: np.ndarray
    """(row, column) floats. The columns are a long table's variables, or else all series."""
    rows: pd.Index
    """Each row's number in the file."""
    sites: pd.Index | None = None
    """The ids of a long table."""
    where: np.ndarray | None = None
    """Each row's position in `sites`."""
    utc: bool = False
    """Whether stamps without a zone are known to be in UTC."""

    def sites_of(self, rows: Any) -> np.ndarray:
        return np.zeros_like(self.when[rows]) if self.where is None else self.where[rows]

    def place(self, row: int) -> str:
        site = "" if self.sites is None else f", site {self.sites[self.sites_of(row)]!r}"
        return f"Row {self.rows[row]} ({self.stamps[self.when[row]]}{site})"

    def place_of(self, stamp: pd.Timestamp) -> str:
        return self.place(int((self.stamps == stamp)[self.when].argmax()))

    def take(self, rows: np.ndarray | slice) -> Self:
        """Some of the rows, with only the stamps that they use."""
        when = self.when[rows]
        used = np.zeros(len(self.stamps), bool)
        used[when] = True
        return replace(
            self,
            stamps=self.stamps[used],
            when=(used.cumsum() - 1)[when],
            values=self.values[rows],
            rows=self.rows[rows],
            where=None if self.where is None else self.where[rows],
        )
