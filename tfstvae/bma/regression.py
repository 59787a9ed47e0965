"""A model whose evidence and parameter posterior are exact."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from tfstvae.models.forecaster import whole_number


class BayesianRegression:
    """Linear regression with a conjugate prior, learned online.

    `y ~ N(x . beta, s2)`, with `beta ~ N(0, s2 * prior_scale**2 * I)` and `s2 ~ InverseGamma(shape, rate)`.
    After each `update` the posterior is the prior of the next.

    >>> model = BayesianRegression(2)
    >>> _ = model.update([[1, 0], [1, 1], [1, 2]], [1, 3, 5])
    >>> model.coefficients.round(1).tolist()
    [1.0, 2.0]
    """

    def __init__(
        self, inputs: int, *, prior_scale: float = 10.0, shape: float = 1.0, rate: float = 1.0
    ) -> None:
        if not all(0 < value < np.inf for value in (prior_scale, shape, rate)):
            raise ValueError("prior_scale, shape and rate must be positive.")
        self.coefficients = np.zeros(whole_number("inputs", inputs))
        self.precision = np.eye(inputs) / prior_scale**2
        self.shape, self.rate = shape, rate
        self.log_evidence = 0.0

    def update(self, inputs: ArrayLike, observations: ArrayLike) -> float:
        """Learn from new rows. Return their joint log density given the earlier ones."""
        x, y = np.atleast_2d(np.asarray(inputs, float)), np.atleast_1d(np.asarray(observations, float))
        if y.ndim != 1 or x.shape != (len(y), len(self.coefficients)):
            raise ValueError(f"Expected {len(self.coefficients)} inputs for each observation, got {x.shape}.")
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            raise ValueError("The inputs and observations must be finite.")
        precision = self.precision + x.T @ x
        step = np.linalg.solve(precision, x.T @ (y - x @ self.coefficients))
        errors = y - x @ (self.coefficients + step)
        shape = self.shape + len(y) / 2
        rate = self.rate + float(errors @ errors + step @ self.precision @ step) / 2
        gain = float(
            _log_normaliser(precision, shape, rate)
            - _log_normaliser(self.precision, self.shape, self.rate)
            - len(y) / 2 * np.log(2 * np.pi)
        )
        self.coefficients = self.coefficients + step
        self.precision, self.shape, self.rate = precision, shape, rate
        self.log_evidence += gain
        return gain


def _log_normaliser(precision: np.ndarray, shape: float, rate: float) -> float:
    return gammaln(shape) - shape * np.log(rate) - np.linalg.slogdet(precision).logabsdet / 2
