"""What a table's cells hold: nothing, a number, a date or text."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

Kind = Literal["blank", "number", "date", "text"]

MISSING = frozenset(
    {"", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "...", ":", "?", "\\n", "<na>", "<null>"}
    | {"na", "n/a", "n.a.", "n.a", "n/d", "n.d.", "k.a.", "nan", "-nan", "nat", "nil", "none", "null"}
    | {"(null)", "(blank)", "missing", "no data", "nodata", "not available"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"}
)
FLAGS = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
_DATE = re.compile(
    rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\ |[a-z]{{2}}\.?,?\ |\d\d?:\d\d(?::\d\d)?\ )?(?:
        \d{{4,5}}([-/.])\ ?\d\d?\1\ ?\d\d?(?!\d)                        # 2024-01-31
        | \d\d?([-/.])\ ?\d\d?\2\ ?(?:\d{{4,5}}|\d\d)(?!\d|\.\d)        # 31/01/2024
        | \d{{4}}[-/]\d\d?$ | \d\d?[-/]\d{{4}}$ | \d{{8}}[t\ _-]\d\d:?\d\d | \d{{4}}年
        | (?:\d{{1,4}}(?:st|nd|rd|th)?[-/.\ ]*)?{_MONTH}[-/,\ ]*\d\d?.*\d\d  # 31 Jan 2024, Jan 31, 2024
        | \d\d?[-/.\ ]*{_MONTH}[-/\ ]*\d\d
    )""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"[-+(]?(?:[.,]?\d(?:[\d.,']|(?<=\d) \d{3})*(?:e[-+]?\d+)?|inf|infinity)[-)]? ?%?")
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1.234 or 1,234: a fraction to some, a thousand to others.
_MINUS, _QUOTE = "\N{MINUS SIGN}\N{EN DASH}", "\N{RIGHT SINGLE QUOTATION MARK}"
_SIGNS = str.maketrans(_MINUS + _QUOTE, "--'")


class CellError(ValueError):
    """A fault in the cell at `position` of the cells that were given. The caller knows its row."""

    def __init__(self, position: Any, fault: str) -> None:
        super().__init__(fault)
        self.position = int(position)


def label(cell: Any) -> str:
    """A cell as an id or a name: without stray spaces, and the same however its accents were stored."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.replace("\xa0", " ").strip(" \t\r\n\0\ufeff"))
    if isinstance(cell, bytes):
        return label(cell.decode())
    if pd.isna(cell) is True:
        return ""
    whole = isinstance(cell, float | np.floating) and float(cell).is_integer()
    return str(int(cell) if whole else cell)


@lru_cache(maxsize=2**16)
def kind(cell: str) -> Kind:
    text = unicodedata.normalize("NFKC", cell).strip().lower().translate(_SIGNS)
    if text in MISSING:
        return "blank"
    return "date" if _DATE.match(text) else "number" if _NUMBER.fullmatch(text) else "text"


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _without(text: pa.Array, spellings: Collection[str]) -> pa.Array:
    return pc.if_else(pc.is_in(text, pa.array(spellings, text.type)), pa.scalar(None, text.type), text)


def _spelled_with(text: pa.Array, decimal: str) -> np.ndarray:
    """Which cells are numbers when `decimal` is the decimal mark."""
    group = "[,' ]" if decimal == "." else "[.' ]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})"  # The last is India's way.
    return _matches(text, rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?$")


def _decimal_mark(text: pa.Array, decimal: str | None, usual: str | None) -> str:
    """The one mark that fits every cell."""
    present = text.is_valid().to_numpy(zero_copy_only=False)
    misfits = {mark: present & ~_spelled_with(text, mark) for mark in ".,"}
    if (never := misfits["."] & misfits[","]).any():
        raise CellError(never.argmax(), "is not a number: correct it, or name it in missing=")
    fitting = [mark for mark in decimal or ".," if not misfits[mark].any()]
    if not fitting:
        mark = decimal or min(misfits, key=lambda mark: misfits[mark].sum())
        why = f"decimal={mark!r}" if decimal else f"the other numbers, whose decimal mark is {mark!r}"
        raise CellError(misfits[mark].argmax(), f"does not fit {why}")
    if len(fitting) == 1:
        return fitting[0]
    if usual is None and (either := _matches(text, _EITHER)).any():
        raise CellError(either.argmax(), "may have a decimal or a thousands mark: pass decimal='.' or ','")
    return usual or "."


def _floats(text: pa.Array) -> np.ndarray:
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)


def parse_numbers(
    text: pa.ChunkedArray,
    *,
    decimal: str | None = None,
    usual: str | None = None,
    missing: Collection[str] = (),
    flags: bool = False,
) -> np.ndarray:
    """Floats from text cells. All cells together settle the decimal mark; `usual` settles a tie."""
    text = _without(text, ["", "NA", "N/A", "n/a", "null", "NULL", "-"])
    mark = decimal or usual
    # One plain number that only a decimal point explains, among the first, settles it for all.
    first = text[:1000].combine_chunks()
    if mark == "." or (not decimal and (_matches(first, r"\.") & ~_matches(first, _EITHER)).any()):
        try:
            return _floats(text)
        except pa.ArrowInvalid:
            pass  # Some cells need tidying.

    encoded = text.cast(pa.large_string()).combine_chunks().dictionary_encode(null_encoding="encode")
    codes, distinct = encoded.indices.to_numpy(), encoded.dictionary
    if not pc.all(pc.string_is_ascii(distinct)).as_py():
        distinct = pc.replace_substring_regex(pc.utf8_normalize(distinct, "NFKC"), _QUOTE, "'")
        distinct = pc.replace_substring_regex(distinct, "^[" + _MINUS + r"](\d)", r"-\1")
    distinct = _without(pc.utf8_lower(pc.utf8_trim(distinct, " \t\r\n\0")), [*MISSING, *missing])
    rewrites = [
        (r" ?%$", ""),
        (r"^\((.+)\)$", r"-\1"),
        (r"^(.+)-$", r"-\1"),
        (r"^[-+]?inf(inity)?$", "1e999"),
    ]
    if flags or _matches(distinct, r"[^\d]$").any():
        for pattern, new in [*rewrites, *((f"^{word}$", bit) for word, bit in FLAGS.items() if flags)]:
            distinct = pc.replace_substring_regex(distinct, pattern, new)
    try:
        mark = _decimal_mark(distinct, decimal, usual)
    except CellError as error:
        raise CellError((codes == error.position).argmax(), str(error)) from None
    distinct = pc.replace_substring_regex(distinct, "[,' ]" if mark == "." else "[.' ]", "")
    return _floats(pc.replace_substring(distinct, ",", "."))[codes]
