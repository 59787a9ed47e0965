"""`tfstvae backtest`: compare models on the end of a file."""

import argparse
from pathlib import Path

from tfstvae import zoo
from tfstvae.cli import inputs, options

COMPARED = [zoo.DEFAULT, "elastic_net", "historical_average", "seasonal_naive"]
SHOWN = ["crps", "mae", "rmse", "cover90", "total_crps", "total_cover90", "brier"]
FILES = ("report.html", "scores.csv", "by_step.csv", "by_site.csv")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_data_arguments(parser)
    parser.add_argument(
        "--models",
        "--model",
        nargs="+",
        action="extend",
        metavar="MODEL",
        help=f"names, saved files, presets or `all` (default: {' '.join(COMPARED)})",
    )
    parser.add_argument(
        "--test", help="the span at the end, in steps or such as 28D (default: a fifth, to 28D)"
    )
    parser.add_argument("--horizon", default="10", help="steps, or a duration such as 6h (default: 10)")
    parser.add_argument("--stride", help="steps between forecasts (default: about the horizon)")
    parser.add_argument("--samples", type=options.count, default=200, help="paths (default: 200)")
    parser.add_argument("--refit", type=options.count, default=0, metavar="N", help="refit every N forecasts")
    options.add_threshold_argument(parser)
    parser.add_argument("--out", help=f"a folder for {', '.join(FILES)}; or one .html or table file")
    inputs.add_covariate_arguments(parser)
    options.add_model_arguments(parser)


def _names(given: list[str]) -> list[str]:
    parts = [part for text in given for part in ([text] if Path(text).is_file() else text.split(","))]
    names = [name for part in parts if part for name in (zoo.MODELS if part == "all" else [part])]
    return list(dict.fromkeys(names))


def _outputs(out: str | None) -> dict[str, Path]:
    from tfstvae.data.export import SUFFIXES

    if out is None:
        return {}
    if out.lower().endswith((".html", *SUFFIXES)):
        return {"report.html" if out.lower().endswith(".html") else "scores.csv": Path(out)}
    return {name: Path(out, name) for name in FILES}


def run(args: argparse.Namespace) -> None:
    from tfstvae.data.export import write_table
    from tfstvae.evaluation.backtest import backtest

    outputs = _outputs(args.out)
    for path in outputs.values():
        options.check_output(path, args)
    names = _names(args.models or COMPARED)
    saved = [
        name for name in names if name not in zoo.MODELS and (Path(name).suffix or name in zoo.presets())
    ]
    fitted = {name: zoo.load(name) for name in saved}
    for model in fitted.values():
        options.adopt_zone(args, model)
    data, covariates = inputs.read_data(args), inputs.read_covariates(args)
    result = backtest(
        options.create_models([name for name in names if name not in saved], args) | fitted,
        data,
        test=args.test,
        horizon=args.horizon,
        stride=args.stride,
        samples=args.samples,
        seed=args.seed,
        refit=args.refit,
        covariates=covariates,
        threshold=args.threshold,
        fit_options=options.fit_options(args),
        verbose=int(not args.quiet),
    )
    print(result[SHOWN].rename_axis(None).to_string(float_format="{:.5g}".format))
    print(result.summary())
    tables = {"scores.csv": lambda: result, "by_step.csv": result.by_step, "by_site.csv": result.by_site}
    for name, path in outputs.items():
        if name in tables:
            write_table(tables[name](), path)
        else:
            result.report(path, f"Backtest of {Path(args.data).name}")
        print(f"Wrote {path}")
