"""Time a served summary against the same call in process: python benchmarks/serving.py [MODEL]

MODEL is a saved file or a preset, fitted on the data set. The server is `tfstvae serve` in a process of its
own. Both calls go from the labelled history to a labelled mean and quantiles, and they take turns.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import tfstvae as tv

HORIZON, SAMPLES, LEVELS, TARGET = 10, 200, (0.05, 0.5, 0.95), 1.25


@contextmanager
def served(folder: Path) -> Iterator[tuple[str, int]]:
    """The address and the process id of `tfstvae serve`."""
    command = [sys.executable, "-m", "tfstvae", "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1], server.pid
        finally:
            server.terminate()
            server.communicate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="melbourne")
    parser.add_argument("--data", default="melbourne")
    parser.add_argument("--repeats", type=int, default=50)
    args = parser.parse_args()
    model, data = tv.load(args.model), tv.datasets.load(args.data)
    with tempfile.TemporaryDirectory() as scratch:
        folder, start = Path(scratch, "city"), time.perf_counter()
        tv.export(model, folder, horizon=HORIZON, samples=SAMPLES, quantiles=LEVELS)
        print(f"Export, with its check: {time.perf_counter() - start:.1f} s")
        with served(folder) as (address, _), tv.Client(address, "city") as client:
            seconds = []
            for seed in range(args.repeats + 2):
                start = time.perf_counter()
                forecast = model.forecast(data, HORIZON, SAMPLES, seed)
                mean, quantiles = forecast.mean(), forecast.quantile(LEVELS)
                middle = time.perf_counter()
                summary = client.summary(data, seed=seed)
                seconds.append((middle - start, time.perf_counter() - middle))
                np.testing.assert_allclose(summary["mean"], mean, rtol=1e-4)
                np.testing.assert_allclose(summary["quantiles"], quantiles, rtol=1e-4)
    local, remote = 1000 * np.median(seconds[2:], axis=0)  # The first calls trace and connect.
    print(f"Medians of {args.repeats}: {local:.1f} ms in process, {remote:.1f} ms served")
    print(f"Ratio {remote / local:.2f} (target: at most {TARGET})")
    sys.exit(bool(remote > TARGET * local))
