"""The likelihood of one member's discrepancy, from sums that are linear in the rows.

The model is `y = a + b h + K w + u[site] + e`, with `w ~ N(0, I)` on the knots and
`K[i, (j, l)] = sqrt(kappa) S[site i, j] T[time i, l]`. With `Z = [K, 1, h]`, all that it needs of the data
is `[Z, y]' R^-1 [Z, y]`, where `R`, the covariance of `u + e`, inverts in closed form site by site.
Variances are held as ratios to that of `e`, which is profiled out; `a` and `b` have flat priors.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cholesky
from scipy.optimize import minimize

from tfstvae.bma.knots import Layout, on_lattice, space_kernel, time_kernel

BLOCK_CELLS = 2**20
FLAT = 1e-8  # The prior precision of a and b. Above 0 for the sake of a constant member.


class Shape(NamedTuple):
    space_range: float
    time_range: float
    """In spacings of the time knots."""
    knot_ratio: float
    site_ratio: float


@dataclass(frozen=True)
class Scaled:
    """A member, and the observations' residuals from their line on it, both standardised."""

    member: np.ndarray
    target: np.ndarray
    weights: np.ndarray
    """Each row's `e` has the common variance over this."""
    line: np.ndarray
    """The line's intercept and slope, the member's centre and scale, and the residuals' scale."""

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.member[rows], self.target[rows], self.weights[rows], self.line)


class Solution(NamedTuple):
    factor: np.ndarray
    """The lower Cholesky factor of `[Z, y]' R^-1 [Z, y]` plus the prior's precision."""
    lattice: np.ndarray
    patterns: np.ndarray
    """(lattice knot, pattern): the combinations of time knots that the fitted times can tell apart."""
    site_sums: np.ndarray
    """Each site's sums of the time patterns, 1, `h` and `y`."""
    shrinkage: np.ndarray


def _pairs(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The unordered pairs of `range(size)`, and each ordered pair's position among them."""
    first, second = np.triu_indices(size)
    position = np.empty((size, size), int)
    position[first, second] = position[second, first] = np.arange(len(first))
    return first, second, position


class Likelihood:
    def __init__(self, layout: Layout, rows: Scaled, knots: np.ndarray, patterns: int) -> None:
        self.layout, self.knots, self.patterns = layout, knots, patterns
        plain = np.array([np.ones(self.rows), rows.member, rows.target])
        columns = rows.weights * plain
        self.products = columns @ plain.T
        self.tables = [layout.table(column) for column in columns]
        self.sums = np.column_stack([layout.site_sums(column) for column in columns])
        self.space_pairs, self.time_pairs = _pairs(len(knots)), _pairs(patterns)

    def solve(self, shape: Shape) -> Solution:
        near, values = time_kernel(self.layout.times, shape.time_range)
        lattice = np.arange(near.min(), near.max() + 1)
        kernel = on_lattice(near, values, lattice).toarray()
        patterns = np.linalg.eigh(kernel.T @ kernel)[1][:, -self.patterns :]
        time = kernel @ patterns
        first, second, time_position = self.time_pairs
        left, right, space_position = self.space_pairs
        shrinkage = shape.site_ratio / (1 + shape.site_ratio * self.sums[:, 0])
        crossed = np.stack([table @ time for table in self.tables], -1)
        time_sums = crossed[..., 0].copy()
        shrunk = shrinkage[:, None] * time_sums
        crossed -= shrunk[..., None] * self.sums[:, None]
        squared = (
            self.tables[0] @ (time[:, first] * time[:, second]) - shrunk[:, first] * time_sums[:, second]
        )

        size = len(self.knots) * self.patterns
        pairs, border = np.zeros((len(left), len(first))), np.zeros((size, 3))
        block = max(64, BLOCK_CELLS // len(left))
        for start in range(0, len(squared), block):
            sites = slice(start, start + block)
            space = space_kernel(self.knots, self.layout.sites[sites], shape.space_range)
            pairs += (space[left] * space[right]) @ squared[sites]
            border += (space @ crossed[sites].reshape(space.shape[1], -1)).reshape(size, 3)

        gram = np.empty((size + 3, size + 3))
        gram[:size, :size] = pairs[:, time_position][space_position].swapaxes(1, 2).reshape(size, size)
        gram[:size, size:], gram[size:, :size] = border, border.T
        gram[size:, size:] = self.products - self.sums.T @ (shrinkage[:, None] * self.sums)
        # The last entry keeps the factor real when the member has no error at all.
        gram[np.diag_indices_from(gram)] += [1 / shape.knot_ratio] * size + [FLAT, FLAT, 1e-9 * self.rows]
        factor = cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
        return Solution(factor, lattice, patterns, np.hstack([time_sums, self.sums]), shrinkage)

    @property
    def rows(self) -> int:
        return len(self.layout.site_of)

    def deviance(self, shape: Shape) -> float:
        """Minus twice the restricted log likelihood, up to a constant."""
        logs = 2 * np.log(np.diag(self.solve(shape).factor))
        priors = (len(logs) - 3) * np.log(shape.knot_ratio) + np.log1p(
            shape.site_ratio * self.sums[:, 0]
        ).sum()
        return logs[:-1].sum() + priors + (self.rows - 2) * logs[-1]

    def best_shape(self, low: Shape, high: Shape, hint: Shape | None) -> Shape:
        """The likeliest shape within bounds, searched from the best of a coarse grid and `hint`."""
        bounds = np.log([low, high])

        def cost(logs: np.ndarray) -> float:
            try:
                return self.deviance(Shape(*np.exp(logs))) / np.sqrt(self.rows)
            except np.linalg.LinAlgError:  # Rounding, where long ranges meet almost no noise.
                return 1e3 * np.sqrt(self.rows)

        ranges = product(*map(np.unique, np.linspace(bounds[0, :2], bounds[1, :2], 7)[1::2].T))
        starts = [np.clip([*pair, -1, -1], *bounds) for pair in ranges]
        starts += [] if hint is None else [np.clip(np.log(hint), *bounds)]
        options = {"eps": 1e-4, "maxiter": 40, "ftol": 1e-7, "gtol": 0.3 / np.sqrt(self.rows)}
        found = minimize(cost, min(starts, key=cost), method="L-BFGS-B", bounds=bounds.T, options=options)
        return Shape(*np.exp(found.x))
