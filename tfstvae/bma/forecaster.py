"""An average of the zoo's models, which is a forecaster itself."""

import hashlib
import importlib
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.bma.evidence import ModelPosterior, path_log_likelihoods
from tfstvae.data.schema import Covariates, Schema
from tfstvae.files import PathLike, replacing
from tfstvae.models.forecaster import Forecaster, last_rows, whole_number
from tfstvae.models.storage import read_manifest, write_manifest

HELD_OUT_BLOCKS = 24
SCORED_PATHS = 100


def _zoo() -> Any:
    """The zoo lists this model, so it is looked up on use."""
    return importlib.import_module("tfstvae.zoo")


def _recipe(member: Any) -> dict[str, Any]:
    """A member as `{"model": name, **settings}`."""
    if isinstance(member, Forecaster):
        kind = f":{type(member).__name__}"
        name = next((name for name, entry in _zoo().MODELS.items() if entry.home.endswith(kind)), kind[1:])
        member = {"model": name, **member.settings()}
    recipe = {"model": member} if isinstance(member, str) else member
    if not isinstance(recipe, Mapping) or recipe.get("model") not in _zoo().MODELS:
        name = recipe.get("model") if isinstance(recipe, Mapping) else member
        raise ValueError(f"The member {name!r} is not a model of the zoo: {', '.join(_zoo().MODELS)}.")
    return dict(recipe)


