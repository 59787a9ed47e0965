"""Model averaging of 48-hour temperature forecasts: the srft data of the R package ensembleBMA.

TFSTVAE_DATA=FOLDER python benchmarks/bma_srft.py [gaussian spacetime ...]
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import tfstvae as tv

MODELS = {
    "gaussian": tv.bma.GaussianBMA(),
    "spacetime": tv.bma.SpaceTimeBMA(),
    "spacetime_no_offsets": tv.bma.SpaceTimeBMA(site_offsets=False),
    "deep": tv.bma.DeepBMA(),
}


def scores(forecast, observed):
    level = forecast.cdf(observed)
    error = np.abs(forecast.quantile(0.5) - observed).mean()
    return (
        f"CRPS {forecast.crps(observed).mean():.4f}  MAE {error:.4f}  "
        f"90% interval holds {np.mean((level > 0.05) & (level < 0.95)):.3f}"
    )


def main():
    table = pd.read_csv(Path(os.environ["TFSTVAE_DATA"], "ensemble_bma/srft.csv.gz"))
    dates = pd.to_datetime(table.date.astype(str), format="%Y%m%d%H")
    members, observed, places = table.iloc[:, :8], table.observation, table[["latitude", "longitude"]]

    past, now = dates.between("2004-01-04", "2004-01-29"), dates == "2004-01-31"
    model = tv.bma.GaussianBMA().fit(members[past], observed[past])
    print("2004-01-31:", scores(model.predict(members[now]), observed[now]))
    print(model.summary().round(4), end="\n\n")

    for name in sys.argv[1:] or MODELS:
        start = time.process_time()
        result = tv.bma.sliding(
            MODELS[name], members, observed, places=places, times=dates, window=25, lag="2D"
        )
        print(
            f"{name}: {len(result.weights)} dates, {len(result.rows):,} rows  "
            f"{scores(result.forecast, observed.iloc[result.rows])}  {time.process_time() - start:.0f} CPU s",
            flush=True,
        )


if __name__ == "__main__":
    main()
