"""Rebuild a preset from its recipe, and print the scores for its card.

python benchmarks/presets.py bikenyc [--score-only]
"""

import argparse
import tomllib
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from tasks import TASKS

import tfstvae as tv
from tfstvae.files import bundled


def save_small(model: Any, path: Path) -> None:
    """A fresh optimiser's moments are zeros, and rounded weights end in zeros. Both compress away."""
    for weight in model.observation.outlook.shared_weights().values():
        weight.assign(weight.numpy().astype("float16").astype("float32"))
    model.compile()
    model.optimizer.build(model.trainable_weights)
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=tv.zoo.presets())
    parser.add_argument("--score-only", action="store_true", help="keep the shipped weights")
    args = parser.parse_args()
    folder = bundled("zoo") / args.name
    recipe = tomllib.loads((folder / "recipe.toml").read_text("utf-8"))
    task = TASKS[recipe["dataset"]]
    if not args.score_only:
        model = tv.zoo.create(recipe["model"], **recipe["settings"])
        model.fit(task.data[: -recipe["held_out_rows"]], **recipe.get("fit", {}), verbose=2)
        save_small(model, folder / "model.keras")
    model = tv.zoo.load(args.name)
    print("Fitted on", *model.fitted_span)
    print(task.backtest(model, verbose=0)[["crps", "mae", "cover90", "total_cover90"]])
    rmse = task.backtest(model, horizon=1, stride=1, where=None, verbose=0)["rmse"].item()
    print(f"One-step RMSE over all cells: {rmse:.4g}")
    if task.scored is not None:
        print(f"Spread over the cells with a station: {rmse / np.sqrt(task.scored.mean().item()):.4g}")


if __name__ == "__main__":
    main()
