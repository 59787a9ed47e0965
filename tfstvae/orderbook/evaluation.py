"""Scores of classifiers on events as they really occur, with no balancing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.orderbook.book import MOVES, moves
from tfstvae.orderbook.classifiers import Classifier, DeepClassifier, ElasticNetClassifier, MajorityClass


def _outcomes(classifier: Classifier, book: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """The moves that are known, and the (event, move) probabilities that they were given."""
    labels = moves(book, classifier.horizon).cat.codes.to_numpy()
    if not (labels >= 0).any():
        raise ValueError(f"The book has no two mid prices {classifier.horizon} events apart to score.")
    return labels[labels >= 0], classifier.probabilities(book).to_numpy()[labels >= 0]


def by_class(classifier: Classifier, book: xr.DataArray) -> pd.DataFrame:
    """Scores for each move. A score that the events cannot give is NaN.

    `f1` is for calling the most probable move. `f1_balanced` is for calling the move whose probability is
    highest beside its usual share, which finds rare moves at the cost of false alarms. `auc` is the area
    under the ROC curve, and `log_loss` the mean of `-log p` over that move's events.
    """
    from sklearn.metrics import f1_score, roc_auc_score

    labels, chances = _outcomes(classifier, book)
    shares, kinds = classifier.shares.to_numpy(), range(len(MOVES))
    # The small last term sends a tie to the commoner move.
    calls = {"f1": chances.argmax(1), "f1_balanced": (chances / shares + 1e-6 * shares).argmax(1)}
    counts = np.bincount(labels, minlength=len(MOVES))
    losses = -np.log(np.maximum(chances[np.arange(len(labels)), labels], 1e-300))
    scores = {
        name: f1_score(labels, called, labels=kinds, average=None, zero_division=np.nan)
        for name, called in calls.items()
    }
    areas = [
        roc_auc_score(labels == k, chances[:, k]) if 0 < counts[k] < len(labels) else np.nan for k in kinds
    ]
    log_loss = pd.Series(losses).groupby(labels).mean().reindex(kinds).to_numpy()
    return pd.DataFrame(
        {"events": counts, **scores, "auc": areas, "log_loss": log_loss}, pd.Index(MOVES, name="move")
    )


def roc_curves(classifier: Classifier, book: xr.DataArray) -> pd.DataFrame:
    """The false and true positive rates of each move against the other two, by threshold."""
    from sklearn.metrics import roc_curve

    labels, chances = _outcomes(classifier, book)
    names = ("false_positive_rate", "true_positive_rate", "threshold")
    curves = {
        move: pd.DataFrame(dict(zip(names, roc_curve(labels == at, chances[:, at]), strict=True)))
        for at, move in enumerate(MOVES)
        if 0 < (labels == at).sum() < len(labels)
    }
    if not curves:
        raise ValueError("A ROC curve needs two kinds of move, and these events have one.")
    return pd.concat(curves, names=["move"]).reset_index("move").reset_index(drop=True)


def learning_curves(
    classifier: Classifier,
    train: xr.DataArray,
    test: xr.DataArray,
    shares: Sequence[float] = (0.125, 0.25, 0.5, 1.0),
) -> pd.DataFrame:
    """`by_class` on the training and the test events, for twins fitted on the latest `shares` of `train`."""
    if not len(shares) or not all(0 < share <= 1 for share in shares):
        raise ValueError(f"shares must lie above 0 and up to 1, got {shares!r}.")
    rows: dict[tuple[int, str], pd.DataFrame] = {}
    for share in shares:
        size = max(1, round(share * train.sizes["event"]))
        part = train.isel(event=slice(-size, None))
        twin = replace(classifier).fit(part)
        rows |= {(size, "train"): by_class(twin, part), (size, "test"): by_class(twin, test)}
    return pd.concat(rows, names=["training_events", "part"])


def depth_table(
    train: xr.DataArray,
    test: xr.DataArray,
    *,
    depths: Sequence[int] = (1, 2, 3, 4, 5),
    selection: float = 0.1,
    **settings: Any,
) -> pd.DataFrame:
    """Networks of each depth, on all inputs and on an elastic net's choice, beside two simple classifiers.

    F1 and AUC are means over the moves, and `log_loss` is a mean over the events. `settings` are those of
    `DeepClassifier`.
    """
    deep = DeepClassifier(**settings)
    shared = {name: getattr(deep, name) for name in ("horizon", "levels", "lags", "seed")}
    classifiers: dict[tuple[str, int], Classifier] = {
        ("majority class", 0): MajorityClass(**shared),
        ("elastic net", 0): ElasticNetClassifier(**shared),
    }
    for name, strength in (("network", 0.0), ("selection + network", selection)):
        classifiers |= {(name, depth): replace(deep, depth=depth, selection=strength) for depth in depths}
    rows = {}
    for key, classifier in classifiers.items():
        scores = by_class(classifier.fit(train), test)
        rows[key] = {
            "inputs": 0 if isinstance(classifier, MajorityClass) else int(classifier.selected.sum()),
            **scores[["f1", "f1_balanced", "auc"]].mean(),
            "log_loss": (scores["log_loss"] * scores["events"]).sum() / scores["events"].sum(),
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["classifier", "hidden_layers"])
