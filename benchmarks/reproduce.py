"""Run a forecasting experiment of the thesis's chapter 5, as its file in `thesis/` describes it.

    python benchmarks/reproduce.py bikenyc          # sizes and training that suit a laptop
    python benchmarks/reproduce.py bikenyc --full   # the thesis's sizes and 1,000 epochs, for a GPU

Each finished run is a line in `--out`, and is not run again.
"""

import time
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from runs import Row, once, parser_for, summary

import tfstvae as tv
from tfstvae.evaluation.backtest import fit_with

RECIPES = Path(__file__).parent / "thesis"


def read_recipe(name: str, full: bool) -> Row:
    """The recipe, with each model's `settings` and `fit` resolved for one budget."""
    recipe = tomllib.loads((RECIPES / f"{name}.toml").read_text("utf-8"))
    if "models_from" in recipe:
        borrowed = read_recipe(recipe["models_from"], full)
        return {key: value for key, value in borrowed.items() if key != "station_cells"} | recipe
    for model in recipe["models"].values():
        budget = recipe["budgets"][model["budget"]]["full" if full else "laptop"] if "budget" in model else {}
        model["settings"] = model.get("settings", {}) | budget.get("settings", {})
        model["fit"] = budget.get("fit", {})
    return recipe


def run(recipe: Row, label: str, data: xr.DataArray, seed: int, path: Path) -> Row:
    entry, began = recipe["models"][label], time.perf_counter()
    model = tv.zoo.create(entry["name"], **entry["settings"], seed=seed)
    fit_with(model, data[: -recipe["test"]], entry["fit"], verbose=0)
    scores = {"fit_seconds": time.perf_counter() - began}
    model.save(path)
    plan = {"test": recipe["test"], "horizon": max(recipe["steps"]), "stride": recipe["stride"]}
    by_step = tv.backtest({label: model}, data, **plan, samples=recipe["samples"], verbose=0).by_step()
    for step in recipe["steps"]:
        scores |= {f"{name}_{step}": float(by_step[name].iloc[step - 1]) for name in recipe["scores"]}
    if "station_cells" in recipe:
        cells = data.sizes["y"] * data.sizes["x"]
        scores["station_rmse"] = scores["rmse_1"] * np.sqrt(cells / recipe["station_cells"])
    return scores


def main() -> None:
    parser = parser_for(__doc__, "out/reproduce", seeds=[0])
    parser.add_argument("experiment", choices=sorted({path.stem for path in RECIPES.iterdir()} - {"mnist"}))
    parser.add_argument("--models", nargs="+", help="default: all of the recipe's")
    parser.add_argument("--full", action="store_true")
    args = parser.parse_args()
    recipe = read_recipe(args.experiment, args.full)
    data, rows = tv.datasets.load(args.experiment), []
    for seed in args.seeds:
        for label in args.models or recipe["models"]:
            key = {"experiment": args.experiment, "full": args.full, "model": label, "seed": seed}
            row = once(args.out, key, partial(run, recipe, label, data, seed))
            rows.append(row | {"published": recipe["published"].get(label, np.nan)})
    print(summary(rows, ["model"], spread=f"{recipe['scores'][0]}_1"))


if __name__ == "__main__":
    main()
