import argparse
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from tfstvae.cli import inputs
from tfstvae.cli.main import main
from tfstvae.data.read import read
from tfstvae.data.summary import describe, draw


@pytest.fixture
def messy(tmp_path):
    times = pd.date_range("2024-01-13", periods=100, freq="h", name="time")
    names = ["fine", "late", "dead", "flat", "spiky", "coded", r"$\bad{$"]
    frame = pd.DataFrame(np.random.default_rng(0).uniform(10, 20, (100, 7)), times, names)
    frame["dead"], frame["flat"], frame["note"] = np.nan, 3, "ok"
    frame.iloc[:30, 1], frame.iloc[50, 4], frame.iloc[[3, 4], 5] = np.nan, 15000, -999
    frame.drop(times[70]).to_csv(tmp_path / "messy.csv")
    return tmp_path / "messy.csv"


def test_inspect_says_what_it_found_and_draws_it(messy, tmp_path, capsys):
    assert main(["inspect", str(messy), "--timezone", "Asia/Tokyo", "--out", str(tmp_path / "a.png")]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    for expected in (
        "Layout wide",
        "Sites 7: 'fine'",
        "2024-01-13 00:00:00+09:00 to 2024-01-17 03:00:00+09:00, 100 steps",
        "Step 1h Zone Asia/Tokyo",
        "Gaps 136 values",
        "never observed: 'dead'",
        "constant: 'flat'",
        "starts late: 'late'",
        "15000 at 2024-01-15 02:00:00+09:00, 'spiky'",
        "pass --missing -999",
        "columns not read: 'note'",
    ):
        assert expected in printed
    assert imread(tmp_path / "a.png").std() > 0.1


@pytest.mark.parametrize("array", [np.full((1, 1), np.nan), np.ones((3, 40, 30, 2))])
def test_extreme_shapes(tmp_path, array):
    data = read(array, start="2024-01-01", step="1D")
    assert ("never observed" in describe(data)) == np.isnan(array).all()
    draw(data, tmp_path / "a.svg")
    assert (tmp_path / "a.svg").stat().st_size


def test_refusals_name_options_as_the_shell_spells_them(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("date,a\n01/02/2024,1\n02/02/2024,2\n")
    assert main(["inspect", str(tmp_path / "a.csv")]) == 1
    assert capsys.readouterr().err.endswith("pass --dayfirst or --no-dayfirst.\n")
    assert main(["inspect", str(tmp_path / "a.csv"), "--no-dayfirst"]) == 0
    assert "2024-01-02 00:00:00 to 2024-02-02" in capsys.readouterr().out


def test_covariates_share_the_datas_clock(messy):
    parser = argparse.ArgumentParser()
    inputs.add_data_arguments(parser)
    inputs.add_covariate_arguments(parser)
    assert inputs.read_covariates(parser.parse_args([str(messy)])) is None
    args = parser.parse_args([str(messy), "--covariates", str(messy), "--timezone", "Asia/Tokyo"])
    covariates = inputs.read_covariates(args)
    assert covariates.dims == ("time", "variable")
    assert covariates.indexes["time"].equals(inputs.read_data(args).indexes["time"])


def test_inspect_loads_no_heavy_library(messy):
    code = (
        f"import sys; from tfstvae.cli.main import main; assert main(['inspect', {str(messy)!r}]) == 0;"
        "assert not {'tensorflow', 'keras', 'matplotlib', 'h5py', 'openpyxl', 'pooch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
