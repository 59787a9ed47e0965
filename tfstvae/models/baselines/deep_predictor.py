"""The deep predictor of Dixon, Polson and Sokolov (arXiv:1705.09851)."""

from typing import Any

import keras

from tfstvae.backend import Tensor
from tfstvae.models.baselines.dense import AllSites
from tfstvae.models.baselines.lags import Step
from tfstvae.models.selection import bounded, selected_inputs
from tfstvae.models.windows import Table

COMPONENTS = 8


@keras.saving.register_keras_serializable("tfstvae")
class DeepPredictor(AllSites):
    """Dense layers over the lagged values of all sites, as a MAP estimate with Monte Carlo dropout.

    Args:
        l1, l2: the loss of a frame is its negative log likelihood plus `l1 sum |W| + l2 sum W^2`.
        dropout: the share of hidden units that a training window, or a whole path, goes without.
        selection: above 0, an elastic net chooses the lagged values that the layers read. It is the
            penalty as a share of the one that keeps none: higher keeps fewer.
    """

    own_settings = ("units", "depth", "l1", "l2", "dropout", "selection")

    def __init__(
        self,
        *,
        units: int = 128,
        depth: int = 3,
        l1: float = 1e-3,
        l2: float = 1e-3,
        dropout: float = 0.1,
        selection: float = 0.0,
        **shared: Any,
    ) -> None:
        super().__init__(units=units, depth=depth, **shared)
        self.l1, self.l2 = bounded("l1", l1), bounded("l2", l2)
        self.dropout, self.selection = bounded("dropout", dropout, 1), bounded("selection", selection, 1)

    def build_layers(self) -> None:
        self.dense = self.stack(self.depth, self.dropout)
        shape = (self.domain.series, self.reader.count)
        self.selected = self.add_weight(shape, "ones", trainable=False, name="selected")

    def adapt(self, table: Table) -> None:
        """Keep the inputs that predict the main components of what the linear autoregression misses."""
        super().adapt(table)
        if not self.selection:
            return
        from sklearn.utils.extmath import randomized_svd

        lagged, standard, mask = self.examples(table, 4000)
        missed = (standard - lagged @ self.linear.numpy()) * mask
        scores, sizes, _ = randomized_svd(missed, min(COMPONENTS, *missed.shape), random_state=0)
        kept = selected_inputs(lagged.reshape(len(lagged), -1), scores * sizes, self.selection)
        self.selected.assign(kept.reshape(self.selected.shape))

    def penalty(self) -> Tensor:
        return self.dense.penalty(self.l1, self.l2)

    def advance(self, step: Step, state: Any, seed: Tensor | None) -> tuple[Tensor, Any]:
        inputs = self.vector(step._replace(lagged=step.lagged * self.selected))
        return self.by_series(self.dense(inputs, seed=seed)), state
