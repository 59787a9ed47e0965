"""Dates and times of day, however they are spelled. Each function takes a column's distinct cells."""

from datetime import timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfstvae.data.cells import CellError

_CLOCK = r"\d\d?(?:[:.h]\d\d(?:[:.]\d\d(?:[.,]\d+)?)?)?h? ?(?:[ap]\.? ?m\.?|uhr)?"
_RANGE_END = r"(?: ?(?:-|\x{2013}|to) ?\d\d?:\d\d| (?:-|\x{2013}|to) .+)?"
_STAMP = (
    r"^(?P<date>(?:[a-z]+\.?,? )?(?:\d{8}|\d{1,2}[a-z]{3}\d{2,4}|"
    r"[0-9a-z]+(?:[-/., ]+|年)[0-9a-z]+(?:(?:[-/., ]+|月)\d+[.日]?)?))"
    rf"(?:(?:[t_:-]|,? (?:at |- )?)(?P<clock>\d{{4}}|\d{{6}}|{_CLOCK}))?"
    r" ?(?P<zone>(?:utc|gmt)? ?[-+]\d\d?(?::?\d\d)?|[a-z]{1,4})?(?: utc| ?\[.+\]| \(.+\)| (?:-|to) .+)?$"
)
_ISO = r"\d{4}-\d\d-\d\d[ T](?:[01]\d|2[0-3]):\d\d(?::\d\d)?"
_ZONES = {
    **dict.fromkeys(["z", "utc", "gmt", "wet"], 0),
    **dict.fromkeys(["cet", "mez", "west", "bst"], 1),
    **dict.fromkeys(["cest", "mesz", "eet"], 2),
    **{"eest": 3, "jst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
    **{"edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8},
}
_PLAIN_ORDERS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%d%b%Y", "%d%b%y")
_MONTHS = ("%Y %m", "%m %Y", "%b %Y", "%Y %b")
_COMPACT = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def _parts(text: pd.Index, pattern: str, fault: str) -> dict[str, pd.Index]:
    found = pc.extract_regex(pa.array(text.tolist(), pa.string()), pattern)
    if found.null_count:
        raise CellError(pc.index(found.is_null(), True).as_py(), fault)
    return {field.name: pd.Index(found.field(field.name), dtype="str") for field in found.type}


def _read_as(words: pd.Index, *formats: str) -> pd.DatetimeIndex:
    dates = pd.DatetimeIndex([pd.NaT] * len(words), dtype="datetime64[us]")
    for form in formats:
        if dates.hasnans:
            dates = dates.where(dates.notna(), pd.to_datetime(words, format=form, errors="coerce"))
    return dates


def _dates(text: pd.Index, dayfirst: bool | None) -> pd.DatetimeIndex:
    codes, words = text.factorize()
    for pattern, new in (
        (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|^[a-z]{2}\b", ""),
        (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
        (r"([a-z]{3})[a-z]+", r"\1"),
        (r"[^0-9a-z]+", " "),
    ):
        words = words.str.replace(pattern, new, regex=True).str.strip()
    plain = _read_as(words, *_PLAIN_ORDERS, *_MONTHS)
    readings = {
        first: plain.where(plain.notna(), _read_as(words, f"{order} %Y", f"{order} %y"))[codes]
        for first, order in ((True, "%d %m"), (False, "%m %d"))
        if dayfirst in (None, first)
    }
    first = min(readings, key=lambda first: readings[first].isna().sum())
    dates, other = readings[first], readings.get(not first)
    if dates.hasnans:
        hint = (
            "" if plain.notna().any() else f" with the {'day' if first else 'month'} first, as the rest are"
        )
        raise CellError(dates.isna().argmax(), f"is not a date{hint}")
    if other is not None and not other.hasnans and (differ := dates != other).any():
        raise CellError(
            differ.argmax(),
            "may have the day or month first, and no row tells: pass dayfirst=True or dayfirst=False",
        )
    short = _read_as(words, "%y %m %d")
    if dayfirst is None and not short.hasnans and short.max() - short.min() < dates.max() - dates.min():
        raise CellError(
            0, "may start with the year: write four-digit years, or pass dayfirst= if it does not"
        )
    return dates


def parse_clocks(text: pd.Index) -> pd.TimedeltaIndex:
    """Times since midnight, from 13:30, 1:30 PM, 13h30, 1330, or 13:30-13:45, which counts as its start."""
    codes, clocks = text.str.normalize("NFKC").str.lower().factorize()
    pattern = (
        r"^(?:18\d\d-\d\d-\d\d |1900-01-01 |0 days )?"  # Spreadsheets and pandas give a time of day a date.
        r"(?P<h>\d\d??)(?:[:.h]?(?P<m>\d\d)(?:[:.]?(?P<s>\d\d(?:[.,]\d+)?))?)?h? ?"
        rf"(?:(?P<half>[ap])\.? ?m\.?|uhr)?{_RANGE_END}$"
    )
    try:
        parts = _parts(
            clocks.str.replace(r"^(\d\d?)$", r"\1:00", regex=True), pattern, "is not a time of day"
        )
    except CellError as error:
        raise CellError((codes == error.position).argmax(), str(error)) from None
    hours, minutes, seconds = (("0" + parts[p]).str.replace(",", ".").to_numpy(float) for p in "hms")
    half = parts["half"].to_numpy()
    total = 3600 * np.where(half == "", hours, hours % 12 + 12 * (half == "p")) + 60 * minutes + seconds
    if (wrong := (total > 86_400) | (minutes > 59) | (seconds > 60) | ((half == "a") & (hours > 12))).any():
        raise CellError(wrong[codes].argmax(), "is not a time of day")
    return pd.to_timedelta(np.rint(total[codes] * 1e6).astype("int64"), "us")


def _offsets(text: pd.Index) -> pd.TimedeltaIndex:
    codes, zones = text.factorize()
    parts = zones.str.extract(r"([-+])(\d\d?):?(\d\d)?$")
    minutes = (60 * parts[1].astype(float) + parts[2].astype(float).fillna(0)) * np.where(
        parts[0] == "-", -1, 1
    )
    minutes = minutes.fillna(pd.Series([60 * _ZONES.get(zone, np.nan) for zone in zones])).to_numpy()[codes]
    if (wrong := ~(np.abs(minutes) <= 15 * 60)).any():
        at = wrong.argmax()
        raise CellError(at, "has no known offset from UTC" + ("" if text[at] else ", as other stamps have"))
    return pd.to_timedelta(minutes.astype("int64"), "m")


def _ends(parts: dict[str, pd.Index]) -> bool:
    lengths = parse_clocks(parts["zone"].str[1:]) - parse_clocks(parts["clock"])
    return (lengths % pd.Timedelta(days=1)).nunique() == 1


def parse_text(text: pd.Index, dayfirst: bool | None = None) -> pd.DatetimeIndex:
    """Stamps from text. With one offset they keep it; with several they are in UTC."""
    if text.str.fullmatch(_ISO).all():
        stamps = pd.to_datetime(text, format="ISO8601", errors="coerce")
        if not stamps.hasnans:
            return stamps
    tidy = text.str.normalize("NFKC").str.lower().str.replace(r"\s+", " ", regex=True)
    # The time of day goes last, also in "13:00 31/01/2024" and "Wed Jan 31 13:00:00 2024".
    tidy = tidy.str.replace(r"^(\d\d?:[\d:]+) (\d+[-/.]\d+[-/.]\d+)$", r"\2 \1", regex=True)
    tidy = tidy.str.replace(r"^(.+) (\d\d:[\d:]+(?: [a-z]+)?) (\d{4})$", r"\1 \3 \2", regex=True)
    parts = _parts(tidy, _STAMP, "is not a date in a known spelling, such as 2024-01-31 13:00")
    stamps = _dates(parts["date"], dayfirst) + parse_clocks(parts["clock"].where(parts["clock"] != "", "0"))
    # In 13:00-14:00, what looks like an offset is the end of an interval, and differs from hour to hour.
    zones = parts["zone"].unique()
    if (zones == "").all() or (len(zones) > 3 and zones.str.fullmatch(r"-\d\d?:\d\d").all() and _ends(parts)):
        return stamps
    offsets = _offsets(parts["zone"])
    instants = (stamps - offsets).tz_localize("UTC")
    if offsets.nunique() > 1 or not offsets[0]:
        return instants
    return instants.tz_convert(timezone(offsets[0]))


def from_days(days: np.ndarray) -> pd.TimedeltaIndex:
    """A spreadsheet's fractions of a day. Five decimals miss a second, so near-whole minutes are whole."""
    seconds = days * 86_400
    minutes = 60 * np.rint(seconds / 60)
    return pd.to_timedelta(
        np.rint(minutes if np.abs(seconds - minutes).max() < 5 else seconds).astype(int), "s"
    )


def parse_numeric(numbers: np.ndarray) -> tuple[pd.DatetimeIndex, bool]:
    """Stamps from 20240131, Unix time or a spreadsheet's serial numbers, and whether they are in UTC."""
    typical = np.sort(numbers)[len(numbers) // 2]
    digits = len(f"{typical:.0f}")
    if digits in _COMPACT and (numbers % 1 == 0).all() and 1800 <= typical / 10 ** (digits - 4) < 2200:
        stamps = _read_as(pd.Index(numbers.astype("int64")).astype("str"), _COMPACT[digits])
        if not stamps.hasnans:
            return stamps, False
        if digits != 10 or stamps.isna().mean() < 0.5:  # Unix time also has ten digits.
            raise CellError(stamps.isna().argmax(), "is not a date")
    for low, high, per_second in ((2e4, 8e4, 0), *((3e8 * 1e3**k, 5e9 * 1e3**k, 1e3**k) for k in range(4))):
        if low < typical < high:
            if (wrong := ~((low < numbers) & (numbers < high))).any():
                raise CellError(wrong.argmax(), "is far from the other stamps")
            if not per_second:
                return pd.Timestamp("1899-12-30") + from_days(numbers), False
            return pd.to_datetime(np.rint(numbers * (1e6 / per_second)).astype("int64"), unit="us"), True
    raise CellError(0, "is not a date or Unix time. For a file without stamps, pass start= and step=")
