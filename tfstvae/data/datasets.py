"""Public data sets by name, with their credit and licence."""

import io
import os
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tfstvae.data.read import read

GITHUB = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class File:
    path: str
    """Its place below the data folder."""
    address: str | None = None
    """Its place below `GITHUB`, or that of a zip archive which holds it."""
    sha256: str | None = None


@dataclass(frozen=True)
class DataSet:
    summary: str
    credit: str
    licence: str
    source: str
    """Where to get the files by hand."""
    files: tuple[File, ...]
    reader: Callable[..., xr.DataArray]


def _with_sites(values: Path, sites: Path, **options: Any) -> xr.DataArray:
    return read(values, sites=sites, **options)


def _joined(*parts: Path, **options: Any) -> xr.DataArray:
    return read(xr.concat([read(part) for part in parts], "time"), **options)


def _mnist(path: Path) -> xr.DataArray:
    with np.load(path, allow_pickle=False) as file:
        splits = {name: file[f"{name}_data"].reshape(-1, 28, 28) for name in ("train", "valid", "test")}
    split = np.repeat(list(splits), [len(images) for images in splits.values()])
    return xr.DataArray(
        np.concatenate(list(splits.values())), {"split": ("image", split)}, ("image", "y", "x")
    )


_UNCLEAR = "Unclear: the authors ask for a citation and state no terms."
DATA_SETS = {
    "bikenyc": DataSet(
        "Hourly bike trips that start and end in 16 x 8 cells of New York, April to September 2014",
        "Zhang, Zheng and Qi (AAAI 2017), from Citi Bike trips",
        _UNCLEAR,
        "https://1drv.ms/f/s!Akh6N7xv3uVmhOhGxkRDfGTigqAyZw",
        (
            File(
                "bikenyc/NYC14_M16x8_T60_NewEnd.h5",
                "fanyubupt/TrafficData/641f48762f04218bc8b998c43148e9f9e71e23ea/BikeNYC.zip",
                "4a4ad6aa703b127b133e2b04f6dfe5b79e9da9805bff7c4ca7da5a1bcbbca772",
            ),
        ),
        read,
    ),
    "taxinyc": DataSet(
        "Hourly taxi flows into and out of 16 x 8 cells of New York, 2014 without September",
        "Fiorini, Ciavotta and Maurino (arXiv:2103.00983), from New York taxi trips",
        _UNCLEAR,
        "https://github.com/UNIMIBInside/Smart-Mobility-Prediction, data/TaxiNYC",
        (
            File(
                "taxinyc/NYC14_Taxi_M16x8_T60_InOut.h5",
                "UNIMIBInside/Smart-Mobility-Prediction/HEAD/data/TaxiNYC/NYC14_Taxi_M16x8_T60_InOut.h5",
                "112585137947375db1e0a7733724c0604e3774eaf8c894cdb1abe867c3b22039",
            ),
        ),
        partial(read, duplicates="sum"),  # Some hours are split over two rows.
    ),
    "taxibj": DataSet(
        "Half-hourly taxi flows into and out of 32 x 32 cells of Beijing, four periods of 2013 to 2016",
        "Zhang, Zheng and Qi (AAAI 2017)",
        _UNCLEAR,
        "the authors' data for 'Deep Spatio-Temporal Residual Networks for Citywide Crowd Flows Prediction'",
        tuple(File(f"taxibj/BJ{year}_M32x32_T30_InOut.h5") for year in range(13, 17)),
        _joined,
    ),
    "melbourne": DataSet(
        "Hourly pedestrian counts at 55 sensors, January 2021 to October 2022",
        "City of Melbourne Pedestrian Counting System; selection by UCTB",
        "Believed to be CC BY 4.0: confirm with the publisher.",
        "https://data.melbourne.vic.gov.au or https://github.com/uctb/Urban-Dataset, "
        "as a table of counts and a table of sensors",
        (File("melbourne_pedestrians/counts.csv.gz"), File("melbourne_pedestrians/sensors.csv")),
        _with_sites,
    ),
    "nanjing": DataSet(
        "Hourly mobile traffic in 20 x 28 cells of Nanjing for 21 days; undated, so 2001-01-01 is nominal",
        "FIB Lab, Tsinghua University (CoST)",
        "Unclear: the repository shows an MIT badge and has no licence file.",
        "https://github.com/tsinghua-fib-lab/CoST, dataset/data/CommTraffic",
        (
            File(
                "mobile_nanjing/MobileNJ.npy",
                "tsinghua-fib-lab/CoST/HEAD/dataset/data/CommTraffic/MobileNJ.npy",
                "30518ab3bcee81a3c033dac95e6285efc162050b4effccb327ac1dfabef93a6a",
            ),
        ),
        partial(read, start="2001-01-01", step="1h"),
    ),
    "los_loop": DataSet(
        "Five-minute speeds in mph at 207 road sensors of Los Angeles for a week, taken to start 2012-03-01",
        "Zhao et al. (T-GCN); Li et al. (DCRNN, METR-LA)",
        "Unclear: the code is under MIT and the data has no terms.",
        "https://github.com/lehaifeng/T-GCN, data; https://github.com/liyaguang/DCRNN, data/sensor_graph",
        (
            File(
                "los_loop/los_speed.csv",
                "lehaifeng/T-GCN/HEAD/data/los_speed.csv",
                "7b732d86ae32b2930595becba28aff39dacbfb2197e250fc0332e1744ce2cbf4",
            ),
            File(
                "los_loop/graph_sensor_locations.csv",
                "liyaguang/DCRNN/HEAD/data/sensor_graph/graph_sensor_locations.csv",
                "eb8ea96e07358b45d0e4ba3b89c2673fa20c54af50150249e627389e749ade6f",
            ),
        ),
        partial(_with_sites, start="2012-03-01", step="5min"),
    ),
    "milan": DataSet(
        "Mobile internet activity in 25 cells of Milan, every 10 minutes; inferred to be November 2013",
        "Telecom Italia; Barlacchi et al., Scientific Data 2:150055 (2015), https://doi.org/10.7910/DVN/EGZHFV",
        "ODbL 1.0",
        "https://github.com/suemon-suemon/DGRN-wireless-traffic-forecast, data",
        (
            File(
                "milan/milan_grid_data.csv",
                "suemon-suemon/DGRN-wireless-traffic-forecast/386abc01c3000d7cb7a595a6a22f4d0abbc5a9ca"
                "/data/milan_grid_data.csv",
                "7828f031d3fbd306f4d575318b50312c91e496e09d10c0432ba0f1bcbe33d284",
            ),
        ),
        partial(read, start="2013-11-01", step="10min"),
    ),
    "mnist": DataSet(
        "Binarized digits as (image, y, x), with a `split` coordinate of train, valid and test",
        "Salakhutdinov and Murray (2008); Larochelle and Murray (2011); derived from MNIST",
        "CC BY-SA 3.0",
        "http://www.cs.toronto.edu/~larocheh/public/datasets/binarized_mnist/, "
        "saved by numpy.savez as train_data, valid_data and test_data",
        (File("mnist/binarized_mnist.npz"),),
        _mnist,
    ),
}


