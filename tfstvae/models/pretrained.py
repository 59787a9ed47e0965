"""The weights that the outlook starts from, and guards against washing them out.

`pretraining/` in the repository has their recipe.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tfstvae.backend import Tensor, keras
from tfstvae.layers.outlook import Outlook
from tfstvae.models.windows import Windows

WEIGHTS = Path(__file__).with_suffix(".npz")
WIDTH, CONTEXT = 128, 12
PACE = 1 / 7
"""The share of the learning rate at which a pretrained outlook learns."""
DECODER_DAYS = 28
KEPT, KEPT_IN_DECODER = ((0, 0.06), (0.7, 1)), ((0.05, 0.08), (0.3, 1))
"""Two relative gains on held-out rows, and the shares of a fit's changes that stay at them."""


def _shipped(outlook: Outlook) -> Iterator[tuple[keras.Variable, tuple[slice, ...], np.ndarray]]:
    """Each shared weight, its rows and columns that are pretrained, and their values."""
    with np.load(WEIGHTS, allow_pickle=False) as stored:
        for name, weight in outlook.shared_weights().items():
            values = stored[name]
            yield weight, tuple(map(slice, values.shape)), values


def load_pretrained(outlook: Outlook) -> None:
    """Load the shared weights. Rows and columns for covariates and holidays start at zero."""
    for weight, part, values in _shipped(outlook):
        start = np.zeros(weight.shape, "float32")
        start[part] = values
        weight.assign(start)
    outlook.embedding.assign(0.1 * outlook.embedding)


def freeze_for(outlook: Outlook, days: float) -> None:
    """With few `days` of data the decoder's blocks stay as shipped, as they would learn each day by heart."""
    for block in outlook.decoder:
        block.trainable = days >= DECODER_DAYS


class Retreat(keras.callbacks.Callback):
    """Ends a fit by moving the outlook back towards its start, unless held-out rows gained clearly.

    Training on some weeks makes it forget the storms and holidays that those weeks lack. The decoder's
    blocks overfit the most, and go back the furthest. After a large gain the other layers depend on them.
    Rows and columns that started from nothing stay as they are, or a covariate's effect would shrink.
    """

    def __init__(self, outlook: Outlook, held_out: Windows | None) -> None:
        super().__init__()
        self.held_out, self.gain = held_out, 0.0
        self.weights = outlook.pretrained_weights()
        self.parts = {id(weight): part for weight, part, _ in _shipped(outlook)}
        self.in_decoder = {id(weight) for block in outlook.decoder for weight in block.weights}

    def on_train_begin(self, logs: Any = None) -> None:
        self.start = [weight.numpy() for weight in self.weights]
        if self.held_out is not None:
            self.first_score = self.model.agreed(self.model.examine(self.held_out)[0])

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if "held_out" in logs and self.first_score:
            self.gain = max(self.gain, (self.first_score - logs["held_out"]) / abs(self.first_score))

    def on_train_end(self, logs: Any = None) -> None:
        for weight, start in zip(self.weights, self.start, strict=True):
            kept = np.interp(self.gain, *(KEPT_IN_DECODER if id(weight) in self.in_decoder else KEPT))
            value, part = np.array(weight.numpy()), self.parts.get(id(weight), ...)
            value[part] = (start + kept * (value - start))[part]
            weight.assign(value)


@keras.saving.register_keras_serializable("tfstvae")
class PacedMuon(keras.optimizers.Muon):
    """Muon, with the outlook's learning rate times `pace`. The recurrence always starts from nothing."""

    def __init__(self, *arguments: Any, pace: float, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.pace = pace

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        path = self._trainable_variables[self._get_variable_index(variable)].path
        super().update_step(gradient, variable, learning_rate * (self.pace if "outlook" in path else 1))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"pace": self.pace}
