import hashlib
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import h5py
import numpy as np
import pandas as pd
import pooch
import pytest

from tfstvae.data import datasets
from tfstvae.data.schema import Schema


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """A folder on a loopback server that stands in for the download host, in every test here."""
    (folder := tmp_path / "served").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(datasets, "GITHUB", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


@pytest.mark.parametrize(("name", "first"), [("bikenyc", 1), ("taxinyc", 0)])
def test_flows_match_a_plain_reading(data_folder, name, first):
    data = datasets.load(name)
    with h5py.File(data_folder / datasets.DATA_SETS[name].files[0].path) as file:
        flows, dates = file["data"][:], file["date"][:].astype(str)
    expected = np.full(data.shape, np.nan)
    for date, frame in zip(dates, flows, strict=True):
        row = 24 * (pd.Timestamp(date[:8]) - data.indexes["time"][0]).days + int(date[8:]) - first
        expected[row] = np.nan_to_num(expected[row]) + frame.transpose(1, 2, 0)
    np.testing.assert_array_equal(data, expected)


@pytest.mark.parametrize(
    ("name", "step", "plain"),
    [
        ("melbourne", 3600, lambda path: pd.read_csv(path, index_col=0)),
        ("nanjing", 3600, np.load),
        ("los_loop", 300, partial(np.loadtxt, delimiter=",", skiprows=1)),
        ("milan", 600, partial(np.loadtxt, delimiter=",")),
    ],
)
def test_tables_match_a_plain_reading(data_folder, name, step, plain):
    data = datasets.load(name)
    np.testing.assert_array_equal(data[..., 0], plain(data_folder / datasets.DATA_SETS[name].files[0].path))
    assert Schema.of(data).step_seconds == step and data.credit and data.licence


def test_melbourne_with_its_zone_loses_nothing(data_folder):
    plain, zoned = datasets.load("melbourne"), datasets.load("melbourne", timezone="Australia/Melbourne")
    np.testing.assert_array_equal(zoned.sum("time"), plain.sum("time"))
    np.testing.assert_array_equal(zoned[-1], plain[-1])
    assert zoned["latitude"][0] == -37.81349441


def test_mnist(data_folder):
    digits = datasets.load("mnist")
    expected = np.load(data_folder / "mnist/binarized_mnist.npz")["test_data"]
    np.testing.assert_array_equal(digits[digits["split"] == "test"].values.reshape(-1, 784), expected)


def test_checksums_are_those_of_the_real_files(data_folder):
    for file in (file for known in datasets.DATA_SETS.values() for file in known.files if file.address):
        assert pooch.file_hash(data_folder / file.path) == file.sha256


def test_taxibj_joins_its_four_periods(tmp_path, monkeypatch):
    monkeypatch.setenv("TFSTVAE_DATA", str(tmp_path))
    (tmp_path / "taxibj").mkdir()
    for year in range(13, 17):
        stamps = pd.date_range(f"20{year}-03-01", periods=48 * 30, freq="30min")
        with h5py.File(tmp_path / f"taxibj/BJ{year}_M32x32_T30_InOut.h5", "w") as file:
            file["date"] = [f"{stamp:%Y%m%d}{n % 48 + 1:02d}".encode() for n, stamp in enumerate(stamps)]
            file["data"] = np.full((len(stamps), 2, 1, 1), year)
    data = datasets.load("taxibj")
    assert data.sel(time="2015-03-30 23:30", variable="out").item() == 15 and data.count() == 4 * 2 * 48 * 30


@pytest.mark.parametrize("address", ["cells.csv", "all.zip"])
def test_downloads_are_checked_and_kept(served, monkeypatch, address):
    def publish(content):
        (served / "cells.csv").write_bytes(content)
        with zipfile.ZipFile(served / "all.zip", "w") as archive:
            archive.writestr("inner/cells.csv", content)

    content = b"1.5,2\n3,4\n"
    file = datasets.File("milan/cells.csv", address, hashlib.sha256(content).hexdigest())
    monkeypatch.setitem(datasets.DATA_SETS, "milan", replace(datasets.DATA_SETS["milan"], files=(file,)))
    monkeypatch.delenv("TFSTVAE_DATA", raising=False)
    with pytest.raises(ValueError, match=r"download failed \(404.*Get it from.*milan/cells\.csv"):
        datasets.load("milan")
    publish(b"9.5,9\n9,9\n")
    with pytest.raises(ValueError, match="SHA256"):
        datasets.load("milan")
    publish(content)
    assert datasets.load("milan").sum() == 10.5
    (served / address).unlink()
    assert datasets.load("milan").sum() == 10.5


def test_what_cannot_be_loaded_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("TFSTVAE_DATA", str(tmp_path))
    with pytest.raises(ValueError, match=r"Put it at .*taxibj/BJ13"):
        datasets.load("taxibj")
    with pytest.raises(ValueError, match="known ones are bikenyc"):
        datasets.load("paris")
