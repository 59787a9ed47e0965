"""How much each value's pinball loss counts in training the outlook."""

from typing import NamedTuple

import numpy as np
from keras import ops

from tfstvae.backend import Tensor, batch_sum
from tfstvae.layers.likelihoods import KNOTS

FLOOR = 0.3
"""Added to each relative width, so that near-certain values, as at a closed shop, do not take over."""
_LOW, _HIGH = (int(np.abs(KNOTS - score).argmin()) for score in (-1, 1))


class Weighting(NamedTuple):
    focus: float = 0.0
    balance: float = 0.0

    def by_step(self, steps: int) -> np.ndarray:
        """A (step, 1) column with a mean of one."""
        weights = np.arange(1, steps + 1, dtype="float32")[:, None] ** -self.focus
        return weights / weights.mean()

    def balanced(self, losses: Tensor, quantiles: Tensor, mask: Tensor) -> Tensor:
        """`losses` as they are, with gradients that shrink where the `quantiles` at `KNOTS` lie far apart.

        Otherwise the busiest sites and hours would give most of the gradient, and be learned by heart.
        The weights do not depend on what was observed, so the true quantiles still do best.
        """
        widths = ops.stop_gradient(ops.abs(quantiles[_HIGH] - quantiles[_LOW]) * mask)
        relative = ops.divide_no_nan(widths * batch_sum(mask), batch_sum(widths))
        weights = ops.power((1 + FLOOR) / (relative + FLOOR), self.balance)
        return losses + (weights - 1) * (losses - ops.stop_gradient(losses))
