"""Choosing a network's inputs by elastic net, and checking penalties. Loads no TensorFlow."""

import math
import warnings
from numbers import Real
from typing import Any

import numpy as np

L1_RATIO = 0.5


def bounded(name: str, value: Any, below: float = math.inf) -> float:
    """`value` as a float from 0 up to `below`, or a `ValueError` that names the argument."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < below:
        limit = "" if below == math.inf else f" and below {below:g}"
        raise ValueError(f"{name} must be a number of at least 0{limit}, got {value!r}.")
    return float(value)


def selected_inputs(inputs: np.ndarray, targets: np.ndarray, strength: float) -> np.ndarray:
    """Which columns of (row, input) `inputs` an elastic net keeps to predict (row, target) `targets`.

    An input is kept or dropped for all targets at once. `strength` is the penalty as a share of the
    smallest that drops every input, so it does not depend on units.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import MultiTaskElasticNet

    inputs, targets = (np.asarray(part - part.mean(0), "float32") for part in (inputs, targets))
    inputs /= inputs.std(0) + 1e-6
    targets /= targets.std() + 1e-6
    strongest = np.linalg.norm(inputs.T @ targets, axis=1).max() / (len(inputs) * L1_RATIO)
    if not strongest > 0:
        return np.ones(inputs.shape[1], bool)
    regression = MultiTaskElasticNet(
        strength * float(strongest), l1_ratio=L1_RATIO, fit_intercept=False, max_iter=100, tol=1e-3
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return regression.fit(inputs, targets).coef_.any(0)
