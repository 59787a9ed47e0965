"""Time-series folds. Each is a backtest on the rows up to its end, so it has a fresh model."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from tfstvae.data.schema import Covariates, Schema
from tfstvae.evaluation.backtest import backtest
from tfstvae.evaluation.plan import Plan, Span, steps_in
from tfstvae.evaluation.result import Backtest
from tfstvae.models.classical.base import FEWEST_ROWS, FEWEST_VALUES
from tfstvae.models.forecaster import Forecaster, check_request, whole_number

SCORES = ("crps", "crps_fair", "mae", "rmse", "nrmse", "mape", "brier", "total_crps", "energy", "variogram")
"""The backtest's scores of which lower is better."""


class Rules(NamedTuple):
    """How a trial is scored. Spans are in steps."""

    folds: int
    validation: int
    test: int
    horizon: int
    stride: int
    samples: int
    score: str
    seed: int


@dataclass(frozen=True)
class Folds:
    """The last `test` rows are set aside. The folds validate on adjacent spans that end just before them."""

    data: xr.DataArray
    covariates: Covariates | None
    rules: Rules

    @classmethod
    def of(
        cls,
        data: xr.DataArray,
        covariates: Covariates | None = None,
        *,
        folds: int = 3,
        validation: Span | None = None,
        test: Span | None = None,
        horizon: Span = 10,
        stride: Span | None = None,
        samples: int = 200,
        score: str = "crps",
        seed: int = 0,
    ) -> Self:
        schema = Schema.of(data, covariates)
        times, values = schema.align(data)
        if score not in SCORES:
            raise ValueError(f"Unknown score {score!r}. The known ones: {', '.join(SCORES)}.")
        folds = whole_number("folds", folds)
        hidden = 0 if test is None else len(times) - Plan.of(schema, times, test, horizon, stride).start
        rows = len(times) - hidden
        plan = Plan.of(schema, times[:rows], None, horizon, stride)
        span = max(plan.horizon, min(rows - plan.start, rows // (2 * folds)))
        span = span if validation is None else steps_in("validation", validation, schema)
        if span < plan.horizon:
            raise ValueError(
                f"The validation span ({span} rows) is shorter than the horizon ({plan.horizon})."
            )
        if rows - folds * span < FEWEST_ROWS:
            raise ValueError(
                f"{folds} folds of {span} rows leave too few of {rows} to fit on: use fewer or shorter ones."
            )
        check_request(schema.series, plan.horizon, samples, seed)
        schema.covariate_values(covariates, times, rows - folds * span)
        rules = Rules(folds, span, hidden, plan.horizon, plan.stride, int(samples), score, int(seed))
        made = cls(data.transpose("time", *schema.dims), covariates, rules)
        for start, stop in [*made.spans, *[(rows, len(times))] * bool(hidden)]:
            if not made._scored(values, start, stop).any():
                raise ValueError(
                    f"There is nothing to score from {times[start]} to {times[stop - 1]}: "
                    "choose other folds, or another validation or test span."
                )
        return made

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Each fold's first validation row and the row after its last, the earliest fold first."""
        end, span = len(self.data) - self.rules.test, self.rules.validation
        return [(start, start + span) for start in range(end - self.rules.folds * span, end, span)]

    def _scored(self, values: np.ndarray, start: int, stop: int) -> np.ndarray:
        """The observations that every model can forecast, so that all trials are scored on the same ones."""
        seen, horizon = ~np.isnan(values[:stop]), self.rules.horizon
        scored, covered = seen & (seen[:start].sum(0) >= FEWEST_VALUES), np.zeros((stop, 1), bool)
        for origin in range(start, stop - horizon + 1, self.rules.stride):
            scored[origin : origin + horizon] &= seen[origin - FEWEST_ROWS : origin].any(0)
            covered[origin : origin + horizon] = True
        return (scored & covered)[start:]

    def backtest(self, model: Forecaster, fit: Mapping[str, Any], start: int, stop: int) -> Backtest:
        """Fit a twin of `model` on the rows before `start`, and score it on those from there to `stop`."""
        data, rules = self.data[:stop], self.rules
        result = backtest(
            model,
            data,
            test=stop - start,
            horizon=rules.horizon,
            stride=rules.stride,
            samples=rules.samples,
            seed=rules.seed,
            covariates=self.covariates,
            where=self._scored(data.to_numpy().reshape(stop, -1), start, stop).reshape(data[start:].shape),
            fit_options=fit,
            verbose=0,
        )
        if result.record.unforecast:
            raise ValueError(f"It gave no forecast for {result.record.unforecast:,} observations.")
        return result

    def digest(self) -> str:
        """A hash of all that a trial reads: values, stamps, labels, positions, capacities and covariates."""
        schema = Schema.of(self.data, self.covariates)
        times, values = schema.align(self.data)
        places = {
            name: list(map(str, self.data[name].to_numpy().ravel()))
            for name in ("latitude", "longitude", "x", "y", "capacity")
            if name in self.data.coords
        }
        digest = hashlib.sha256(json.dumps([schema.to_config(), times[0].isoformat(), places]).encode())
        for array in (values, schema.covariate_values(self.covariates, times, len(times))):
            digest.update(np.nan_to_num(array, nan=np.inf).astype("<f4", order="C", copy=False))
        return digest.hexdigest()
