"""What the gap between variables says of their next steps.

When more trips start than end, the hour was busiest at its close, and more trips are under way. The rest of
the outlook cannot see that, as it pools all variables into one city.
"""

import keras
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers.anchors import Anchored
from tfstvae.layers.domain import Domain
from tfstvae.layers.pooling import pool
from tfstvae.layers.scaling import Units
from tfstvae.layers.seasons import RECENT
from tfstvae.layers.small import soft

MOST_VARIABLES = 16
"""The weights are quadratic in variables, and so is what they can learn by heart."""
STEPS = 3
LATEST = slice(RECENT - STEPS, RECENT)


def _apart(values: Tensor, axis: int) -> Tensor:
    return values - ops.mean(values, axis, keepdims=True)


class Crosstalk(keras.layers.Layer):
    """Two linear maps from the latest gaps between variables to their steps: the city's and a site's."""

    def __init__(self, domain: Domain, context: int) -> None:
        super().__init__(dtype="float32", name="outlook_crosstalk")
        self.count, self.context = domain.site_map.variable_count, context
        self.sites = domain.series // self.count
        self.units = Units(0.0, 1.0, domain.scaling.root[: self.count, None, None])
        shape = (self.count * STEPS, self.count * context)
        self.of_city, self.of_site = (self.add_weight(shape, "zeros", name=name) for name in ("city", "site"))
        self.built = True

    def _split_series(self, values: Tensor) -> Tensor:
        return ops.reshape(values, (-1, self.sites, self.count, *values.shape[2:]))

    def _gaps(self, past: Anchored) -> Tensor:
        """(window, variable, today and lag, `STEPS`): how far each variable's total lies from the others'."""
        courses = ops.concatenate([past.recent[:, :, None, LATEST], past.seasons[..., LATEST]], 2)
        # Totals are of raw values, and of sites that report every variable: only then do trips cancel.
        whole = ops.min(self._split_series(past.recent_seen[:, :, None, LATEST]), 2, keepdims=True)
        sizes = self.units.decode(self._split_series(ops.swapaxes(past.units.spread, 1, 2)[..., None]))
        sizes = sizes / ops.sum(sizes, 1, keepdims=True) * whole
        raw = self.units.decode(self._split_series(courses))
        totals = self.units.steady(ops.sum(sizes * raw, 1) / (ops.sum(sizes, 1) + 1e-6))
        return _apart(totals, 1) / (ops.mean(ops.abs(totals), 1, keepdims=True) + 0.3)

    def _mapped(self, gaps: Tensor, kernel: Tensor) -> Tensor:
        """From (window, site or 1, variable, `STEPS`) to (window, series, step)."""
        gaps = ops.stop_gradient(ops.reshape(gaps, (-1, gaps.shape[1], self.count * STEPS)))
        shifts = ops.tile(ops.matmul(gaps, kernel), (1, self.sites // gaps.shape[1], 1))
        return ops.reshape(shifts, (-1, self.sites * self.count, self.context))

    def by_city(self, past: Anchored) -> Tensor:
        """Relative shifts, from how today's gaps differ from those of the days that it is compared with."""
        gaps = self._gaps(past)
        unusual = gaps - ops.matmul(pool(past.weights, past.city)[:, None], gaps[:, :, 1:])
        scatter = ops.mean(ops.abs(unusual[:, :, 1:]), (2, 3), keepdims=True) + 0.02
        # The bound is wide, as the rare large gaps say the most. More variables each get a smaller gain.
        today = 1.5 / self.count * soft(unusual[:, :, :1] / scatter, 12)
        return self._mapped(ops.swapaxes(today, 1, 2), self.of_city)

    def by_site(self, residual: Tensor) -> Tensor:
        """Shifts in units of a series' noise, from its (window, series, `RECENT`) residuals."""
        gaps = _apart(self._split_series(residual), 2)
        scatter = ops.mean(ops.abs(gaps), -1, keepdims=True) + 1e-4
        return self._mapped(soft(gaps[..., LATEST] / scatter, 4), self.of_site)
