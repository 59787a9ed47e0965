"""Fit models with their defaults on the four tasks, and score them.

    python benchmarks/accuracy.py                      # the default model, three seeds
    python benchmarks/accuracy.py --ideas --validation # what each idea of the thesis buys
    python benchmarks/accuracy.py --tasks los_loop --models deep_predictor mlp --seeds 0

Each finished run is a line of `--out`, and is not run again.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tasks import HORIZON, TASKS, Task

import tfstvae as tv

IDEAS = {
    "no latent": ("var_convlstm", {"latent": 0}),
    **{name: (name, {}) for name in tv.zoo.MODELS if name.endswith("var_convlstm")},
}
LONG_HORIZONS = (48, 168)


def tail_scores(model: Any, task: Task) -> dict[str, float]:
    """The pinball loss at 1% and 99%, for single series and for the total."""
    values = task.data.to_numpy().reshape(len(task.data), -1)
    levels, losses = np.array([0.01, 0.99])[:, None, None], []
    for origin, paths in zip(task.origins, model.paths_from(task.data, task.origins, HORIZON, 1000, task.origins), strict=True):
        truth = values[origin : origin + HORIZON]
        total = ((paths * ~np.isnan(truth)).sum(-1, keepdims=True), np.nansum(truth, -1, keepdims=True))
        errors = [seen - np.quantile(drawn, levels.ravel(), 0) for drawn, seen in ((paths, truth), total)]
        losses.append([np.nanmean(np.maximum(levels * error, (levels - 1) * error)) for error in errors])
    return dict(zip(("tails", "total_tails"), np.mean(losses, 0).tolist(), strict=True))


def long_horizon_scores(model: Any, task: Task) -> dict[str, float]:
    """The last day of each long horizon, beside the seasonal average."""
    scores = {}
    for horizon in LONG_HORIZONS:
        models = {"model": model, "average": tv.zoo.create("historical_average")}
        steps = task.backtest(models, horizon=horizon, verbose=0).by_step()
        last = steps.groupby("model").tail(24).groupby("model").mean()
        scores |= {
            f"crps_{horizon}": last.loc["model", "crps"],
            f"average_crps_{horizon}": last.loc["average", "crps"],
            f"cover90_{horizon}": last.loc["model", "cover90"],
        }
    return scores


def run(task: Task, name: str, settings: dict[str, Any], args: argparse.Namespace, path: Path) -> dict[str, float]:
    model, began = tv.zoo.create(name, **settings), time.perf_counter()
    model.fit(task.train, verbose=0, **({"epochs": args.epochs} if args.epochs else {}))
    scores = {"fit_seconds": time.perf_counter() - began}
    model.save(path)
    table = task.backtest({name: model}, verbose=0)
    scores |= table.iloc[0][["crps", "mae", "cover90", "total_crps", "total_cover90"]].to_dict()
    if args.ideas:
        evidence = model.evaluate(task.data, start=task.data.indexes["time"][task.start], windows=64)
        scores |= tail_scores(model, task) | {key: evidence[key] for key in ("importance_weighted", "kl", "b_k")}
    elif task.name == "melbourne" and name == tv.zoo.DEFAULT:
        scores |= long_horizon_scores(model, task)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--models", nargs="+", default=[tv.zoo.DEFAULT], choices=tv.zoo.MODELS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, help="default: each model's own choice")
    parser.add_argument("--ideas", action="store_true", help="no latent, Var, SI, semi-implicit prior and DSI")
    parser.add_argument("--validation", action="store_true", help="score the span before the test span")
    parser.add_argument("--out", type=Path, default=Path("out/accuracy"), help="results and fitted models")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    log = args.out / "results.jsonl"
    log.touch()
    variants = IDEAS if args.ideas else {name: (name, {}) for name in args.models}
    setup = f"{'validation' if args.validation else 'test'}{'-ideas' * args.ideas}-{args.epochs or 'auto'}"
    rows = []
    for seed in args.seeds:
        for task in args.tasks:
            for label, (name, settings) in variants.items():
                key = {"setup": setup, "task": task, "model": label, "seed": seed}
                done = [row for row in map(json.loads, log.read_text().splitlines()) if key.items() <= row.items()]
                if not done:
                    chosen = TASKS[task].validation() if args.validation else TASKS[task]
                    seeded = settings | ({"seed": seed} if "seed" in tv.zoo.keywords(name) else {})
                    path = args.out / f"{'-'.join(map(str, key.values()))}.keras"
                    done = [key | run(chosen, name, seeded, args, path)]
                    with log.open("a") as file:
                        print(json.dumps(done[0]), file=file)
                rows += done[:1]
    table = pd.DataFrame(rows).drop(columns=["setup", "seed"]).groupby(["task", "model"], sort=False)
    print(table.mean().join(table["crps"].std().rename("crps_sd")).T.to_string(float_format="{:.4g}".format))


if __name__ == "__main__":
    main()
