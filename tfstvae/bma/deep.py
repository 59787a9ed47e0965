"""Bayesian model averaging with a neural correction of each member."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfstvae.bma.average import LEAST_ROWS, Average, Corrected
from tfstvae.bma.em import Errors
from tfstvae.bma.gaussian import least_squares, standardiser
from tfstvae.bma.rows import Rows
from tfstvae.models.forecaster import whole_number

LEAST_TRAINING_ROWS = 3 * LEAST_ROWS


class DeepBMA(Average):
    """A normal mixture around members that are corrected by a network each.

    `p(y | f) = sum_k w_k N(y; F_k(f_k, place), s_k**2)`. `F_k` is a line plus dense ReLU layers of sizes
    `hidden`, which read the member and every column of `places`. Outside the fitted values the layers hold
    their edge value, so the line alone extrapolates. `l2` penalises the weights. `w` and `s` come from the
    errors on the last `holdout` share of the rows (the latest ones, given `times`) of networks that never
    saw them. The networks are then trained again, on every row.

    >>> member = np.random.default_rng(0).uniform(-2, 2, (600, 1))
    >>> model = DeepBMA().fit(member, member[:, 0] ** 2)
    >>> model.predict([[1.0]]).mean().round().tolist()
    [1.0]
    """

    def __init__(
        self,
        *,
        hidden: Sequence[int] = (32, 32),
        epochs: int = 40,
        l2: float = 0.003,
        holdout: float = 0.2,
        spread: str = "common",
        seed: int = 0,
    ) -> None:
        super().__init__(spread=spread)
        if not 0 < holdout < 1:
            raise ValueError(f"holdout must lie between 0 and 1, got {holdout!r}.")
        if not 0 <= l2 < np.inf:
            raise ValueError(f"l2 must be 0 or more, got {l2!r}.")
        self.hidden = [whole_number("hidden", size) for size in np.atleast_1d(hidden).tolist()]
        self.epochs, self.seed = whole_number("epochs", epochs), whole_number("seed", seed, 0)
        self.l2, self.holdout = float(l2), float(holdout)

    def settings(self) -> dict[str, Any]:
        own = ("hidden", "epochs", "l2", "holdout", "seed")
        return super().settings() | {name: getattr(self, name) for name in own}

    def _held_out(self, rows: Rows) -> np.ndarray:
        order = np.arange(len(rows)) if rows.times is None else rows.times.factorize(sort=True)[0]
        return order >= np.quantile(order, 1 - self.holdout, method="higher")

    def _usable(self, rows: Rows) -> np.ndarray:
        held, present = self._held_out(rows), ~np.isnan(rows.values)
        usable = (present[held].sum(0) >= LEAST_ROWS) & (present[~held].sum(0) >= LEAST_TRAINING_ROWS)
        if not usable.any():
            raise ValueError(
                f"Too few rows: deep BMA needs a member with {LEAST_TRAINING_ROWS} to train on and "
                f"{LEAST_ROWS} later ones to hold out, and the split leaves {(~held).sum()} and {held.sum()}."
            )
        # The split must not move when the rows of unused members go.
        self._held = held[present[:, usable].any(1)]
        return usable

    def _inputs(self, rows: Rows, member: int) -> np.ndarray:
        places: list[Any] = [rows.places] if self._labels["places"] else []
        return np.column_stack([rows.values[:, member], *places])

    def _learn(self, rows: Rows) -> Errors:
        self._labels["places"] = [] if rows.places is None else rows.places.columns.tolist()
        self._train_all(rows[~self._held])
        held = rows[self._held]
        errors = Errors(held.observations[:, None] - self._correct(held).means)
        self._train_all(rows)
        return errors

    def _train_all(self, rows: Rows) -> None:
        networks = [
            self._train(self._inputs(rows, member)[present], rows.observations[present])
            for member, present in enumerate(~np.isnan(rows.values.T))
        ]
        self._arrays |= {name: np.array([network[name] for network in networks]) for name in networks[0]}

    def _train(self, inputs: np.ndarray, observations: np.ndarray) -> dict[str, Any]:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor

        intercept, slope = least_squares(inputs[:, :1], observations)
        residuals = observations - intercept - slope * inputs[:, 0]
        unit = residuals.std()
        centre, scale = np.transpose([standardiser(column) for column in inputs.T])
        batch = int(np.clip(len(inputs) // 20, 8, 256))
        network = MLPRegressor(
            hidden_layer_sizes=self.hidden,
            learning_rate_init=0.005,
            batch_size=batch,
            alpha=self.l2 * batch,  # scikit-learn divides the penalty by the batch size.
            max_iter=self.epochs,
            early_stopping=True,
            random_state=self.seed,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            # scikit-learn turns Ctrl-C into this warning, and would go on to the next member.
            warnings.filterwarnings("error", "Training interrupted")
            try:
                network.fit(((inputs - centre) / scale).astype("f4"), (residuals / (unit or 1)).astype("f4"))
            except UserWarning:
                raise KeyboardInterrupt from None
        return {
            "line": [intercept, slope, unit],
            "scaling": [inputs.min(0), inputs.max(0), centre, scale],
            **{f"kernel{layer}": kernel for layer, kernel in enumerate(network.coefs_)},
            **{f"bias{layer}": bias for layer, bias in enumerate(network.intercepts_)},
        }

    def _correct(self, rows: Rows) -> Corrected:
        means = np.empty_like(rows.values)
        for member, (intercept, slope, unit) in enumerate(self._arrays["line"]):
            low, high, centre, scale = self._arrays["scaling"][member]
            signal = (self._inputs(rows, member).clip(low, high) - centre) / scale
            for layer in range(len(self.hidden) + 1):
                signal = np.maximum(signal, 0) if layer else signal
                signal = (
                    signal @ self._arrays[f"kernel{layer}"][member] + self._arrays[f"bias{layer}"][member]
                )
            means[:, member] = intercept + slope * rows.values[:, member] + unit * signal[:, 0]
        return Corrected(means)
