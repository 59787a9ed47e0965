"""`tfstvae models`: list the models and trained presets, or one model's settings."""

import argparse
from collections.abc import Mapping
from typing import Any

from tfstvae import zoo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help="show this model's settings and their defaults"
    )


def _show(heading: str, rows: Mapping[str, Any]) -> None:
    width = max(map(len, rows), default=0)
    print(heading, *(f"  {name:<{width}}  {text}" for name, text in rows.items()), sep="\n")


def run(args: argparse.Namespace) -> None:
    if args.name is not None:
        settings = zoo.create(args.name).settings()
        _show(f"{args.name}: {zoo.MODELS[args.name].summary}\nSettings, for --set KEY=VALUE:", settings)
        return
    _show("Models, for fit and backtest:", {name: entry.summary for name, entry in zoo.MODELS.items()})
    if presets := zoo.presets():
        _show("\nTrained presets, for forecast and export:", presets)
