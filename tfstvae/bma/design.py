"""The forms that a discrepancy can take, and the fit of one member's under each."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from tfstvae.bma.gaussian import least_squares, standardiser
from tfstvae.bma.knots import Layout
from tfstvae.bma.likelihood import Likelihood, Scaled, Shape
from tfstvae.bma.process import Process

SEARCH_SITES = 2000
PRIOR_ROWS = 30  # A time's own noise level counts for half when it has this many rows.
HALF_LIVES = (np.inf, 1 / 2, 1 / 4)  # Of the fitted span.
OFF = 1e-12


@dataclass(frozen=True)
class Design:
    knots: np.ndarray
    spacing: float
    """Between time knots. Infinite for a lasting discrepancy."""
    patterns: int
    low: Shape
    high: Shape
    half_life: float = np.inf
    refit_slope: bool = True
    """Whether `b` is fitted with the discrepancy, or stays at its least-squares value."""

    @classmethod
    def of(cls, layout: Layout, knots: np.ndarray, time_knots: int, site_offsets: bool) -> Self:
        """Ranges may run from what the knots can resolve to twice the extent of the data."""
        low, high = Shape(1.0, 0.7, 1e-6, OFF), Shape(1.0, 2.0 * time_knots, 1e4, OFF)
        if len(layout.sites) > 1:
            extent = np.linalg.norm(np.ptp(layout.sites, axis=0))
            gap = np.median(KDTree(knots).query(knots, k=2)[0][:, 1])
            low, high = low._replace(space_range=min(gap, extent) / 2), high._replace(space_range=2 * extent)
        # An offset shows only where there are several sites and they are observed more than once.
        if site_offsets and 1 < len(layout.sites) < len(layout.site_of):
            low, high = low._replace(site_ratio=1e-4), high._replace(site_ratio=1e4)
        if time_knots == 1:
            return cls(knots, np.inf, 1, low, high._replace(time_range=low.time_range))
        # The fitted times also inform one knot beyond each end.
        return cls(knots, np.ptp(layout.times) / (time_knots - 1), time_knots + 2, low, high)

    def with_variants(self, span: float) -> list[Self]:
        """This lasting design, and those that suit errors which come in spells.

        Spells leave few independent rows to fit a slope within sites, and make old rows a poor guide.
        """
        return [self, *(replace(self, half_life=span * share, refit_slope=False) for share in HALF_LIVES)]

    def recency(self, layout: Layout) -> np.ndarray:
        times = layout.times[layout.time_of]
        return 0.5 ** ((times.max() - times) / self.half_life)

    def scaled(self, layout: Layout, values: np.ndarray, observed: np.ndarray) -> Scaled:
        intercept, slope = least_squares(values[:, None], observed)
        residuals = observed - intercept - slope * values
        (centre, scale), unit = standardiser(values), residuals.std() or 1.0
        weights = self.recency(layout)
        if not self.refit_slope:
            counts, squares = (np.bincount(layout.time_of, (residuals / unit) ** power) for power in (0, 2))
            weights *= ((counts + PRIOR_ROWS) / (squares + PRIOR_ROWS))[layout.time_of]
            scale = np.inf
        line = np.array([intercept, slope, centre, scale, unit])
        return Scaled((values - centre) / scale, residuals / unit, weights / weights.mean(), line)

    def _likelihood(self, layout: Layout, rows: Scaled) -> Likelihood:
        return Likelihood(layout.in_steps(self.spacing), rows, self.knots, self.patterns)

    def best_shape(self, layout: Layout, rows: Scaled, hint: Shape | None = None) -> Shape:
        """From a sample of the sites, which is plenty for four parameters."""
        rank = np.random.default_rng(0).permutation(len(layout.sites))[layout.site_of]
        few = rank <= np.unique(rank)[:SEARCH_SITES][-1]
        return self._likelihood(layout[few].compact(), rows[few]).best_shape(self.low, self.high, hint)

    def process(self, layout: Layout, rows: Scaled, shape: Shape) -> Process:
        return Process.of(self._likelihood(layout, rows), shape)

    def moments(self, process: Process, layout: Layout, member: np.ndarray) -> np.ndarray:
        """`Process.moments` at the sites of the fit."""
        return process.moments(layout.in_steps(self.spacing), np.arange(len(layout.sites)), member)

    def forecast_losses(self, layout: Layout, values: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """The log scores, up to a constant, of the last three fifths of the times, latest first.

        Each is forecast from the times before it.
        """
        fifth = 5 * layout.time_of // len(layout.times)
        shape, losses = None, []
        for part in (4, 3, 2):
            early, late = fifth < part, fifth == part
            rows = self.scaled(layout[early], values[early], observed[early])
            shape = shape or self.best_shape(layout[early], rows)
            process = self.process(layout[early], rows, shape)
            intercept, slope, centre, scale, unit = rows.line
            mean, variance = self.moments(process, layout[late], (values[late] - centre) / scale)
            errors = observed[late] - intercept - slope * values[late] - unit * mean
            variance = unit**2 * (variance + process.noise)
            losses.append(np.mean(np.log(variance) + errors**2 / variance))
        return np.array(losses)
