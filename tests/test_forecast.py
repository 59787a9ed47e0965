import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import dates
from matplotlib import pyplot as plt

from tfstvae.forecast import Forecast, quantiles_of

SITES = ["007", "07", "$a^$", "d"]
TIMES = pd.date_range("2024-04-05 14:00", periods=54, freq="h", tz="Australia/Melbourne", name="time")


def city(unknown=()):
    values = np.random.default_rng(0).gamma(4, 2, (50, 54, 4, 1)).astype("float32")
    values[:, :, list(unknown)] = np.nan
    coords = {
        "time": TIMES,
        "site": SITES,
        "variable": ["load"],
        "district": ("site", ["N", "S", "N", "S"]),
        "capacity": ("site", [8.0, 9.0, 10.0, 11.0]),
        "height": ("site", [1.0, 2.0, 3.0, 4.0]),
        "latitude": ("site", [0.0, 1.0, 2.0, 3.0]),
        "longitude": ("site", [0.0, 2.0, 1.0, 3.0]),
    }
    array = xr.DataArray(values, coords, ("sample", "time", "site", "variable"))
    return Forecast(array[:, 48:], array[0, :48])


def grid():
    values = np.random.default_rng(0).normal(size=(20, 3, 2, 4, 2))
    return Forecast(xr.DataArray(values, {"time": TIMES[:3]}, ("sample", "time", "y", "x", "variable")))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@given(st.integers(1, 30), st.lists(st.floats(0, 1), min_size=1, max_size=4))
def test_quantiles_are_numpys(count, levels):
    samples = np.random.default_rng(count).normal(size=(count, 3, 2))
    samples[0, 0, 0] = np.nan
    before = samples.copy()
    np.testing.assert_allclose(quantiles_of(samples, levels), np.quantile(samples, levels, 0), atol=1e-12)
    np.testing.assert_array_equal(samples, before)


def test_answers_keep_labels_and_zone():
    forecast = city()
    assert forecast.quantile([0.1, 0.9]).dims == ("quantile", "time", "site", "variable")
    assert forecast.mean().indexes["time"].equals(TIMES[48:])
    np.testing.assert_allclose(forecast.median(), np.median(forecast.samples, 0), rtol=1e-6)
    with pytest.raises(ValueError, match="between 0 and 1"):
        forecast.quantile(95)


@pytest.mark.parametrize(
    "threshold",
    [
        "capacity",
        [8, 9, 10, 11],
        np.array([[8], [9], [10], [11]]),
        {"d": 11, "07": 9, "007": 8, "$a^$": 10, "spare": 0},
        pd.Series([11, 10, 9, 8], SITES[::-1]),
        xr.DataArray([11, 10, 9, 8], {"site": SITES[::-1]}),
        pd.DataFrame({"load": [11, 10, 9, 8]}, SITES[::-1]).rename_axis(index="site", columns="variable"),
    ],
)
def test_every_form_of_threshold_agrees(threshold):
    forecast = city()
    expected = (forecast.samples.values > np.array([8, 9, 10, 11])[:, None]).mean(0)
    np.testing.assert_allclose(forecast.exceedance(threshold), expected)


def test_thresholds_follow_a_selection_and_time():
    forecast = city()
    np.testing.assert_array_equal(
        forecast.sel(site="07").exceedance({"07": 9, "d": 0}), forecast.exceedance(9).sel(site="07")
    )
    by_time = pd.Series([0, 0, 0, 1e9, 1e9, 1e9], TIMES[48:].tz_convert("UTC"))
    assert forecast.exceedance(by_time).values[:, 0, 0].tolist() == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("threshold", "message"),
    [({"007": 1}, "lacks site '07'"), ([1, 2], "shape"), ("cap", "no 'cap'"), ("district", "numbers")],
)
def test_bad_thresholds_are_named(threshold, message):
    with pytest.raises(ValueError, match=message):
        city().exceedance(threshold)


def test_totals_add_paths_history_and_capacity():
    forecast = city()
    paths = forecast.samples.values
    districts = forecast.sum("district")
    assert districts.samples.dims == ("sample", "time", "district", "variable")
    np.testing.assert_allclose(districts.samples[:, :, 1], paths[:, :, 1] + paths[:, :, 3])
    np.testing.assert_allclose(districts.history[:, 0], forecast.history[:, [0, 2]].sum("site"))
    assert districts.samples.capacity.values.tolist() == [18, 20]
    assert "height" not in districts.samples.coords
    for total in (forecast.sum("site"), districts.sum("district"), districts.sum("site")):
        np.testing.assert_allclose(total.exceedance("capacity"), (paths.sum(2) > 38).mean(0))
    for mapping in ({"N": ["007", "$a^$"], "S": ("07", "d")}, dict(zip(SITES, "NSNS", strict=True))):
        np.testing.assert_array_equal(forecast.sum(mapping).samples, districts.samples)
    with pytest.raises(ValueError, match="unknown sites: '7'"):
        forecast.sum({"N": ["7"]})
    with pytest.raises(ValueError, match="no 'borough'"):
        forecast.sum("borough")


