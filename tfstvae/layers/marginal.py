"""The distribution of each raw value on its own."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from keras import ops
from scipy.special import ndtr

from tfstvae.backend import Tensor, tfd
from tfstvae.layers.likelihoods import KNOTS, Likelihood, knots_before
from tfstvae.layers.scaling import Support, Units, either

TAIL = 1e-6
"""Levels stay this far from 0 and 1, where float32 ends."""
_LEVELS = ndtr(KNOTS).astype("float32")
# Each knot stands for the levels nearest to it; the extra weight keeps the tails learning.
_WEIGHTS = (np.diff(ndtr(np.r_[-np.inf, (KNOTS[1:] + KNOTS[:-1]) / 2, np.inf])) + 0.03).astype("float32")


def score_of(level: Tensor) -> Tensor:
    return tfd.Normal(0.0, 1.0).quantile(ops.clip(level, TAIL, 1 - TAIL))


def level_of(score: Tensor) -> Tensor:
    return tfd.Normal(0.0, 1.0).cdf(score)


class Output(NamedTuple):
    """A likelihood together with the values that the data can take."""

    likelihood: Likelihood
    support: Support

    @property
    def size(self) -> int:
        """The numbers that a network gives for each value."""
        return 2 + self.likelihood.shapes

    def marginal(self, outputs: Tensor, units: Units) -> Marginal:
        """From a network's unbounded (..., series, size) outputs."""
        outputs = ops.cast(outputs, "float32")
        return Marginal(self, outputs[..., 0], ops.softplus(outputs[..., 1]) + 1e-3, outputs[..., 2:], units)


class Marginal:
    """A likelihood with its parameters, read in raw values along a last axis of series."""

    def __init__(self, output: Output, loc: Tensor, scale: Tensor, shape: Tensor, units: Units) -> None:
        self.likelihood, self.support = output
        self.loc, self.scale, self.shape, self.units = loc, scale, shape, units
        self.censored = units.root | (self.support.nonnegative & self.likelihood.censored)
        self.half_step = np.float32(0.5) * self.support.whole

    @cached_property
    def distribution(self) -> Any:
        return self.likelihood.distribution(self.loc, self.scale, self.shape, self.units)

    def log_prob(self, values: Tensor) -> Tensor:
        """The log density, or the log mass of a discrete value or a censored zero."""
        if self.likelihood.discrete:
            return self.distribution.log_prob(values)

        def density(at: Tensor) -> Tensor:
            return self.distribution.log_prob(self.units.encode(at)) + self.units.log_slope(at)

        def with_lump() -> Tensor:
            zero = values <= 0
            lump = self.distribution.log_cdf(self.units.encode(ops.zeros_like(values) + self.half_step))
            return ops.where(zero, lump, density(ops.where(zero, 1.0, values)))

        return either(self.censored, with_lump, lambda: density(values))

    def level(self, values: Tensor, uniform: Tensor) -> Tensor:
        """The CDF at `values`, spread by `uniform` over any jump, so that it is uniform when calibrated."""
        if self.likelihood.discrete:
            return self.distribution.cdf(values) - uniform * self.distribution.prob(values)
        zero = (values <= 0) & self.censored
        spread = values + self.half_step * ops.where(zero, 1.0, 2 * uniform - 1)
        return self.distribution.cdf(self.units.encode(spread)) * ops.where(zero, uniform, 1.0)

    def quantile(self, level: Tensor) -> Tensor:
        """The raw value at `level`, within the data's support. A uniform `level` gives a sample."""
        values = self.likelihood.quantile(self.distribution, ops.clip(level, TAIL, 1 - TAIL))
        if self.likelihood.discrete:
            return values
        values = self.units.decode(values)
        values = either(self.support.nonnegative, lambda: ops.relu(values), lambda: values)
        values = either(self.support.binary, lambda: ops.minimum(values, 1.0), lambda: values)
        return either(self.support.whole, lambda: ops.round(values), lambda: values)

    @cached_property
    def at_knots(self) -> Tensor | None:
        """The raw quantiles at `KNOTS`, along a first axis; None if they have no closed form."""
        knots = self.likelihood.knots(self.loc, self.scale, self.shape)
        return None if knots is None else self.units.decode(knots)

    def pinball(self, values: Tensor) -> Tensor:
        """About half the CRPS, in raw units, from `at_knots`."""
        quantiles: Tensor = self.at_knots
        # At an observed zero, a quantile below zero is as good as zero. The small rest stops it drifting.
        excused = 0.95 * ops.cast((values <= 0) & self.support.nonnegative, "float32")
        error = values - quantiles - excused * ops.relu(-quantiles)
        slopes = knots_before(values, _LEVELS) - ops.cast(error < 0, "float32")
        return ops.sum(error * (slopes * knots_before(values, _WEIGHTS)), 0)
