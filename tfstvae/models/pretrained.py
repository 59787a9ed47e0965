"""The weights that the outlook starts from, and an optimiser that does not wash them out.

`pretraining/` in the repository has their recipe.
"""

from pathlib import Path
from typing import Any

import numpy as np

from tfstvae.backend import Tensor, keras
from tfstvae.layers.outlook import Outlook

WEIGHTS = Path(__file__).with_suffix(".npz")
WIDTH, CONTEXT = 128, 12
PACE = 1 / 7
"""The share of the learning rate at which a pretrained outlook learns."""


def load_pretrained(outlook: Outlook) -> None:
    """Load the shared weights. Rows and columns for covariates and holidays keep their random start."""
    with np.load(WEIGHTS, allow_pickle=False) as stored:
        for name, weight in outlook.shared_weights().items():
            value = np.array(weight.numpy())
            value[tuple(map(slice, stored[name].shape))] = stored[name]
            weight.assign(value)
    outlook.embedding.assign(0.1 * outlook.embedding)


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
