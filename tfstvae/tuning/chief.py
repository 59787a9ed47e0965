"""The chief: it hands out the oracle's trials, records their results and takes back those of dead workers."""

import json
import math
import threading
import time
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

from tfstvae.tuning.folder import State
from tfstvae.tuning.oracle import Oracle, Point, kt
from tfstvae.tuning.space import FIT_KEYS, Space, fixed, is_neural
from tfstvae.tuning.trials import Trial

HOPELESS = 1.1
"""A trial stops once its folds so far score this many times the best trial's, and above the median."""
SILENCE_SECONDS = 30.0
"""A worker that has not been heard for so long is taken for dead."""
ATTEMPTS = 2


def packed(content: Any, trial_id: str = "", status: str = "RUNNING") -> Any:
    """A Keras Tuner trial that carries `content`. Its own fields round scores and drop messages."""
    parameters = kt.HyperParameters()
    parameters.Fixed("content", json.dumps(content))
    return kt.engine.trial.Trial(parameters, trial_id, status)


def unpacked(parameters: Any) -> Any:
    return json.loads(parameters.values["content"])


class Chief:
    """What Keras Tuner's server expects of an oracle. A lone worker calls it directly."""

    def __init__(self, folder: Path, state: State, space: Space, trials: int, seconds: float | None) -> None:
        self.folder, self.state, self.space, self.wanted = folder, state, space, trials
        self.budget, self.began = seconds or math.inf, time.monotonic() - state.seconds
        self.epochs = state.question["epochs"]
        self.oracle = Oracle(state.question["oracle"], space, state.question["seed"], self.epochs)
        self.lock = threading.RLock()
        self.heard: dict[int, float] = {}
        """By trial under way, when its worker was last heard."""
        self.idle: dict[str, float] = {}
        """The same by worker, for those that have been told to wait."""
        self.deaths: Counter[int] = Counter()
        self.exhausted = False
        self.error: Exception | None = None
        self._replay()

    def _replay(self) -> None:
        """Take the oracle through the journal, so that it learns each score when it first did."""
        begun: set[int] = set()
        ended: list[Trial] = []
        for index in self.state.journal:
            trial = self.state.trials[index]
            if index in begun:
                ended.append(trial)
                self._tell(index, ended)
            elif trial.point is not None:
                self._ask(index, trial.point)
            begun.add(index)

    def _default_point(self, model: str) -> Point | None:
        return self.oracle.point_of(model, self.state.defaults[model])

    def _ask(self, index: int, point: Point | None = None) -> Point | None:
        while (found := self.oracle.ask(str(index), point)) is not None and not self.oracle.takes_points:
            if found != self._default_point(found["model"]):
                break
            self.oracle.tell(str(index), None)  # The grid has come to a default, which was tried first.
        return found

    def _tell(self, index: int, ended: list[Trial]) -> None:
        trial, best = self.state.trials[index], self.state.best(ended)
        score = None if trial.status == "failed" else trial.mean
        if (
            trial.status == "stopped" and best is not None
        ):  # Folds differ in level: carry the gap over to all.
            score = best.mean + trial.mean - fmean(best.scores[: len(trial.scores)])
        self.oracle.tell(str(index), score)

    def _propose(self) -> Trial | None:
        index, models = len(self.state.trials), list(self.space)
        if index < len(models):
            model, values = models[index], fixed(self.space[models[index]])
            point = self._default_point(model) if self.oracle.takes_points else None
            if point is not None:
                self._ask(index, point)
        elif (point := self._ask(index)) is not None:
            model, values = point["model"], self.oracle.values_at(point)
        else:
            return None
        fit = {key: values.pop(key) for key in FIT_KEYS if key in values}
        if self.epochs and is_neural(model):
            fit["epochs"] = (point or {}).get("tuner/epochs", self.epochs)
        seed = {"seed": self.state.question["seed"]} if "seed" in self.state.defaults[model] else {}
        return Trial(model, seed | values, fit, point)

    def _limits(self, index: int) -> list[float]:
        """For each fold but the last, the mean so far above which the trial is hopeless."""
        epochs = (None, self.state.trials[index].fit.get("epochs"))
        rivals = [t for t in self.state.trials if t.status == "completed" and t.fit.get("epochs") in epochs]
        if index < len(self.space) or (best := self.state.best(rivals)) is None:
            return []  # A model's default runs to the end: the others are measured against it.
        return [
            max(HOPELESS * fmean(best.scores[:folds]), median(fmean(t.scores[:folds]) for t in rivals))
            for folds in range(1, len(best.scores))
        ]

    @property
    def ended(self) -> list[Trial]:
        return [trial for trial in self.state.trials if trial.status != "running"]

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    @property
    def out_of_time(self) -> bool:
        """Whether a trial of the usual length would end after the budget. The first one always runs."""
        usual = fmean([trial.seconds for trial in self.ended] or [0])
        return bool(self.state.trials) and self.seconds + usual > self.budget

    def _wants_more(self) -> bool:
        return len(self.state.trials) < self.wanted and not self.exhausted and not self.out_of_time

    def finished(self) -> bool:
        with self.lock:
            return len(self.ended) == len(self.state.trials) and not self._wants_more()

    def awaited(self) -> bool:
        """Whether a live worker is still to be told that the search is over."""
        with self.lock:
            return any(time.monotonic() - heard < SILENCE_SECONDS for heard in self.idle.values())

    def _save(self, index: int) -> None:
        self.state.journal.append(index)
        self.state.seconds = self.seconds
        try:
            self.state.save(self.folder)
        except OSError as error:  # The server would tell only the worker.
            self.error = error
            raise

    def _next(self) -> int | None:
        trials, now = self.state.trials, time.monotonic()
        for index, trial in enumerate(trials):
            if trial.status == "running" and now - self.heard.get(index, -math.inf) > SILENCE_SECONDS:
                return index
        if not self._wants_more():
            return None
        if (proposed := self._propose()) is None:
            self.exhausted = True
            return None
        trials.append(proposed)
        self._save(len(trials) - 1)
        return len(trials) - 1

    def hang_up(self) -> None:
        """End a worker's calls that wait for an answer. Direct ones never wait."""

    def get_space(self) -> Any:
        return packed(self.state.question).hyperparameters

    def create_trial(self, tuner_id: str) -> Any:
        with self.lock:
            self.idle.pop(tuner_id, None)
            if (index := self._next()) is not None:
                self.heard[index], trial = time.monotonic(), self.state.trials[index]
                return packed({"trial": asdict(trial), "limits": self._limits(index)}, str(index))
            if self.finished():
                return packed(None, status="STOPPED")
            self.idle[tuner_id] = time.monotonic()
            return packed(None, status="IDLE")

    def update_trial(self, trial_id: str, metrics: Any, step: int = 0) -> Any:
        """A worker's sign of life."""
        self.heard[int(trial_id)] = time.monotonic()
        return packed(None, trial_id)

    def end_trial(self, report: Any) -> None:
        with self.lock:
            index, outcome = int(report.trial_id), unpacked(report.hyperparameters)
            self.heard.pop(index, None)
            self.idle[outcome.pop("worker")] = time.monotonic()
            if self.state.trials[index].status != "running":
                return  # Its worker was taken for dead, and another was quicker.
            if report.status == "INVALID":
                self.deaths[index] += 1
                if self.deaths[index] < ATTEMPTS:
                    return
            self.state.trials[index] = replace(self.state.trials[index], **outcome)
            self._tell(index, self.ended)
            self.exhausted = False  # A result can let the grid or Hyperband go on.
            self._save(index)
