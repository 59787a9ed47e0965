"""Search on Melbourne, then score the best and the default settings on the task's test span.

python benchmarks/search_melbourne.py [--trials 6] [--folds 2] [--epochs 4] [--steps 100] [--budget 9min]

The same command resumes it; --trials, --budget and --workers may change. It makes at most
trials * folds + 3 fits, each of epochs * steps steps. The default's settings get that length too:
accuracy.py scores the default at its own length.
"""

import argparse
import time

from tasks import HORIZON, TASKS

import tfstvae as tv

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=6)
    parser.add_argument("--folds", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=4, help="0 lets each model choose")
    parser.add_argument("--steps", type=int, default=100, help="of an epoch; 0 lets each model choose")
    parser.add_argument("--budget", default="9min", help="for the trials; up to three fits follow")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--model", default=tv.zoo.DEFAULT)
    parser.add_argument("--out", default="runs/search_melbourne", help="where the search is kept")
    args = vars(parser.parse_args())
    steps = args.pop("steps")
    args |= {"epochs": args["epochs"] or None, "settings": {"steps_per_epoch": steps} if steps else {}}
    task, began = TASKS["melbourne"], time.perf_counter()
    result = tv.search(task.data, test=task.test, horizon=HORIZON, stride=task.stride, **args)
    print(result.trials.round(3).to_string(), result.summary(), sep="\n")
    print(result.test[["crps", "mae", "cover90", "total_cover90", "count"]].round(4).to_string())
    print(f"Trials, over all runs: {result.state.seconds / 60:.1f} minutes.")
    print(f"This run, with its final fits: {(time.perf_counter() - began) / 60:.1f} minutes.")
