"""The way between a list of series and maps on a grid."""

import keras
import numpy as np
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.data import layout
from tfstvae.data.schema import Schema


class SiteMap(keras.layers.Layer):
    """Puts each site in a cell of its own. Data that is on a grid already stays where it is."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(dtype="float32")
        *places, self.variable_count = schema.shape
        self.sites = int(np.prod(places))
        self.irregular = len(places) == 1
        self.grid = layout.grid_for(self.sites) if self.irregular else tuple(places)
        self.cells = int(np.prod(self.grid))
        if self.irregular:
            self.cell_of_site = self.add_weight(
                (self.sites,), "zeros", "int32", trainable=False, name="cell_of_site"
            )
            self.site_of_cell = self.add_weight(
                (self.cells,), "zeros", "int32", trainable=False, name="site_of_cell"
            )
        self.built = True

    def adapt(self, positions: np.ndarray | None, signals: np.ndarray) -> None:
        """Lay sites out by position or, without one, by the correlation of (time, series) `signals`."""
        if not self.irregular:
            return
        if positions is None:
            positions = layout.positions_by_correlation(
                signals.reshape(len(signals), self.sites, -1).mean(-1)
            )
        cells = layout.assign_cells(positions)
        sites = np.full(self.cells, self.sites, "int32")  # An empty cell reads a site of zeros.
        sites[cells] = np.arange(self.sites)
        self.cell_of_site.assign(cells)
        self.site_of_cell.assign(sites)

    def to_grid(self, features: Tensor) -> Tensor:
        """(..., series or site, feature) to (..., y, x, channel). Empty cells hold zeros."""
        *leading, series, width = ops.shape(features)
        channels = series // self.sites * width
        if self.irregular:
            by_site = ops.pad(ops.reshape(features, (-1, self.sites, channels)), ((0, 0), (0, 1), (0, 0)))
            features = ops.take(by_site, self.site_of_cell, 1)
        return ops.reshape(features, (*leading, *self.grid, channels))

    def to_series(self, maps: Tensor) -> Tensor:
        """(..., y, x, variable * feature) to (..., series, feature)."""
        *leading, _, _, channels = ops.shape(maps)
        if self.irregular:
            maps = ops.take(ops.reshape(maps, (-1, self.cells, channels)), self.cell_of_site, 1)
        return ops.reshape(
            maps, (*leading, self.sites * self.variable_count, channels // self.variable_count)
        )
