"""Mixed precision for training alone, so that forecasts, scores and exports are the same on any device."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras


class TrainingPolicy(keras.DTypePolicy):
    """float32, except within `computing_in`. The layers that share one policy switch together."""

    def __init__(self, name: str = "float32") -> None:
        super().__init__(name)
        self._computing = name

    @property
    def compute_dtype(self) -> str:
        return self._computing

    @contextmanager
    def computing_in(self, dtype: str) -> Iterator[None]:
        before, self._computing = self._computing, dtype
        try:
            yield
        finally:
            self._computing = before
