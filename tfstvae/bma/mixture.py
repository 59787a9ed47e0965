"""The forecast of an average: a mixture of normal distributions for each row of a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import erf, logsumexp, ndtr, ndtri

from tfstvae.models.forecaster import MAX_FORECAST_BYTES, whole_number

JointDraw = Callable[[int, int, np.random.Generator], np.ndarray]
"""(member, count, generator) to a (count, row) array of that member's errors about its means."""


def _mean_distance(mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """`E|X|` of a normal `X`."""
    z = mean / (sd * np.sqrt(2))
    return mean * erf(z) + sd * np.sqrt(2 / np.pi) * np.exp(-z * z)


@dataclass(frozen=True, eq=False, repr=False)
class Mixture:
    """`p(y) = sum_k weights[k] N(y; means[k], sds[k]**2)` for each row.

    The three arrays are (row, member). A member that a row lacks has weight 0 there.
    Values passed to a method broadcast against the rows, which are the last axis of every result.
    """

    weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray
    index: pd.Index
    members: pd.Index
    joint: JointDraw | None = None

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        return f"Mixture({len(self):,} rows, {len(self.members)} members)"

    def _errors(self, values: ArrayLike) -> np.ndarray:
        array = np.asarray(values, float)
        if array.ndim and array.shape[-1] not in (1, len(self)) and len(self) > 1:
            raise ValueError(f"Expected one value, or one for each of {len(self):,} rows; got {array.shape}.")
        labelled = isinstance(values, pd.Series) and len(values) == len(self)
        if labelled and not values.index.equals(self.index):  # type: ignore[union-attr]
            raise ValueError("The values' index is not the forecast's. Align them, or pass a plain array.")
        return array[..., None] - self.means

    def member_log_density(self, values: ArrayLike) -> np.ndarray:
        """Each member's own log density, on a last axis, as `ModelPosterior.update` takes it."""
        density = -0.5 * (self._errors(values) / self.sds) ** 2 - np.log(self.sds * np.sqrt(2 * np.pi))
        return np.where(self.weights > 0, density, np.nan)

    def log_density(self, values: ArrayLike) -> np.ndarray:
        with np.errstate(divide="ignore"):
            terms = self.member_log_density(values) + np.log(self.weights)
        return logsumexp(np.where(self.weights > 0, terms, -np.inf), -1)

    def density(self, values: ArrayLike) -> np.ndarray:
        return np.exp(self.log_density(values))

    def cdf(self, values: ArrayLike) -> np.ndarray:
        return np.minimum((self.weights * ndtr(self._errors(values) / self.sds)).sum(-1), 1)

    def mean(self) -> np.ndarray:
        return (self.weights * self.means).sum(-1)

    def std(self) -> np.ndarray:
        return np.sqrt((self.weights * (self.sds**2 + (self.means - self.mean()[:, None]) ** 2)).sum(-1))

    def quantile(self, levels: ArrayLike) -> np.ndarray:
        """A (row,) array for one level, and (level, row) for several."""
        wanted = np.asarray(levels, float)
        if not ((wanted > 0) & (wanted < 1)).all():
            raise ValueError(f"Quantile levels must lie between 0 and 1, got {levels!r}.")
        return np.reshape([self._quantile(level) for level in wanted.flat], (*wanted.shape, len(self)))

    def _quantile(self, level: float) -> np.ndarray:
        from scipy.optimize.elementwise import find_root

        def excess(value: np.ndarray, rows: np.ndarray) -> np.ndarray:
            z = (value[:, None] - self.means[rows]) / self.sds[rows]
            return (self.weights[rows] * ndtr(z)).sum(-1) - level

        low = (self.means + self.sds * (ndtri(level) - 1)).min(-1)
        high = (self.means + self.sds * (ndtri(level) + 1)).max(-1)
        tolerances = {"fatol": 1e-12 * min(level, 1 - level)}
        return find_root(excess, (low, high), args=(np.arange(len(self)),), tolerances=tolerances).x

    def crps(self, observations: ArrayLike) -> np.ndarray:
        """`E|X - y| - E|X - X'| / 2` of each row, in closed form; NaN where `y` is."""
        score = (self.weights * _mean_distance(self._errors(observations), self.sds)).sum(-1)
        for k in range(len(self.members)):
            gaps = _mean_distance(
                self.means[:, k:] - self.means[:, [k]], np.hypot(self.sds[:, k:], self.sds[:, [k]])
            )
            gaps[:, 0] /= 2
            score -= self.weights[:, k] * (self.weights[:, k:] * gaps).sum(-1)
        return score

    def sample(self, count: int = 200, seed: int = 0) -> np.ndarray:
        """A (sample, row) array: joint over the rows for space-time BMA, and row by row for the others."""
        if 8 * whole_number("count", count) * len(self) > MAX_FORECAST_BYTES:
            raise ValueError(
                f"{count:,} samples of {len(self):,} rows are over the limit of "
                f"{MAX_FORECAST_BYTES // 2**30} GiB. Ask for fewer, with several seeds."
            )
        random = np.random.default_rng(whole_number("seed", seed, 0))
        rows = np.arange(len(self))
        # The member with the highest weight / exponential clock wins as often as its weight says.
        # Rows that share their clocks therefore follow one member wherever it is present.
        clocks = (len(self.members),) if self.joint else self.weights.shape
        chosen = np.empty((count, len(self)), np.min_scalar_type(len(self.members)))
        for draw in chosen:
            draw[:] = (self.weights / random.exponential(size=clocks)).argmax(-1)
        if self.joint is None:
            return random.normal(self.means[rows, chosen], self.sds[rows, chosen])
        samples = self.means[rows, chosen]
        for member in np.unique(chosen):
            draws = np.flatnonzero((chosen == member).any(1))
            samples[draws] += np.where(chosen[draws] == member, self.joint(member, len(draws), random), 0)
        return samples

    def to_dataframe(self, quantiles: Sequence[float] = (0.05, 0.5, 0.95)) -> pd.DataFrame:
        """The mean, standard deviation and quantiles of each row."""
        levels = {f"q{level:g}": row for level, row in zip(quantiles, self.quantile(quantiles), strict=True)}
        return pd.DataFrame({"mean": self.mean(), "sd": self.std(), **levels}, self.index)

    def plot(self, row: int = -1, *, observed: float | None = None, title: str = "", ax: Any = None) -> Any:
        """Draw the density of the row at position `row` over its weighted components. Return the axes."""
        from tfstvae.bma.plot import plot_mixture

        if not -len(self) <= row < len(self):
            raise ValueError(f"There is no row {row} among {len(self):,}.")
        parts = (self.weights[[row]], self.means[[row]], self.sds[[row]], self.index[[row]])
        return plot_mixture(Mixture(*parts, self.members), observed, title, ax)
