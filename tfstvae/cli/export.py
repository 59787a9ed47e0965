"""`tfstvae export`: write a model's next version for TF-Serving."""

import argparse
import shlex

from tfstvae.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a saved model, or the name of a trained preset")
    parser.add_argument("--out", required=True, metavar="FOLDER", help="its versions' folder: models/city")
    parser.add_argument("--horizon", default="10", help="steps, or a duration such as 6h (default: 10)")
    parser.add_argument("--samples", type=options.count, default=200, help="paths (default: 200)")
    parser.add_argument("--quantiles", type=float, nargs="+", default=[0.05, 0.5, 0.95], metavar="LEVEL")
    parser.add_argument(
        "--groups", type=options.count, default=32, help="groups in one request for totals (default: 32)"
    )


def run(args: argparse.Namespace) -> None:
    from tfstvae import zoo
    from tfstvae.evaluation.plan import steps_in
    from tfstvae.serving.export import export

    model = zoo.load(args.model)
    horizon = steps_in("horizon", args.horizon, model.fitted_schema())
    version = export(
        model, args.out, horizon=horizon, samples=args.samples, quantiles=args.quantiles, groups=args.groups
    )
    print(f"Wrote {version}. Try it with: tfstvae serve {shlex.quote(args.out)}")
