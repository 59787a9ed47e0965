"""Classify the mid price's next move in the Bitstamp and LOBSTER books.

    TFSTVAE_DATA=FOLDER python benchmarks/orderbook.py [--books bitstamp aapl msft] [--out FOLDER]

Every classifier has its default settings. It learns from the first three quarters of a book, and is scored
on the last quarter as it is, with no balancing.
"""

import argparse
import os
from pathlib import Path

import pandas as pd
import xarray as xr

from tfstvae import orderbook

BOOKS = {
    "bitstamp": (orderbook.read_levels, "bitstamp/book_10.csv.gz"),
    "aapl": (orderbook.read_lobster, "lobster/AAPL_2012-06-21_34200000_57600000_orderbook_1.csv.gz"),
    "msft": (orderbook.read_lobster, "lobster/MSFT_2012-06-21_34200000_37800000_orderbook_50.csv.gz"),
}


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.4f}'.format)}", flush=True)


def report(name: str, book: xr.DataArray, args: argparse.Namespace) -> None:
    train, test = orderbook.split(book)
    parts = {"train": train, "test": test}
    counts = {part: orderbook.moves(events).value_counts(sort=False) for part, events in parts.items()}
    show(f"{name}: moves, in a book of depth {book.sizes['level']}", pd.DataFrame(counts).T)
    try:
        majority = orderbook.MajorityClass().fit(train)
    except ValueError as error:
        print(f"Not scored. {error}")
        return
    fitted = {
        "network": orderbook.DeepClassifier(seed=args.seed).fit(train),
        "elastic net": orderbook.ElasticNetClassifier(seed=args.seed).fit(train),
    }
    everyone = fitted | {"majority class": majority}
    show(
        f"{name}: by class", pd.concat({key: orderbook.by_class(one, test) for key, one in everyone.items()})
    )
    show(f"{name}: depth and selection", orderbook.depth_table(train, test, seed=args.seed))
    curves = orderbook.learning_curves(fitted["network"], train, test)
    show(f"{name}: learning curves, balanced F1", curves["f1_balanced"].unstack(["part", "move"]))
    orderbook.plot_roc(fitted, test, args.out / f"{name}_roc.png")
    orderbook.plot_learning_curves(curves, args.out / f"{name}_learning.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--books", nargs="+", default=list(BOOKS), choices=BOOKS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("out/orderbook"), help="a folder for the plots")
    args = parser.parse_args()
    if not (folder := os.environ.get("TFSTVAE_DATA")):
        parser.error("set TFSTVAE_DATA to the folder that holds bitstamp/ and lobster/")
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.books:
        reader, path = BOOKS[name]
        report(name, reader(Path(folder, path)), args)


if __name__ == "__main__":
    main()
