import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from tfstvae.bma import BayesianRegression, ModelPosterior, log_evidence
from tfstvae.bma.evidence import path_log_likelihoods


def test_evidence_from_prior_draws_matches_the_beta_binomial():
    chances = np.random.default_rng(0).beta(2, 3, 200_000)
    estimate = log_evidence(stats.binom.logpmf(13, 20, chances))
    assert estimate == pytest.approx(stats.betabinom.logpmf(13, 20, 2, 3), abs=0.01)


@pytest.mark.parametrize("pieces", [1, 4, 30])
def test_regression_evidence_is_the_multivariate_t_in_any_number_of_updates(pieces):
    random = np.random.default_rng(0)
    x = random.normal(size=(30, 3))
    y = x @ [1, -2, 0.5] + random.normal(size=30)
    model = BayesianRegression(3, prior_scale=2, shape=3, rate=1.5)
    for rows in np.array_split(np.arange(30), pieces):
        model.update(x[rows], y[rows])
    exact = stats.multivariate_t(np.zeros(30), 1.5 / 3 * (np.eye(30) + 4 * x @ x.T), df=6)
    assert model.log_evidence == pytest.approx(exact.logpdf(y), abs=1e-9)
    np.testing.assert_allclose(model.coefficients, np.linalg.solve(x.T @ x + np.eye(3) / 4, x.T @ y))


def test_odds_are_prior_odds_times_the_bayes_factor():
    posterior = ModelPosterior(["a", "b"], prior={"b": 3, "a": 1}).update(
        {"b": np.log(0.1), "a": np.log(0.6)}
    )
    assert posterior.log_bayes_factor("a", "b") == pytest.approx(np.log(6))
    assert posterior.log_odds("a", "b") == pytest.approx(np.log(2))
    np.testing.assert_allclose(posterior.probabilities, [2 / 3, 1 / 3])


@given(arrays(float, (8, 3), elements=st.floats(-1e4, 10)), st.sampled_from([1.0, 0.7]))
def test_online_updates_equal_the_batch(rows, forgetting):
    online = ModelPosterior(list("abc"), forgetting=forgetting)
    for row in rows:
        online.update(row)
    batch = ModelPosterior(list("abc"), forgetting=forgetting).update(rows)
    expected = sum(forgetting**age * row for age, row in enumerate(rows[::-1]))
    np.testing.assert_allclose(online.log_evidence, expected, atol=1e-8)
    np.testing.assert_allclose(batch.log_evidence, expected, atol=1e-8)
    assert online.probabilities.sum() == pytest.approx(1)


def test_forgetting_follows_a_change_of_regime():
    rows = [[0, -1]] * 100 + [[-1, 0]] * 20
    assert ModelPosterior(["a", "b"]).update(rows).probabilities.idxmax() == "a"
    assert ModelPosterior(["a", "b"], forgetting=0.9).update(rows).probabilities.idxmax() == "b"


def test_a_model_without_a_forecast_keeps_its_probability():
    posterior = ModelPosterior(list("abc"), prior=[2, 1, 1]).update([[np.nan, -1, -2], [np.nan] * 3])
    assert posterior.probabilities["a"] == pytest.approx(0.5)
    assert posterior.log_odds("b", "c") == pytest.approx(1)


def test_extreme_likelihoods_keep_the_prior_or_are_refused():
    posterior = ModelPosterior(list("abc"), prior=[3, 1, 1]).update([-1e200, -1e200, -np.inf])
    np.testing.assert_allclose(posterior.probabilities, [0.75, 0.25, 0])
    with pytest.raises(ValueError, match="impossible"):
        posterior.update([-np.inf, -np.inf, 0])
    np.testing.assert_allclose(posterior.probabilities, [0.75, 0.25, 0])
    with pytest.raises(ValueError, match="must name the models"):
        posterior.update(pd.DataFrame({"a": [0], "z": [0], "c": [0]}))


def test_path_likelihood_is_near_the_true_density_and_skips_what_a_model_lacks():
    random = np.random.default_rng(0)
    observed = random.normal(size=(2, 200))
    right, shifted = random.normal(size=(2, 500, 2, 200)) + np.reshape([0, 1], (2, 1, 1, 1))
    shifted[..., 0], observed[:, 0] = np.nan, 1e6
    scores = path_log_likelihoods([right, shifted], observed, np.ones(200))
    assert scores[0] == pytest.approx(stats.norm.logpdf(observed[:, 1:]).mean(1).sum(), abs=0.05)
    assert scores[0] - scores[1] == pytest.approx(1, abs=0.3)
