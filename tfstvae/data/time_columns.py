"""Which columns of a table give the time, and each row's stamp from them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tfstvae.data import names, stamps
from tfstvae.data.cells import CellError, kind
from tfstvae.data.table import Table

CLOCK = re.compile(
    r"(?:18\d\d-\d\d-\d\d |0 days )?\d\d?(?:[:h]\d\d[\d:.]*|(?=\s?[ap]m))"
    r"\s?(?:[ap]\.?m\.?|uhr)?(?: ?\W ?[\d:]+)?",
    re.IGNORECASE,
)
TimeColumns = dict[str, int]
"""Columns by their part: "date" (which may hold the time of day too) or "year", "month" and "day",
then "hour" (which may hold a whole time of day) and "minute"."""


def _holds_clocks(table: Table, column: int) -> bool:
    cells = table.sample(column)
    return 2 * sum(bool(CLOCK.fullmatch(cell)) for cell in cells) > len(cells)


def _holds_numeric_stamps(table: Table, column: int) -> bool:
    numbers = pd.to_numeric([cell.replace(",", ".") for cell in table.sample(column)], errors="coerce")
    numbers = numbers[~np.isnan(numbers)]
    try:
        return len(numbers) > 0 and len(stamps.parse_numeric(numbers[[len(numbers) // 2]])[0]) > 0
    except CellError:
        return False


def _date_column(table: Table, numeric: bool) -> int | None:
    free = [column for column in table.columns if not table.named(names.SITE, [column])]
    columns = [c for c in free if table.mostly(c, "date") and not _holds_clocks(table, c)]
    if numeric:
        for pattern in (f"{names.TIME}|month|day", names.TIME_WORD):
            columns += [c for c in table.named(pattern, free) if _holds_numeric_stamps(table, c)]
            if columns:
                break
        if not columns and not table.names[0] and all(len(cell) > 8 for cell in table.sample(0)):
            columns = [0] * _holds_numeric_stamps(table, 0)
    if len(columns) < 2:
        return next(iter(columns), None)

    most = max(len(table.labels(column)[1]) for column in columns)

    def merit(column: int) -> tuple[bool, bool]:
        """An interval's start goes before its end, and a full stamp before a date alone."""
        late = names.is_named(table.names[column], names.LATE_TIME)
        return not late, 2 * len(table.labels(column)[1]) > most

    return max(columns, key=merit)


def find_time(table: Table, given: Sequence[str], *, numeric: bool) -> TimeColumns:
    """The time columns, or none. Numbers count as stamps only with `numeric`."""
    if given:
        columns = [table.find(name, "time") for name in given]
        if len(columns) > 5:
            raise ValueError("time= takes one column, a date and an hour, or year, month, day, hour, minute.")
        if len(columns) > 2 and not table.mostly(columns[0], "date"):
            return dict(zip(names.CALENDAR, columns, strict=False))
        return dict(zip(("date", "hour", "minute"), columns, strict=False))

    def part(name: str) -> TimeColumns:
        return dict(zip([name], table.named(names.CALENDAR[name], table.columns), strict=False))

    date = _date_column(table, numeric)
    if date is not None:
        found = {"date": date}
        codes, cells = table.labels(date)
        clocks = cells[:500].str.extract(r"(\d\d?:\d\d)")[0]
        if clocks.nunique() > 1 or (clocks.notna().any() and len(cells) == len(codes)):
            return found
    elif numeric and (found := part("year")):
        found |= part("month")
        found |= part("day") if "month" in found else {}
    else:
        return {}
    others = [c for c in table.columns if c not in found.values()]
    clocks = [c for c in others if "number" not in table.kinds(c) and _holds_clocks(table, c)]
    clocks.sort(key=lambda column: names.is_named(table.names[column], names.LATE_TIME))
    hours = [*part("hour").values(), *table.named("time|zeit|uhrzeit|time of day|hhmm", others)]
    hours = [c for c in hours if not table.mostly(c, "date") and table.kinds(c)]
    if not clocks + hours:
        return found
    return found | {"hour": (clocks + hours)[0]} | ({} if clocks else part("minute"))


def _distinct_numbers(cells: pd.Index) -> np.ndarray:
    return np.asarray(pd.to_numeric(cells.str.replace(",", "."), errors="coerce"), float)


