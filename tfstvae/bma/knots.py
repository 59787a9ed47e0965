"""Where rows and knots lie, and the Gaussian kernels between them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist

EARTH_RADIUS_KM = 6371.0
REACH = 3.0  # In ranges. The kernel has fallen to 1e-4 there.


def positions(places: pd.DataFrame) -> np.ndarray:
    """Points between which distance is Euclidean: km through the globe for latitude and longitude."""
    named = places.rename(columns=lambda name: str(name).lower())
    for north, east in (("latitude", "longitude"), ("lat", "lon"), ("lat", "lng"), ("lat", "long")):
        if north in named and east in named:
            if (named[north].abs() > 90).any():
                raise ValueError("A latitude lies outside -90 to 90: are latitude and longitude swapped?")
            lat, lon = np.radians(named[north].to_numpy()), np.radians(named[east].to_numpy())
            return EARTH_RADIUS_KM * np.column_stack(
                [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
            )
    return places.to_numpy()


def spread_out(sites: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of `sites`, each as far as can be from those before it."""
    chosen = [int(cdist(sites, sites.mean(0, keepdims=True)).argmin())]
    distance = np.full(len(sites), np.inf)
    while len(chosen) < min(count, len(sites)):
        distance = np.minimum(distance, cdist(sites, sites[chosen[-1:]])[:, 0])
        chosen.append(int(distance.argmax()))
    return sites[chosen]


def space_kernel(sites: np.ndarray, knots: np.ndarray, space_range: float) -> np.ndarray:
    # The floor keeps products of kernels clear of subnormal numbers, which are slow.
    return np.exp(-np.minimum(cdist(sites, knots, "sqeuclidean") / space_range**2, 60))


def time_kernel(times: np.ndarray, time_range: float) -> tuple[np.ndarray, np.ndarray]:
    """The knots near each time and the kernel's values there. Time's knots are the whole numbers."""
    reach = int(np.ceil(REACH * time_range))
    knots = np.floor(times).astype(int)[:, None] + np.arange(-reach, reach + 2)
    return knots, np.exp(-(((times[:, None] - knots) / time_range) ** 2))


def on_lattice(knots: np.ndarray, values: np.ndarray, lattice: np.ndarray) -> sparse.csr_array:
    """A `time_kernel` as a (time, lattice knot) matrix. Knots off the sorted `lattice` drop out."""
    columns = np.searchsorted(lattice, knots).clip(max=len(lattice) - 1)
    rows = np.repeat(np.arange(len(knots)), knots.shape[1])
    entries = (values * (lattice[columns] == knots)).ravel()
    return sparse.csr_array((entries, (rows, columns.ravel())), (len(knots), len(lattice)))


@dataclass(frozen=True)
class Layout:
    """Rows as pairs of a distinct site and a distinct time, so that each kernel is computed once."""

    sites: np.ndarray
    times: np.ndarray
    site_of: np.ndarray
    time_of: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, times: np.ndarray) -> Self:
        site_of = pd.DataFrame(points).groupby(list(range(points.shape[1]))).ngroup().to_numpy()
        sites = np.empty((site_of.max() + 1, points.shape[1]))
        sites[site_of] = points
        time_of, distinct = pd.factorize(times, sort=True)
        return cls(sites, distinct, site_of, time_of)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.sites, self.times, self.site_of[rows], self.time_of[rows])

    def in_steps(self, spacing: float) -> Self:
        """With time counted in knots. An infinite `spacing` makes all times one."""
        position, times = pd.factorize(self.times / spacing)
        return type(self)(self.sites, times, self.site_of, position[self.time_of])

    def compact(self) -> Self:
        """Without the sites that have no row."""
        used, site_of = np.unique(self.site_of, return_inverse=True)
        return type(self)(self.sites[used], self.times, site_of, self.time_of)

    def table(self, values: np.ndarray) -> sparse.csr_array:
        """The (site, time) sums of a value for each row."""
        return sparse.csr_array((values, (self.site_of, self.time_of)), (len(self.sites), len(self.times)))

    def site_sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.site_of, values, len(self.sites))
