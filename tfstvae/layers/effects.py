"""Covariates' main effects, which are taken out of what the outlook reads and put back into what it expects.

In a few weeks, a slow covariate such as temperature mostly names the date, and a network that reads it learns
those dates by heart. So a regression finds the main effects, and the network reads a covariate only as
strongly as a long history, or an effect that the regression missed, warrants.
"""

import keras
import numpy as np
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers.domain import SIGNAL_ROWS, Domain
from tfstvae.layers.scaling import Units, either
from tfstvae.layers.significance import beyond_chance, sure_slopes

MOST_ROWS, MOST_VALUES, REGRESSED_VALUES = 10_000, 10_000_000, 1_000_000
ROUNDS = 6
REACH = 6
"""In the regression, a value or an innovation counts as at most this many mean deviations."""
CYCLES, CARRY = 2, 0.9
"""Of the regression's innovations. What is left of weekends and slow swings would pass for an effect."""
LARGEST = 5.0
"""Bounds the logarithm of an effect's factor, for covariates far outside the fitted ones."""
WEAKEST = 0.003
"""Adam's steps do not shrink with an input, so a covariate at a tenth of its strength is still learned."""
FULL_STRENGTH_DAYS, FULL_STRENGTH_EVIDENCE = (56, 365), (1.5, 2.5)
"""Over each range, a covariate's strength rises from `WEAKEST` to 1."""


class Effects(keras.layers.Layer):
    """A slope for each covariate and variable, shared by all sites.

    It multiplies series on a square-root scale, and adds to the others in units of their deviation.
    """

    def __init__(self, domain: Domain) -> None:
        super().__init__(dtype="float32", name="outlook_effects")
        self.domain, self.count = domain, domain.site_map.variable_count
        shape = (len(domain.schema.covariates), self.count)
        self.slopes = self.add_weight(shape, "zeros", trainable=False, name="slopes")
        self.strengths = self.add_weight((domain.known_size,), "ones", trainable=False, name="strengths")
        self.built = True

    def of(self, known: Tensor) -> Tensor:
        """From `Domain.known` to (..., series) effects."""
        effects = ops.matmul(known[..., : self.slopes.shape[0]], self.slopes)
        rows, series = ops.shape(known)[:-2], self.domain.series
        return ops.reshape(
            ops.broadcast_to(effects, (*rows, series // self.count, self.count)), (*rows, series)
        )

    def removed(self, values: Tensor, effects: Tensor) -> Tensor:
        scaling = self.domain.scaling
        return either(
            scaling.root,
            lambda: values * ops.exp(-ops.clip(effects, -LARGEST, LARGEST)),
            lambda: values - effects * scaling.deviation,
        )

    def restored(self, units: Units, effects: Tensor) -> Units:
        """The units in which a forecast of `removed` values is one of raw values."""
        shifted = units.centre + np.float32(~units.root) * effects * self.domain.scaling.deviation
        factor = ops.exp(np.float32(units.root / 2) * ops.clip(effects, -LARGEST, LARGEST))
        return Units(shifted, units.spread * factor, units.root)

    def adapt(self, values: np.ndarray, covariates: np.ndarray, days: float) -> None:
        """From the latest training rows, raw, and the length in days of them all."""
        rows = max(SIGNAL_ROWS, min(MOST_ROWS, MOST_VALUES // self.domain.series))
        values, known = values[-rows:], ops.convert_to_numpy(self.domain.standardised(covariates[-rows:]))
        self._regress(values, known)
        by_length = np.interp(days, FULL_STRENGTH_DAYS, (0, 1))
        if by_length < 1:
            shares = np.ones(self.domain.known_size)  # Holidays come last, and are always read.
            evidence = self._evidence(values, known)
            shares[: len(evidence)] = np.interp(evidence, FULL_STRENGTH_EVIDENCE, (0, 1))
            self.strengths.assign(WEAKEST ** (1 - np.maximum(shares, by_length)))

    def _evidence(self, values: np.ndarray, known: np.ndarray) -> list[float]:
        """By covariate, of an effect that its slope leaves: at some sites, late, or at both extremes."""
        news = self.domain.signals(self._without_effects(values, known), len(values))
        # Taking an effect out of a constant series would put it in.
        news = (news * ops.convert_to_numpy(self.domain.scaling.varies)).reshape(len(news), -1, self.count)
        return [
            max(beyond_chance(news, self.domain.news(form)) for form in (column, np.abs(column)))
            if np.ptp(column, 0).any()
            else np.inf  # It may have changed before these rows.
            for column in np.moveaxis(known, -1, 0)
        ]

    def _without_effects(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        return ops.convert_to_numpy(self.removed(values, self.of(known)))

    def _regress(self, values: np.ndarray, known: np.ndarray) -> None:
        """Gauss-Newton steps on some sites' innovations, with outliers pulled in."""
        domain, scaling, rows = self.domain, self.domain.scaling, len(values)
        sites = np.s_[:: -(-values.size // REGRESSED_VALUES)]
        series = np.arange(domain.series).reshape(-1, self.count)[sites].ravel()
        weights = ops.convert_to_numpy(scaling.varies / scaling.deviation)[series]
        middle = weights * scaling.mean.numpy()[series]

        def steadied() -> np.ndarray:
            plain = self._without_effects(values, known)[:, series]
            steady = weights * np.sqrt(plain, out=plain, where=scaling.root[series])
            return steady.clip(middle - REACH, middle + REACH)

        def by_site(columns: np.ndarray) -> np.ndarray:
            return columns.reshape(rows, -1, self.count)

        first = steadied()
        response = np.where(scaling.root[series], domain.usual(first, CYCLES) / 2, np.sign(weights))
        response[np.isnan(first)] = np.nan
        regressors = [
            domain.innovations((by_site(response) * column[:, sites, None]).reshape(rows, -1), CYCLES, CARRY)
            for column in np.moveaxis(known, -1, 0)
        ]
        design = np.stack(regressors).reshape(len(regressors), rows - 1, -1, self.count)
        for _ in range(ROUNDS):
            left = domain.innovations(steadied(), CYCLES, CARRY)
            reach = REACH * np.abs(left).mean(0)
            left = left.clip(-reach, reach).reshape(design.shape[1:])
            slopes, sure = sure_slopes(design, left, self.slopes.numpy())
            self.slopes.assign(slopes)
        self.slopes.assign(sure)
