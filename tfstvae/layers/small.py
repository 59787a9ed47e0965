"""The outlook's dense layers. They start small, so that it starts near its plain seasonal guess."""

from typing import Any

import keras


def dense(name: str, units: int, gain: float = 0.33, **kwargs: Any) -> keras.layers.Dense:
    small = keras.initializers.VarianceScaling(gain)
    return keras.layers.Dense(units, kernel_initializer=small, name=f"outlook_{name}", **kwargs)


def hidden(name: str, units: int, **kwargs: Any) -> keras.layers.Dense:
    """A layer that Muon trains: the optimiser picks these out by name."""
    return dense(f"hidden_{name}", units, **kwargs)
