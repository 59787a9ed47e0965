"""The course of one `fit`: learn until held-out rows get worse, then cool down on all rows."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from tfstvae.bounds import cyclical_weight
from tfstvae.models.windows import Windows

EVERY = 10
"""Steps between changes of the learning rate, and between the snapshots in a mean of weights."""
WARMUP = 40
TOLERANCE, PATIENCE = 0.02, 3


class LateMean:
    """A running mean of weights, in which the n-th snapshot counts n times."""

    def __init__(self) -> None:
        self.count = 0
        self.weights: list[np.ndarray] = []

    def add(self, snapshot: list[np.ndarray]) -> None:
        self.count += 1
        pairs = zip(self.weights or snapshot, snapshot, strict=True)
        self.weights = [old + 2 / (self.count + 1) * (new - old) for old, new in pairs]


class Schedule(keras.callbacks.Callback):
    """Runs two stages within one Keras `fit`.

    In the first the learning rate is steady and the latest rows are held out. Each epoch's mean weights
    are scored on them, as `held_out` in the logs. Unless the epochs were given, the stage ends when that
    score has clearly risen, and goes back to the best weights. The second stage learns from all rows while
    the rate falls to zero. With `averaging` it ends on the mean of its weights. Last, the calibration
    found on the held-out rows is applied.
    """

    def __init__(
        self,
        windows: Windows,
        held_out: Windows | None,
        *,
        first_epoch: int,
        epochs: int,
        open_ended: bool,
        cooling_share: float,
        kl_cycles: int,
        steer_rate: bool,
        averaging: bool,
    ) -> None:
        super().__init__()
        self.windows, self.held_out = windows, held_out
        self.first_epoch, self.open_ended, self.kl_cycles, self.steer_rate = (
            first_epoch,
            open_ended,
            kl_cycles,
            steer_rate,
        )
        self.end = float(epochs)
        self.cooling_from = epochs - cooling_share * (epochs - first_epoch)
        if held_out is not None:
            self.cooling_from = min(round(self.cooling_from), epochs - 0.5)
        self.planned_cooling = self.cooling_from
        self.best: tuple[float, int, list[np.ndarray], Any] = (np.inf, first_epoch, [], None)
        self.worse_epochs = 0
        # The first check sets the score to beat, so a short stage has one fewer that can be worse.
        self.patience = np.clip(self.cooling_from - first_epoch - 1, 2, PATIENCE)
        self.calibrate: Callable[[], None] | None = None
        self.rate: float | None = None
        self.averaging, self.cooling_mean = averaging, LateMean()

    def on_train_begin(self, logs: Any = None) -> None:
        if self.steer_rate:
            self.rate = float(self.model.optimizer.learning_rate.numpy())

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.epoch = self.windows.epoch = epoch
        self.epoch_mean = LateMean()
        self.checking = self.held_out is not None and epoch < self.cooling_from
        if self.held_out is not None and self.held_out.table is self.windows.table:
            self.windows.reach(self.held_out.start if self.checking else len(self.windows.table.values))
        self.windows.kl_weight = self._kl_weight

    def _kl_weight(self, index: int) -> float:
        now = self.epoch + index / len(self.windows)
        if now >= self.cooling_from:
            return 1.0
        return cyclical_weight(
            (now - self.first_epoch) / (self.planned_cooling - self.first_epoch), self.kl_cycles
        )

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        steps = len(self.windows)
        if batch % EVERY:
            return
        if self.rate is not None:
            now = self.epoch + batch / steps
            warming = ((now - self.first_epoch) * steps + EVERY) / min(
                WARMUP, (self.end - self.first_epoch) * steps / 4
            )
            cooling = (self.end - now) / (self.end - self.cooling_from)
            self.model.optimizer.learning_rate = self.rate * min(1, warming, cooling)
        if self.checking:
            self.epoch_mean.add(self._weights())
        if self.averaging and self.epoch >= self.cooling_from:
            self.cooling_mean.add(self._weights())

    def _weights(self) -> list[np.ndarray]:
        return [weight.numpy() for weight in self.model.trainable_weights]

    def _assign(self, values: list[np.ndarray]) -> None:
        for weight, value in zip(self.model.trainable_weights, values, strict=True):
            weight.assign(value)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not np.isfinite(logs["loss"]):  # After each step, this would make the host wait for a GPU.
            raise ValueError(
                f"Training stopped in epoch {epoch + 1}: the loss became {logs['loss']}. "
                "Try a lower learning_rate or another likelihood, and look for extreme values in the data."
            )
        self.model.check_weights()
        if self.checking:
            current = self._weights()
            self.epoch_mean.add(current)
            self._assign(self.epoch_mean.weights)
            score, calibrate = self.model.examine(self.held_out)
            logs["held_out"] = self.model.agreed(score)
            self.calibrate = calibrate
            if logs["held_out"] < self.best[0]:
                self.best = (logs["held_out"], epoch + 1, self.epoch_mean.weights, calibrate)
            # At a steady rate the score stalls long before learning ends: only a clear rise counts.
            worse = logs["held_out"] > self.best[0] + TOLERANCE * abs(self.best[0])
            self.worse_epochs = self.worse_epochs + 1 if worse else 0
            if self.open_ended and self.worse_epochs >= self.patience:
                _, best_epoch, current, self.calibrate = self.best
                self.cooling_from = epoch + 1
                self.end = min(self.end, self.cooling_from + max(PATIENCE + 1, best_epoch - self.first_epoch))
            self._assign(current)
        if epoch + 1 >= self.end:
            self.model.stop_training = True
            if self.cooling_mean.count:
                self._assign(self.cooling_mean.weights)

    def finish(self) -> None:
        """Leave the model ready for use, however the fit ended."""
        if self.rate is not None:
            self.model.optimizer.learning_rate = self.rate
        if self.calibrate is not None:
            self.calibrate()
