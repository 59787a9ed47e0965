import numpy as np
import pytest
import scoringrules
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tfstvae import scores


def draws(seed=0, shape=(40, 3, 5)):
    rng = np.random.default_rng(seed)
    return rng.normal(size=shape), rng.normal(size=shape[1:])


@given(st.integers(2, 20), st.floats(-1e3, 1e3))
def test_crps_is_the_mean_over_all_pairs(count, shift):
    samples, observed = draws(count, (count, 4))
    pairs = np.abs(samples[:, None] - samples).sum((0, 1)) / (count * (count - 1))
    expected = np.abs(samples - observed).mean(0) - pairs / 2
    np.testing.assert_allclose(scores.crps(samples + shift, observed + shift), expected, atol=1e-9)


def test_crps_meets_the_normal_closed_form_and_one_draw_gives_the_absolute_error():
    samples = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    exact = 0.7 * (2 * stats.norm.cdf(0.7) - 1) + 2 * stats.norm.pdf(0.7) - np.pi**-0.5
    assert scores.crps(samples, 0.7) == pytest.approx(exact, rel=1e-3)
    assert scores.crps([[2.0]], [5.0]) == 3


def test_quantile_crps_is_twice_the_pinball_loss_and_a_little_above_the_exact_one():
    observed = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    quantiles = np.repeat(stats.norm.ppf(scores.LEVELS)[:, None], 2000, 1)
    error, levels = observed - quantiles, scores.LEVELS[:, None]
    found = scores.quantile_crps(quantiles, observed)
    np.testing.assert_allclose(found, 2 * np.maximum(levels * error, (levels - 1) * error).mean(0))
    assert found.mean() * np.pi**0.5 == pytest.approx(1.05, abs=0.005)


def test_point_scores_leave_out_gaps_and_mape_leaves_out_zeros():
    predicted, observed = [1, 4, 3, 9, np.nan], [2, 0, 6, np.nan, 100]
    assert scores.mae(predicted, observed) == pytest.approx(8 / 3)
    assert scores.rmse(predicted, observed) == pytest.approx((26 / 3) ** 0.5)
    assert scores.nrmse(predicted, observed) == pytest.approx((26 / 3) ** 0.5 / (8 / 3))
    assert scores.mape(predicted, observed) == pytest.approx(50)


def test_intervals_and_brier_by_hand():
    samples, observed = np.repeat(np.arange(101.0)[:, None], 4, 1), np.array([4, 5, 95, np.nan])
    np.testing.assert_array_equal(scores.coverage(samples, observed), [0, 1, 1, np.nan])
    np.testing.assert_allclose(scores.width(samples, 0.5), 50)
    chance = 20 / 101
    np.testing.assert_allclose(
        scores.brier(samples, observed, 80), [chance**2] * 2 + [(1 - chance) ** 2, np.nan]
    )


def test_ranks_of_calibrated_counts_are_uniform_despite_ties():
    counts = np.random.default_rng(0).poisson(0.4, (21, 20_000))
    np.testing.assert_allclose(scores.below(counts[1:], counts[0]).mean(1), scores.LEVELS, atol=0.01)
    assert scores.below(counts[1:] + 2, counts[0]).mean(1)[0] > 0.8


def test_joint_scores_agree_with_the_quadratic_forms():
    samples, observed = draws(shape=(600, 3, 5))
    by_frame = np.moveaxis(samples, 0, 1)
    fair = scoringrules.es_ensemble(observed, by_frame, estimator="fair")
    np.testing.assert_allclose(scores.energy(samples, observed), fair, rtol=0.04)
    np.testing.assert_allclose(
        scores.variogram(samples, observed), scoringrules.vs_ensemble(observed, by_frame) / 20
    )
    samples, observed = draws(shape=(30, 150))
    every_pair = scores.variogram(samples, observed, pairs=10**6)
    assert scores.variogram(samples, observed) == pytest.approx(every_pair, rel=0.1)


def test_joint_scores_leave_out_missing_entries():
    samples, observed = draws()
    observed[:, 0], samples[:, :, 1] = np.nan, np.nan
    observed[2] = np.nan
    for score in (scores.energy, scores.variogram, lambda *pair: scores.crps(*scores.totals(*pair))):
        found = score(samples, observed)
        np.testing.assert_allclose(found[:2], score(samples[:, :2, 2:], observed[:2, 2:]))
        assert np.isnan(found[2])


def test_the_variogram_sees_broken_ties_between_sites():
    rng = np.random.default_rng(0)
    joint = rng.normal(size=(101, 50, 1)) + 0.1 * rng.normal(size=(101, 50, 6))
    shuffled = rng.permuted(joint[1:], axis=0)
    assert scores.variogram(shuffled, joint[0]).mean() > 5 * scores.variogram(joint[1:], joint[0]).mean()


def test_shapes_that_would_broadcast_are_refused():
    with pytest.raises(ValueError, match="do not stack"):
        scores.crps(np.zeros((5, 3, 1)), np.zeros(3))
