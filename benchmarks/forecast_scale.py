"""Time what is read off a forecast, and a backtest, at 100 to 10,000 simulated sites."""

import resource
import tempfile
import time
from pathlib import Path

import pandas as pd

import tfstvae as tv


def measure(sites: int, folder: Path) -> dict[str, float]:
    data, row = tv.simulate_city(sites=sites, days=35), {}

    def timed(name, work):
        began = time.perf_counter()
        result = work()
        row[name] = time.perf_counter() - began
        return result

    model = timed("fit var", lambda: tv.zoo.create("var").fit(data[:-50]))
    forecast = timed("forecast", lambda: model.forecast(data))
    timed("19 quantiles", lambda: forecast.quantile(tv.scores.LEVELS))
    timed("district risk", lambda: forecast.sum("district").max("time").exceedance("capacity"))
    timed("table", forecast.to_dataframe)
    timed("plot", lambda: forecast.plot(folder / "plot.png"))
    timed("map", lambda: forecast.map(folder / "map.png"))
    result = timed("backtest, 5 origins", lambda: tv.backtest(model, data, test=50, stride=10, verbose=0))
    timed("report", lambda: result.report(folder / "report.html"))
    return row | {"peak GB (Linux)": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        table = pd.DataFrame({sites: measure(sites, Path(name)) for sites in (100, 1000, 10_000)})
    print("Seconds for 200 paths of 10 steps, by the number of sites. The first column includes imports.")
    print(table.round(3).to_string())