class ModelAverage(Forecaster):
    """Whole paths drawn from several models, in proportion to their posterior probabilities.

    Time is cut into blocks of `horizon` steps. Each member forecasts a block from the rows before it, and
    its log predictive likelihood there updates a `ModelPosterior`. `fit` does so on the last `holdout` rows
    with members that have not seen them, then fits the members again on all rows if `refit`.

    Args:
        members: Names of the zoo, `{"model": name, **settings}` or models. A fitted one is used as it is.
        holdout: By default a fifth of the rows, and at most 24 blocks.
        forgetting: What is kept of the log evidence from one block to the next.
        recent: The latest blocks of its history, after those already learned from, by which a forecast
            updates the weights for itself. `update` makes such an update last.
    """

    _learned_to: pd.Timestamp
    _least_rows: int

    def __init__(
        self,
        *,
        members: Sequence[Any] = ("elastic_net", "var", "historical_average"),
        horizon: int = 10,
        holdout: int | None = None,
        forgetting: float = 0.9,
        recent: int = 12,
        refit: bool = True,
        seed: int = 0,
    ) -> None:
        self._given: list[Any] = members.split(",") if isinstance(members, str) else list(members)
        self._recipes = [_recipe(member) for member in self._given]
        names = [recipe["model"] for recipe in self._recipes]
        self.names = [name if names.count(name) == 1 else f"{name}_{k}" for k, name in enumerate(names)]
        self.posterior = ModelPosterior(self.names, forgetting=forgetting)
        self.horizon, self.recent = whole_number("horizon", horizon), whole_number("recent", recent, 0)
        self.holdout = None if holdout is None else whole_number("holdout", holdout, horizon)
        self.forgetting, self.refit, self.seed = forgetting, bool(refit), whole_number("seed", seed, 0)
        self.members: list[Any] = []
        self._scores: dict[bytes, np.ndarray] = {}

    def settings(self) -> dict[str, Any]:
        names = ("horizon", "holdout", "forgetting", "recent", "refit", "seed")
        return {"members": self._recipes} | {name: getattr(self, name) for name in names}

    @property
    def weights(self) -> pd.Series:
        """The members' probabilities after the last `fit` or `update`."""
        self.fitted_schema()
        return self.posterior.probabilities.rename("weight")

    @property
    def _read(self) -> int:
        return max(member.history_needed for member in self.members)

    @property
    def history_needed(self) -> int:
        self.fitted_schema()
        return self._read + (self.recent + 1) * self.horizon

    @property
    def shortest_history(self) -> int:
        return max((member.shortest_history for member in self.members), default=2)

    def fit(
        self, data: xr.DataArray, *, covariates: Covariates | None = None, verbose: int = 1, **options: Any
    ) -> Self:
        """`options`, such as `epochs`, go to the members that take them."""
        from tfstvae.evaluation.backtest import fit_with

        schema = Schema.of(data, covariates)
        times, values = schema.align(data)
        held = self.holdout or min(len(times) // 5, HELD_OUT_BLOCKS * self.horizon)
        split = len(times) - held // self.horizon * self.horizon
        if not 2 <= split < len(times):
            raise ValueError(
                f"The history is too short: {len(times)} rows leave no block of {self.horizon} to hold out "
                "and rows to fit before it. Lower horizon or holdout."
            )

        def fitted(k: int, rows: int) -> Any:
            member = self._given[k]
            if getattr(member, "schema", None) is None:
                settings = dict(self._recipes[k])
                member = _zoo().create(settings.pop("model"), **settings)
                fit_with(member, data.isel(time=slice(rows)), options, covariates=covariates, verbose=verbose)
            elif member.schema != schema:
                raise ValueError(f"{self.names[k]} was fitted on other sites, steps or covariates.")
            elif pd.Timestamp(member.fitted_span[1]) >= times[split]:
                raise ValueError(
                    f"{self.names[k]} has seen the rows from {times[split]} on, which set the weights. "
                    "Pass it unfitted, or fit it on earlier rows."
                )
            return member

        twin = type(self)(**self.settings())  # A fit that fails leaves this model as it was.
        twin.members = [fitted(k, split) for k in range(len(self.names))]
        twin.schema, twin._learned_to, twin._least_rows = schema, times[split - 1], min(twin._read, split)
        twin._learn(times, values, covariates)
        if not twin.posterior.log_evidence.any():
            raise ValueError(f"The rows from {times[split]} on hold no observation to weigh the members by.")
        if self.refit:
            twin.members = [fitted(k, len(times)) for k in range(len(self.names))]
        twin.note_fitted(times)
        for member in twin.members:
            twin.note_fitted(pd.DatetimeIndex([member.fitted_span[0]]))
        vars(self).update(vars(twin), _given=self._given, _scores={})
        return self

    def update(self, data: xr.DataArray, *, covariates: Covariates | None = None) -> Self:
        """Learn the weights from every whole block of `data` that is new. The members stay as they are."""
        self._learn(*self.fitted_schema().align(data), covariates)
        return self

    def _learn(self, times: pd.DatetimeIndex, values: np.ndarray, covariates: Covariates | None) -> None:
        schema = self.fitted_schema()
        stamps = pd.date_range(end=times[-1], periods=len(times) + self._read, freq=schema.step)
        known = schema.covariate_values(covariates, stamps, len(stamps))
        self.posterior, blocks = self._updated(last_rows(values, len(stamps)), stamps, known, len(times))
        self._learned_to = schema.stamps(self._learned_to, blocks * self.horizon + 1)[-1]
        self.note_fitted(pd.DatetimeIndex([self._learned_to]))

    def _updated(
        self, values: np.ndarray, times: pd.DatetimeIndex, covariates: np.ndarray, most: int
    ) -> tuple[ModelPosterior, int]:
        """The posterior after the last `most` new blocks in `values`, and how many are new in all."""
        elapsed = (times[len(values) - 1] - self._learned_to).total_seconds()
        steps = max(0, round(elapsed / self.fitted_schema().step_seconds))
        blocks, end = steps // self.horizon, len(values) - steps % self.horizon
        # A block counts only with as much history before it as the fit had: less would handicap some members.
        earliest = max(self._read, int((~np.isnan(values)).any(1).argmax()) + self._least_rows)
        count = max(0, min(blocks, most, (end - earliest) // self.horizon))
        posterior = ModelPosterior(self.names, forgetting=self.forgetting)
        posterior.update(self.posterior.log_evidence * self.forgetting ** (blocks - count))
        for origin in range(end - count * self.horizon, end, self.horizon):
            rows = slice(origin - self._read, origin + self.horizon)
            posterior.update(self._score(values[rows], times[rows], covariates[rows]))
        return posterior, blocks

    def _score(self, values: np.ndarray, times: pd.DatetimeIndex, covariates: np.ndarray) -> np.ndarray:
        """Each member's log likelihood of the block that ends `values`, kept for the next origins."""
        history, block = values[: -self.horizon], values[-self.horizon :]
        if np.isnan(block).all() or np.isnan(covariates[len(history) :]).any():
            return np.zeros(len(self.members))
        key = hashlib.sha256(
            times[-1].isoformat().encode() + values.tobytes() + covariates.tobytes()
        ).digest()
        if (score := self._scores.get(key)) is None:
            paths = [_paths(m, history, times, covariates, SCORED_PATHS, self.seed) for m in self.members]
            score = path_log_likelihoods(paths, block, np.nan_to_num(pd.DataFrame(values).std()))
            self._scores = dict(list(self._scores.items())[-self.recent - 1 :]) | {key: score}
        return score

    def paths(
        self, history: np.ndarray, times: pd.DatetimeIndex, covariates: np.ndarray, samples: int, seed: int
    ) -> np.ndarray:
        weights = self._updated(history, times, covariates, self.recent)[0].probabilities.to_numpy()
        random = np.random.default_rng(seed)
        # Evenly spaced draws give each member its share of the paths to within one.
        points = random.permutation((np.arange(samples) + random.random()) / samples)
        chosen = np.searchsorted(np.cumsum(weights)[:-1], points, side="right")
        paths = np.full((samples, len(times) - len(history), history.shape[1]), np.nan, "float32")
        for k in np.argsort(-weights):
            if k not in chosen and not np.isnan(paths[..., ~np.isnan(history).all(0)]).any():
                continue
            # Every member draws the full count, so a compiled one sees a single shape.
            drawn = _paths(self.members[k], history, times, covariates, samples, seed)
            # Where a member has no forecast for a series, the likeliest one that has stands in.
            np.copyto(paths, drawn, where=np.isnan(paths) | ((chosen == k)[:, None, None] & ~np.isnan(drawn)))
        return paths

    def save(self, path: PathLike) -> None:
        state = {
            "schema": self.fitted_schema().to_config(),
            "span": self.fitted_span,
            "evidence": self.posterior.log_evidence.tolist(),
            "learned_to": self._learned_to.isoformat(),
            "least_rows": self._least_rows,
        }
        with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            write_manifest(archive, self, settings=self.settings(), **state)
            with tempfile.TemporaryDirectory() as folder:
                for k, member in enumerate(self.members):
                    member.save(Path(folder, f"{k}.keras"))
                    archive.write(Path(folder, f"{k}.keras"), f"{k}.keras")

    @classmethod
    def restore(cls, path: PathLike) -> Self:
        manifest = read_manifest(path)
        model = cls(**manifest["settings"])
        model.schema, model.fitted_span = Schema.from_config(manifest["schema"]), tuple(manifest["span"])
        model._learned_to = model.schema.in_zone(pd.DatetimeIndex([manifest["learned_to"]]))[0]
        model._least_rows = manifest["least_rows"]
        model.posterior.update(manifest["evidence"])
        try:
            with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
                files = [archive.extract(f"{k}.keras", folder) for k in range(len(model.names))]
                model.members = [_zoo().load(file) for file in files]
        except (zipfile.BadZipFile, KeyError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error
        return model


def _paths(
    member: Forecaster,
    history: np.ndarray,
    times: pd.DatetimeIndex,
    known: np.ndarray,
    samples: int,
    seed: int,
) -> np.ndarray:
    first = len(history) - member.history_needed
    return np.asarray(member.paths(history[first:], times[first:], known[first:], samples, seed))
