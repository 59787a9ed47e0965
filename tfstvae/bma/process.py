"""One member's fitted line and discrepancy: their mean, variance and draws at any place and time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from tfstvae.bma.knots import Layout, on_lattice, space_kernel, time_kernel
from tfstvae.bma.likelihood import Likelihood, Shape

BLOCK_ROWS = 2**13


@dataclass(frozen=True)
class Process:
    """The posterior of `likelihood`'s model, in its standardised units.

    The methods take `fitted`, which gives each site of a layout its position among the fitted ones, or -1.
    """

    shape: np.ndarray
    knots: np.ndarray
    lattice: np.ndarray
    patterns: np.ndarray
    coefficients: np.ndarray
    """The mean of the knots' values, `a` and `b`."""
    root: np.ndarray
    """Their covariance is `root.T @ root`."""
    noise: np.ndarray
    site_means: np.ndarray
    """The shrunken means of the time patterns, 1, `h` and `y` at each site, then zeros for a new one."""
    site_variances: np.ndarray
    usual_cover: np.ndarray
    """The median over the fitted sites of the squared spatial kernel's sum."""

    @classmethod
    def of(cls, likelihood: Likelihood, shape: Shape) -> Self:
        factor, lattice, patterns, sums, shrinkage = likelihood.solve(shape)
        noise = factor[-1, -1] ** 2 / max(likelihood.rows - 2, 1)
        inverse = solve_triangular(factor[:-1, :-1], np.eye(len(factor) - 1), lower=True)
        sites = likelihood.layout.sites
        space = space_kernel(sites[:: 1 + len(sites) // BLOCK_ROWS], likelihood.knots, shape.space_range)
        return cls(
            shape=np.array(shape),
            knots=likelihood.knots,
            lattice=lattice,
            patterns=patterns,
            coefficients=factor[-1, :-1] @ inverse,
            root=np.sqrt(noise) * inverse,
            noise=noise,
            site_means=np.pad(shrinkage[:, None] * sums, ((0, 1), (0, 0))),
            site_variances=noise * np.append(shrinkage, shape.site_ratio),
            usual_cover=np.median((space**2).sum(1)),
        )

    @property
    def kappa(self) -> float:
        return float(self.noise * Shape(*self.shape).knot_ratio)

    def _time(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The time patterns, and the part of the squared kernel that no fitted time has informed."""
        near, values = time_kernel(times, Shape(*self.shape).time_range)
        time = on_lattice(near, values, self.lattice) @ self.patterns
        return time, np.maximum((values**2).sum(1) - (time**2).sum(1), 0)

    def _space(self, sites: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The spatial kernel, and the variance of each site's offset."""
        space_range, time_range = self.shape[:2]
        space = space_kernel(sites, self.knots, space_range)
        # Far from every knot the kernel dies out. A new place there must not seem better known for it.
        lost = np.maximum(self.usual_cover - (space**2).sum(1), 0) * (fitted < 0)
        return space, self.site_variances[fitted] + self.kappa * lost * time_range * np.sqrt(np.pi / 2)

    def _terms(self, time: np.ndarray, member: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Each row's time patterns, 1 and `h`, less what its site's offset already stands for."""
        return np.column_stack([time, np.ones(len(member)), member]) - self.site_means[fitted, :-1]

    def _by_site(self, space: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Sum a (coefficient, ...) array over the spatial knots, to (site, term, ...)."""
        local = space @ coefficients[:-2].reshape(len(self.knots), -1)
        line = np.broadcast_to(coefficients[-2:], (len(space), *coefficients[-2:].shape))
        return np.concatenate([local.reshape(len(space), -1, *coefficients.shape[1:]), line], 1)

    def moments(self, layout: Layout, fitted: np.ndarray, member: np.ndarray) -> np.ndarray:
        """The (2, row) mean and variance of the corrected member, noise apart."""
        time, unseen = self._time(layout.times)
        covariance = self.root.T @ self.root
        result = np.empty((2, len(member)))
        order = np.argsort(layout.site_of, kind="stable")
        # A block holds few sites, as each needs a (term, coefficient) matrix of its own.
        edges = np.searchsorted(layout.site_of[order], np.arange(0, len(layout.sites), 512))
        for rows in np.split(order, np.union1d(edges, np.arange(0, len(order), BLOCK_ROWS))):
            if not len(rows):
                continue
            sites, site_of = np.unique(layout.site_of[rows], return_inverse=True)
            space, offsets = self._space(layout.sites[sites], fitted[sites])
            known, when = fitted[sites][site_of], layout.time_of[rows]
            terms = self._terms(time[when], member[rows], known)
            means = self._by_site(space, self.coefficients)[site_of]
            half = self._by_site(space, covariance)
            local = space[:, None, None] @ half[..., :-2].reshape(*half.shape[:2], len(self.knots), -1)
            forms = np.concatenate([local[:, :, 0], half[..., -2:]], -1)[site_of]
            result[0, rows] = np.einsum("ni,ni->n", terms, means) + self.site_means[known, -1]
            result[1, rows] = (
                np.maximum(np.einsum("ni,ni->n", np.einsum("nij,nj->ni", forms, terms), terms), 0)
                + offsets[site_of]
                + self.kappa * (space**2).sum(1)[site_of] * unseen[when]
            )
        return result

    def draws(
        self, layout: Layout, fitted: np.ndarray, member: np.ndarray, count: int, random: np.random.Generator
    ) -> np.ndarray:
        """(count, row) joint draws about the mean of `moments`, with its variance."""
        near, values = time_kernel(layout.times, Shape(*self.shape).time_range)
        lattice = np.union1d(near, self.lattice)
        kernel, old = on_lattice(near, values, lattice), np.searchsorted(lattice, self.lattice)
        space, offsets = self._space(layout.sites, fitted)
        terms = self._terms(self._time(layout.times)[0][layout.time_of], member, fitted[layout.site_of])
        result = np.empty((count, len(member)))
        for draw in result:
            coefficients = self._by_site(space, random.standard_normal(len(self.root)) @ self.root)
            # Knots that the data has not reached, such as those of the future, keep their prior.
            prior = random.normal(0, np.sqrt(self.kappa), (len(lattice), len(self.knots)))
            prior[old] -= self.patterns @ (self.patterns.T @ prior[old])
            fresh = kernel @ prior
            draw[:] = random.normal(0, np.sqrt(offsets))[layout.site_of]
            for start in range(0, len(draw), BLOCK_ROWS):
                rows = slice(start, start + BLOCK_ROWS)
                sites = layout.site_of[rows]
                draw[rows] += np.einsum("ni,ni->n", terms[rows], coefficients[sites])
                draw[rows] += np.einsum("nj,nj->n", space[sites], fresh[layout.time_of[rows]])
        return result
