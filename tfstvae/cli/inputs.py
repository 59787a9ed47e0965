"""The arguments with which every command names and reads its data."""

from __future__ import annotations  # `inspect` would evaluate names that only type checkers import.

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr

AGGREGATES = ("sum", "mean", "last")
# The keywords of `read`, as options.
_OPTIONS: dict[str, dict[str, Any]] = {
    "sites": {"metavar": "FILE", "help": "a table of site ids with positions, district, capacity..."},
    "timezone": {"metavar": "ZONE", "help": "the local clock, such as Europe/Istanbul"},
    "time": {"metavar": "COLUMN", "action": "append", "help": "the time column; twice for date and hour"},
    "site": {"metavar": "COLUMN", "help": "the site column of a long table"},
    "values": {"metavar": "COLUMN", "action": "append", "help": "a column or array to read; may be repeated"},
    "start": {"metavar": "STAMP", "help": "the first row's time, for a file without stamps"},
    "step": {"metavar": "STEP", "help": "the time step, such as 15min, 1h or 1D"},
    "duplicates": {"choices": AGGREGATES, "help": "how to merge differing values at one stamp"},
    "resample": {"choices": AGGREGATES, "help": "how to merge the rows within each --step"},
    "dayfirst": {"action": argparse.BooleanOptionalAction, "help": "whether 01/02/2024 is 1 February"},
    "decimal": {"choices": (".", ","), "metavar": "MARK", "help": "the decimal mark: . or ,"},
    "missing": {"metavar": "VALUE", "action": "append", "help": "a code for no value, such as -999"},
    "encoding": {"metavar": "NAME", "help": "the text encoding, if it is not UTF-8"},
    "sheet": {"metavar": "NAME", "help": "the sheet of an Excel workbook"},
    "header_row": {"metavar": "N", "type": int, "help": "the row of column names, from 1; 0 for none"},
    "dims": {"metavar": "AXES", "help": "the axes of a NumPy array, such as time,variable,y,x"},
}


def as_options(message: str) -> str:
    """`message` with the keywords of `read` spelled as options: step='1h' becomes --step '1h'."""
    message = message.replace("dayfirst=True", "--dayfirst").replace("dayfirst=False", "--no-dayfirst")
    return re.sub(
        rf"(?<= )({'|'.join(_OPTIONS)})=(?=([-'\d])?)",
        lambda found: f"--{found[1].replace('_', '-')}{' ' if found[2] else ''}",
        message,
    )


@contextmanager
def _in_shell_terms() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(as_options(f" {error}").strip()) from error


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="CSV, Excel, Parquet, NetCDF, NumPy or HDF5 file")
    group = parser.add_argument_group("reading DATA")
    for name, settings in _OPTIONS.items():
        # A prefix of their own keeps these apart from a command's other options.
        group.add_argument(f"--{name.replace('_', '-')}", dest=f"read_{name}", **settings)


def read_data(args: argparse.Namespace) -> xr.DataArray:
    from tfstvae.data.read import read

    with _in_shell_terms():
        return read(args.data, **{name: getattr(args, f"read_{name}") for name in _OPTIONS})


def add_covariate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--covariates",
        metavar="FILE",
        help="what is known ahead, through the horizon: time, site (if by site), then a column each",
    )


def read_covariates(args: argparse.Namespace) -> xr.DataArray | None:
    """The covariates, on the same clock and in the same spelling as the data; None without any."""
    if args.covariates is None:
        return None
    from tfstvae.data.read import read_covariates

    shared = ("timezone", "dayfirst", "decimal", "encoding")
    with _in_shell_terms():
        return read_covariates(args.covariates, **{name: getattr(args, f"read_{name}") for name in shared})
