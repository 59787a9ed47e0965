"""Memory from trial to trial of a neural search on simulated data.

python benchmarks/search_memory.py [--trials 30]

A trial's figure is the peak, while it ran, of the resident memory of the search and all its processes.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

import tfstvae as tv


def resident_megabytes() -> float:
    total, search = 0, psutil.Process()
    for process in [search, *search.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--model", default="mlp")
    args = parser.parse_args()
    # Only the rate varies, so that each trial needs the same memory.
    space = {"model": args.model, "depth": 1, "learning_rate": {"min": 1e-4, "max": 1e-2}}
    options = {"settings": {"steps_per_epoch": 2}, "oracle": "random", "folds": 1, "epochs": 1}
    data, peaks = tv.simulate_city(sites=6, days=14), [0.0] * (args.trials + 1)
    with tempfile.TemporaryDirectory() as out, ThreadPoolExecutor() as pool:
        running = pool.submit(tv.search, data, out, space=space, trials=args.trials, **options)
        while not running.done():
            with suppress(FileNotFoundError):
                trials = json.loads(Path(out, "search.json").read_text())["trials"]
                if trials[-1]["status"] == "running":
                    peaks[len(trials)] = max(peaks[len(trials)], resident_megabytes())
            time.sleep(0.25)
        print(running.result().summary())
    print("Peak MB by trial:", *(f"{peak:.0f}" for peak in peaks[1:]))
    print(f"Trial {args.trials} over trial 3: {peaks[-1] / peaks[3]:.3f} (the target is at most 1.2)")
