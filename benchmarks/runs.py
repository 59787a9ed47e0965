"""What the long benchmarks share: a log of finished runs, and a table of their means."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

Row = dict[str, Any]


def parser_for(description: str | None, out: str, seeds: list[int]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", nargs="+", type=int, default=seeds)
    parser.add_argument("--out", type=Path, default=Path(out), help="for results and fitted models")
    return parser


def once(folder: Path, key: Row, run: Callable[[Path], Row]) -> Row:
    """The logged result for `key`, or else that of `run`, which is given a path for its model."""
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "results.jsonl"
    log.touch()
    for row in map(json.loads, log.read_text().splitlines()):
        if key.items() <= row.items():
            return row
    row = key | run(folder / f"{'-'.join(map(str, key.values()))}.keras")
    with log.open("a") as file:
        print(json.dumps(row), file=file)
    return row


def summary(rows: list[Row], by: list[str], spread: str) -> str:
    """Means over seeds, with the standard deviation of the column `spread`."""
    groups = pd.DataFrame(rows).drop(columns="seed").groupby(by, sort=False)
    table = groups.mean(numeric_only=True).assign(sd=groups[spread].std(), seeds=groups.size())
    return table.to_string(float_format="{:.4g}".format, na_rep="")
