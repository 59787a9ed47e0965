"""The options with which commands build models, and checks on where they write."""

import argparse
import ast
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    try:
        return key, _WORDS[value.lower()] if value.lower() in _WORDS else ast.literal_eval(value)
    except ValueError, SyntaxError:
        return key, value


def _threshold(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        type=setting,
        nargs="+",
        action="extend",
        default=[],
        metavar="[MODEL.]KEY=VALUE",
        help="settings, such as filters=16 or arima.order=2,1,2; `tfstvae models NAME` lists them",
    )
    parser.add_argument("--holidays", metavar="COUNTRY", help="public holidays, such as TR or AU-VIC")
    parser.add_argument("--epochs", type=count, help="epochs of a neural model (default: it chooses)")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same result")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def add_threshold_argument(parser: Any) -> None:
    parser.add_argument(
        "--threshold", type=_threshold, help="a number or a column of --sites (default: capacity, if there)"
    )


def create_models(names: Sequence[str], args: argparse.Namespace) -> dict[str, Any]:
    """Unfitted models. A setting goes to each model that has it, and must reach at least one."""
    from tfstvae import zoo

    known = {name: zoo.keywords(name) for name in names}
    settings: dict[str, dict[str, Any]] = {
        name: {"seed": args.seed} if "seed" in known[name] else {} for name in names
    }
    for key, value in [("holidays", args.holidays)] * (args.holidays is not None) + args.set:
        only, _, keyword = key.rpartition(".")
        takers = [name for name in names if keyword in known[name] and only in ("", name)]
        if not takers:
            offered = "; ".join(f"{name} has {', '.join(keywords)}" for name, keywords in known.items())
            raise ValueError(f"No model to be fitted has the setting {key!r}. {offered}")
        for name in takers:
            settings[name][keyword] = value
    try:
        return {name: zoo.create(name, **settings[name]) for name in names}
    except TypeError as error:
        raise ValueError(f"A setting has the wrong kind of value: {error}") from error


def fit_options(args: argparse.Namespace) -> dict[str, Any]:
    return {} if args.epochs is None else {"epochs": args.epochs}


def adopt_zone(args: argparse.Namespace, model: Any) -> None:
    """Read the data on a fitted model's clock, unless --timezone names another."""
    args.read_timezone = args.read_timezone or model.fitted_schema().timezone


def check_output(path: str | Path, args: argparse.Namespace) -> None:
    """Refuse, before any long work, a path that cannot be written or that is one of the inputs."""
    path = Path(path)
    inputs = [args.data, args.read_sites, args.covariates]
    if path.exists() and any(name and Path(name).exists() and path.samefile(name) for name in inputs):
        raise ValueError(f"{path} is an input of this command: write to another file.")
    if path.is_dir():
        raise ValueError(f"{path} is a folder: name a file.")
    if not (parent := next(folder for folder in path.resolve().parents if folder.exists())).is_dir():
        raise ValueError(f"Cannot write {path}: {parent} is a file, not a folder.")
