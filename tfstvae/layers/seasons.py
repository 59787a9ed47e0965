"""The rows of earlier days and weeks that the outlook reads."""

from typing import Any

import numpy as np
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers.domain import Domain

RECENT = 24
"""The steps before an origin that are read one by one."""
DAYS = 21
AMPLE_DAYS = 56
"""A history of fewer days counts as short."""


class Seasons:
    """Which rows a window reads: its own stretch of time, and that stretch at each seasonal lag.

    A stretch is the `RECENT` steps before the origin, then a block of `context` steps that starts `skip`
    steps after it, with a `margin` on either side for smoothing, or `reach` steps after it if that is more.
    """

    def __init__(self, domain: Domain, context: int, weeks: int) -> None:
        self.clock, self.context = domain.clock, context
        short, cycle = domain.schema.seasons
        self.length, self.week = domain.length, short * cycle
        end = domain.length + short
        days = range(short, end, short)[:DAYS] if short > 1 else ()
        lags = sorted({*days, *range(self.week, end, self.week)[:weeks]})
        self.lags = np.array(lags or [self.week], "int32")
        self.ages = (self.lags / self.lags[0]).astype("float32")
        self.weekly = (self.lags % self.week == 0).astype("float32")
        self.season = self.week if self.weekly.sum() > 1 else int(self.lags[0])
        self.margin = min(max(1, short // 96), RECENT // 2)
        self.reach = min(short // 32 * 2, 18)
        """How many steps earlier or later in its day an analog may lie."""
        self.block = self.margin + context + max(self.margin, self.reach)
        self.stretch = RECENT + self.block
        self.steps = slice(RECENT + self.margin, RECENT + self.margin + context)
        """Where in a stretch the steps to forecast lie."""
        self.smoothed = context + 2 * self.margin
        """The first steps of a block, which its `context` steps are smoothed over."""
        self.furthest = min(max(self.season, 16 * context), domain.length // 3)
        """The longest skip that training shows the network."""
        # Two steps to spare, for a clock change between a row and its lag.
        self.history_needed = int(self.lags[-1]) + RECENT + (2 * 3600 // self.clock.step if short > 1 else 0)

    def rows(self, origins: Tensor, skips: Tensor, xp: Any = ops, direction: Tensor = 1) -> Tensor:
        """(window, 1 + lag, stretch) rows. With `direction` -1 the lags point to later days."""
        ahead = np.r_[np.zeros(RECENT), np.ones(self.block)].astype("int32")
        offsets = np.r_[-RECENT:0, -self.margin : self.block - self.margin].astype("int32")
        own = origins[:, None, None] + skips[:, None, None] * ahead + offsets
        # A far block looks back by whole seasons first, to rows that are in the past.
        folded = skips[:, None, None] // self.season * self.season * ahead
        return xp.concatenate([own, self.clock.earlier(own, direction * self.lags[:, None] + folded, xp)], 1)

    def wrapped(self, rows: np.ndarray, visible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Training's `rows`, where lags that miss a history of under a week come round from its other end.

        The nearer the history is to a week, the more of its other days a window reads, as a forecast does.
        In a longer history the oldest lags would become the days just ahead, and give a trend away.
        """
        if self.length >= self.week:
            return rows, visible
        own, around = rows[:, :1], rows % self.week
        inside = (rows >= 0) & (rows < self.length)
        # A later `fit` may bring windows from outside that history, whose lags are where they should be.
        missed = ~inside & inside[:, :1, RECENT - 1 : RECENT]
        missed[:, 0] = False
        clear = (around < own[..., :1]) | (around > own[..., -1:])
        return np.where(missed, around, rows), np.where(missed, clear, visible)
