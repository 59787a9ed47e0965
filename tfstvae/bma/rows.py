"""A user's table of members, checked and turned into arrays."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tfstvae.data.schema import listed

LARGEST = 1e30  # Fill values such as NetCDF's 9.97e36 lie above.


def _numbers(table: Any, what: str) -> pd.DataFrame:
    if np.ndim(table) not in (1, 2) and not isinstance(table, dict):
        raise ValueError(f"The {what} must be a table with a row for each forecast.")
    frame = pd.DataFrame(table)
    frame = frame.set_axis([name if isinstance(name, int) else str(name) for name in frame], axis=1)
    if frame.columns.has_duplicates:
        raise ValueError(f"The {what} repeat a column: {listed(frame.columns[frame.columns.duplicated()])}.")
    for name, column in frame.items():
        if not (pd.api.types.is_numeric_dtype(column.infer_objects()) or column.isna().all()):
            raise ValueError(f"Column {name!r} of the {what} holds something other than numbers.")
    values = frame.to_numpy(float, na_value=np.nan)
    if (huge := np.abs(values) > LARGEST).any():
        row, place = np.argwhere(huge)[0]
        raise ValueError(
            f"Column {frame.columns[place]!r} of the {what} holds {values[row, place]:g} in row "
            f"{frame.index[row]}. Mark missing values with NaN."
        )
    return pd.DataFrame(values, frame.index, frame.columns, copy=False)


def _times(times: Any) -> pd.Index:
    stamps = pd.Index(times)
    if stamps.inferred_type == "date":
        stamps = pd.DatetimeIndex(stamps)
    if not (isinstance(stamps, pd.DatetimeIndex) or pd.api.types.is_numeric_dtype(stamps)):
        raise ValueError("The times must be dates or numbers: convert text with pandas.to_datetime.")
    if stamps.hasnans or stamps.isin([np.inf, -np.inf]).any():
        raise ValueError("Every row needs a time, and one has none.")
    return stamps


def fitted_columns(table: Any, names: list[Any], what: str) -> Any:
    """`table`'s columns in the fitted order: by name if it has names, and by position if not."""
    frame = pd.DataFrame(table) if isinstance(table, dict | pd.Series) else table
    if isinstance(frame, pd.DataFrame) and names != list(range(len(names))):
        frame = frame.rename(columns=str)
        if lacking := [name for name in names if str(name) not in frame]:
            raise ValueError(f"The {what} lack the fitted columns {listed(lacking)}.")
        return frame[list(map(str, names))]
    if (columns := _numbers(frame, what).shape[1]) != len(names):
        raise ValueError(f"The {what} have {columns} columns, not the fitted {len(names)}.")
    return frame


@dataclass(frozen=True)
class Rows:
    """Members' forecasts, with what was observed and where and when, row for row."""

    members: pd.DataFrame
    observations: np.ndarray
    places: pd.DataFrame | None
    times: pd.Index | None

    @classmethod
    def of(cls, members: Any, observations: Any = None, places: Any = None, times: Any = None) -> Self:
        table = _numbers(members, "members")
        if table.empty:
            raise ValueError("The table of members is empty.")
        given = {"members": members, "observations": observations, "places": places, "times": times}
        indexes = [part.index for part in given.values() if isinstance(part, pd.Series | pd.DataFrame)]
        observed = None if observations is None else _numbers(observations, "observations")
        where = None if places is None else _numbers(places, "places")
        when = None if times is None else _times(times)
        for what, part in (("observations", observed), ("places", where), ("times", when)):
            if part is not None and len(part) != len(table):
                raise ValueError(f"The members have {len(table):,} rows and the {what} {len(part):,}.")
        if not all(index.equals(indexes[0]) for index in indexes):
            raise ValueError("The tables' indexes differ. Align them, or pass plain arrays.")
        if observed is not None and observed.shape[1] != 1:
            raise ValueError(f"The observations must be one column, not {observed.shape[1]}.")
        if where is not None and (gaps := where.isna().any(axis=1)).any():
            raise ValueError(f"Every row needs a place, and row {gaps.idxmax()} has none.")
        values = np.full(len(table), np.nan) if observed is None else observed.to_numpy()[:, 0]
        return cls(table, values, where, when)

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(
            self.members.iloc[chosen],
            self.observations[chosen],
            None if self.places is None else self.places.iloc[chosen],
            None if self.times is None else self.times[chosen],
        )

    @property
    def values(self) -> np.ndarray:
        return self.members.to_numpy()

    def only(self, members: np.ndarray) -> Self:
        return self if members.all() else replace(self, members=self.members.loc[:, members])

    def verified(self) -> Self:
        """The rows that have an observation and at least one member."""
        keep = ~np.isnan(self.observations) & ~np.isnan(self.values).all(1)
        return self if keep.all() else self[keep]
