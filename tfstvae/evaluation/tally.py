"""Running sums of one model's scores, so that a backtest never keeps its paths."""

import numpy as np
import pandas as pd

from tfstvae import scores
from tfstvae.forecast import quantiles_of

CHUNK_VALUES = 2**22
MEDIAN, HALF, NINETY = 9, (4, 14), (0, 18)  # Positions in `scores.LEVELS`.
SINGLE = ("crps", "crps_fair", "mae", "rmse", "mape", "cover50", "cover90", "width90", "brier", "observed")
JOINT = ("total_crps", "total_cover90", "energy", "variogram")
NAMES = (*SINGLE, *JOINT)


def _single_scores(paths: np.ndarray, observed: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    quantiles = quantiles_of(paths, scores.LEVELS)
    (lower, upper), (low, high) = quantiles[list(HALF)], quantiles[list(NINETY)]
    found = {
        "crps": scores.quantile_crps(quantiles, observed),
        "crps_fair": scores.crps(paths, observed),
        "mae": np.abs(quantiles[MEDIAN] - observed),
        "rmse": (paths.mean(0, dtype=float) - observed) ** 2,
        "mape": scores.percentage_error(quantiles[MEDIAN], observed),
        "cover50": scores.covered(lower, upper, observed),
        "cover90": scores.covered(low, high, observed),
        "width90": np.where(np.isnan(observed), np.nan, high - low),
        "brier": scores.brier(paths, observed, threshold),
        "observed": observed,
    }
    return np.stack([found[name] for name in SINGLE], -1)


def _with_counts(values: np.ndarray) -> np.ndarray:
    """Scores as (..., 2): the value, or 0 where there is none, and whether there is one."""
    return np.stack([np.nan_to_num(values), ~np.isnan(values)], -1)


class Tally:
    """The sum and count of every score in `NAMES`, by origin, by step and by series."""

    def __init__(self, origins: int, horizon: int, series: int, variables: int) -> None:
        self.variables = variables
        self.by_origin = np.zeros((origins, len(NAMES), 2))
        self.by_step = np.zeros((horizon, len(NAMES), 2))
        self.by_series = np.zeros((series, len(SINGLE), 2))
        self.ranks = np.zeros((2, len(scores.LEVELS), 2))
        """`scores.below` of single series, then of totals."""

    def add(self, origin: int, paths: np.ndarray, observed: np.ndarray, threshold: np.ndarray) -> None:
        """Score (sample, step, series) paths, a few steps at a time."""
        steps = max(1, CHUNK_VALUES // (max(len(paths), 64) * paths.shape[2]))
        for first in range(0, len(observed), steps):
            at = slice(first, first + steps)
            draws, truth = paths[:, at], observed[at]
            single = _with_counts(_single_scores(draws, truth, threshold[at]))
            by_variable = (len(truth), -1, self.variables)
            sums, total = scores.totals(
                draws.reshape(len(draws), *by_variable), truth.reshape(by_variable), 1
            )
            joint = (
                scores.quantile_crps(quantiles_of(sums, scores.LEVELS), total),
                scores.coverage(sums, total),
                scores.energy(draws, truth)[:, None],
                scores.variogram(draws, truth)[:, None],
            )
            by_step = np.hstack([single.sum(1), np.stack([_with_counts(score).sum(1) for score in joint], 1)])
            self.by_origin[origin] += by_step.sum(0)
            self.by_step[at] += by_step
            self.by_series += single.sum(0)
            self.ranks += [
                _with_counts(scores.below(*pair)).sum((1, 2)) for pair in ((draws, truth), (sums, total))
            ]


def means(sums: np.ndarray) -> pd.DataFrame:
    """The scores of each row of a (row, name, 2) array of sums and counts."""
    table = pd.DataFrame(scores.ratio(sums[..., 0], sums[..., 1]), columns=NAMES[: sums.shape[1]])
    table["rmse"] **= 0.5
    table.insert(NAMES.index("rmse") + 1, "nrmse", scores.ratio(table["rmse"], table.pop("observed").abs()))
    table["count"] = sums[:, NAMES.index("crps"), 1].astype(int)
    table["zeros"] = table["count"] - sums[:, NAMES.index("mape"), 1].astype(int)
    return table
