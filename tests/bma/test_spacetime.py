import tracemalloc

import numpy as np
import pandas as pd
import pytest

from tfstvae.bma import GaussianBMA, SpaceTimeBMA
from tfstvae.bma.knots import Layout, positions, spread_out
from tfstvae.bma.likelihood import Likelihood, Scaled, Shape
from tfstvae.bma.process import Process

WEIGHTS, SPACE_RANGES, TIME_RANGES = [0.6, 0.3, 0.1], [2.0, 3.0, 4.0], [9.0, 6.0, 12.0]


def kernel(points, times, knots, lattice, space_range, time_range):
    """The (row, knot) matrix, written out in full."""
    space = np.exp(-((points[:, None] - knots) ** 2).sum(-1) / space_range**2)
    time = np.exp(-((times[:, None] - lattice) ** 2) / time_range**2)
    return (space[:, :, None] * time[:, None]).reshape(len(points), -1)


@pytest.fixture(scope="module")
def simulated():
    """Observations follow one member each, once that member's own field is added."""
    random = np.random.default_rng(0)
    sites = random.uniform(0, 10, (170, 2))
    points, times = sites.repeat(44, 0), np.tile(np.arange(44.0), 170)
    right = random.normal(0, 20, (len(times), 1)) + random.normal(0, 1, (len(times), 3))
    observed = random.normal(right[range(len(times)), random.choice(3, len(times), p=WEIGHTS)], 0.3)
    knots, lattice = spread_out(sites[:150], 20), np.arange(-6, 16) * 39 / 7
    fields = [
        kernel(points, times, knots, lattice, *ranges) @ random.normal(size=20 * len(lattice))
        for ranges in zip(SPACE_RANGES, TIME_RANGES, strict=True)
    ]
    members = right - np.transpose(fields)
    seen = (np.arange(len(times)) < 150 * 44) & (times < 40)
    model = SpaceTimeBMA(space_knots=20).fit(
        members[seen], observed[seen], places=points[seen], times=times[seen]
    )
    return model, members, observed, points, times, seen


def test_known_weights_ranges_and_variances_are_recovered(simulated):
    summary = simulated[0].summary()
    np.testing.assert_allclose(summary.weight, WEIGHTS, atol=0.03)
    np.testing.assert_allclose(summary.space_range, SPACE_RANGES, rtol=0.1)
    np.testing.assert_allclose(summary.time_range, TIME_RANGES, rtol=0.15)
    np.testing.assert_allclose(summary.kappa, 1, rtol=0.5)
    np.testing.assert_allclose(summary.slope, 1, atol=0.01)


