"""What holds for every average of a table of members."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

from tfstvae import bma

KINDS = {
    "gaussian": bma.GaussianBMA,
    "spreads": lambda: bma.GaussianBMA(spread="member"),
    "spacetime": lambda: bma.SpaceTimeBMA(space_knots=3, time_knots=3),
    "deep": lambda: bma.DeepBMA(hidden=(4,), epochs=2),
}


@pytest.fixture(params=KINDS)
def model(request):
    return KINDS[request.param]()


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    observed = pd.Series(random.normal(280, 5, 120))
    members = pd.DataFrame({name: random.normal(observed, 1) for name in "ab"})
    places = pd.DataFrame({"latitude": np.tile(random.random(6), 20), "longitude": np.tile(range(6), 20)})
    times = pd.date_range("2024-03-20", periods=20, tz="Europe/Istanbul").repeat(6)
    return members, observed, {"places": places, "times": times}


TROUBLES = {
    "constant member": lambda m, y: (m.assign(c=0.1), y),
    "only constants": lambda m, y: (m * 0 + 3, y),
    "duplicate": lambda m, y: (m.assign(c=m.a), y),
    "perfect member": lambda m, y: (m.assign(c=y), y),
    "constant observations": lambda m, y: (m, y * 0),
    "far observation": lambda m, y: (m, y.mask(y.index == 110, 1e12)),
    "gaps": lambda m, y: (m.assign(a=m.a.mask(m.index % 3 == 0)), y.mask(y.index % 7 == 0)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("trouble", TROUBLES)
def test_degenerate_tables_give_finite_answers(model, table, trouble):
    members, observed = TROUBLES[trouble](*table[:2])
    forecast = model.fit(members, observed, **table[2]).predict(members, **table[2])
    assert model.weights.sum(skipna=False) == pytest.approx(1)
    for values in (forecast.quantile([0.05, 0.95]), forecast.crps(observed.fillna(0)), forecast.sample(3)):
        assert np.isfinite(values).all()
    if trouble == "perfect member":
        assert model.weights["c"] > 0.99


def test_a_member_that_is_always_missing_changes_nothing(model, table):
    members, observed, where = table
    expected = model.fit(members, observed, **where).predict(members, **where)
    wider = members.assign(gone=np.nan)[["gone", "a", "b"]]
    forecast = model.fit(wider, observed, **where).predict(wider.fillna(0), **where)
    assert model.weights["gone"] == 0
    np.testing.assert_allclose(forecast.quantile(0.9), expected.quantile(0.9))
    np.testing.assert_allclose(forecast.sample(400).mean(0), expected.mean(), atol=0.4)


def test_units_do_not_matter(model, table):
    members, observed, where = table
    expected = model.fit(members, observed, **where).predict(members, **where).quantile(0.9)
    scaled = model.fit(members * 1e9, observed * 1e-9, **where).predict(members * 1e9, **where)
    np.testing.assert_allclose(scaled.quantile(0.9) * 1e9, expected, atol=0.01)


def test_a_saved_average_forecasts_the_same_with_columns_in_any_order(model, table, tmp_path):
    members, observed, where = table
    expected = model.fit(members, observed, **where).predict(members, **where).sample(5)
    model.save(tmp_path / "average.bma")
    loaded = bma.load(tmp_path / "average.bma")
    turned = where | {"places": where["places"].iloc[:, ::-1]}
    np.testing.assert_array_equal(loaded.predict(members[["b", "a"]], **turned).sample(5), expected)
    assert loaded.settings() == model.settings()
    with zipfile.ZipFile(tmp_path / "average.bma") as archive:
        assert json.loads(archive.read("tfstvae.json"))["format"] == 1


def test_bad_tables_are_refused_and_leave_the_fit_in_place(model, table):
    members, observed, where = table
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(members, **where)
    weights = model.fit(members, observed, **where).weights
    for bad, truth, message in [
        (members, observed.where(observed.index < 3), "Too few rows"),
        (members, observed * np.nan, "Too few rows"),
        (members, observed[:-1], "120 rows and the observations 119"),
        (members, observed[::-1], "indexes differ"),
        (members.assign(c="high"), observed, "Column 'c'"),
        (members.assign(c=np.inf), observed, "Mark missing values"),
        (members[["a", "a"]], observed, "repeat"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(bad, truth, **where)
    pd.testing.assert_series_equal(model.weights, weights)
    with pytest.raises(ValueError, match="lack the fitted columns 'b'"):
        model.predict(members[["a"]], **where)


def test_deep_bma_learns_a_curve_that_a_line_cannot_and_is_calibrated():
    random = np.random.default_rng(0)
    member, place = random.uniform(-2, 2, (2, 3000, 1))
    observed = (member**2 + np.abs(place))[:, 0] + random.normal(0, 0.3, 3000)
    model = bma.DeepBMA().fit(member[:2000], observed[:2000], places=place[:2000])
    forecast = model.predict(member[2000:], places=place[2000:])
    assert forecast.crps(observed[2000:]).mean() < 1.15 * 0.3 / np.sqrt(np.pi)
    assert np.mean(np.abs(forecast.cdf(observed[2000:]) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.04)


def test_deep_bma_takes_its_spread_from_the_latest_rows():
    random = np.random.default_rng(0)
    member, times = random.normal(0, 5, 1000), random.permutation(1000)
    observed = random.normal(member, np.where(times < 800, 0.2, 2))
    assert bma.DeepBMA(epochs=3).fit(member, observed, times=times).summary().sd[0] == pytest.approx(
        2, rel=0.15
    )


def test_averaging_does_not_load_tensorflow():
    code = "import sys, tfstvae.bma; sys.exit(bool({'tensorflow', 'keras', 'sklearn'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
