"""The classifiers' ROC and learning curves, with a panel for each move."""

from __future__ import annotations  # `inspect` would evaluate names that only type checkers import.

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from tfstvae.files import PathLike
from tfstvae.orderbook.book import MOVES
from tfstvae.orderbook.classifiers import Classifier
from tfstvae.orderbook.evaluation import by_class, roc_curves

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_roc(
    classifiers: Mapping[str, Classifier], book: xr.DataArray, path: PathLike | None = None
) -> Figure:
    """The ROC curves of named, fitted classifiers on `book`."""
    from tfstvae import plots

    @plots.styled
    def draw() -> Figure:
        figure, axes = plots.panels(len(MOVES), 3.8, 3.4, columns=3)
        for name, classifier in classifiers.items():
            curves, scores = roc_curves(classifier, book), by_class(classifier, book)
            for axis, move in zip(axes, MOVES, strict=True):
                own, label = curves[curves["move"] == move], f"{name}, area {scores['auc'][move]:.2f}"
                axis.plot(own["false_positive_rate"], own["true_positive_rate"], label=label)
                axis.set_title(f"{move} ({scores['events'][move]:,} events)")
        for axis in axes:
            axis.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
            axis.set(xlabel="False positive rate", xlim=(0, 1), ylim=(0, 1.01))
            axis.legend(loc="lower right")
        axes[0].set_ylabel("True positive rate")
        return plots.finish(figure, path)

    return draw()


def plot_learning_curves(
    curves: pd.DataFrame, path: PathLike | None = None, *, score: str = "f1_balanced"
) -> Figure:
    """One `score` of the table from `learning_curves`, against the number of training events."""
    from tfstvae import plots

    if score not in curves:
        raise ValueError(f"Unknown score {score!r}. The known ones: {', '.join(curves.columns)}.")

    @plots.styled
    def draw() -> Figure:
        figure, axes = plots.panels(len(MOVES), 3.8, 3.0, columns=3)
        for axis, move in zip(axes, MOVES, strict=True):
            for part, colour in (("train", plots.BLUE), ("test", plots.RED)):
                axis.plot(
                    curves[score].xs((part, move), level=("part", "move")), "o-", color=colour, label=part
                )
            axis.update_datalim([(0, 0)])  # The margins are then those of axes that start at zero.
            axis.set(title=move, xlabel="Training events", xlim=(0, None), ylim=(0, None))
            axis.xaxis.set_major_formatter("{x:,.0f}")
            axis.locator_params("x", nbins=5)
        axes[0].set_ylabel(score)
        axes[0].legend()
        return plots.finish(figure, path)

    return draw()