def test_capacity_survives_a_peak_but_not_a_sum_over_time():
    forecast = city()
    tonight = forecast.sel(time=slice("2024-04-07 14:00", "2024-04-07 16:00"), district="N")
    expected = (forecast.samples.values[:, 1:4, [0, 2], 0] > [8, 10]).any(1).mean(0)
    np.testing.assert_allclose(tonight.max("time").exceedance("capacity")[:, 0], expected)
    np.testing.assert_allclose(forecast.sum("time").samples, forecast.samples.values.sum(1), rtol=1e-6)
    with pytest.raises(ValueError, match="sums over time"):
        forecast.sum("time").exceedance("capacity")
    assert "capacity" in forecast.samples.coords
    with pytest.raises(ValueError, match="nothing at time"):
        forecast.sel(time=slice("2030", None))


def test_a_series_without_history_is_never_zero():
    forecast = city(unknown=[0, 1, 3])
    for answer in (forecast.mean(), forecast.median(), forecast.exceedance(0), forecast.sum("time").mean()):
        assert answer.sel(site="007").isnull().all() and answer.sel(site="$a^$").notnull().all()
    with pytest.warns(UserWarning, match="leave out 3 series"):
        districts = forecast.sum("district")
    np.testing.assert_array_equal(districts.exceedance("capacity")[:, 0], forecast.exceedance(10)[:, 2])
    assert districts.mean().sel(district="S").isnull().all()
    assert districts.to_dataframe().left_out[:2].tolist() == [1, 2]
    with pytest.warns(UserWarning):
        assert districts.sum("site").samples.left_out.item() == 3
    assert "without 1 series" in districts.plot().axes[0].get_title("left")


def test_grids_sum_by_dimension_and_by_cell():
    forecast = grid()
    paths = forecast.samples.values
    np.testing.assert_allclose(forecast.sum("site").samples, paths.sum((2, 3)))
    np.testing.assert_allclose(forecast.sum("x").samples, paths.sum(3))
    np.testing.assert_allclose(forecast.sum(["y", "x", "variable"]).samples, paths.sum((2, 3, 4)))
    corner = forecast.sum({"corner": [(0, 0), (1, 3)]}).samples[:, :, 0]
    np.testing.assert_allclose(corner, paths[:, :, 0, 0] + paths[:, :, 1, 3])


def test_the_table_has_a_row_for_each_step_and_series():
    forecast = city()
    table = forecast.to_dataframe(threshold="capacity")
    assert list(table) == ["time", "site", "variable", "mean", "q05", "q50", "q95", "threshold", "p_exceed"]
    row = table.iloc[5]
    assert (row.time, row.site, row.threshold) == (TIMES[49], "07", 9)
    assert row.q95 == pytest.approx(np.quantile(forecast.samples[:, 1, 1], 0.95))
    single = forecast.isel(time=0, site=1, variable=0).to_dataframe()
    assert (single.time[0], single.site[0], len(single)) == (TIMES[48], "07", 1)
    for stamp in ("2024-04-07 14:00", TIMES[49]):
        assert forecast.sel(time=stamp).to_dataframe().time[0] == TIMES[49]


def test_fan_charts_show_local_time_and_ids_as_text(tmp_path):
    figure = city().plot(tmp_path / "fan.png")
    assert (tmp_path / "fan.png").read_bytes().startswith(b"\x89PNG")
    assert figure.axes[2].get_title("left") == "site $a^$, district N"
    ticks = dates.num2date(figure.axes[0].get_xticks(), TIMES.tz)
    assert {tick.hour % 6 for tick in ticks} == {0}


def test_maps_draw_sites_grids_and_unplaced_sites(tmp_path):
    forecast = city(unknown=[1])
    marks = forecast.map(tmp_path / "map.png", threshold="capacity").axes[0].collections[0]
    expected = forecast.max("time").exceedance("capacity").dropna("site")
    np.testing.assert_allclose(marks.get_array(), np.sort(expected.values.ravel()))
    assert grid().map(tmp_path / "grid.png").axes[0].images[0].get_array().shape == (2, 4)
    unplaced = Forecast(forecast.samples.drop_vars("latitude")).map(tmp_path / "bars.png")
    assert len(unplaced.axes[0].patches) == 4
