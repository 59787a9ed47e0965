"""Binarized MNIST as a sequence: the bound and an importance-weighted NLL, in nats an image.

    python benchmarks/mnist.py [--full]

An image is swept by a slanted front: frame `t` has one cell for each row `y`, which holds the pixel at
`x = t - 2 y`, or is missing. So a pixel comes after its left neighbour and the three above it.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from reproduce import read_recipe
from runs import Row, once, parser_for, summary

import tfstvae as tv

SLANT = 2


def frames_of(height: int, width: int) -> int:
    return width + SLANT * (height - 1)


def as_sequence(images: np.ndarray) -> xr.DataArray:
    """(image, y, x) pixels as one long series. The stamps mean nothing."""
    count, height, width = images.shape
    y, x = np.indices((height, width))
    values = np.full((count, frames_of(height, width), height), np.nan, "float32")
    values[:, x + SLANT * y, y] = images
    values = values.reshape(-1, 1, height, 1)
    times = pd.date_range("2001-01-01", periods=len(values), freq="min")
    return xr.DataArray(values, {"time": times}, ("time", "y", "x", "variable"))


def run(recipe: Row, label: str, seed: int, path: Path) -> Row:
    images = tv.datasets.load("mnist")
    train, test = (as_sequence(images[images["split"] == name].to_numpy()) for name in ("train", "test"))
    frames = frames_of(*images.shape[1:])
    if (test.max("time") > train.max("time")).any():
        raise ValueError("A test pixel is set in a cell that was blank in training, and would go unscored.")
    if not path.exists():
        entry = recipe["models"][label]
        model = tv.zoo.create(entry["name"], **entry["settings"], context=frames, seed=seed)
        model.fit(train, stride=frames, verbose=0, **entry["fit"])
        model.save(path)
    scores = tv.load(path).evaluate(test, stride=frames, **recipe["evaluate"])
    return {
        "negative_bound": -frames * scores["bound"],
        "nll": -frames * scores["importance_weighted"],
        "kl": frames * scores["kl"],
    }


def main() -> None:
    parser = parser_for(__doc__, "out/reproduce", seeds=[0])
    parser.add_argument("--models", nargs="+", help="default: all of the recipe's")
    parser.add_argument("--full", action="store_true", help="the thesis's sizes and 1,000 epochs")
    args = parser.parse_args()
    recipe, rows = read_recipe("mnist", args.full), []
    for seed in args.seeds:
        for label in args.models or recipe["models"]:
            key = {"experiment": "mnist", "full": args.full, "model": label, "seed": seed}
            row = once(args.out, key, partial(run, recipe, label, seed))
            rows.append(row | {"published": recipe["published"][label]})
    print(summary(rows, ["model"], spread="nll"))


if __name__ == "__main__":
    main()
