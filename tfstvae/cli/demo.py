"""`tfstvae demo`: simulate a city's mobile traffic, fit it and answer a capacity question."""

import argparse
from pathlib import Path

from tfstvae import zoo
from tfstvae.cli import options

EPOCHS, STEPS_PER_EPOCH = 4, 100
HORIZON, PATHS = 12, 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default="out/demo", metavar="DIR", help="default: %(default)s")
    parser.add_argument("--model", default=zoo.DEFAULT, metavar="NAME", help="default: %(default)s")
    parser.add_argument("--epochs", type=options.count, default=EPOCHS, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives another city")


def run(args: argparse.Namespace) -> None:
    from tfstvae.data.export import write_table
    from tfstvae.data.simulate import TONIGHT, simulate_city
    from tfstvae.evaluation.backtest import fit_with

    out = args.out
    data = simulate_city(seed=args.seed)
    sites = data["site"].to_dataframe().drop(columns="site")
    print(
        f"Simulated mobile traffic, not a real network: {len(sites)} base stations in "
        f"{sites['district'].nunique()} districts, hourly for {len(data) // 24} days, with events and gaps."
    )
    write_table(data.isel(variable=0).to_series().to_frame("traffic"), out / "simulated_traffic.csv")
    write_table(sites, out / "simulated_sites.csv")

    print(f"Fitting {args.model} briefly...", flush=True)
    model = zoo.create(args.model, seed=args.seed)
    fit_with(model, data, {"epochs": args.epochs, "steps_per_epoch": STEPS_PER_EPOCH}, verbose=2)
    model.save(out / "model.keras")

    forecast = model.forecast(data, HORIZON, PATHS, args.seed)
    districts = forecast.sum("district")
    tonight = districts.isel(time=slice(TONIGHT))
    peaks = tonight.max("time").to_dataframe(threshold="capacity").sort_values("p_exceed", ascending=False)
    write_table(forecast.to_dataframe(threshold="capacity"), out / "forecast_sites.csv")
    write_table(districts.to_dataframe(threshold="capacity"), out / "forecast_districts.csv")
    write_table(peaks, out / "peaks_tonight.csv")
    forecast.plot(out / "forecast_sites.png")
    districts.plot(out / "forecast_districts.png")
    forecast.isel(time=slice(TONIGHT)).map(out / "risk_map.png", threshold="capacity")
    print(f"Wrote the data, the model, plots and tables to {out}")

    times, units = tonight.samples.indexes["time"], data.attrs["units"]
    print(f"\nThe busiest hour tonight ({times[0]:%A %H:%M} to {times[-1]:%H:%M}), in {units}:")
    print(f"  {'district':<16}{'median':>8}{'90% interval':>16}{'capacity':>10}{'chance above':>14}")
    for row in peaks.itertuples():
        interval = f"{row.q05:,.0f} to {row.q95:,.0f}"
        print(
            f"  {row.district:<16}{row.q50:>8,.0f}{interval:>16}{row.threshold:>10,.0f}{row.p_exceed:>14.0%}"
        )
    top = peaks.iloc[0]
    print(f"\nHow likely is {top.district} to exceed capacity tonight? {top.p_exceed:.0%}")
