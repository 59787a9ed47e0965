"""Run every model of the zoo through `tfstvae backtest`, on a real file with gaps.

    python benchmarks/zoo_on_gaps.py [--out FOLDER]

The file holds 38 days of six Melbourne sensors. One starts 19 days late, one is out for five days, and one
falls silent during the test span. The networks train for one epoch, so their scores rank nothing.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import tfstvae as tv
from tfstvae import zoo
from tfstvae.cli.main import main as command

SITES = ["1", "2", "17", "19", "56", "63"]
SPAN = slice("2022-08-15", "2022-09-21")
TEST_ROWS = 120


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("out/zoo_on_gaps"), help="the file and its backtest")
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    counts = tv.datasets.load("melbourne").sel(site=SITES, time=SPAN).squeeze("variable").to_pandas()
    counts.to_csv(out / "counts.csv")
    gaps = counts.isna().to_numpy()
    print(
        f"Missing: {gaps[:-TEST_ROWS].mean():.1%} before the test span, {gaps[-TEST_ROWS:].mean():.1%} in it"
    )

    options = f"--models all --test {TEST_ROWS} --epochs 1 --samples 100 --quiet".split()
    if status := command(["backtest", str(out / "counts.csv"), *options, "--out", str(out)]):
        sys.exit(status)
    crps = pd.read_csv(out / "scores.csv", index_col="model")["crps"].reindex(list(zoo.MODELS))
    if failed := crps.index[~np.isfinite(crps)].tolist():
        sys.exit(f"No finite CRPS for {', '.join(failed)}")
    print(f"All {len(crps)} models have a finite CRPS.")


if __name__ == "__main__":
    main()
