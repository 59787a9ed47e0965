"""Everything that a fitted network knows of its data, short of the trained weights."""

from typing import Any, Self

import keras
import numpy as np
import pandas as pd
from keras import ops

from tfstvae.backend import Batch, Tensor
from tfstvae.data.schema import Schema
from tfstvae.layers.clock import Clock
from tfstvae.layers.likelihoods import LIKELIHOODS
from tfstvae.layers.marginal import Output
from tfstvae.layers.scaling import Scaling, Support, filled, robust_moments
from tfstvae.layers.site_map import SiteMap

SIGNAL_ROWS = 1500
"""Correlations between series come from this many of the latest rows."""


def unix_seconds(stamp: pd.Timestamp) -> int:
    """A stamp without a zone counts as UTC."""
    return int(stamp.timestamp())


class Domain(keras.layers.Layer):
    """The clock, scaling, site map, covariates and likelihood of one fitted model.

    Args:
        schema: `Schema.to_config()`.
        epoch: the Unix time of row 0.
        length: the number of rows first fitted on.
        support: `Support.flags`.
        root: whether series with proportional swings are modelled on a square-root scale.
    """

    def __init__(
        self,
        *,
        schema: dict[str, Any],
        epoch: int,
        length: int,
        support: list[list[bool]],
        likelihood: str,
        root: bool,
        holidays: str | None,
    ) -> None:
        super().__init__(dtype="float32")
        self.schema = Schema.from_config(schema)
        self.length, self.series = length, self.schema.series
        self.clock = Clock(self.schema, epoch, holidays)
        self.output_kind = Output(LIKELIHOODS[likelihood], Support.from_flags(support, self.series))
        self.scaling = Scaling(
            self.series, self.schema.shape[-1], self.output_kind.support.proportional & root
        )
        self.site_map = SiteMap(self.schema)
        self.known_size = len(self.schema.covariates) + self.clock.has_holidays
        if self.schema.covariates:
            shape = (2, len(self.schema.covariates))
            self.covariate_moments = self.add_weight(shape, "ones", trainable=False, name="covariate_moments")
        self.built = True

    @staticmethod
    def describe(
        schema: Schema,
        start: pd.Timestamp,
        values: np.ndarray,
        likelihood: str,
        root: bool,
        holidays: str | None,
    ) -> dict[str, Any]:
        """The constructor's arguments for a (time, series) matrix, as plain data."""
        flags = Support.flags(values, schema.shape[-1])
        support = Support.from_flags(flags, schema.series)
        if likelihood == "auto":
            likelihood = "bernoulli" if support.binary.all() else "flexible" if root else "skewed"
        if not LIKELIHOODS[likelihood].suits(support):
            raise ValueError(f"The {likelihood} likelihood cannot produce this data's values. Try 'auto'.")
        return {
            "schema": schema.to_config(),
            "epoch": unix_seconds(start),
            "length": len(values),
            "support": flags,
            "likelihood": likelihood,
            "root": root or LIKELIHOODS[likelihood].censored,
            "holidays": holidays,
        }

    def adapt(self, values: np.ndarray, covariates: np.ndarray, positions: np.ndarray | None) -> Self:
        self.scaling.adapt(values)
        self.site_map.adapt(positions, self.signals(values, SIGNAL_ROWS // 3))
        if self.schema.covariates:
            known = covariates.reshape(-1, covariates.shape[-1])
            mean, deviation = robust_moments(known)
            # A rare event has a tiny mean deviation, and would reach the network as a huge number.
            spread = np.fmax(deviation, (np.fmax.reduce(known) - np.fmin.reduce(known)) / 4)
            self.covariate_moments.assign(np.stack([np.nan_to_num(mean), np.where(spread > 0, spread, 1)]))
        return self

    def usual(self, columns: np.ndarray, cycles: int) -> np.ndarray:
        """Each column's mean at each row's place in the longest season that comes round `cycles` times."""
        short, cycle = self.schema.seasons
        season = next((size for size in (short * cycle, short) if cycles * size <= len(columns)), 1)
        return pd.DataFrame(columns).groupby(np.arange(len(columns)) % season).transform("mean").to_numpy()

    def innovations(self, columns: np.ndarray, cycles: int, carry: float) -> np.ndarray:
        """What neither the season nor `carry` of the step before explains, from the second row on."""
        residual = np.nan_to_num(columns - self.usual(columns, cycles)).astype("float32")
        return residual[1:] - carry * residual[:-1]

    def news(self, standard: np.ndarray) -> np.ndarray:
        """The innovations of standardised columns, with unit norm."""
        news = self.innovations(standard.clip(-5, 5), cycles=3, carry=0.7)
        return news / (np.linalg.norm(news, axis=0) + 1e-6)

    def signals(self, values: np.ndarray, rows: int = SIGNAL_ROWS) -> np.ndarray:
        """The news in the latest rows of raw values."""
        recent = ops.convert_to_tensor(values[-rows:])
        standard, seen = map(ops.convert_to_numpy, self.scaling.standardise(recent))
        return self.news(np.where(seen, standard, np.nan))

    def standardised(self, covariates: Tensor) -> Tensor:
        """Raw covariates on one scale, and at their mean where missing."""
        mean, spread = ops.unstack(self.covariate_moments)
        return ops.clip(filled((covariates - mean) / spread)[0], -10, 10)

    def known(self, covariates: Tensor, rows: Tensor) -> Tensor:
        """What is known ahead at (...) `rows`, as (..., site or 1, known_size): covariates, then holidays."""
        if self.schema.covariates:
            covariates = self.standardised(covariates)
        if not self.clock.has_holidays:
            return covariates
        holiday = ops.broadcast_to(
            self.clock.holiday(rows)[..., None, None], (*ops.shape(covariates)[:-1], 1)
        )
        return ops.concatenate([covariates, holiday], -1)

    def known_maps(self, covariates: Tensor, rows: Tensor) -> Tensor:
        """`known` as (..., y, x, known_size) maps."""
        known = self.known(covariates, rows)
        if self.schema.covariates_by_site:
            return self.site_map.to_grid(known)
        return ops.broadcast_to(known[..., None, :], (*ops.shape(rows), *self.site_map.grid, self.known_size))

    def cut(self, request: Batch, rows: Tensor, visible: Tensor) -> Batch:
        """The windows at (window, row) `rows` of a forecast request, in the form that training sees them.

        The request's `history` ends just before row `origin`, and its `covariates` start with the history.
        """
        history, covariates = request["history"], request["covariates"]
        index = rows - request["origin"] + history.shape[0]
        readable = visible & (index >= 0) & (index < history.shape[0])
        values = ops.take(history, ops.clip(index, 0, history.shape[0] - 1), 0)
        return {
            "values": ops.where(readable[..., None], values, np.nan),
            "covariates": ops.take(covariates, ops.clip(index, 0, ops.shape(covariates)[0] - 1), 0),
            "rows": rows,
        }
