"""Search on Melbourne, and score the best and the default model on the task's test span.

python benchmarks/search_melbourne.py [--trials 8] [--folds 2] [--epochs 10]
"""

import argparse
import tempfile
import time

from tasks import HORIZON, TASKS

import tfstvae as tv

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--folds", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=10, help="0 lets each model choose")
    parser.add_argument("--budget", default="22min", help="for the trials; three more fits follow")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--model", default=tv.zoo.DEFAULT)
    parser.add_argument("--out", help="a folder to keep the search in")
    args = vars(parser.parse_args())
    task, began = TASKS["melbourne"], time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        args |= {"out": args["out"] or scratch, "epochs": args["epochs"] or None}
        result = tv.search(task.data, test=task.test, horizon=HORIZON, stride=task.stride, **args)
    print(result.trials.drop(columns="message").round(3).to_string(), result.summary(), sep="\n")
    print(result.test[["crps", "mae", "cover90", "total_cover90", "count"]].round(4).to_string())
    print(f"{(time.perf_counter() - began) / 60:.1f} minutes in all")