def test_new_places_and_times_are_forecast_better_than_by_a_line(simulated):
    model, members, observed, points, times, seen = simulated
    line = GaussianBMA().fit(members[seen], observed[seen])
    for new in (~seen & (times < 40), times >= 40):
        forecast = model.predict(members[new], places=points[new], times=times[new])
        assert (
            forecast.crps(observed[new]).mean() < 0.7 * line.predict(members[new]).crps(observed[new]).mean()
        )
        assert np.mean(np.abs(forecast.cdf(observed[new]) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.04)


def test_samples_are_joint_and_the_unknown_is_wider(simulated):
    places = [[5, 5], [5, 5], [5.1, 5], [5, 5], [500, 500]]
    forecast = simulated[0].predict(np.zeros((5, 3)), places=places, times=[20, 500, 501, 900, 20])
    samples = forecast.sample(3000)
    np.testing.assert_allclose(samples.std(0), forecast.std(), rtol=0.06)
    np.testing.assert_allclose(samples.mean(0), forecast.mean(), atol=0.2)
    assert np.corrcoef(samples.T)[1, 2] > 0.8 > 0.2 > abs(np.corrcoef(samples.T)[1, 3])
    assert (forecast.sds[1:] > 2 * forecast.sds[0]).all()


def test_likelihood_and_posterior_equal_those_of_the_full_covariance():
    random = np.random.default_rng(1)
    sites, knots, shape = random.random((8, 2)), random.random((3, 2)), Shape(0.6, 1.5, 0.8, 0.4)
    site_of, times = random.integers(7, size=66), random.uniform(0, 2, 66)
    site_of[-2:], times[-3:] = 7, [4, 1, 30]  # A new site, and times beyond the fitted ones.
    member, target, weights = *random.normal(size=(2, 66)), random.uniform(0.5, 2, 60)
    old, new, line = slice(60), slice(60, None), np.column_stack([np.ones(66), member])

    def dense(shape):
        full = kernel(sites[site_of], times, knots, np.arange(-10, 40), *shape[:2])
        signal = shape.knot_ratio * full @ full.T + shape.site_ratio * (site_of[:, None] == site_of)
        inverse = np.linalg.inv(signal[old, old] + np.diag(1 / weights))
        information = line[old].T @ inverse @ line[old]
        slope = np.linalg.solve(information, line[old].T @ inverse @ target[old])
        errors = target[old] - line[old] @ slope
        squares, gain = errors @ inverse @ errors, signal[new, old] @ inverse
        rest = line[new] - gain @ line[old]
        covariance = signal[new, new] - gain @ signal[old, new] + rest @ np.linalg.solve(information, rest.T)
        deviance = np.linalg.slogdet(information)[1] - np.linalg.slogdet(inverse)[1] + 58 * np.log(squares)
        return deviance, line[new] @ slope + gain @ errors, covariance * squares / 58

    layout = Layout(sites, times[old], site_of[old], np.arange(60))
    likelihood = Likelihood(layout, Scaled(member[old], target[old], weights, np.zeros(5)), knots, 6)
    other = Shape(0.3, 1.0, 2.0, 0.1)
    change = likelihood.deviance(shape) - likelihood.deviance(other)
    assert change == pytest.approx(dense(shape)[0] - dense(other)[0], abs=1e-3)
    process, query = Process.of(likelihood, shape), Layout(sites, times[new], site_of[new], np.arange(6))
    mean, variance = process.moments(query, np.arange(8), member[new])
    np.testing.assert_allclose(mean, dense(shape)[1], atol=2e-3)
    np.testing.assert_allclose(variance, np.diag(dense(shape)[2]), rtol=2e-3)
    draws = process.draws(query, np.arange(8), member[new], 4000, random)
    np.testing.assert_allclose(np.cov(draws.T), dense(shape)[2], rtol=0.08, atol=0.06)


def test_passing_weather_is_not_taken_for_a_trend_and_stays_joint():
    random = np.random.default_rng(0)
    sites, offsets, weather = random.uniform(0, 10, (60, 2)), random.normal(0, 2, 60), random.normal(size=31)
    member = random.normal(0, 10, (31, 60))
    observed = member + offsets + weather[:, None] + random.normal(0, 1, (31, 60))
    model = SpaceTimeBMA(space_knots=5).fit(
        member[:30].ravel(),
        observed[:30].ravel(),
        places=np.tile(sites, (30, 1)),
        times=np.arange(30).repeat(60),
    )
    assert model.summary().time_range[0] == np.inf
    forecast = model.predict(member[30], places=sites.astype("float32"), times=np.full(60, 30))
    assert np.std(forecast.mean() - member[30] - offsets) < 0.35
    assert forecast.sample(500).mean(1).std() == pytest.approx(weather[:30].std(), rel=0.2)


def test_memory_grows_no_faster_than_scattered_rows():
    def peak(rows):
        random = np.random.default_rng(0)
        member, observed, times, *place = random.random((5, rows))
        tracemalloc.start()
        model = SpaceTimeBMA(space_knots=4, time_knots=2, drift=True)
        model.fit(member, observed, places=np.transpose(place), times=times)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(16_000) < 4.4 * peak(4000)


def test_distance_crosses_the_date_line():
    points = positions(pd.DataFrame({"Longitude": [179.5, -179.5], "Latitude": [0, 0]}))
    assert np.linalg.norm(points[0] - points[1]) == pytest.approx(111.2, abs=0.1)


def test_what_is_missing_or_too_large_is_named(simulated):
    model, members = simulated[0], np.zeros((1, 3))
    for call, message in [
        (lambda: model.predict(members, times=[1]), "fitted with places"),
        (lambda: model.predict(members, places=[[0, 0]]), "pass times"),
        (lambda: model.predict(members, places=[[0, 0]], times=pd.to_datetime(["2024"])), "were numbers"),
        (lambda: SpaceTimeBMA().fit(range(20), range(20), times=[1, 2] * 10), "Too few times"),
        (lambda: SpaceTimeBMA(space_knots=10**6), "limit"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
