import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tfstvae.backend import ops
from tfstvae.layers.persistence import RIDGE, _ridge_solve, persist

SERIES, LAGS, SPANS, STEPS = 60, 30, 4, 3
NEXT = (np.arange(SERIES)[:, None] + 1) % SERIES


def persisted(law):
    """Guesses at a last day, and its truth, where each day's steps follow `law` of its recent means."""
    before = np.random.default_rng(0).normal(0, 0.1, (1, SERIES, LAGS + 1, SPANS))
    before, after = before + 1, law(before) + 1
    weights, city = np.full((1, SERIES, 1, LAGS), 1 / LAGS), np.full((1, 1, SERIES), 1 / SERIES)
    given = [np.float32(part) for part in (before[:, :, :-1], after[:, :, :-1], before[:, :, -1], weights)]
    result = persist(*map(ops.convert_to_tensor, given), NEXT, np.float32(city))
    return result.guesses.numpy()[0], after[0, :, -1]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 12))
def test_elimination_agrees_with_numpy_also_with_fewer_days_than_regressors(seed, days):
    table = np.random.default_rng(seed).normal(size=(5, days, 11))
    products = table[..., :8].swapaxes(1, 2) @ table
    gram = products[..., :8]
    expected = np.linalg.solve(gram + (RIDGE * gram + 3e-3) * np.eye(8), products[..., 8:])
    np.testing.assert_allclose(_ridge_solve(ops.convert_to_tensor(products, "float32")), expected, atol=1e-3)


def test_it_finds_a_fading_carry_and_a_neighbours_lead():
    guesses, truth = persisted(lambda x: x[..., :1] * [0.8, 0.4, 0] + x[:, NEXT[:, 0], :, :1] * [0, 0, 0.7])
    np.testing.assert_allclose(guesses, np.stack([truth, truth], 1), atol=0.015)


def test_a_series_own_coefficients_lean_to_its_own_law():
    signs = np.where(np.arange(SERIES) % 2, 1, -1)[:, None, None]
    guesses, truth = persisted(lambda x: signs * x[..., :1] * np.ones(STEPS))
    by_city, by_series = np.abs(guesses - truth[:, None]).mean((0, 2))
    assert by_series < 0.75 * by_city
