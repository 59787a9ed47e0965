"""Bayesian model averaging with a linear correction of each member."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tfstvae.bma.average import Average, Corrected
from tfstvae.bma.em import Errors
from tfstvae.bma.rows import Rows
from tfstvae.data.schema import listed


def standardiser(values: np.ndarray) -> tuple[float, float]:
    """The centre and scale of `values`. A constant's scale is infinite, which turns any value into 0."""
    centre, scale = values.mean(), values.std()
    return centre, scale if scale > 1e-12 * abs(centre) else np.inf


def least_squares(members: np.ndarray, observations: np.ndarray) -> tuple[float, float]:
    """The intercept and slope of one line through all the (row, member) pairs that are present."""
    present = ~np.isnan(members)
    x, y = members[present], np.broadcast_to(observations[:, None], members.shape)[present]
    centre, scale = standardiser(x)
    slope = np.mean((x - centre) / scale * (y - y.mean())) / scale
    return y.mean() - slope * centre, slope


class GaussianBMA(Average):
    """A normal mixture around members that are corrected by least squares.

    `p(y | f) = sum_k w_k N(y; a_k + b_k f_k, s_k**2)`, with `w` and `s` by EM. `spread="common"` fits one
    `s` and `"member"` one each. `groups` marks exchangeable members, by a label for each column or a
    mapping from some columns to labels: members of a group share `a`, `b`, `w` and `s`.

    >>> truth = np.linspace(0, 10, 50)
    >>> members = pd.DataFrame({"good": truth + 2 + np.sin(9 * truth) / 9, "poor": np.cos(truth)})
    >>> GaussianBMA().fit(members, truth).weights.round(2).tolist()
    [1.0, 0.0]
    """

    def __init__(
        self, *, spread: str = "common", groups: Sequence[Any] | Mapping[Any, Any] | None = None
    ) -> None:
        super().__init__(spread=spread)
        self.groups: list[str] | dict[str, str] | None = None
        if isinstance(groups, Mapping | pd.Series):
            self.groups = {str(member): str(label) for member, label in groups.items()}
        elif groups is not None:
            self.groups = [str(label) for label in groups]

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"groups": self.groups}

    def _groups(self, names: list[Any]) -> np.ndarray:
        labels: Any = range(len(names)) if self.groups is None else self.groups
        if isinstance(labels, dict):
            if unknown := sorted(set(labels) - set(map(str, names))):
                raise ValueError(f"groups names {listed(unknown)}, but the members are {listed(names)}.")
            labels = [labels.get(str(name), position) for position, name in enumerate(names)]
        if len(labels) != len(names):
            raise ValueError(f"groups has {len(labels)} labels for {len(names)} members.")
        return pd.factorize(np.array(labels, object))[0]

    def _learn(self, rows: Rows) -> Errors:
        groups = self._groups(self._labels["members"])[self._arrays["used"]]
        lines = np.empty((2, len(groups)))
        for group in np.unique(groups):
            line = least_squares(rows.values[:, groups == group], rows.observations)
            lines[:, groups == group] = np.array(line)[:, None]
        self._arrays["intercept"], self._arrays["slope"] = lines
        return Errors(rows.observations[:, None] - self._correct(rows).means)

    def _correct(self, rows: Rows) -> Corrected:
        return Corrected(self._arrays["intercept"] + self._arrays["slope"] * rows.values)

    def _parameters(self) -> dict[str, np.ndarray]:
        return {name: self._arrays[name] for name in ("intercept", "slope")}
