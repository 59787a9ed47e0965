"""The way between raw values and the scale that a network works on."""

from collections.abc import Callable
from typing import NamedTuple, Self

import keras
import numpy as np
from keras import ops

from tfstvae.backend import Tensor

OUTLIER = 30
"""A network's inputs are clipped this many fitted deviations from their series' mean."""


def either(flags: np.ndarray, yes: Callable[[], Tensor], no: Callable[[], Tensor]) -> Tensor:
    """`where(flags, yes(), no())`, without the work for a side that no flag takes."""
    if flags.all() or not flags.any():
        return yes() if flags.all() else no()
    return ops.where(flags, yes(), no())


def filled(values: Tensor, other: Tensor = 0.0) -> tuple[Tensor, Tensor]:
    """`values` with `other` for NaN, and a float mask of what was there."""
    missing = ops.isnan(values)
    return ops.where(missing, other, values), 1 - ops.cast(missing, "float32")


def robust_moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and mean absolute deviation, with far outliers pulled in; NaN if unobserved."""
    ordered = np.sort(values, 0)
    count = (~np.isnan(ordered)).sum(0)
    trimmed = count // 100 + (count > 4)
    low, high = np.take_along_axis(ordered, np.stack([trimmed, count - 1 - trimmed]), 0)
    reach = np.where(high > low, 2 * (high - low), np.inf)
    np.clip(ordered, low - reach, high + reach, out=ordered)
    with np.errstate(invalid="ignore"):
        mean = np.nansum(ordered, 0, "float64") / count
        return mean, np.nansum(np.abs(ordered - mean.astype("float32")), 0, "float64") / count


class Support(NamedTuple):
    """The kind of values that each series takes. All series of a variable are alike."""

    nonnegative: np.ndarray
    whole: np.ndarray
    binary: np.ndarray
    proportional: np.ndarray
    """Non-negative, and with swings that are large beside the level, so that a square root steadies them."""

    @classmethod
    def flags(cls, values: np.ndarray, variables: int) -> list[list[bool]]:
        """The fields for each variable of a (time, series) matrix."""
        found = []
        for variable in range(variables):
            own = values[:, variable::variables]
            nonnegative = not (own < 0).any()
            whole = not (np.abs(own - np.rint(own)) > 0).any()
            binary = nonnegative and whole and not (own > 1).any()
            mean, deviation = robust_moments(own[:: 1 + len(own) // 500])
            proportional = nonnegative and not binary and np.nansum(deviation) >= 0.04 * np.nansum(mean)
            found.append([nonnegative, whole, binary, bool(proportional)])
        return found

    @classmethod
    def from_flags(cls, flags: list[list[bool]], series: int) -> Self:
        return cls(*np.tile(np.array(flags).T, series // len(flags)))


class Units(NamedTuple):
    """`u = (steady(x) - centre) / spread` along the last axis, where `steady` is a square root or nothing."""

    centre: Tensor
    spread: Tensor
    root: np.ndarray

    def steady(self, values: Tensor) -> Tensor:
        return either(self.root, lambda: ops.sign(values) * ops.sqrt(ops.abs(values)), lambda: values)

    def encode(self, values: Tensor) -> Tensor:
        return (self.steady(values) - self.centre) / self.spread

    def decode(self, encoded: Tensor) -> Tensor:
        steadied = self.centre + self.spread * encoded
        return either(self.root, lambda: steadied * ops.abs(steadied), lambda: steadied)

    def log_slope(self, values: Tensor) -> Tensor:
        """`log du/dx`, which turns a density of `u` into one of raw values."""
        bend = either(
            self.root, lambda: 0.5 * ops.log(4 * ops.abs(values) + 1e-30), lambda: ops.zeros_like(values)
        )
        return -bend - ops.log(self.spread)


class Scaling(keras.layers.Layer):
    """Each series' statistics over the training rows.

    `mean` and `deviation` are those of the steadied values. `size` is the raw deviation, `seen` says
    whether the series was ever observed, and `constant` is its only value, or NaN if it had several.
    """

    def __init__(self, series: int, variables: int, root: np.ndarray) -> None:
        super().__init__(dtype="float32")
        self.variable_count, self.root = variables, root
        self.mean, self.deviation, self.size, self.seen, self.constant = (
            self.add_weight((series,), "ones", trainable=False, name=name)
            for name in ("mean", "deviation", "size", "seen", "constant")
        )
        self.built = True

    def adapt(self, values: np.ndarray) -> None:
        variables = self.variable_count

        def by_variable(statistic: np.ndarray, usable: np.ndarray) -> np.ndarray:
            columns = zip(statistic.reshape(-1, variables).T, usable.reshape(-1, variables).T, strict=True)
            return np.tile(
                [np.median(x[ok]) if ok.any() else 1.0 for x, ok in columns], len(usable) // variables
            )

        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        seen, varies = ~np.isnan(low), high > low
        _, size = robust_moments(values)
        mean, deviation = robust_moments(np.sqrt(values, out=values.copy(), where=self.root))
        typical = by_variable(deviation, varies)
        self.mean.assign(np.where(seen, mean, by_variable(mean, seen)))
        self.deviation.assign(np.where(varies, deviation + 0.01 * typical, typical))
        self.size.assign(np.where(varies, size, by_variable(size, varies)))
        self.seen.assign(seen)
        self.constant.assign(np.where(varies, np.nan, low))

    @property
    def units(self) -> Units:
        """Units in which each series is standardised."""
        return Units(ops.convert_to_tensor(self.mean), 1.25 * self.deviation, self.root)

    @property
    def varies(self) -> Tensor:
        """1 for the series that there is something to learn from."""
        return self.seen * ops.cast(ops.isnan(self.constant), "float32")

    @property
    def typical_size(self) -> Tensor:
        """The mean `size` over each series' variable: variables may differ in their units."""
        sizes = ops.reshape(self.size, (-1, self.variable_count))
        return ops.tile(ops.mean(sizes, 0), [sizes.shape[0]])

    @property
    def relative_size(self) -> Tensor:
        return self.size / self.typical_size

    def standardise(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """A network's input for raw values: standardised, 0 where missing, and the mask of what was seen."""
        encoded, seen = filled(self.units.encode(values))
        return ops.clip(encoded, -OUTLIER, OUTLIER), seen

    def settle(self, paths: Tensor, history: Tensor) -> Tensor:
        """Keep a series that has never moved at its value, and give one that was never seen no number."""
        missing, constant = ops.isnan(history), ops.convert_to_tensor(self.constant)
        still = ops.all(missing | (history == constant), 0) & ~ops.isnan(constant)
        unknown = ops.all(missing, 0) & (self.seen == 0)
        return ops.where(still | unknown, constant, paths)
