"""The default model on simulated hourly data of 100 to 10,000 sites. The best of two rounds counts.

Each run has a process of its own.
"""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

import tfstvae as tv

SIZES = [(100, 365), (1000, 90), (1000, 365), (10_000, 365)]
STEPS, ROUNDS = 20, 2


def measure(sites: int, days: int) -> dict[str, float]:
    from tfstvae.backend import keras

    data, model, row, stamps = tv.simulate_city(sites=sites, days=days), tv.zoo.create(), {}, []

    def timed(name: str, work: Callable[[], Any]) -> Any:
        began = time.perf_counter()
        result = work()
        row[name] = time.perf_counter() - began
        return result

    clock = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: stamps.append(time.time()))
    timed("first fit", lambda: model.fit(data, epochs=1, steps_per_epoch=STEPS, callbacks=[clock], verbose=0))
    row["step"] = pd.Series(stamps).diff().median()
    row["ms a window"] = 1000 * row["step"] / model.batch_size
    timed("first forecast", lambda: model.forecast(data))
    forecast = timed("forecast", lambda: model.forecast(data))
    timed("19 quantiles", lambda: forecast.quantile(tv.scores.LEVELS))
    timed("district risk", lambda: forecast.sum("district").max("time").exceedance("capacity"))
    with tempfile.TemporaryDirectory() as folder:
        timed("plot", lambda: forecast.plot(Path(folder, "plot.png")))
        timed("map", lambda: forecast.map(Path(folder, "map.png")))
        timed("save", lambda: model.save(Path(folder, "model.keras")))
        timed("load", lambda: tv.load(Path(folder, "model.keras")))
    return row | {"peak GB (Linux)": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        # The sizes take turns, as a shared machine's speed drifts within a minute.
        rounds = [
            pd.DataFrame({size: pool.submit(measure, *size).result() for size in SIZES})
            for _ in range(ROUNDS)
        ]
    print(f"Seconds by sites and days. The first fit has {STEPS} steps; a forecast, 200 paths of 10 steps.")
    print(pd.concat(rounds).groupby(level=0, sort=False).min().round(3).to_string())
