"""Classifiers of the mid price's next move. Once fitted, each is a few plain arrays."""

import warnings
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_softmax

from tfstvae.files import PathLike, replacing
from tfstvae.models.forecaster import whole_number
from tfstvae.models.selection import L1_RATIO, bounded, selected_inputs
from tfstvae.models.storage import read_manifest, write_manifest
from tfstvae.orderbook.book import GAP, MOVES, features, moves, split, typical_units

HELD_OUT_SHARE = 0.2
FEWEST_EXAMPLES = 3
BALANCED_ROWS = 6000
Weights = list[np.ndarray]
"""Each layer's matrix, then its bias."""


class Examples(NamedTuple):
    inputs: np.ndarray
    labels: np.ndarray

    def balanced(self, count: int, rng: np.random.Generator) -> Examples:
        """About `count` examples, drawn with replacement, as many of each move."""
        members = [np.flatnonzero(self.labels == move) for move in range(len(MOVES))]
        rows = np.stack([rng.choice(own, count // len(MOVES)) for own in members], 1).ravel()
        return Examples(self.inputs[rows], self.labels[rows])


def _log_probabilities(inputs: np.ndarray, weights: Weights, shares: np.ndarray) -> np.ndarray:
    """Bayes' rule undoes the balancing: each move's probability is multiplied by its share."""
    for at in range(0, len(weights), 2):
        inputs = (np.maximum(inputs, 0) if at else inputs) @ weights[at] + weights[at + 1]
    return log_softmax(inputs + np.log(shares), 1)


@dataclass(kw_only=True, eq=False)
class Classifier:
    """Learns from balanced classes, and gives probabilities for the classes as they really occur.

    Args:
        horizon: the move is that of the mid price over this many events.
        levels: the most levels that are read.
        lags: the events that are read, the latest included.
        selection: above 0, an elastic net chooses the inputs. It is the penalty as a share of the one that
            keeps none: higher keeps fewer.
    """

    horizon: int = 1
    levels: int = 10
    lags: int = 5
    selection: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in (("horizon", 1), ("levels", 1), ("lags", 1), ("seed", 0)):
            setattr(self, name, whole_number(name, getattr(self, name), least))
        self.selection = bounded("selection", self.selection, 1)
        self._arrays: dict[str, np.ndarray] = {}

    def learn(self, examples: Examples, held_out_loss: Callable[[Weights], float]) -> Weights:
        """Weights that give the log odds of the moves among balanced classes."""
        raise NotImplementedError

    def _fitted(self, name: str) -> np.ndarray:
        if not self._arrays:
            raise ValueError("The classifier is not fitted: call fit(book) first, or load a saved one.")
        return self._arrays[name]

    @property
    def shares(self) -> pd.Series:
        """Each move's share of the training events."""
        return pd.Series(self._fitted("shares"), MOVES)

    @property
    def selected(self) -> np.ndarray:
        """Which of the inputs are read."""
        return self._fitted("selected")

    def _examples(self, book: xr.DataArray, levels: int, units: np.ndarray) -> Examples:
        labels = moves(book, self.horizon).cat.codes.to_numpy()
        return Examples(features(book, levels, self.lags, units)[labels >= 0], labels[labels >= 0])

    def fit(self, book: xr.DataArray) -> Self:
        """Learn from the earlier events of `book`. The last fifth, after a gap, settles when to stop."""
        parts = split(book, HELD_OUT_SHARE, min(GAP, len(moves(book)) // 20))
        levels, units = min(self.levels, book.sizes["level"]), typical_units(parts[0])
        train, held_out = (self._examples(part, levels, units) for part in parts)
        counts = np.bincount(train.labels, minlength=len(MOVES))
        if counts.min() < FEWEST_EXAMPLES or not len(held_out.labels):
            found = ", ".join(f"{count:,} {move}" for move, count in zip(MOVES, counts, strict=True))
            raise ValueError(
                f"Too few moves: {found} to learn from and {len(held_out.labels):,} to check on. Each kind "
                f"needs {FEWEST_EXAMPLES}. Use more events, or another horizon."
            )
        arrays = {
            "levels": np.array(levels),
            "units": units,
            "shares": counts / counts.sum(),
            "mean": train.inputs.mean(0, "float64").astype("float32"),
            "spread": train.inputs.std(0, "float64").astype("float32") + np.float32(1e-3),
            "selected": np.ones(train.inputs.shape[1], bool),
        }
        if self.selection:
            inputs, labels = train.balanced(BALANCED_ROWS, np.random.default_rng(self.seed))
            arrays["selected"] = selected_inputs(
                _standardised(inputs, arrays), np.eye(len(MOVES))[labels], self.selection
            )
        checked = _standardised(held_out.inputs, arrays)

        def held_out_loss(weights: Weights) -> float:
            logs = _log_probabilities(checked, weights, arrays["shares"])
            return -float(logs[np.arange(len(logs)), held_out.labels].mean())

        weights = self.learn(Examples(_standardised(train.inputs, arrays), train.labels), held_out_loss)
        self._arrays = arrays | {f"weight_{at}": weight for at, weight in enumerate(weights)}
        return self

    def probabilities(self, book: xr.DataArray) -> pd.DataFrame:
        """The chances of down, flat and up after each event, from that event and earlier ones alone."""
        inputs = features(book, int(self._fitted("levels")), self.lags, self._fitted("units"))
        weights = [array for name, array in self._arrays.items() if name.startswith("weight_")]
        logs = _log_probabilities(_standardised(inputs, self._arrays), weights, self._arrays["shares"])
        return pd.DataFrame(np.exp(logs), book["event"].to_index(), list(MOVES))

    def save(self, path: PathLike) -> None:
        """Write a zip file of the arrays and settings, for `tfstvae.orderbook.load`."""
        self._fitted("shares")
        with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            write_manifest(archive, self, settings=asdict(self), arrays=list(self._arrays))
            for name, array in self._arrays.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, array, allow_pickle=False)


def _standardised(inputs: np.ndarray, arrays: dict[str, np.ndarray]) -> np.ndarray:
    return np.clip((inputs - arrays["mean"]) / arrays["spread"], -5, 5)[:, arrays["selected"]]


@dataclass(kw_only=True, eq=False)
class DeepClassifier(Classifier):
    """The deep predictor's network with a softmax: `depth` ReLU layers of `units`, with dropout.

    It minimises the summed cross-entropy plus `l1 sum |W| + l2 sum W^2`, so the penalty counts for less the
    more moves there are. Training stops when held-out events stop gaining, or after `epochs` of 50 batches.
    """

    units: int = 100
    depth: int = 3
    l1: float = 1.0
    l2: float = 10.0
    dropout: float = 0.1
    learning_rate: float = 1e-3
    epochs: int = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("units", "depth", "epochs"):
            setattr(self, name, whole_number(name, getattr(self, name)))
        self.l1, self.l2 = bounded("l1", self.l1), bounded("l2", self.l2)
        self.dropout = bounded("dropout", self.dropout, 1)
        if not bounded("learning_rate", self.learning_rate):
            raise ValueError("learning_rate must be above 0.")

    def learn(self, examples: Examples, held_out_loss: Callable[[Weights], float]) -> Weights:
        from tfstvae.orderbook.training import train

        return train(self, examples, held_out_loss)


@dataclass(kw_only=True, eq=False)
class ElasticNetClassifier(Classifier):
    """A softmax regression with an elastic-net penalty, whose strength the held-out events choose."""

    def learn(self, examples: Examples, held_out_loss: Callable[[Weights], float]) -> Weights:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        sample = examples.balanced(BALANCED_ROWS, np.random.default_rng(self.seed))
        regression = LogisticRegression(
            l1_ratio=L1_RATIO, solver="saga", tol=1e-3, warm_start=True, random_state=self.seed
        )
        path = []
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for strength in (1000, 100, 10, 1):
                regression.set_params(alpha=strength).fit(*sample)
                path.append([regression.coef_.T.copy(), regression.intercept_.copy()])
        return min(path, key=held_out_loss)


@dataclass(kw_only=True, eq=False)
class MajorityClass(Classifier):
    """Each move's share of the training events, whatever the book shows."""

    def learn(self, examples: Examples, held_out_loss: Callable[[Weights], float]) -> Weights:
        return [np.zeros((examples.inputs.shape[1], len(MOVES))), np.zeros(len(MOVES))]


def load(path: PathLike) -> Classifier:
    """A fitted classifier, from the file that its `save` wrote."""
    manifest = read_manifest(path)
    kinds = {kind.__name__: kind for kind in (DeepClassifier, ElasticNetClassifier, MajorityClass)}
    if manifest["class"] not in kinds:
        raise ValueError(f"{path} holds a {manifest['class']}, not a classifier of an order book.")
    classifier = kinds[manifest["class"]](**manifest["settings"])
    try:
        with np.load(path, allow_pickle=False) as saved:
            classifier._arrays = {name: saved[name] for name in manifest["arrays"]}
    except (KeyError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    return classifier
