"""A trial's record, and the work on models that a sandbox does."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from tfstvae import zoo
from tfstvae.evaluation.backtest import fit_with
from tfstvae.models.forecaster import whole_number
from tfstvae.tuning.folds import Folds
from tfstvae.tuning.space import FIT_KEYS, Range, Space, fixed, is_neural, plain


@dataclass
class Trial:
    model: str
    settings: dict[str, Any]
    """The keywords of `create`."""
    fit: dict[str, Any]
    """The keywords of `fit`."""
    point: dict[str, Any] | None = None
    """The same in the oracle's terms. None where the oracle does not know of the trial."""
    status: str = "running"
    """Then `completed`, `stopped` (as hopeless) or `failed`."""
    scores: list[float] = field(default_factory=list)
    seconds: float = 0.0
    message: str = ""

    @property
    def mean(self) -> float:
        return fmean(self.scores)

    def create(self) -> Any:
        return zoo.create(self.model, **self.settings)


def _cause(error: Exception) -> str:
    """One line. An error in a TensorFlow graph has its cause after a stack trace, which is left out."""
    text = str(error)
    if text.startswith("Graph execution error"):
        text = " ".join(
            line for line in text.splitlines()[1:] if not line.startswith((" ", "\t", "Detected at"))
        )
    kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
    return " ".join(f"{kind}{text}".split())[:500]


def run_trial(folds: Folds, trial: Trial, limits: Sequence[float]) -> dict[str, Any]:
    """Score `trial` fold by fold, and stop once its mean so far is above that fold's limit."""
    scores, status, message = [], "completed", ""
    try:
        for index, span in enumerate(folds.spans):
            score = float(folds.backtest(trial.create(), trial.fit, *span)[folds.rules.score].iloc[0])
            if not abs(score) < float("inf"):
                raise ValueError(f"Its {folds.rules.score} is {score}.")
            scores.append(score)
            if index < len(limits) and fmean(scores) > limits[index]:
                status = "stopped"
                break
    except Exception as error:  # Each library has its own kinds for running out of memory.
        status, message = "failed", _cause(error)
    return {"status": status, "scores": scores, "message": message}


def check_space(space: Space) -> dict[str, dict[str, Any]]:
    """Refuse a value that its model refuses. Return each model's settings, given only the fixed ones."""

    def settings_of(name: str, given: dict[str, Any]) -> dict[str, Any]:
        for key in given.keys() & FIT_KEYS:
            whole_number(key, given[key])
        try:
            return zoo.create(name, **{key: given[key] for key in given if key not in FIT_KEYS}).settings()
        except (TypeError, ValueError) as error:
            raise ValueError(f"The space has a value that {name} refuses: {error}") from error

    for name, dimensions in space.items():
        for key, values in dimensions.items():
            for value in values[:2] if isinstance(values, Range) else values:
                settings_of(name, fixed(dimensions) | {key: value})
    return {name: plain(settings_of(name, fixed(dimensions))) for name, dimensions in space.items()}


def find_gpus(models: Sequence[str]) -> list[str]:
    """The names of the GPUs that these models can use."""
    if not any(map(is_neural, models)):
        return []
    from tfstvae import backend

    if backend.JAX:
        return [device.device_kind for device in backend.jax.devices()] if backend.ON_GPU else []
    config = backend.tf.config
    details = map(config.experimental.get_device_details, config.list_physical_devices("GPU"))
    return [detail.get("device_name", "GPU") for detail in details]


def score_on_test(folds: Folds, trial: Trial) -> pd.DataFrame:
    rows = len(folds.data)
    return pd.DataFrame(folds.backtest(trial.create(), trial.fit, rows - folds.rules.test, rows))


def refit(folds: Folds, trial: Trial, path: Path) -> None:
    model = trial.create()
    fit_with(model, folds.data, trial.fit, covariates=folds.covariates, verbose=0)
    model.save(path)
