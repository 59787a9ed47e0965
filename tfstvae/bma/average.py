"""What the averages of a table of members have in common: checks, weights and the saved file."""

import copy
import zipfile
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tfstvae.bma.em import Errors, fit_mixture
from tfstvae.bma.mixture import JointDraw, Mixture
from tfstvae.bma.rows import Rows, fitted_columns
from tfstvae.files import PathLike, replacing
from tfstvae.models.storage import read_manifest, write_manifest

LEAST_ROWS = 10


class Corrected(NamedTuple):
    """Members after their correction, as (row, member) arrays."""

    means: np.ndarray
    variances: np.ndarray | None = None
    """The uncertainty of the correction itself, which adds to the fitted spread."""
    joint: JointDraw | None = None


class Average:
    """A weighted mixture of corrected members. A subclass writes `_learn` and `_correct`.

    `members` is a table with a column for each member and NaN where one is missing. `places` (a table of
    numbers) and `times` (dates or numbers) say where and when each row is, for the averages that use them.
    """

    def __init__(self, *, spread: str = "common") -> None:
        if spread not in ("common", "member"):
            raise ValueError(f"spread must be 'common' or 'member', got {spread!r}.")
        self.spread = spread
        self._labels: dict[str, Any] = {}
        self._arrays: dict[str, np.ndarray] = {}
        """All that was fitted, for the members marked in its entry `used`."""

    def settings(self) -> dict[str, Any]:
        """The keywords with which `type(self)` builds an unfitted twin, as plain data."""
        return {"spread": self.spread}

    def _learn(self, rows: Rows) -> Errors:
        """Fit the corrections. Return the errors to weigh members by."""
        raise NotImplementedError

    def _correct(self, rows: Rows) -> Corrected:
        raise NotImplementedError

    def _groups(self, names: list[Any]) -> np.ndarray:
        return np.arange(len(names))

    def _usable(self, rows: Rows) -> np.ndarray:
        """Which members have enough observed rows to be corrected and weighed."""
        return (~np.isnan(rows.values)).sum(0) >= LEAST_ROWS

    def fit(self, members: Any, observations: Any, *, places: Any = None, times: Any = None) -> Self:
        """Learn from the rows that have an observation. A member with too few of them gets weight 0."""
        rows = Rows.of(members, observations, places, times).verified()
        twin = copy.copy(self)  # A fit that fails leaves the last one in place.
        twin._labels = {"members": rows.members.columns.tolist()}
        used = twin._usable(rows) if len(rows) else np.zeros(1, bool)
        if not used.any():
            raise ValueError(
                f"Too few rows: {len(rows)} have an observation and a member, and no member has enough "
                f"of them. It needs {LEAST_ROWS} to be corrected."
            )
        twin._arrays = {"used": used}
        errors = twin._learn(rows.only(used).verified())
        groups = twin._groups(twin._labels["members"])[used]
        weights, sds = fit_mixture(errors, groups, self.spread == "common")
        # A member without any error still needs a spread that its own size does not round away.
        sds = np.maximum(sds, 1e-12 * (np.abs(rows.observations).max() or 1.0))
        self._labels, self._arrays = twin._labels, twin._arrays | {"weights": weights, "sds": sds}
        return self

    def _fitted(self, name: str) -> np.ndarray:
        if not self._arrays:
            raise ValueError("The average is not fitted: call fit(members, observations) first.")
        return self._arrays[name]

    def _for_all(self, values: np.ndarray, unused: float) -> np.ndarray:
        """Widen the last axis from the members in use to all of them."""
        used = self._fitted("used")
        wide = np.full((*values.shape[:-1], len(used)), unused)
        wide[..., used] = values
        return wide

    @property
    def weights(self) -> pd.Series:
        """Each member's weight, in the order of the fitted columns."""
        return pd.Series(self._for_all(self._fitted("weights"), 0.0), self._labels["members"], name="weight")

    def summary(self) -> pd.DataFrame:
        """A row for each member: its weight, its spread and the parameters of its correction."""
        shown = {"sd": self._fitted("sds")} | self._parameters()
        columns = {name: self._for_all(values, np.nan) for name, values in shown.items()}
        return self.weights.to_frame().assign(**columns).rename_axis("member")

    def _parameters(self) -> dict[str, np.ndarray]:
        return {}

    def covers(self, members: Any) -> np.ndarray:
        """For each row, whether it has a member to forecast from."""
        return ~np.isnan(self._rows(members).values).all(1)

    def _rows(self, members: Any, places: Any = None, times: Any = None) -> Rows:
        used = self._fitted("used")
        members = fitted_columns(members, self._labels["members"], "members")
        if places is not None and (names := self._labels.get("places")):
            places = fitted_columns(places, names, "places")
        return Rows.of(members, None, places, times).only(used)

    def predict(self, members: Any, *, places: Any = None, times: Any = None) -> Mixture:
        """The forecast for each row. The weight of a missing member is shared out among the rest."""
        rows = self._rows(members, places, times)
        if places is None and self._labels.get("places"):
            raise ValueError("The average was fitted with places: pass them.")
        present = ~np.isnan(rows.values)
        if (bare := ~present.any(1)).any():
            raise ValueError(
                f"Row {rows.members.index[bare.argmax()]} has no fitted member to forecast from. "
                "Keep the rows that covers(members) marks."
            )
        means, variances, joint = self._correct(rows)
        weights = present * self._fitted("weights")
        sds = np.sqrt(self._fitted("sds") ** 2 + (0 if variances is None else np.nan_to_num(variances)))
        # A missing member borrows another's mean, so that it is finite and widens no bracket or plot.
        stand_in = np.nanmax(means, 1, keepdims=True)
        positions = np.cumsum(self._fitted("used")) - 1
        return Mixture(
            self._for_all(weights / weights.sum(1, keepdims=True), 0.0),
            np.where(present, means, stand_in)[:, positions],
            np.broadcast_to(sds, means.shape)[:, positions],
            rows.members.index,
            pd.Index(self._labels["members"]),
            joint and (lambda member, count, random: joint(positions[member], count, random)),
        )

    def save(self, path: PathLike) -> None:
        """Write plain arrays and a manifest, which `tfstvae.bma.load` reads."""
        self._fitted("weights")
        with replacing(path) as scratch:
            with scratch.open("wb") as file:
                np.savez(file, allow_pickle=False, **self._arrays)
            with zipfile.ZipFile(scratch, "a") as archive:
                write_manifest(archive, self, settings=self.settings(), labels=self._labels)

    @classmethod
    def restore(cls, path: Path) -> Self:
        manifest = read_manifest(path)
        model = cls(**manifest["settings"])
        model._labels = manifest["labels"]
        try:
            with np.load(path, allow_pickle=False) as saved:
                model._arrays = {name: saved[name] for name in saved.files if not name.endswith(".json")}
        except zipfile.BadZipFile as error:
            raise ValueError(f"{path} is damaged: {error}") from error
        return model