def _whole(cells: pd.Index, most: int, what: str) -> np.ndarray:
    numbers = _distinct_numbers(cells)
    if what == "month" and np.isnan(numbers).all():
        numbers = pd.to_datetime(cells.str[:3], format="%b", errors="coerce").month.to_numpy(float)
    if (wrong := ~((numbers % 1 == 0) & (numbers >= 0) & (numbers <= most))).any():
        raise CellError(wrong.argmax(), f"is not a valid {what}")
    return numbers.astype("int64")


def _time_of_day(cells: pd.Index, notes: list[str]) -> pd.TimedeltaIndex:
    numbers = _distinct_numbers(cells)
    if np.isnan(numbers).any():
        return stamps.parse_clocks(cells)
    if (numbers % 1).any():
        if 0 <= numbers.min() <= numbers.max() < 1:
            return stamps.from_days(numbers)
        if np.isin(np.rint(numbers % 1 * 100), (0, 25, 50, 75)).all():
            return stamps.from_days(numbers / 24)
        return stamps.parse_clocks(pd.Index([f"{number:.2f}" for number in numbers]))
    if numbers.max() >= 100 and (numbers > 24).sum() > 1:
        digits = 4 if numbers.max() <= 2400 else 6
        return stamps.parse_clocks(pd.Index([f"{number:0{digits}.0f}" for number in numbers]))
    hours = _whole(cells, 24, "hour")
    if hours.max() == 24 and hours.min() == 1:
        notes.append("hours run from 1 to 24, so hour 1 is the one that starts at 00:00")
        hours = hours - 1
    return pd.to_timedelta(hours, "h")


def _part(cells: pd.Index, part: str, dayfirst: bool | None, notes: list[str]) -> tuple[pd.Index, bool]:
    """What the distinct cells of one time column mean, and whether they are Unix time."""
    if part == "date":
        if kind(cells[len(cells) // 2]) != "number":
            return stamps.parse_text(cells, dayfirst), False
        numbers = _distinct_numbers(cells)
        if np.isnan(numbers).any():
            raise CellError(np.isnan(numbers).argmax(), "is not a number, as the other stamps are")
        return stamps.parse_numeric(numbers)
    if part == "hour":
        return _time_of_day(cells, notes), False
    if part == "minute":
        return pd.to_timedelta(_whole(cells, 59, part), "m"), False
    return pd.Index(_whole(cells, {"year": 9999, "month": 12, "day": 31}[part], part)), False


def read_stamps(
    table: Table, columns: TimeColumns, dayfirst: bool | None, notes: list[str]
) -> tuple[pd.DatetimeIndex, np.ndarray, bool]:
    """The stamps that occur, each row's position among them, and whether they are known to be in UTC."""
    main = next(iter(columns.values()))
    when, _ = table.labels(main)
    parts: dict[str, pd.Index] = {}
    utc = any(names.is_named(table.names[column], names.UTC) for column in columns.values())
    for part, column in columns.items():
        codes, cells = table.labels(column)
        try:
            if part == "date" and isinstance(table[column].dtype, pd.DatetimeTZDtype):
                parsed, unix = pd.DatetimeIndex(table[column].unique()), False
            else:
                parsed, unix = _part(cells, part, dayfirst, notes)
        except CellError as error:
            raise table.fault(int((codes == error.position).argmax()), column, str(error)) from None
        utc |= unix
        if parts:  # Only the combinations that occur are kept.
            when, pairs = pd.factorize(when * len(cells) + codes)
            parts = {name: index[pairs // len(cells)] for name, index in parts.items()}
            parsed = parsed[pairs % len(cells)]
        parts[part] = parsed
    if "date" in parts:
        found = parts["date"]
    else:
        frame = pd.DataFrame({part: parts.get(part, 1) for part in ("year", "month", "day")})
        found = pd.DatetimeIndex(pd.to_datetime(frame, errors="coerce"))
        if found.hasnans:
            raise table.fault(int(found.isna()[when].argmax()), main, "with its month and day is not a date")
    if "hour" in parts and found.tz is None and (found != found.normalize()).any():
        return found, when, utc  # The date holds the time of day already.
    if "hour" in parts and found.tz is not None:
        if (found != found.normalize()).any():
            return found, when, utc
        found = found.tz_localize(None)  # The offset of a midnight says nothing of the day's later hours.
    for part in {"hour", "minute"} & set(parts):
        found = found + parts[part]
    return found, when, utc
