"""The warming of 2100 under SSP2-4.5, from CMIP6 runs weighted against observed global temperature.

TFSTVAE_DATA=FOLDER python benchmarks/bma_cmip6.py [PLOT.png]
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import tfstvae as tv
from tfstvae import plots

LAST_YEAR = 2023  # The last whole year observed.


def read(folder):
    """Each model's mean over its runs, and the observations, as departures from 1961-1990."""
    runs = [pd.read_csv(folder / f"cmip6_gmst/{name}_annual.csv.gz") for name in ("historical", "ssp245")]
    means = [run.pivot_table(index="year", columns="model", values="tas") for run in runs]
    members = pd.concat(means, join="inner")
    observed = pd.read_csv(folder / "cmip6_gmst/hadcrut5_annual.csv", index_col="year").anomaly
    later = pd.read_csv(folder / "global_temp/annual.csv", index_col="Year").query("Source == 'gcag'").Mean
    observed = observed.combine_first(later.loc[:LAST_YEAR]).reindex(members.index)
    return members - members.loc[1961:1990].mean(), observed


def forecast(model, members, observed, last, years):
    past = members.loc[:last]
    model.fit(past, observed.loc[:last], times=past.index)
    return model.predict(members.loc[years], times=years)


def main():
    members, observed = read(Path(os.environ["TFSTVAE_DATA"]))
    models = {"gaussian": tv.bma.GaussianBMA(), "spacetime": tv.bma.SpaceTimeBMA()}
    print(f"{members.shape[1]} models")
    for last in (1990, 2000):
        years = np.arange(last + 1, LAST_YEAR + 1)
        truth, raw = observed.loc[years].to_numpy(), members.loc[years].to_numpy()
        raw_crps = np.abs(raw - truth[:, None]).mean() - np.abs(raw[..., None] - raw[:, None]).mean() / 2
        print(f"fitted to {last}, checked on {years[0]}-{LAST_YEAR}")
        print(f"  raw ensemble: CRPS {raw_crps:.3f}, bias {raw.mean() - truth.mean():+.3f}")
        for name, model in models.items():
            held = forecast(model, members, observed, last, years)
            inside = np.abs(held.cdf(truth) - 0.5) < 0.45
            print(
                f"  {name}: CRPS {held.crps(truth).mean():.3f}, bias {np.mean(held.mean() - truth):+.3f}, "
                f"90% interval holds {inside.sum()} of {len(years)}"
            )
    print(f"2100, raw ensemble: {members.loc[2100].describe()[['mean', 'min', 'max']].round(2).to_dict()}")
    figure, panels = plots.styled(plots.panels)(2, 8, 3.5, columns=1)
    for name, model in models.items():
        density = forecast(model, members, observed, LAST_YEAR, [2100])
        print(f"2100, {name}: 5%, 50%, 95% =", density.quantile([0.05, 0.5, 0.95])[:, 0].round(2))
        print(model.summary().query("weight > 0.02").round(3).to_string())
        density.plot(ax=panels.pop(0), title=f"2100 under SSP2-4.5: {name}").set_xlabel("°C above 1961-1990")
    if sys.argv[1:]:
        plots.finish(figure, sys.argv[1])


if __name__ == "__main__":
    main()
