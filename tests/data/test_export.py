import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfstvae.data.export import escape, unescape, write_table
from tfstvae.data.read import read

IDS = [
    "=1+1",
    "@SUM(A1)",
    "-2",
    "+A",
    "007",
    "1E5",
    "3-4",
    "12",
    "'=x",
    "'s-Gravenhage",
    "#N/A",
    "a\r=b",
    "Süd",
]


@pytest.fixture(params=["wide", "long"])
def frame(request):
    times = pd.date_range("2024-10-27", periods=5, freq="h", tz="Europe/Berlin", name="time")
    wide = pd.DataFrame(np.arange(5.0 * len(IDS)).reshape(5, -1) - 3, times, pd.Index(IDS, name="site"))
    return wide if request.param == "wide" else wide.stack().to_frame("load")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "xlsx", "parquet"])
def test_ids_come_back_the_same(tmp_path, frame, suffix):
    write_table(frame, tmp_path / f"out.{suffix}")
    data = read(tmp_path / f"out.{suffix}", timezone="Europe/Berlin")
    # XML, and so Excel, knows one kind of line end.
    assert [site.replace("\n", "\r") for site in data.indexes["site"]] == IDS
    assert data.values.ravel().tolist() == frame.values.ravel().tolist()


def test_a_spreadsheet_finds_no_formula(tmp_path, frame):
    write_table(frame, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {"'=1+1", "'@SUM(A1)", "'-2", "'007", "'1E5", "'3-4", "12", "-3.0"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]
    write_table(frame, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert {cell.data_type for row in sheet for cell in row if cell.value in IDS} == {"s"}


@given(st.text("'=-0.1e a"))
def test_escaping_is_reversible(text):
    assert unescape(escape(text)) == text


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(ValueError, match="control characters"):
        write_table(pd.DataFrame({"site": ["a\x01"]}), path)
    with pytest.raises(ValueError, match=r"must end in \.csv"):
        write_table(pd.DataFrame({"site": ["a"]}), tmp_path / "out.doc")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
