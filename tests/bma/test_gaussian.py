import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

from tfstvae.bma import GaussianBMA, sliding


def ensemble(rows=4000, sds=(0.5, 0.5, 0.5), seed=0):
    random = np.random.default_rng(seed)
    right = random.normal(0, 30, (rows, 1)) + random.normal(0, 2, (rows, 3))
    follows = random.choice(3, rows, p=[0.6, 0.3, 0.1])
    observed = random.normal(right[range(rows), follows], np.array(sds)[follows])
    return pd.DataFrame((right - [1, -2, 0]) / [1, 2, 0.5], columns=list("zam")), observed


def test_known_weights_lines_and_spreads_are_recovered():
    summary = GaussianBMA(spread="member").fit(*ensemble(8000, (0.5, 1.0, 0.7))).summary()
    assert summary.index.tolist() == list("zam")
    np.testing.assert_allclose(summary.weight, [0.6, 0.3, 0.1], atol=0.03)
    np.testing.assert_allclose(summary.sd, [0.5, 1.0, 0.7], atol=0.1)
    np.testing.assert_allclose(summary.intercept, [1, -2, 0], atol=0.1)  # Three standard errors.
    np.testing.assert_allclose(summary.slope, [1, 2, 0.5], rtol=0.01)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_em_finds_the_maximum_that_a_general_optimiser_finds(missing):
    members, observed = ensemble(500)
    members.iloc[:, :2] = members.iloc[:, :2].mask(np.random.default_rng(1).random((500, 2)) < missing)
    summary = GaussianBMA().fit(members, observed).summary()
    errors = observed[:, None] - (summary.intercept + summary.slope * members).to_numpy()

    def loss(x):
        weights = special.softmax([0, *x[:2]]) * ~np.isnan(errors)
        density = np.nansum(weights * stats.norm.pdf(errors, 0, np.exp(x[2])), 1) / weights.sum(1)
        return -np.log(density).mean()

    best = optimize.minimize(loss, np.zeros(3), tol=1e-9).x
    np.testing.assert_allclose(summary.weight, special.softmax([0, *best[:2]]), atol=1e-4)
    np.testing.assert_allclose(summary.sd, np.exp(best[2]), rtol=1e-4)


def test_a_missing_members_weight_is_shared_out():
    members, observed = ensemble(500)
    model = GaussianBMA().fit(members, observed)
    forecast = model.predict(members[:1].assign(z=np.nan))
    np.testing.assert_allclose(forecast.weights[0], [0, *model.weights[1:] / model.weights[1:].sum()])
    with pytest.raises(ValueError, match="no fitted member"):
        model.predict(members * np.nan)


@pytest.mark.parametrize("groups", [["g", "other", "g"], {"z": "g", "m": "g"}])
def test_exchangeable_members_share_everything(groups):
    members, observed = ensemble(500)
    members["m"] = members.m / 2 - 1
    summary = GaussianBMA(groups=groups, spread="member").fit(members, observed).summary()
    np.testing.assert_allclose(summary.loc["z"], summary.loc["m"])
    pooled = np.polyfit(np.r_[members.z, members.m], np.tile(observed, 2), 1)
    np.testing.assert_allclose(summary.loc["z", ["slope", "intercept"]], pooled)
    assert summary.sd["a"] != pytest.approx(summary.sd["z"])


def test_a_sliding_window_equals_fits_by_hand_and_reads_nothing_late():
    members, observed = ensemble(200)
    days = np.random.default_rng(0).permutation(np.repeat([0, 1, 2, 4, 5, 6, 7, 8, 9, 10], 20))
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    observed[days == 10] = np.nan
    result = sliding(GaussianBMA(), members, observed, times=times, window=3, lag="2D")
    np.testing.assert_array_equal(result.rows, np.flatnonzero(days >= 4))
    for day, window in [(4, [0, 1, 2]), (5, [0, 1, 2]), (6, [1, 2, 4]), (10, [6, 7, 8])]:
        past = np.isin(days, window)
        expected = GaussianBMA().fit(members[past], observed[past]).predict(members[days == day])
        np.testing.assert_allclose(
            result.forecast.mean()[days[result.rows] == day], expected.mean(), atol=1e-3
        )
    for lag, message in [("0D", "own answer"), (2, "a duration"), ("30D", "No time has")]:
        with pytest.raises(ValueError, match=message):
            sliding(GaussianBMA(), members, observed, times=times, window=3, lag=lag)


def test_the_reference_date_of_srft(data_folder):
    table = pd.read_csv(data_folder / "ensemble_bma/srft.csv.gz")
    past, now = table[table.date.between(2004010400, 2004012900)], table[table.date == 2004013100]
    model = GaussianBMA().fit(past.iloc[:, :8], past.observation)
    forecast = model.predict(now)
    assert forecast.crps(now.observation).mean() == pytest.approx(1.380, abs=0.002)
    assert np.abs(forecast.quantile(0.5) - now.observation).mean() == pytest.approx(1.869, abs=0.002)
    np.testing.assert_allclose(model.weights, [0, 0.176, 0.160, 0, 0.241, 0, 0.001, 0.421], atol=0.002)
