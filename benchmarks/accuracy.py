"""Fit models with their defaults on the four tasks, and score them.

    python benchmarks/accuracy.py                      # the default model, three seeds
    python benchmarks/accuracy.py --ideas --validation # what each idea of the thesis buys
    python benchmarks/accuracy.py --tasks los_loop --models deep_predictor mlp --seeds 0

Each finished run is a line in `--out`, and is not run again.
"""

import argparse
import itertools
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from runs import Row, once, parser_for, summary
from tasks import HORIZON, TASKS, Task

import tfstvae as tv
from tfstvae.cli.options import setting

IDEAS = {
    "no latent": ("var_convlstm", {"latent": 0}),
    **{name: (name, {}) for name in tv.zoo.MODELS if name.endswith("var_convlstm")},
}
LONG_HORIZONS = (48, 168)


def tail_scores(model: Any, task: Task) -> dict[str, float]:
    """The pinball loss at 1% and 99%, for single series and for the total."""
    values = task.data.to_numpy().reshape(len(task.data), -1)
    levels, losses = np.array([0.01, 0.99])[:, None, None], []
    for origin, paths in zip(
        task.origins, model.paths_from(task.data, task.origins, HORIZON, 1000, task.origins), strict=True
    ):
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


def run(task: Task, name: str, settings: Row, seed: int, args: argparse.Namespace, path: Path) -> Row:
    model, began = tv.zoo.create(name, **settings, seed=seed), time.perf_counter()
    model.fit(task.train, verbose=0, **({"epochs": args.epochs} if args.epochs else {}))
    scores = {"fit_seconds": time.perf_counter() - began}
    model.save(path)
    table = task.backtest({name: model}, verbose=0)
    scores |= table.iloc[0][["crps", "mae", "cover90", "total_crps", "total_cover90"]].to_dict()
    if args.ideas:
        evidence = model.evaluate(task.data, start=task.data.indexes["time"][task.start], windows=64)
        scores |= tail_scores(model, task) | {
            key: evidence[key] for key in ("importance_weighted", "kl", "b_k")
        }
    elif task.name == "melbourne" and name == tv.zoo.DEFAULT:
        scores |= long_horizon_scores(model, task)
    return scores


def main() -> None:
    parser = parser_for(__doc__, "out/accuracy", seeds=[0, 1, 2])
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--models", nargs="+", default=[tv.zoo.DEFAULT], choices=tv.zoo.MODELS)
    parser.add_argument("--epochs", type=int, help="default: each model's own choice")
    parser.add_argument("--set", type=setting, nargs="+", action="extend", default=[], metavar="KEY=VALUE")
    parser.add_argument("--ideas", action="store_true", help="no latent, Var, SI, semi-implicit prior, DSI")
    parser.add_argument("--validation", action="store_true", help="score the span before the test span")
    args = parser.parse_args()
    variants = IDEAS if args.ideas else {name: (name, {}) for name in args.models}
    setup = f"{'validation' if args.validation else 'test'}{'-ideas' * args.ideas}-{args.epochs or 'auto'}"
    setup += "".join(f"-{name}={value}" for name, value in args.set)
    rows = []
    for seed, task_name, (label, (name, settings)) in itertools.product(
        args.seeds, args.tasks, variants.items()
    ):
        task = TASKS[task_name].validation() if args.validation else TASKS[task_name]
        key = {"setup": setup, "task": task_name, "model": label, "seed": seed}
        rows.append(once(args.out, key, partial(run, task, name, settings | dict(args.set), seed, args)))
    print(summary(rows, ["task", "model"], spread="crps"))


if __name__ == "__main__":
    main()
