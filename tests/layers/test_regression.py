import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from tfstvae.backend import ops
from tfstvae.layers.regression import RIDGE, Emphasis, Regression

SERIES, LAGS, RECENT, STRETCH = 40, 5, 24, 36
EVENLY = np.full((1, 1, SERIES), 1 / SERIES, "float32")
PLAIN = Emphasis(centring=0, memory=1e9, tolerance=1e6)


def days(seed):
    return np.random.default_rng(seed).normal(1, 0.2, (1, SERIES, LAGS, STRETCH)).astype("float32")


def regress(lags, today, emphasis=PLAIN, city=EVENLY):
    tensors = lags, lags.mean(2, keepdims=True), today[..., :RECENT], city
    return Regression(*(ops.convert_to_tensor(part, "float32") for part in tensors), emphasis)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(0, 0.9), st.floats(4, 50))
def test_the_guess_is_that_of_a_weighted_ridge_regression(seed, centring, memory):
    lags, random = days(seed), np.random.default_rng(seed + 1)
    today, city = random.normal(1, 0.3, (1, SERIES, STRETCH)), random.dirichlet(np.full(SERIES, 5))
    usual = lags.mean(2, keepdims=True)
    columns = np.concatenate([lags - usual, usual, today[:, :, None] - usual], 2)[0].swapaxes(1, 2)
    recent = columns[:, :RECENT] - centring * columns[:, :RECENT].mean(1, keepdims=True)
    weights = np.outer((SERIES * city) ** 2, np.exp(np.arange(-RECENT, 0) / memory)).ravel()
    inputs, target = recent[..., :-1].reshape(-1, LAGS + 1), recent[..., -1].ravel()
    penalty = (RIDGE + 10 / len(inputs)) * (weights @ inputs[:, :LAGS] ** 2).mean()
    fitted = Ridge(penalty, fit_intercept=False).fit(inputs, target, weights)

    guess = regress(lags, today, Emphasis(centring, memory, 1e6), city[None, None]).guess
    np.testing.assert_allclose(guess[0, :, 0], usual[0, :, 0] + columns[..., :-1] @ fitted.coef_, atol=2e-3)


def test_a_trend_from_day_to_day_is_carried_on_where_no_average_could_follow_it():
    lags = days(0)
    today = 2 * lags[:, :, 0] - lags[:, :, 1]
    error = np.abs(regress(lags, today).guess[:, :, 0] - today)[..., RECENT:].mean()
    assert error < 0.05 * np.abs(lags[:, :, 0] - today).mean()


def test_one_wild_series_does_not_move_the_others():
    lags = days(0)
    today = lags[:, :, 0] + np.random.default_rng(1).normal(0, 0.05, (1, SERIES, STRETCH))
    wild = today.copy()
    wild[0, 0] += 40 * (lags[0, 0, 1] - 1)

    def moved(tolerance):
        calm, shaken = (regress(lags, day, PLAIN._replace(tolerance=tolerance)) for day in (today, wild))
        return np.abs(shaken.guess - calm.guess)[0, 1:].mean()

    assert moved(tolerance=2) < 0.2 * moved(tolerance=1e6)


def test_a_district_that_repeats_another_day_is_moved_towards_that_day():
    lags = days(0)
    today = np.concatenate([lags[:, :4, 1], lags[:, 4:, 0]], 1)
    neighbours = np.arange(SERIES)[:, None] // 4 * 4 + (np.arange(SERIES)[:, None] + [1, 2, 3]) % 4
    regression = regress(lags, today)
    shared, local = (
        np.abs(guess[:, :, 0] - today)[0, :4, RECENT:].mean()
        for guess in (regression.guess, regression.local_guess(neighbours))
    )
    assert local < 0.9 * shared


@pytest.mark.parametrize("value", [0.0, 1.0, np.nan])
def test_identical_or_unknown_days_do_not_stop_the_solver(value):
    lags = np.full((1, SERIES, LAGS, STRETCH), value, "float32")
    np.testing.assert_allclose(regress(lags, lags[:, :, 0]).guess, value)
