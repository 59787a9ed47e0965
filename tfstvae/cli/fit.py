"""`tfstvae fit`: fit a model and save it."""

import argparse
import sys

from tfstvae import zoo
from tfstvae.cli import inputs, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_data_arguments(parser)
    parser.add_argument("--model", default=zoo.DEFAULT, metavar="NAME", help="default: %(default)s")
    parser.add_argument("--out", required=True, metavar="MODEL.keras", help="where the model is saved")
    inputs.add_covariate_arguments(parser)
    options.add_model_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from tfstvae.evaluation.backtest import fit_with

    if not args.out.endswith(".keras"):
        raise ValueError(f"A model's file name ends in .keras, got {args.out}.")
    options.check_output(args.out, args)
    data, covariates = inputs.read_data(args), inputs.read_covariates(args)
    model = options.create_models([args.model], args)[args.model]
    verbose = 0 if args.quiet else 1 if sys.stdout.isatty() else 2  # A log gets a line an epoch.
    fit_with(model, data, options.fit_options(args), covariates=covariates, verbose=verbose)
    model.save(args.out)
    print(f"Fitted {args.model} on {len(data):,} rows of {model.schema.series:,} series. Saved {args.out}")
