"""Ways to keep things small: a soft bound, and layers with which the outlook starts near its plain guess."""

from typing import Any

import keras
from keras import ops

from tfstvae.backend import Tensor


def soft(values: Tensor, bound: float = 3) -> Tensor:
    """The identity near zero, and never past `bound`."""
    return bound * ops.tanh(values / bound)


def dense(name: str, units: int, gain: float = 0.33, **kwargs: Any) -> keras.layers.Dense:
    small = keras.initializers.VarianceScaling(gain)
    return keras.layers.Dense(units, kernel_initializer=small, name=f"outlook_{name}", **kwargs)


def hidden(name: str, units: int, **kwargs: Any) -> keras.layers.Dense:
    """A layer that Muon trains: the optimiser picks these out by name."""
    return dense(f"hidden_{name}", units, **kwargs)
