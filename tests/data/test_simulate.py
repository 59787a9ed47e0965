import numpy as np
import pytest
import xarray as xr

from tfstvae.data.schema import Schema
from tfstvae.data.simulate import simulate_city


@pytest.mark.parametrize(("sites", "days"), [(1, 1), (7, 3), (40, 14)])
def test_shape_and_labels(sites, days):
    city = simulate_city(sites=sites, days=days, seed=1)
    assert city.shape == (24 * days, sites, 1) and Schema.of(city).step == "3600s"
    assert city.indexes["time"][-1].hour == 17 and city.simulated
    assert city.isnull().any() and city[-1].notnull().all() and city.min() > 0
    xr.testing.assert_identical(city, simulate_city(sites=sites, days=days, seed=1))
    assert not city.equals(simulate_city(sites=sites, days=days, seed=2))


def test_districts_that_peak_in_the_evening_may_or_may_not_exceed_capacity():
    city = simulate_city(days=700)
    times = city.indexes["time"]
    evenings = city[(times.day_of_week == 4) & (times.hour >= 18), :, 0].groupby("district").sum("site")
    peaks = evenings.transpose("time", "district").values.reshape(100, 6, -1).max(1)
    chance = (peaks > city["capacity"].groupby("district").sum().values).mean(0)
    assert ((chance > 0.1) & (chance < 0.7)).sum() == 4
    assert (chance < 0.01).sum() == 2  # Offices peak by day.


def test_offices_empty_at_weekends_and_shocks_are_shared():
    city = simulate_city(days=140)[..., 0]
    weekend = city.indexes["time"].day_of_week >= 5
    ratio = (city[weekend].mean("time") / city[~weekend].mean("time")).groupby("district").mean()
    assert ratio.sel(district="Business Park") < 0.8 < 1 < ratio.sel(district="Riverside")
    weeks = np.log(city.values).reshape(20, 168, -1)
    surprise = np.nan_to_num(weeks - np.nanmean(weeks, 0)).reshape(len(city), -1)
    near, far = np.corrcoef(surprise.T)[0, [1, -1]]
    assert near > far > 0.1


def test_bad_sizes():
    with pytest.raises(ValueError, match="days must be"):
        simulate_city(days=0)
