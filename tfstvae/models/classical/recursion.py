"""The linear recursion that the classical models are built from."""

from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Sequence
from typing import Any

import numpy as np

Predictor = Generator[Any, np.ndarray]
"""Yields what it expects of a row, and is then sent that row. Rows are (series,) or (sample, series)."""


class Recursion:
    """`x[t] = sum_k ar[k] x[t-1-k] + sum_k ma[k] e[t-1-k] + e[t]`, from a past of zeros.

    Each slot has a past of its own, so with the slots of a season the lags are whole seasons on the
    local clock. A coefficient is a number or has one value a series.
    """

    def __init__(self, ar: Any, ma: Any = (), *, period: int = 1) -> None:
        self.ar, self.ma, self.period = ar, ma, period
        self.values: dict[int, deque[Any]] = defaultdict(lambda: deque(maxlen=len(ar)))
        self.errors: dict[int, deque[Any]] = defaultdict(lambda: deque(maxlen=len(ma)))

    def expect(self, slot: int) -> Any:
        slot %= self.period
        terms = (
            *zip(self.ar, self.values[slot], strict=False),
            *zip(self.ma, self.errors[slot], strict=False),
        )
        return sum(weight * past for weight, past in terms)

    def observe(self, slot: int, value: Any, error: Any) -> None:
        self.values[slot % self.period].appendleft(value)
        self.errors[slot % self.period].appendleft(error)


def chained(stages: Sequence[Recursion], slots: Iterable[int]) -> Predictor:
    """Predict with recursions in a row, each of which models the errors of the one before."""
    for slot in slots:
        expected = [stage.expect(slot) for stage in stages]
        value = yield sum(expected)
        for stage, part in zip(stages, expected, strict=True):
            error = value - part
            stage.observe(slot, value, error)
            value = error
