"""`tfstvae search`: choose a model's settings by cross-validation."""

import argparse
import os

from tfstvae.cli import inputs, options

_SEARCH = ("space", "oracle", "trials", "budget", "epochs", "seed")
_SCORING = ("folds", "validation", "test", "horizon", "stride", "samples", "score")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_data_arguments(parser)
    parser.add_argument(
        "--out", metavar="FOLDER", help="where the search is kept; the same command resumes it"
    )
    parser.add_argument("--space", help="a TOML file, or default, thesis, baselines or slides")
    parser.add_argument(
        "--model",
        "--models",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="in place of the space's models",
    )
    parser.add_argument("--oracle", help="bayesian (the default), random, hyperband or grid")
    parser.add_argument("--trials", type=options.count, help="default: 20")
    parser.add_argument("--budget", metavar="TIME", help="time for the trials, such as 30min")
    scoring = parser.add_argument_group("scoring a trial")
    scoring.add_argument("--folds", type=options.count, help="default: 3")
    scoring.add_argument("--validation", metavar="SPAN", help="each fold's span, in steps or such as 7D")
    scoring.add_argument("--test", metavar="SPAN", help="a span at the end, scored once after the choice")
    scoring.add_argument("--horizon", help="steps, or a duration such as 6h (default: 10)")
    scoring.add_argument("--stride", help="steps between forecasts (default: about the horizon)")
    scoring.add_argument("--samples", type=options.count, help="paths (default: 200)")
    scoring.add_argument("--score", help="a score of the backtest, such as mae or energy (default: crps)")
    spread = parser.add_argument_group("several GPUs or machines")
    spread.add_argument(
        "--workers", type=int, default=1, metavar="N", help="trials side by side on this machine"
    )
    role = spread.add_mutually_exclusive_group()
    role.add_argument(
        "--listen", metavar="[HOST:]PORT", help="be the chief; on loopback unless HOST is given"
    )
    role.add_argument("--join", metavar="[HOST:]PORT", help="work for that chief, on the same DATA")
    inputs.add_covariate_arguments(parser)
    options.add_model_arguments(parser)


def _role(args: argparse.Namespace) -> tuple[str | None, str | None]:
    """The address to listen at or the one to join, from the options or else from Keras Tuner's variables."""
    host, port, name = (
        os.environ.get(f"KERASTUNER_{key}", "") for key in ("ORACLE_IP", "ORACLE_PORT", "TUNER_ID")
    )
    if args.listen or args.join or not (host or port):
        return args.listen, args.join
    if not port or not name:
        raise ValueError("Set KERASTUNER_ORACLE_PORT and KERASTUNER_TUNER_ID too, or use --listen or --join.")
    return (f"{host}:{port}", None) if "chief" in name else (None, f"{host}:{port}")


def run(args: argparse.Namespace) -> None:
    from tfstvae.tuning.search import join, search

    listen, chief = _role(args)
    if not chief and not args.out:
        raise ValueError("Name the search's folder with --out.")
    data = inputs.read_data(args)
    shared = {
        "covariates": inputs.read_covariates(args),
        "workers": args.workers,
        "verbose": int(not args.quiet),
    }
    if chief:
        print(f"The search is over. {join(data, chief, **shared)} trials ran here.")
        return
    given = {name: value for name in (*_SEARCH, *_SCORING) if (value := getattr(args, name)) is not None}
    settings = dict([("holidays", args.holidays)] * (args.holidays is not None) + args.set)
    result = search(data, args.out, model=args.model, settings=settings, listen=listen, **given, **shared)
    print(result.summary())
    print(f"Wrote {args.out}: best.keras, best.json, trials.csv and search.png")