def _download(file: File, cache: Path) -> Path:
    import pooch

    def downloader(url: str, target: str, _: Any) -> None:
        fetch = pooch.HTTPDownloader(timeout=30)
        if not url.endswith(".zip"):
            fetch(url, target, None)
            return
        # The checksum is that of the file within the archive.
        fetch(url, buffer := io.BytesIO(), None)
        with zipfile.ZipFile(buffer) as archive:
            members = [member for member in archive.namelist() if Path(member).name == Path(file.path).name]
            Path(target).write_bytes(archive.read(members[0]) if members else b"")

    target = cache / file.path
    pooch.retrieve(f"{GITHUB}/{file.address}", file.sha256, target.name, target.parent, downloader=downloader)
    return target


def _find(name: str, file: File) -> Path:
    import pooch

    folder = os.environ.get("TFSTVAE_DATA")
    if folder and (local := Path(folder, file.path).expanduser()).is_file():
        return local
    cache, why = pooch.os_cache("tfstvae"), "it cannot be downloaded in this form"
    if file.address is not None:
        try:
            return _download(file, cache)
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            why = f"its download failed ({str(error)[:200]})"
    raise ValueError(
        f"The data set {name!r} needs {file.path}, and {why}. Get it from {DATA_SETS[name].source}. "
        f"Put it at {Path(folder or '$TFSTVAE_DATA', file.path)}"
        + ("." if folder else ", and set TFSTVAE_DATA to that folder.")
    )


def names() -> list[str]:
    """The data sets that `load` knows."""
    return list(DATA_SETS)


def load(name: str, *, timezone: str | None = None) -> xr.DataArray:
    """A public data set, with its `summary`, `credit` and `licence` in `attrs`.

    Files are read from the folder that TFSTVAE_DATA names, or else downloaded once and checked. Stamps are
    local and have no zone unless `timezone` gives one.
    """
    if name not in DATA_SETS:
        raise ValueError(f"Unknown data set {name!r}: the known ones are {', '.join(DATA_SETS)}.")
    if name == "mnist" and timezone is not None:
        raise ValueError("mnist has no time, so it takes no timezone.")
    chosen = DATA_SETS[name]
    options = {} if timezone is None else {"timezone": timezone}
    data = chosen.reader(*(_find(name, file) for file in chosen.files), **options)
    return data.assign_attrs(summary=chosen.summary, credit=chosen.credit, licence=chosen.licence)
