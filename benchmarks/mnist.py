"""Binarized MNIST as a sequence: the bound and an importance-weighted NLL, in nats an image.

    python benchmarks/mnist.py [--full]

An image becomes 16 frames of 7 x 7. Each frame takes one pixel from every 4 x 4 block, so the first is a
thumbnail and the later ones fill it in. Every pixel is in exactly one frame.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from reproduce import read_recipe
from runs import Row, once, parser_for, summary

import tfstvae as tv

ORDER = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]])
"""The frame of each pixel of a block. As in ordered dithering, each lies far from those before it."""


def as_sequence(images: np.ndarray, order: np.ndarray = ORDER) -> xr.DataArray:
    """(image, y, x) pixels as one long series. The stamps mean nothing."""
    side = len(order)
    frames = [images[:, y::side, x::side] for y, x in (np.argwhere(order == t)[0] for t in range(order.size))]
    values = np.concatenate(np.stack(frames, 1)).astype("float32")[..., None]
    times = pd.date_range("2001-01-01", periods=len(values), freq="min")
    return xr.DataArray(values, {"time": times}, ("time", "y", "x", "variable"))


def run(recipe: Row, label: str, seed: int, path: Path) -> Row:
    images = tv.datasets.load("mnist")
    train, test = (as_sequence(images[images["split"] == name].to_numpy()) for name in ("train", "test"))
    if (test.max("time") > train.max("time")).any():
        raise ValueError("A test pixel is set in a cell that was blank in training, and would go unscored.")
    if not path.exists():
        entry = recipe["models"][label]
        model = tv.zoo.create(entry["name"], **entry["settings"], context=ORDER.size, seed=seed)
        model.fit(train, stride=ORDER.size, verbose=0, **entry["fit"])
        model.save(path)
    scores = tv.load(path).evaluate(test, stride=ORDER.size, **recipe["evaluate"])
    return {
        "negative_bound": -ORDER.size * scores["bound"],
        "nll": -ORDER.size * scores["importance_weighted"],
        "kl": ORDER.size * scores["kl"],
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
