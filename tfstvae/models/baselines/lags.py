"""What a baseline reads to predict one row: lagged values, the calendar and what is known ahead."""

from typing import Any, NamedTuple

import numpy as np
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers.domain import Domain


class Step(NamedTuple):
    """A network's inputs for one row of each window or path."""

    lagged: Tensor
    """(window, series, lag) standardised values. A gap holds the mean of the other lags."""
    local: Tensor
    """(window, series, feature): whether the last lag is missing, the missing share, covariates."""
    city: Tensor
    """(window, feature): the time of day, the weekday and city-wide covariates."""


class Lags:
    """The last `recent` steps, then the same time on earlier `days` and `weeks` by the local clock.

    A seasonal lag that reaches past half of the training rows is left out, as little would teach it.
    """

    def __init__(self, domain: Domain, recent: int, days: int, weeks: int) -> None:
        self.domain, self.recent = domain, np.arange(1, recent + 1, dtype="int32")
        short, cycle = domain.schema.seasons
        daily = short * np.arange(1, 1 + days * (short > 1))
        weekly = short * cycle * np.arange(1, 1 + weeks)
        daily, weekly = (lags[lags <= domain.length // 2] for lags in (daily, weekly))
        self.seasonal = np.concatenate([daily, weekly]).astype("int32")
        self.count = recent + len(self.seasonal)
        edges = sorted({0, recent, recent + len(daily), self.count})
        self.groups = list(map(slice, edges, edges[1:], strict=False))
        """The recent, daily and weekly lags' places, for those of the three that have any."""
        # A clock change can lengthen a seasonal lag by up to two hours.
        self.longest = max([recent, *(self.seasonal + 1 + 2 * 3600 // domain.clock.step).tolist()])

    def rows(self, own: Tensor, xp: Any = ops) -> Tensor:
        """The (..., lag) rows that predict the (...) rows `own`."""
        own = own[..., None]
        if not len(self.seasonal):
            return own - self.recent
        return xp.concatenate([own - self.recent, self.domain.clock.earlier(own, self.seasonal, xp)], -1)

    def known(self, covariates: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """What is known of the rows `own`: (row, site or 1, feature) by site, (row, feature) city-wide."""
        domain = self.domain
        known, city = domain.known(covariates, own), [domain.clock.waves(own), domain.clock.weekday(own)]
        if domain.schema.covariates_by_site:
            return known, ops.concatenate(city, -1)
        return known[..., :0], ops.concatenate([*city, known[:, 0]], -1)

    def step(self, standard: Tensor, seen: Tensor, by_site: Tensor, city: Tensor) -> Step:
        """From (window, lag, series) standardised values, 0 where not `seen`, and both parts of `known`."""
        count = ops.sum(seen, 1, keepdims=True)
        lagged = standard + (1 - seen) * ops.sum(standard, 1, keepdims=True) / ops.maximum(count, 1)
        local = ops.stack([1 - seen[:, 0], 1 - count[:, 0] / self.count], -1)
        if self.domain.schema.covariates_by_site:
            local = ops.concatenate([local, ops.repeat(by_site, self.domain.site_map.variable_count, 1)], -1)
        return Step(ops.swapaxes(lagged, 1, 2), local, city)
