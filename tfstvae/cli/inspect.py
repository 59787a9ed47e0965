"""`tfstvae inspect`: say how a data file was understood."""

import argparse

from tfstvae.cli.inputs import add_data_arguments, as_options, read_data


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    parser.add_argument("--out", metavar="PICTURE", help="also draw the data, to a PNG, SVG or PDF file")


def run(args: argparse.Namespace) -> None:
    from tfstvae.data.summary import describe, draw

    data = read_data(args)
    print(as_options(describe(data)))
    if args.out is not None:
        draw(data, args.out)
        print(f"Drew {args.out}")
