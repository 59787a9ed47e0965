"""Training the deep classifier's network. Importing this module loads TensorFlow."""

from __future__ import annotations  # `inspect` would evaluate names that only type checkers import.

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tfstvae.backend import Batch, ObjectiveModel, keras, ops
from tfstvae.models.baselines.dense import DenseStack
from tfstvae.orderbook.book import MOVES

if TYPE_CHECKING:
    from tfstvae.orderbook.classifiers import DeepClassifier, Examples, Weights

BATCH_SIZE, STEPS, PATIENCE = 96, 50, 6


class SoftmaxNetwork(ObjectiveModel):
    def __init__(self, settings: DeepClassifier, examples: Examples) -> None:
        super().__init__()
        # Balancing repeats rare moves: this many distinct balanced examples would tell as much.
        effective = len(MOVES) ** 2 / float((1 / np.bincount(examples.labels)).sum())
        self.l1, self.l2, self.batch_size = settings.l1 / effective, settings.l2 / effective, BATCH_SIZE
        self.dense = DenseStack(len(MOVES), settings.units, settings.depth, settings.dropout, settings.seed)
        self.dense.build((None, examples.inputs.shape[1]))
        self.trackers, self.built = {"loss": keras.metrics.Mean("loss")}, True

    def objective(self, batch: Batch, training: bool = False) -> Batch:
        logits = self.dense(batch["inputs"], seed=batch["seed"][0] if training else None)
        loss = ops.sparse_categorical_crossentropy(batch["labels"], logits, from_logits=True)
        return {"loss": loss + self.dense.penalty(self.l1, self.l2)}


class BalancedBatches(keras.utils.PyDataset):
    """Each epoch draws its own examples, as many of each move in every batch."""

    def __init__(self, examples: Examples, seed: int) -> None:
        super().__init__()
        self.examples, self.rng = examples, np.random.default_rng(seed)
        self.on_epoch_end()

    def on_epoch_end(self) -> None:
        inputs, labels = self.examples.balanced(STEPS * BATCH_SIZE, self.rng)
        self.drawn = {
            "inputs": inputs,
            "labels": labels.astype("int32"),
            "seed": self.rng.integers(2**31, size=(len(labels), 2), dtype="int32"),
            "weight": np.ones(len(labels), "float32"),
        }

    def __len__(self) -> int:
        return STEPS

    def __getitem__(self, index: int) -> Batch:
        return {name: part[index * BATCH_SIZE :][:BATCH_SIZE] for name, part in self.drawn.items()}


def train(settings: DeepClassifier, examples: Examples, held_out_loss: Callable[[Weights], float]) -> Weights:
    """The weights of the epoch with the lowest held-out loss."""
    network = SoftmaxNetwork(settings, examples)
    network.compile(keras.optimizers.Adam(settings.learning_rate, global_clipnorm=1.0))
    lowest, best_epoch, best = np.inf, 0, []

    def check(epoch: int, logs: Any) -> None:
        nonlocal lowest, best_epoch, best
        weights = network.dense.get_weights()
        if (loss := held_out_loss(weights)) < lowest:
            lowest, best_epoch, best = loss, epoch, weights
        network.stop_training = epoch - best_epoch >= PATIENCE

    network.fit(
        BalancedBatches(examples, settings.seed),
        epochs=settings.epochs,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=check)],
        shuffle=False,
        verbose=0,
    )
    if not best:
        raise ValueError("Training diverged. Try a lower learning_rate.")
    return best
