"""What a backtest returns: a table of scores that also holds their breakdowns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae import scores
from tfstvae.data.schema import listed
from tfstvae.evaluation.plan import Plan
from tfstvae.evaluation.tally import Tally, means
from tfstvae.files import PathLike
from tfstvae.models.forecaster import Forecaster

RESAMPLES = 2000


class Example(NamedTuple):
    """One series' forecast from one origin, kept for the report."""

    origin: int
    series: int
    paths: dict[str, np.ndarray]


@dataclass
class Record:
    data: xr.DataArray
    plan: Plan
    samples: int
    refit: int
    threshold: str
    """What the Brier score's event is, in words."""
    tallies: dict[str, Tally]
    seconds: pd.DataFrame
    models: dict[str, Forecaster] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list)
    unforecast: int = 0
    """Observations that were left out for all models because one of them had no forecast."""


class Difference(NamedTuple):
    """The first model's score minus the second's, with a confidence interval."""

    estimate: float
    low: float
    high: float


class Backtest(pd.DataFrame):
    """A DataFrame of scores with a row for each model, the lowest CRPS first."""

    _metadata = ["record"]  # noqa: RUF012
    record: Record

    @classmethod
    def of(cls, record: Record) -> Backtest:
        table = means(np.stack([tally.by_origin.sum(0) for tally in record.tallies.values()]))
        table.index = pd.Index(list(record.tallies), name="model")
        result = cls(table.sort_values("crps", kind="stable"))
        result.record = record
        return result

    @property
    def models(self) -> dict[str, Forecaster]:
        """The fitted models, as they were at the last origin."""
        return self.record.models

    def by_step(self) -> pd.DataFrame:
        """The scores by model and by steps ahead, from 1."""
        return self._by(
            lambda tally: tally.by_step, pd.RangeIndex(1, self.record.plan.horizon + 1, name="step")
        )

    def by_origin(self) -> pd.DataFrame:
        """The scores by model and by the first stamp of the forecast."""
        plan = self.record.plan
        return self._by(lambda tally: tally.by_origin, plan.times[plan.origins].rename("origin"))

    def by_site(self) -> pd.DataFrame:
        """The scores of single series by model, site or cell, and variable."""
        data = self.record.data
        labels = pd.MultiIndex.from_product(
            [data.get_index(dim) for dim in data.dims[1:]], names=data.dims[1:]
        )
        return self._by(lambda tally: tally.by_series, labels)

    def calibration(self) -> pd.DataFrame:
        """By model and level, the share of observations and of totals below the forecast's quantile."""
        levels = pd.Index(scores.LEVELS, name="level")
        tables = {
            name: pd.DataFrame(scores.ratio(*self.record.tallies[name].ranks.T), levels, ["series", "total"])
            for name in self.index
        }
        return pd.concat(tables, names=["model"])

    def difference(self, first: str, second: str, score: str = "crps", level: float = 0.95) -> Difference:
        """How far `first` scores above `second`. An interval that holds 0 shows no clear difference.

        Runs of origins are resampled whole (a circular block bootstrap). A test span holds few such runs,
        so the interval is Student's on the bootstrap's standard error. It is NaN below four origins.
        """
        from scipy.special import stdtrit

        for name, known in ((first, self.index), (second, self.index), (score, self.columns)):
            if name not in known:
                raise ValueError(f"The backtest has no {name!r}: it has {listed(known, 20)}.")
        if not 0 < level < 1:
            raise ValueError(f"level lies between 0 and 1, got {level!r}.")
        estimate = float(self.loc[first, score] - self.loc[second, score])
        count, block = len(self.record.plan.origins), self.record.plan.block
        if count < 4:
            return Difference(estimate, np.nan, np.nan)
        starts = np.random.default_rng(0).integers(count, size=(RESAMPLES, -(-count // block), 1))
        drawn = ((starts + np.arange(block)) % count).reshape(RESAMPLES, -1)[:, :count]
        weights = np.stack([np.bincount(row, minlength=count) for row in drawn])
        one, other = (
            means(np.tensordot(weights, self.record.tallies[name].by_origin, 1))[score]
            for name in (first, second)
        )
        runs = count / block
        margin = float(stdtrit(runs - 1, 0.5 + level / 2) * (one - other).std() * np.sqrt(runs / (runs - 1)))
        return Difference(estimate, estimate - margin, estimate + margin)

    def summary(self) -> str:
        """The outcome in words."""
        best, record = self.index[0], self.record
        said = (
            f"{best} has {'the lowest CRPS,' if len(self) > 1 else 'a CRPS of'} {self['crps'].iloc[0]:.4g}."
        )
        if len(self) > 1 and self.difference(self.index[1], best).low > 0:
            said += f" Its lead over {self.index[1]} is larger than chance would explain."
        elif len(self) > 1:
            said += f" This test does not tell it apart from {self.index[1]}."
        said += f" Its 90% intervals held {self['cover90'].iloc[0]:.1%} of the time."
        if record.unforecast:
            said += f" {record.unforecast:,} observations that a model could not forecast are left out."
        return said

    def report(self, path: PathLike, title: str = "Backtest") -> None:
        """Write one self-contained HTML page."""
        from tfstvae.evaluation.report import write_report

        write_report(self, path, title)

    def _by(self, sums: Callable[[Tally], np.ndarray], index: pd.Index) -> pd.DataFrame:
        tables = {name: means(sums(self.record.tallies[name])).set_index(index) for name in self.index}
        return pd.concat(tables, names=["model"])
