"""Time and memory of `tv.read` on a simulated long CSV, beside `pandas.read_csv` plus `pivot`.

    python benchmarks/reading.py [--rows 1000000 10000000] [--sites 1000]

Every reading runs in a new process, and its imports are not timed. The best of `--repeats` counts.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from tfstvae.data.read import read


def write(path: Path, rows: int, sites: int) -> None:
    stamps = pa.array(pd.date_range("2020-01-01", periods=rows // sites, freq="15min").astype(str).tolist())
    ids = pa.array([f"cell{number:05d}" for number in range(sites)])
    when, where = np.divmod(np.arange(len(stamps) * sites), sites)
    traffic = np.random.default_rng(0).gamma(2, 50, len(when)).round(2)
    table = pa.table({"time": stamps.take(when), "site": ids.take(where), "traffic": traffic})
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def with_pandas(path: Path) -> pd.DataFrame:
    return pd.read_csv(path).pivot(index="time", columns="site", values="traffic")


def measure(reader: Callable[[Path], Any], path: Path) -> tuple[float, float, float, float]:
    """Wall seconds, CPU seconds, the growth of the peak memory in MB (on Linux), and a checksum."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    wall, cpu = time.perf_counter(), time.process_time()
    result = reader(path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    return wall, cpu, grown, float(np.asarray(result)[:, ::2].sum())


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--sites", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print("| Rows | Reader | Wall, s | CPU, s | Memory, MB |\n|---|---|---|---|---|")
    for rows in args.rows:
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(write, path := Path(folder, "long.csv"), rows, args.sites)
            theirs, ours = (
                np.min([in_new_process(measure, reader, path) for _ in range(args.repeats)], axis=0)
                for reader in (with_pandas, read)
            )
        if not np.isclose(ours[3], theirs[3], rtol=1e-9):
            raise SystemExit("The two readings differ.")
        for name, figures in (("pandas", theirs), ("tv.read", ours), ("ratio", ours / theirs)):
            print(f"| {rows:,} | {name} | {figures[0]:.2f} | {figures[1]:.2f} | {figures[2]:.4g} |")


if __name__ == "__main__":
    main()
