"""Where sites sit on a grid, and which series move together."""

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

EXACT_SITES = 1024
"""Above this many sites the assignment is solved in blocks: its cost matrix is quadratic."""


def positions_of(data: xr.DataArray) -> np.ndarray | None:
    """The (site, 2) positions, north then east, if the data has them for every site."""
    for pair in (("latitude", "longitude"), ("y", "x")):
        if all(name in data.coords and data[name].dims == ("site",) for name in pair):
            positions = np.stack([data[name].to_numpy() for name in pair], -1).astype(float)
            if np.isfinite(positions).all():
                return positions
    return None


def positions_by_correlation(signals: np.ndarray) -> np.ndarray:
    """Points in the plane that lie close where the columns of `signals` are correlated."""
    centred = signals - signals.mean(1, keepdims=True)
    _, vectors = np.linalg.eigh(centred @ centred.T)  # Time by time, so nothing is quadratic in sites.
    return centred.T @ vectors[:, [-1, -2 % len(vectors)]]


def grid_for(sites: int) -> tuple[int, int]:
    columns = int(np.ceil(np.sqrt(sites)))
    return -(-sites // columns), columns


def assign_cells(positions: np.ndarray) -> np.ndarray:
    """Each site's cell in the flattened `grid_for` grid, with the least squared displacement of ranks."""
    grid = grid_for(len(positions))
    points = (rankdata(positions, axis=0) - 0.5) / len(positions)
    centres = (np.indices(grid).reshape(2, -1).T + 0.5) / grid
    assigned = np.empty(len(points), "int32")

    def solve(sites: np.ndarray, cells: np.ndarray) -> None:
        if len(sites) <= EXACT_SITES:
            assigned[sites] = cells[
                linear_sum_assignment(cdist(points[sites], centres[cells], "sqeuclidean"))[1]
            ]
            return
        axis = np.ptp(centres[cells], axis=0).argmax()
        sites = sites[np.argsort(points[sites, axis], kind="stable")]
        cells = cells[np.argsort(centres[cells, axis], kind="stable")]
        half = len(cells) // 2
        share = round(len(sites) * half / len(cells))
        solve(sites[:share], cells[:half])
        solve(sites[share:], cells[half:])

    solve(np.arange(len(points)), np.arange(len(centres)))
    return assigned


def leading_neighbours(signals: np.ndarray, count: int) -> np.ndarray:
    """For each column, the `count` others that correlate best with it, at once or a step or two earlier."""
    earlier = signals.copy()
    earlier[1:] += signals[:-1]
    earlier[2:] += signals[:-2]
    series = signals.shape[1]
    chosen = []
    for start in range(0, series, 256):
        scores = signals[:, start : start + 256].T @ earlier
        np.fill_diagonal(scores[:, start:], -np.inf)
        best = np.argpartition(-scores, min(count, series) - 1, axis=1)[:, :count]
        chosen.append(np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), 1), 1))
    return np.concatenate(chosen)[:, np.arange(count) % min(count, max(1, series - 1))].astype("int32")
