"""Scores and calibration: pure functions of sample paths.

`samples` has the draws on its first axis, and `observed` has the shape of one draw. Lower is better.
A score of single values has the shape of `observed` and is NaN where the observation or the forecast is.
A joint score takes the last axis as the vector and leaves its missing entries out. `mae`, `rmse`, `nrmse`
and `mape` are one number over all that was observed.
"""

import numpy as np
import scoringrules
from numpy.typing import ArrayLike

from tfstvae.forecast import quantiles_of

LEVELS = np.arange(1, 20) / 20
VARIOGRAM_PAIRS = 1000


def _paired(samples: ArrayLike, observed: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    samples, observed = np.asarray(samples), np.asarray(observed)
    if samples.shape[1:] != observed.shape or not len(samples):
        raise ValueError(
            f"Draws of shape {samples.shape} do not stack observations of shape {observed.shape}."
        )
    precision = np.result_type(samples, observed, np.float32)
    return samples.astype(precision, copy=False), observed.astype(precision, copy=False)


def _unknown(samples: np.ndarray, observed: np.ndarray) -> np.ndarray:
    return np.isnan(observed) | np.isnan(samples).any(0)


def crps(samples: ArrayLike, observed: ArrayLike) -> np.ndarray:
    """The fair CRPS, `E|X - y| - E|X - X'| / 2`: unbiased for any number of draws, from one sort."""
    samples, observed = _paired(samples, observed)
    errors = np.ascontiguousarray(np.moveaxis(samples - observed, 0, -1))
    estimator = "pwm" if len(samples) > 1 else "qd"
    return scoringrules.crps_ensemble(np.zeros_like(observed), errors, estimator=estimator)


def quantile_crps(quantiles: ArrayLike, observed: ArrayLike, levels: ArrayLike = LEVELS) -> np.ndarray:
    """Twice the mean pinball loss of `quantiles`, which has the `levels` on its first axis.

    At the default 19 levels this is the `crps` of backtests and benchmarks. It also scores forecasters
    that give only quantiles, and lies about 5% above `crps` for a normal forecast.
    """
    quantiles, observed = _paired(quantiles, observed)
    ordered = np.sort(np.moveaxis(quantiles, 0, -1))
    return scoringrules.crps_quantile(observed, ordered, np.asarray(levels))


def interval(samples: ArrayLike, level: float = 0.9) -> np.ndarray:
    """The two ends of the central interval that holds `level` of the draws."""
    return quantiles_of(np.asarray(samples), np.round([0.5 - level / 2, 0.5 + level / 2], 12))


def covered(low: np.ndarray, high: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """1 where `low <= observed <= high`, else 0."""
    return np.where(np.isnan(low + high + observed), np.nan, (low <= observed) & (observed <= high))


def coverage(samples: ArrayLike, observed: ArrayLike, level: float = 0.9) -> np.ndarray:
    """1 where the central interval holds the observation, ends included, else 0."""
    samples, observed = _paired(samples, observed)
    low, high = interval(samples, level)
    return covered(low, high, observed)


def width(samples: ArrayLike, level: float = 0.9) -> np.ndarray:
    low, high = interval(samples, level)
    return high - low


def brier(samples: ArrayLike, observed: ArrayLike, threshold: ArrayLike) -> np.ndarray:
    """The squared error of the forecast's chance of lying above `threshold`."""
    samples, observed = _paired(samples, observed)
    limit = np.asarray(threshold, samples.dtype)
    score = scoringrules.brier_score(1.0 * (observed > limit), (samples > limit).mean(0))
    return np.where(_unknown(samples, observed) | np.isnan(limit), np.nan, score)


def below(samples: ArrayLike, observed: ArrayLike, levels: ArrayLike = LEVELS) -> np.ndarray:
    """For each level, on a new first axis, whether the observation ranks below it among the draws.

    A tie is spread evenly over the ranks that it could take, so that for a calibrated forecast the
    mean equals the level, also for counts with many zeros.
    """
    samples, observed = _paired(samples, observed)
    first, last = (samples < observed).sum(0), (samples <= observed).sum(0) + 1
    ranks = np.reshape(levels, (-1,) + (1,) * observed.ndim) * (len(samples) + 1)
    return np.where(_unknown(samples, observed), np.nan, np.clip((ranks - first) / (last - first), 0, 1))


def totals(samples: ArrayLike, observed: ArrayLike, axis: int = -1) -> tuple[np.ndarray, np.ndarray]:
    """Draws and observations summed along an axis of `observed`, over the entries that both have."""
    samples, observed = _paired(samples, observed)
    known, axis = ~_unknown(samples, observed), axis % observed.ndim
    sums = np.where(known, observed, 0).sum(axis, dtype=float)
    return np.where(known, samples, 0).sum(axis + 1, dtype=float), np.where(known.any(axis), sums, np.nan)


def energy(samples: ArrayLike, observed: ArrayLike) -> np.ndarray:
    """The energy score, `E||X - y|| - E||X - X'|| / 2`.

    Each draw is paired with one other, which is unbiased and takes linear time.
    """
    samples, observed = _paired(samples, observed)
    known = ~_unknown(samples, observed)
    errors = np.moveaxis(np.where(known, samples - observed, 0), 0, -2)
    score = scoringrules.es_ensemble(np.zeros_like(observed), errors, estimator="akr_circperm")
    return np.where(known.any(-1), score, np.nan)


def variogram(
    samples: ArrayLike, observed: ArrayLike, power: float = 0.5, pairs: int = VARIOGRAM_PAIRS
) -> np.ndarray:
    """The mean over pairs of entries of `(|y_i - y_j|^power - E|X_i - X_j|^power)^2`.

    Where there are more than `pairs` pairs, a fixed random choice stands for them all.
    """
    samples, observed = _paired(samples, observed)
    size = observed.shape[-1]
    if size * (size - 1) // 2 <= pairs:
        left, right = np.triu_indices(size, 1)
    else:
        rng = np.random.default_rng(0)
        left = rng.integers(size, size=pairs)
        right = (left + rng.integers(1, size, size=pairs)) % size

    def gaps(values: np.ndarray) -> np.ndarray:
        return np.abs(values.take(left, -1) - values.take(right, -1)) ** power

    squares = (gaps(observed) - sum(map(gaps, samples)) / len(samples)) ** 2
    return ratio(np.nansum(squares, -1), (~np.isnan(squares)).sum(-1))


def ratio(total: ArrayLike, count: ArrayLike) -> np.ndarray:
    """`total / count`, and NaN where there is nothing to divide by."""
    return np.asarray(total) / np.where(np.equal(count, 0), np.nan, count)


def percentage_error(predicted: ArrayLike, observed: ArrayLike) -> np.ndarray:
    """The absolute error in percent of the observation. It is NaN where that is zero."""
    return 100 * np.abs(ratio(np.subtract(predicted, observed), observed))


def _mean(values: np.ndarray) -> float:
    return float(ratio(np.nansum(values, dtype=float), (~np.isnan(values)).sum()))


def _errors(predicted: ArrayLike, observed: ArrayLike) -> np.ndarray:
    draws, observed = _paired(np.asarray(predicted)[None], observed)
    return draws[0] - observed


def mae(predicted: ArrayLike, observed: ArrayLike) -> float:
    return _mean(np.abs(_errors(predicted, observed)))


def rmse(predicted: ArrayLike, observed: ArrayLike) -> float:
    return _mean(_errors(predicted, observed) ** 2) ** 0.5


def nrmse(predicted: ArrayLike, observed: ArrayLike) -> float:
    """The RMSE over the size of the observations' mean."""
    scored = np.where(np.isnan(_errors(predicted, observed)), np.nan, observed)
    return float(ratio(rmse(predicted, observed), abs(_mean(scored))))


def mape(predicted: ArrayLike, observed: ArrayLike) -> float:
    """The mean absolute percentage error. Observed zeros are left out."""
    return _mean(percentage_error(predicted, observed))
