"""What a search found: its table, its plot and its best model."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tfstvae import zoo
from tfstvae.files import PathLike
from tfstvae.tuning import folder
from tfstvae.tuning.folder import State
from tfstvae.tuning.space import FIT_KEYS


def trials_table(state: State) -> pd.DataFrame:
    """A row for each trial. Only a completed one has a mean: a mean of fewer folds would not compare."""
    searched = {key: None for dimensions in state.question["space"].values() for key in dimensions}
    keys = [*searched, *["epochs"] * any("epochs" in trial.fit for trial in state.trials)]
    folds = [f"fold_{fold + 1}" for fold in range(state.question["folds"])]
    rows = []
    for trial in state.trials:
        known = state.defaults[trial.model] | trial.settings | trial.fit
        own = [*state.question["space"][trial.model], *FIT_KEYS, "epochs"]
        row = {key: known[key] for key in own if key in known} | dict(zip(folds, trial.scores, strict=False))
        if trial.status == "completed":
            row |= {"mean": trial.mean, "spread": pd.Series(trial.scores).std()}
        about = {"seconds": round(trial.seconds, 1), "status": trial.status, "message": trial.message}
        rows.append({"model": trial.model} | row | about)
    numbers = [*folds, "mean", "spread", "seconds"]
    table = pd.DataFrame(rows, columns=["model", *keys, *numbers, "status", "message"], dtype=object)
    table[keys] = (
        table[keys].map(lambda value: str(value) if isinstance(value, list) else value).convert_dtypes()
    )
    return table.astype(dict.fromkeys(numbers, float)).set_index(
        pd.RangeIndex(1, len(rows) + 1, name="trial")
    )


@dataclass
class SearchResult:
    folder: Path
    state: State

    @cached_property
    def trials(self) -> pd.DataFrame:
        return trials_table(self.state)

    @property
    def best_trial(self) -> int:
        """The best trial's number, from 1."""
        return int(self.trials["mean"].idxmin())

    @property
    def best(self) -> dict[str, Any]:
        """The best `model`'s name, its `settings` for `create`, and its keywords for `fit`."""
        trial = self.state.trials[self.best_trial - 1]
        return {"model": trial.model, "settings": trial.settings, "fit": trial.fit}

    @cached_property
    def model(self) -> Any:
        """The best model, fitted on all the data."""
        return zoo.load(self.folder / folder.MODEL)

    @property
    def test(self) -> pd.DataFrame | None:
        """The scores of the best and the default trial on the test span, if there is one."""
        numbers = {"best": str(self.best_trial), "default": "1"}
        rows = {
            role: self.state.tests[number] for role, number in numbers.items() if number in self.state.tests
        }
        return pd.DataFrame.from_dict(rows, "index").rename_axis("trial") if rows else None

    def summary(self) -> str:
        score, means, best = self.state.question["score"], self.trials["mean"], self.best
        counts = ", ".join(
            f"{count} {status}" for status, count in self.trials["status"].value_counts().items()
        )
        settings = "".join(f" {key}={value}" for key, value in (best["settings"] | best["fit"]).items())
        lines = [f"Trials: {counts}.", f"Best: trial {self.best_trial}, {best['model']}{settings}"]
        default = "the default failed" if np.isnan(means[1]) else f"default {means[1]:.5g}"
        lines.append(f"Validation {score}: best {means.min():.5g}, {default}.")
        if self.test is not None:
            lines.append(f"Test {score}: {', '.join(f'{k} {v:.5g}' for k, v in self.test[score].items())}.")
        return "\n".join(lines)

    def plot(self, path: PathLike | None = None) -> Any:
        """The trials' scores in order, and against each setting that varied."""
        from matplotlib.ticker import MaxNLocator

        from tfstvae import plots

        table = self.trials[self.trials["status"] == "completed"]
        settings = table.loc[:, :"fold_1"].iloc[:, :-1]
        varied = [key for key in settings if settings[key].nunique() > 1]

        @plots.styled
        def draw() -> Any:
            figure, axes = plots.panels(1 + len(varied), 4, 2.8, columns=3)
            axes[0].step(table.index, table["mean"].cummin(), where="post", color=plots.INK, linewidth=1)
            axes[0].xaxis.set_major_locator(MaxNLocator(integer=True))
            for axis, (key, values) in zip(
                axes, [("trial", table.index.to_series()), *settings[varied].items()], strict=True
            ):
                values = values.dropna()
                numeric = values.dtype.kind in "iuf"
                colors = np.where(values.index == self.best_trial, plots.RED, plots.BLUE)
                axis.scatter(
                    values.astype(float if numeric else str), table["mean"][values.index], 22, colors
                )
                if self.trials["status"][1] == "completed":
                    axis.axhline(table["mean"][1], color="gray", linestyle=":", linewidth=1)
                if not numeric:
                    axis.tick_params("x", labelrotation=30 if values.nunique() > 3 else 0)
                elif key != "trial" and values.min() > 0 and values.max() > 20 * values.min():
                    axis.set_xscale("log")
                axis.set(xlabel=key, ylabel=self.state.question["score"])
            figure.suptitle("Completed trials. Red: the best. Dotted: the default.")
            return plots.finish(figure, path)

        return draw()
