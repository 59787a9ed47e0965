"""Keras Tuner's oracles, choosing from a `Space`.

They keep no files here: theirs are not written atomically, and lack the grid's place. The chief replays
its journal into a new oracle instead.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import tfstvae.backend  # noqa: F401  It loads TensorFlow quietly.

# isort: split
import keras_tuner as kt

from tfstvae.tuning.space import Dimension, Range, Space

Point = dict[str, Any]
"""An oracle's values: `model`, then by `MODEL/KEY` a number of a range or the index of a choice."""
RANDOM_STARTS = 6


class _InMemory:
    """Mixed into an oracle: it writes nothing, never gives up, and can be handed its next point."""

    given: Point | None = None

    def save(self) -> None: ...

    def _save_trial(self, trial: Any) -> None: ...

    def _check_consecutive_failures(self) -> None: ...

    def populate_space(self: Any, trial_id: str) -> dict[str, Any]:
        if self.given is not None:
            return {"status": "RUNNING", "values": self.given}
        answer = super().populate_space(trial_id)  # type: ignore[misc]
        if isinstance(self, kt.oracles.BayesianOptimizationOracle) and self._duplicate(
            answer["values"] or {}
        ):
            return self._random_populate_space()  # Its best guess is a choice that was tried.
        return answer


def _hyperparameters(space: Space) -> kt.HyperParameters:
    parameters = kt.HyperParameters()
    parameters.Choice("model", list(space))
    for model, dimensions in space.items():
        with parameters.conditional_scope("model", [model]):
            for key, values in dimensions.items():
                if isinstance(values, Range):
                    whole = isinstance(values.min + values.max, int)
                    add = parameters.Int if whole else parameters.Float
                    add(f"{model}/{key}", values.min, values.max, sampling="log" if values.log else "linear")
                elif len(values) > 1:
                    # Indexes let a choice be a boolean, a list or of mixed kinds.
                    parameters.Choice(f"{model}/{key}", list(range(len(values))))
    return parameters


def _value(values: Dimension, found: Any) -> Any:
    if not isinstance(values, Range):
        return values[found or 0]
    return found if isinstance(found, int) else min(max(float(f"{found:.3g}"), values.min), values.max)


class Oracle:
    def __init__(self, kind: str, space: Space, seed: int, epochs: int | None) -> None:
        kinds: dict[str, tuple[Any, dict[str, Any]]] = {
            "random": (kt.oracles.RandomSearchOracle, {"max_trials": None}),
            "bayesian": (
                kt.oracles.BayesianOptimizationOracle,
                {"max_trials": None, "num_initial_points": RANDOM_STARTS},
            ),
            "hyperband": (kt.oracles.HyperbandOracle, {"max_epochs": epochs, "hyperband_iterations": None}),
            "grid": (kt.oracles.GridSearchOracle, {}),
        }
        base, options = kinds[kind]
        self.space, self.seed = space, seed
        self.takes_points = kind in ("random", "bayesian")
        """Whether it can learn of a trial that it did not choose. The others follow a plan."""
        self._oracle = type(base.__name__, (_InMemory, base), {})(
            objective=kt.Objective("score", "min"),
            hyperparameters=_hyperparameters(space),
            seed=seed + 1,  # To Keras Tuner, 0 is no seed.
            **options,
        )
        self._oracle.verbose, self._oracle._max_collisions = 0, 2000

    def ask(self, name: str, point: Point | None = None) -> Point | None:
        """Begin the trial `name`, at `point` if the oracle takes points. None if it has nothing to try."""
        oracle = self._oracle
        # A proposal's random numbers depend on its place alone, so a resumed search draws the same ones.
        random = np.random.default_rng([self.seed, len(oracle.trials)])
        oracle._seed_state, oracle._random_state = int(random.integers(1, 2**62)), random
        oracle.given = point if self.takes_points else None
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            trial = oracle.create_trial(name)
        if trial.status != "RUNNING":
            return None
        return {key: np.asarray(value).item() for key, value in trial.hyperparameters.values.items()}

    def tell(self, name: str, score: float | None) -> None:
        """End the trial `name`. None is a failure."""
        if (trial := self._oracle.ongoing_trials.get(name)) is None:
            return
        if score is not None:
            self._oracle.update_trial(trial.trial_id, {"score": score})
        trial.status = "FAILED" if score is None else "COMPLETED"
        self._oracle.end_trial(trial)

    def values_at(self, point: Point) -> dict[str, Any]:
        model = point["model"]
        return {key: _value(values, point.get(f"{model}/{key}")) for key, values in self.space[model].items()}

    def point_of(self, model: str, settings: dict[str, Any]) -> Point | None:
        """Where `settings` lie in the space, if they do."""
        point: Point = {"model": model}
        for key, values in self.space[model].items():
            value = settings.get(key)
            if isinstance(values, Range):
                if not isinstance(value, int | float) or not values.min <= value <= values.max:
                    return None
                point[f"{model}/{key}"] = value
            elif len(values) > 1:
                # A model may report one number as a pair, as `mixing` does.
                matches = [at for at, choice in enumerate(values) if value in (choice, [choice] * 2)]
                if not matches:
                    return None
                point[f"{model}/{key}"] = matches[0]
        return point
