"""`tfstvae bma`: weights, forecasts and a plot from a table of members and observations."""

import argparse
from pathlib import Path
from typing import Any

from tfstvae.cli.inputs import _OPTIONS

METHODS = {"gaussian": "GaussianBMA", "spacetime": "SpaceTimeBMA", "deep": "DeepBMA"}
READING = ("sites", "time", "site", "dayfirst", "decimal", "missing", "encoding", "sheet")
WEIGHTS, FORECASTS, PLOT, MODEL = "weights.csv", "forecasts.csv", "mixture.png", "average.bma"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a table with a column for each member and one for the observation")
    add("--out", type=Path, default=Path("bma"), metavar="FOLDER", help="where to write (default: bma)")
    add("--members", nargs="+", metavar="COLUMN", help="by default, the other columns of numbers")
    add("--observation", metavar="COLUMN", help="by default, the one with such a name; empty where unknown")
    add("--method", choices=METHODS, help="how members are corrected (default: gaussian)")
    add("--spread", choices=("common", "member"), help="one spread (the default), or one a member")
    add("--group", nargs="+", action="append", metavar="COLUMN", help="exchangeable members; may be repeated")
    add("--window", type=int, metavar="N", help="forecast each time from the N observed times before it")
    add("--lag", help="with --window: how far ahead the members forecast, such as 2D")
    add("--model", type=Path, metavar="FILE", help=f"forecast with a saved {MODEL} instead of fitting")
    add("--quantiles", nargs="+", type=float, default=[0.05, 0.5, 0.95], metavar="LEVEL")
    add("--plot-row", type=int, metavar="N", help="the file's row to plot (default: the latest)")
    group = parser.add_argument_group("reading DATA")
    for name in READING:
        group.add_argument(f"--{name}", **_OPTIONS[name])


def _check(args: argparse.Namespace) -> None:
    if (args.window is None) != (args.lag is None):
        raise ValueError("--window and --lag go together, as in --window 25 --lag 2D.")
    if args.model and (args.method or args.spread or args.group or args.members or args.lag):
        raise ValueError(
            "--model is fitted already: leave out --method, --spread, --group, --members, --window."
        )
    if args.group and args.method not in (None, "gaussian"):
        raise ValueError("--group goes with --method gaussian only.")
    if not all(0 < level < 1 for level in args.quantiles):
        raise ValueError("--quantiles must lie between 0 and 1.")
    outputs = [args.out / name for name in (WEIGHTS, FORECASTS, PLOT, MODEL)]
    for source in filter(None, (args.data, args.sites)):
        if Path(source).expanduser().resolve() in map(Path.resolve, outputs):
            raise ValueError(f"The results would overwrite {source}: choose another --out.")


def _unfitted(args: argparse.Namespace) -> Any:
    from tfstvae import bma

    settings: dict[str, Any] = {"spread": args.spread or "common"}
    if args.group:
        settings["groups"] = {name: number for number, group in enumerate(args.group) for name in group}
    return getattr(bma, METHODS[args.method or "gaussian"])(**settings)


def run(args: argparse.Namespace) -> None:
    _check(args)
    import numpy as np
    import pandas as pd

    from tfstvae import bma, plots
    from tfstvae.bma.ensemble import read_ensemble
    from tfstvae.data.export import write_table

    model = bma.load(args.model) if args.model else _unfitted(args)
    reading = {name: getattr(args, name) for name in ("members", "observation", *READING)}
    if args.model:
        reading["members"] = list(map(str, model.weights.index))
    table = read_ensemble(args.data, **{name: value for name, value in reading.items() if value is not None})
    members, observed, places, times = table[:4]
    if not args.model and np.isnan(observed).all():
        raise ValueError(f"Found no observations in {args.data}: name their column in --observation.")
    if times is None and (args.lag or isinstance(model, bma.SpaceTimeBMA)):
        raise ValueError(f"Found no times in {args.data}: name their column in --time.")
    if isinstance(model, bma.GaussianBMA):
        places = None

    if args.lag:
        where = {"places": places, "times": times}
        forecast, rows, weights, model = bma.sliding(
            model, members, observed, window=args.window, lag=args.lag, **where
        )
    else:
        if not args.model:
            model.fit(members, observed, places=places, times=times)
        rows, weights = np.flatnonzero(model.covers(members)), model.summary()
        forecast = model.predict(
            members.iloc[rows],
            places=None if places is None else places.iloc[rows],
            times=None if times is None else times[rows],
        )

    about = {"time": times, "site": table.sites, **dict(table.places if table.places is not None else {})}
    about = {name: column for name, column in about.items() if column is not None}
    results = pd.DataFrame(about | {"observation": observed}, members.index).iloc[rows]
    results["in_sample"] = results.observation.notna() & (not args.lag and not args.model)
    results = pd.concat([results, forecast.to_dataframe(args.quantiles)], axis=1)
    shown = len(rows) - 1 if times is None else int(times[rows].argsort(kind="stable")[-1])
    if args.plot_row is not None:
        if args.plot_row not in results.index:
            raise ValueError(f"Row {args.plot_row} of {args.data} has no forecast to plot.")
        shown = results.index.get_loc(args.plot_row)
    row = results.iloc[shown]
    title = ", ".join([*(str(row[name]) for name in ("site", "time") if name in row), f"row {row.name}"])
    axes = forecast.plot(shown, observed=row.observation, title=title)

    if not args.model:
        model.save(args.out / MODEL)
    write_table(weights, args.out / WEIGHTS)
    write_table(results, args.out / FORECASTS)
    plots.finish(axes.figure, args.out / PLOT)
    print(
        model.summary().to_string(float_format=lambda value: f"{round(value, 6):.4g}"), *table.notes, sep="\n"
    )
    _report(forecast, observed[rows], held_out=bool(args.lag or args.model))
    print(f"Wrote forecasts for {len(rows):,} of {len(members):,} rows to {args.out}")


def _report(forecast: Any, observed: Any, *, held_out: bool) -> None:
    import numpy as np

    if not held_out:
        print("For scores on rows that the fit has not seen, add --window and --lag.")
    elif (seen := ~np.isnan(observed)).any():
        inside = np.abs(forecast.cdf(observed) - 0.5)[seen] < 0.45
        score = forecast.crps(observed)[seen].mean()
        print(f"CRPS {score:.4g} on {seen.sum():,} observed rows; the 90% intervals hold {inside.mean():.1%}")
