"""`tfstvae forecast`: forecast the steps after a file's last row."""

import argparse
import sys
import warnings

from tfstvae.cli import inputs, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a saved model, or the name of a trained preset")
    inputs.add_data_arguments(parser)
    inputs.add_covariate_arguments(parser)
    parser.add_argument("--horizon", default="10", help="steps, or a duration such as 6h (default: 10)")
    parser.add_argument("--samples", type=options.count, default=200, help="paths (default: 200)")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same paths")
    answer = parser.add_argument_group("the question")
    answer.add_argument(
        "--sum",
        action="append",
        default=[],
        metavar="OVER",
        help="site, time or a column of --sites; may be repeated",
    )
    answer.add_argument("--peak", action="store_true", help="each path's highest step, after any --sum")
    options.add_threshold_argument(answer)
    answer.add_argument("--quantiles", type=float, nargs="+", default=[0.05, 0.5, 0.95], metavar="LEVEL")
    output = parser.add_argument_group("output")
    output.add_argument("--out", metavar="TABLE", help="CSV, Excel or Parquet (default: print the table)")
    output.add_argument("--paths", metavar="TABLE", help="also write every path, a row for each value")
    output.add_argument("--plot", metavar="IMAGE", help="also draw fan charts")
    output.add_argument("--map", metavar="IMAGE", help="also draw a map")


def run(args: argparse.Namespace) -> None:
    from tfstvae import zoo
    from tfstvae.data.export import check_table_path, write_table
    from tfstvae.evaluation.plan import steps_in

    for path in filter(None, (args.out, args.paths)):
        check_table_path(path)
    for path in filter(None, (args.out, args.paths, args.plot, args.map)):
        options.check_output(path, args)
    model = zoo.load(args.model)
    options.adopt_zone(args, model)
    horizon = steps_in("horizon", args.horizon, model.fitted_schema())
    data, covariates = inputs.read_data(args), inputs.read_covariates(args)
    forecast = model.forecast(data, horizon, args.samples, args.seed, covariates=covariates)
    with warnings.catch_warnings(record=True) as notes:
        for over in args.sum:
            forecast = forecast.sum(over)
    for note in notes:
        print(note.message, file=sys.stderr)
    threshold = args.threshold
    if threshold is None and "capacity" in forecast.samples.coords:
        threshold = "capacity"
    answer = forecast.max("time") if args.peak else forecast
    table = answer.to_dataframe(args.quantiles, threshold)
    if args.plot:
        forecast.plot(args.plot, threshold=threshold)
    if args.map:
        forecast.map(args.map, threshold=threshold)
    if args.paths:
        paths = answer.samples.reset_coords(drop=True).to_series().rename("value")
        write_table(paths.to_frame(), args.paths)
    if args.out:
        write_table(table, args.out)
        print(f"Wrote {len(table):,} rows to {args.out}")
    else:
        print(table.to_string(index=False, max_rows=60, float_format="{:.5g}".format))
        if len(table) > 60:
            print(f"{len(table):,} rows in all: write them with --out.")
