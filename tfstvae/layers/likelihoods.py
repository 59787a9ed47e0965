"""Likelihoods: short plug-ins that turn a network's outputs into a distribution, as `tfp` has them.

`loc` and `scale` are (..., series) tensors in `units`. `shape` has `shapes` more unbounded numbers for
each, and starts near zero. A continuous distribution is over encoded values, a discrete one over raw ones.
"""

from typing import Any

import numpy as np
from keras import ops

from tfstvae.backend import Tensor, tfd
from tfstvae.layers.bent_normal import BentNormal
from tfstvae.layers.scaling import Support, Units
from tfstvae.layers.small import soft

KNOTS = np.array([-2.5, -1.7, -1.1, -0.55, 0, 0.55, 1.1, 1.7, 2.5], "float32")
"""Gaussian scores at which quantiles are trained."""


def knots_before(like: Tensor, knots: np.ndarray = KNOTS) -> np.ndarray:
    """`knots` on a new first axis, which keeps the long axes innermost."""
    return knots.reshape(-1, *[1] * len(like.shape))


def _sinh(values: Tensor) -> Tensor:
    grown = ops.exp(values)  # Vectorised on the CPU, as sinh is not.
    return 0.5 * (grown - 1 / grown)


class Likelihood:
    shapes = 0
    discrete = False
    censored = False
    """Whether non-negative data is modelled on a square-root scale, with a lump of mass at zero."""

    def distribution(self, loc: Tensor, scale: Tensor, shape: Tensor, units: Units) -> Any:
        raise NotImplementedError

    def quantile(self, distribution: Any, level: Tensor) -> Tensor:
        return distribution.quantile(level)

    def knots(self, loc: Tensor, scale: Tensor, shape: Tensor) -> Tensor | None:
        """The (knot, ..., series) quantiles at `KNOTS`, where they have a cheap gradient."""
        return None

    def suits(self, support: Support) -> bool:
        return True


class Normal(Likelihood):
    def distribution(self, loc: Tensor, scale: Tensor, shape: Tensor, units: Units) -> Any:
        return tfd.Normal(loc, scale)

    def knots(self, loc: Tensor, scale: Tensor, shape: Tensor) -> Tensor:
        return loc + scale * knots_before(loc)


class StudentT(Likelihood):
    shapes = 1

    def distribution(self, loc: Tensor, scale: Tensor, shape: Tensor, units: Units) -> Any:
        return tfd.StudentT(2.5 + 30 * ops.sigmoid(shape[..., 0] - 2), loc, scale)


class Skewed(Likelihood):
    """Sinh-arcsinh noise around the median `loc`, with learned skew and tails."""

    shapes = 2
    censored = True

    def _parameters(self, loc: Tensor, scale: Tensor, shape: Tensor) -> tuple[Tensor, ...]:
        skew, tail = ops.unstack(ops.tanh(shape), axis=-1)
        tail = 1.3 + 0.7 * tail
        return loc - scale * _sinh(skew * tail), scale, skew, tail

    def distribution(self, loc: Tensor, scale: Tensor, shape: Tensor, units: Units) -> Any:
        loc, scale, skew, tail = self._parameters(loc, scale, shape)
        # TFP divides by the value at a score of 2; this undoes that.
        return tfd.SinhArcsinh(loc, scale * _sinh(float(np.arcsinh(2)) * tail) / 2, skew, tail)

    def knots(self, loc: Tensor, scale: Tensor, shape: Tensor) -> Tensor:
        loc, scale, skew, tail = self._parameters(loc, scale, shape)
        return loc + scale * _sinh((np.arcsinh(knots_before(loc)) + skew) * tail)


class Flexible(Likelihood):
    """Noise around the median `loc` that has its own spread between each pair of `KNOTS`.

    It can follow a speed that will either stay free or collapse, which one skew and one tail cannot.
    """

    shapes = len(KNOTS) - 2
    censored = True
    # Cosines, so that the first shape is a skew, the second a weight of the tails, and the rest detail.
    _ORDERS = np.arange(1, shapes + 1)[:, None]
    _WAVES = (-1) ** _ORDERS * np.cos(np.pi * _ORDERS * (np.arange(shapes + 1) + 0.5) / (shapes + 1))

    def distribution(self, loc: Tensor, scale: Tensor, shape: Tensor, units: Units | None = None) -> Any:
        bends = ops.matmul(shape, np.float32(self._WAVES / np.sqrt(self._ORDERS)))
        return BentNormal(loc, scale[..., None] * ops.exp(soft(bends)), KNOTS)

    def knots(self, loc: Tensor, scale: Tensor, shape: Tensor) -> Tensor:
        return ops.moveaxis(self.distribution(loc, scale, shape).at_knots(), -1, 0)


class Bernoulli(Likelihood):
    discrete = True

    def distribution(self, loc: Tensor, scale: Tensor, shape: Tensor, units: Units) -> Any:
        return tfd.Bernoulli(logits=4 * (units.decode(loc) - 0.5) / scale, dtype="float32")

    def quantile(self, distribution: Any, level: Tensor) -> Tensor:
        return ops.cast(level > 1 - distribution.mean(), "float32")

    def suits(self, support: Support) -> bool:
        return bool(support.binary.all())


class NegativeBinomial(Likelihood):
    discrete = True

    def distribution(self, loc: Tensor, scale: Tensor, shape: Tensor, units: Units) -> Any:
        mean = ops.softplus(4 * units.decode(loc)) / 4 + 1e-3
        count = 0.05 + 1 / (ops.square(scale) + 1e-3)
        return tfd.NegativeBinomial(count, logits=ops.log(mean / count))

    def quantile(self, distribution: Any, level: Tensor) -> Tensor:
        def halve(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
            middle = ops.ceil((low + high) / 2)
            enough = distribution.cdf(middle) >= level
            return ops.where(enough, low, middle), ops.where(enough, middle, high)

        # Cantelli's inequality brackets the quantile.
        high = ops.ceil(distribution.mean() + distribution.stddev() * ops.sqrt(level / (1 - level)))
        bracket = (-ops.ones_like(high), high)
        return ops.while_loop(
            lambda low, high: ops.any(high - low > 1), halve, bracket, maximum_iterations=32
        )[1]

    def suits(self, support: Support) -> bool:
        return bool((support.nonnegative & support.whole).all())


LIKELIHOODS: dict[str, Likelihood] = {
    "normal": Normal(),
    "student_t": StudentT(),
    "skewed": Skewed(),
    "flexible": Flexible(),
    "bernoulli": Bernoulli(),
    "negative_binomial": NegativeBinomial(),
}
