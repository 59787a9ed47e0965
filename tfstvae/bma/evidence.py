"""Model evidence and posterior model probabilities, in log space."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import log_softmax, logsumexp

from tfstvae.data.schema import listed


def log_evidence(log_likelihoods: ArrayLike, axis: int = 0) -> Any:
    """Estimate `log p(D|M)` from `log p(D|theta)` at draws of `theta` from the prior, along `axis`."""
    values = np.asarray(log_likelihoods, float)
    if values.size == 0 or not (values < np.inf).all():
        raise ValueError("The log likelihoods must hold at least one draw, and no NaN or +inf.")
    return logsumexp(values, axis) - np.log(values.shape[axis])


def path_log_likelihoods(paths: Sequence[np.ndarray], observed: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Each model's log likelihood of (step, series) observations, from its (sample, step, series) paths.

    A value's density is a kernel estimate, no narrower than a fiftieth of its series' `scale`, with Student's
    tails so that one spike does not decide. Series move together, so a step counts as one observation:
    the mean over its series. Only values that every model has forecast count.
    """
    scored = np.isfinite(observed) & (scale > 0) & np.all([np.isfinite(draws).all(0) for draws in paths], 0)
    share = (scored / np.maximum(scored.sum(1, keepdims=True), 1))[scored]
    narrowest = np.broadcast_to(scale / 50, observed.shape)[scored]
    totals = []
    for draws in paths:
        values = draws[:, scored].astype(float)
        width = np.maximum(0.9 * len(values) ** -0.2 * values.std(0), narrowest)
        kernels = (
            0.375 * (1 + ((values - observed[scored]) / width) ** 2 / 4) ** -2.5
        )  # 4 degrees of freedom.
        totals.append(share @ np.log(np.maximum(kernels.mean(0), 1e-300) / width))
    return np.array(totals)


class ModelPosterior:
    """The probabilities of competing models, `p(M|D) ~ p(M) p(D|M)`, updated as data arrives.

    Before each update the log evidence so far is multiplied by `forgetting`, which draws the
    probabilities back to `prior`. At 1 nothing is forgotten, and updates in turn equal one batch.

    >>> posterior = ModelPosterior(["a", "b"]).update(np.log([0.3, 0.1]))
    >>> posterior.probabilities.round(2).tolist()
    [0.75, 0.25]
    """

    def __init__(
        self, models: Sequence[Hashable], *, prior: ArrayLike | None = None, forgetting: float = 1.0
    ) -> None:
        self.models = pd.Index(models)
        if self.models.empty or self.models.has_duplicates:
            raise ValueError("Name at least one model, and each of them once.")
        if not 0 < forgetting <= 1:
            raise ValueError(f"forgetting must be above 0 and at most 1, got {forgetting!r}.")
        odds = np.ones(len(self.models)) if prior is None else self._by_model(prior, "prior")[0]
        if not (np.isfinite(odds) & (odds > 0)).all():
            raise ValueError("prior must be positive for every model.")
        self.forgetting = forgetting
        self._log_prior = log_softmax(np.log(odds))
        self._evidence = np.zeros(len(self.models))

    def _by_model(self, values: Any, what: str) -> np.ndarray:
        if isinstance(values, dict | pd.Series):
            values = pd.DataFrame([values])
        if isinstance(values, pd.DataFrame):
            if set(values.columns) != set(self.models):
                raise ValueError(f"{what} must name the models {listed(self.models)}.")
            values = values[self.models]
        rows = np.atleast_2d(np.asarray(values, float))
        if rows.shape[1:] != self.models.shape:
            raise ValueError(f"{what} needs a value for each of the {len(self.models)} models.")
        return rows

    def update(self, log_likelihoods: Any) -> Self:
        """Take in each model's log predictive density: one row, or a row an observation, oldest first.

        NaN marks a model that made no forecast: it neither gains nor loses by that observation.
        """
        rows = self._by_model(log_likelihoods, "log_likelihoods")
        if (rows == np.inf).any():
            raise ValueError("A log likelihood is +inf.")
        evidence = self._evidence
        with np.errstate(invalid="ignore", over="ignore"):
            if np.isnan(rows).any():
                for row in rows:
                    evidence = self.forgetting * evidence
                    evidence = evidence + self._filled(row, evidence)
            else:
                decay = self.forgetting ** np.arange(len(rows), -1, -1.0)
                evidence = decay @ np.vstack([evidence, rows])
        evidence = np.where(np.isnan(evidence), -np.inf, evidence)  # From 0 * -inf: still ruled out.
        if np.isinf(evidence).all():
            raise ValueError("The observations are impossible under every model, so nothing was updated.")
        self._evidence = evidence
        return self

    def _filled(self, row: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """`row`, with the density of the others' average for each model that has none."""
        present = ~np.isnan(row) & np.isfinite(evidence)
        if not present.any():
            return np.zeros_like(row)
        average = logsumexp(log_softmax((self._log_prior + evidence)[present]) + row[present])
        return np.where(np.isnan(row), average, row)

    @property
    def log_evidence(self) -> pd.Series:
        """`log p(D|M)` of each model, after forgetting."""
        return pd.Series(self._evidence, self.models, name="log_evidence")

    @property
    def log_probabilities(self) -> pd.Series:
        relative = self._evidence - self._evidence.max()  # First, or a huge evidence would swallow the prior.
        return pd.Series(log_softmax(self._log_prior + relative), self.models, name="log_probability")

    @property
    def probabilities(self) -> pd.Series:
        return np.exp(self.log_probabilities).rename("probability")

    def log_bayes_factor(self, first: Hashable, second: Hashable) -> float:
        """`log p(D|first) - log p(D|second)`."""
        return self._difference(self._evidence, first, second)

    def log_odds(self, first: Hashable, second: Hashable) -> float:
        """`log p(first|D) - log p(second|D)`: the log prior odds plus the log Bayes factor."""
        return self._difference(self._log_prior, first, second) + self.log_bayes_factor(first, second)

    def _difference(self, values: np.ndarray, first: Hashable, second: Hashable) -> float:
        if unknown := [name for name in (first, second) if name not in self.models]:
            raise ValueError(f"Unknown model {listed(unknown)}. The known ones: {listed(self.models)}.")
        return float(values[self.models.get_loc(first)] - values[self.models.get_loc(second)])
