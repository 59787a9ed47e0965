"""The correction by recent surprises, alone and in a forecast."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated import counts, untrained
from sklearn.linear_model import Ridge

from tfstvae.backend import ops
from tfstvae.layers.hindsight import AGES, AMPLE_SERIES, CITY_SHARE, MEMORY, REACH, Hindsight, trust_for

SERIES, STEPS, SIZE = 150, 12, 3
PAST = np.broadcast_to((np.arange(STEPS) < AGES[:, None])[..., None], (len(AGES), STEPS, SERIES))


def shift(earlier, surprises, mask, features, skip=0, trust=1):
    """The (step, series) correction of one block."""
    parts = (ops.convert_to_tensor(part, "float32") for part in (earlier, surprises, mask))
    shifts = Hindsight(*parts, trust).shift(
        np.float32(features[None]), np.ones(SERIES, "float32"), np.int32(skip)
    )
    return shifts.numpy()[0]


def drawn(seed):
    random = np.random.default_rng(seed)
    earlier, features = np.split(random.normal(size=(len(AGES) + 1, SERIES, STEPS, SIZE)), [-1])
    return earlier, 1 + earlier[..., 0].swapaxes(1, 2) + random.normal(size=PAST.shape), features[0]


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(2, SERIES))
def test_it_agrees_with_scikit_learns_ridge_on_the_series_in_sight(seed, seen):
    earlier, surprises, features = drawn(seed)
    windows, steps = np.nonzero(PAST[..., 0])
    x, y = earlier[windows, :seen, steps], surprises[windows, steps, :seen]
    weights = np.repeat(np.exp((steps + 1 - AGES[windows]) / MEMORY), seen)
    shared = np.average(y.ravel(), weights=weights)
    x, y = (x - x.mean(1, keepdims=True)).reshape(-1, SIZE), (y - y.mean(1, keepdims=True)).ravel()
    penalty = (AMPLE_SERIES / seen) ** 2 * np.mean(weights @ x**2)
    slopes = Ridge(penalty, fit_intercept=False).fit(x, y, weights).coef_
    wanted = ((features - features.mean(0)) @ slopes).T + CITY_SHARE * shared
    found = shift(earlier, surprises, PAST & (np.arange(SERIES) < seen), features, trust=0.5)
    np.testing.assert_allclose(2 * found, wanted, atol=1e-4)


def test_no_outcome_gives_no_correction():
    earlier, surprises, features = drawn(0)
    assert not shift(earlier, surprises, np.zeros(PAST.shape), features).any()


def test_it_fades_with_the_steps_ahead():
    earlier, surprises, features = drawn(0)
    near, later, far = (shift(earlier, surprises, PAST, features, skip) for skip in (0, REACH, 2 * REACH))
    np.testing.assert_allclose(later, near * np.linspace(1, 0, STEPS + 1)[1:, None], atol=1e-5)
    assert not far.any()


@pytest.mark.parametrize(
    ("days", "series", "trust"), [(6, 100, 0.6), (42, 500, 0.3), (56, 500, 0), (18, 99, 0)]
)
def test_only_short_fits_of_many_series_take_it(days, series, trust):
    assert trust_for(days, series) == pytest.approx(trust)


@pytest.mark.usefixtures("unoptimised_graphs")
def test_a_forecast_follows_sites_that_keep_outrunning_the_outlook():
    data = counts(250, 200).astype(float)
    growth = np.exp(0.04 * np.arange(-226, 24).clip(0)[:, None, None] * np.linspace(-1, 1, 200)[:, None])
    changed = np.rint(data * growth)

    def error(model):
        return float(np.abs(model.forecast(changed[:-8], 8, 100).mean() - changed[-8:]).mean())

    corrected, plain = (error(untrained(data[:-24], context=12, hindsight=on)) for on in (True, False))
    assert corrected < 0.95 * plain
