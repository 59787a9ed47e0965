"""Anchors: guesses at a window from the same hours of earlier days and weeks."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from tfstvae.backend import Batch, Tensor
from tfstvae.layers.domain import Domain
from tfstvae.layers.scaling import OUTLIER, Units, either, filled

RECENT = 24
"""The steps before an origin that are read one by one."""
SPANS = (1, 3, 8, RECENT)
SPAN_MEANS = np.stack([(np.arange(RECENT) >= RECENT - span) / span for span in SPANS], 1).astype("float32")
"""A matrix that averages the recent steps over the last of each of `SPANS`."""
HEADS = 3
DAYS, WEEKS = 14, 8
CEILING = 6.0
"""Encoded values are near 1. Past this they are spikes, and are clipped."""


def dense(name: str, units: int, gain: float = 0.33, **kwargs: Any) -> keras.layers.Dense:
    """A layer that starts small, so that the network starts near its plain seasonal guess."""
    small = keras.initializers.VarianceScaling(gain)
    return keras.layers.Dense(units, kernel_initializer=small, name=f"outlook_{name}", **kwargs)


class Seasons:
    """Which rows a window reads: its own stretch of time, and that stretch at each seasonal lag.

    A stretch is the `RECENT` steps before the origin, then a block of `context` steps that starts `skip`
    steps after it, with a margin on either side for smoothing.
    """

    def __init__(self, domain: Domain, context: int) -> None:
        self.clock, self.context = domain.clock, context
        short, cycle = domain.schema.seasons
        days = range(short, (DAYS + 1) * short, short) if short > 1 else ()
        lags = sorted({*days, *range(short * cycle, (WEEKS + 1) * short * cycle, short * cycle)})
        self.lags = np.array([lag for lag in lags if lag < domain.length + short] or lags[:1], "int32")
        self.ages = (self.lags / self.lags[0]).astype("float32")
        self.weekly = (self.lags % (short * cycle) == 0).astype("float32")
        self.season = short * cycle if self.weekly.sum() > 1 else int(self.lags[0])
        self.margin = min(max(1, short // 96), RECENT // 2)
        self.block = context + 2 * self.margin
        self.furthest = min(max(self.season, 16 * context), domain.length // 3)
        """The longest skip that training shows the network."""
        # Two steps to spare, for a clock change between a row and its lag.
        self.history_needed = int(self.lags[-1]) + RECENT + (2 * 3600 // self.clock.step if short > 1 else 0)

    def rows(self, origins: Tensor, skips: Tensor, xp: Any = ops, direction: Tensor = 1) -> Tensor:
        """(window, 1 + lag, stretch) rows. With `direction` -1 the lags point to later days."""
        ahead = np.r_[np.zeros(RECENT), np.ones(self.block)].astype("int32")
        offsets = np.r_[-RECENT:0, -self.margin : self.context + self.margin].astype("int32")
        own = origins[:, None, None] + skips[:, None, None] * ahead + offsets
        # A far block looks back by whole seasons first, to rows that are in the past.
        folded = skips[:, None, None] // self.season * self.season * ahead
        return xp.concatenate([own, self.clock.earlier(own, direction * self.lags[:, None] + folded, xp)], 1)


class Anchored(NamedTuple):
    """One batch's anchors. Series tensors are (window, series, ...), in `units`."""

    units: Units
    city: Tensor
    """(window, 1, series) weights for city-wide means."""
    level: Tensor
    """The mean of the recent steps."""
    recent: Tensor
    recent_seen: Tensor
    before: Tensor
    """(head, `RECENT`) mixtures of the lags. The first head leans to the same weekday."""
    block: Tensor
    """The same mixtures over the block."""
    seasons: Tensor
    """(lag, stretch): the lags themselves, with gaps filled."""
    weekly: Tensor
    weights: Tensor
    """The first head's (1, lag) weights."""
    coverage: Tensor
    """The share of the lags' blocks that was observed."""


class Anchors(keras.layers.Layer):
    """Attention over earlier days, by how like today they began and how typical they went on."""

    def __init__(self, domain: Domain, seasons: Seasons) -> None:
        super().__init__(dtype="float32")
        self.domain, self.seasons = domain, seasons
        self.site_input = dense("site_input", 16)
        self.site_output = dense("site_output", HEADS, gain=0.1, use_bias=False)
        self.city_input = dense("city_input", 32, activation="silu")
        self.city_output = dense("city_output", 16 + HEADS, gain=0.1)
        ages, weekly = seasons.ages, seasons.weekly
        self.priors = np.stack([2.5 * weekly - 0.02 * ages, -0.7 * ages, -0.1 * ages], -1)
        self.means = np.stack([0.9**ages, weekly * 0.97**ages + 1e-3 * 0.9**ages]).astype("float32")
        self.built = True

    def _encode(self, past: Tensor) -> tuple[Tensor, Tensor, Units]:
        """(window, row, series) raw values in units of the window's own level, with their mask."""
        scaling = self.domain.scaling
        steady, seen = filled(scaling.units.steady(past))
        reach = ops.where(scaling.varies > 0, OUTLIER * scaling.deviation, np.inf)
        steady = ops.clip(steady, scaling.mean - reach, scaling.mean + reach) * seen
        count = ops.sum(seen, 1, keepdims=True) + 1e-3
        mean = (ops.sum(steady, 1, keepdims=True) + 1e-3 * scaling.mean) / count

        def additive_spread() -> Tensor:
            deviation = (ops.sum(ops.abs(steady - mean) * seen, 1, keepdims=True) + scaling.deviation) / (
                count + 1
            )
            return 4 * deviation + 0.1 * scaling.deviation

        spread = either(scaling.root, lambda: mean + 0.1 * scaling.deviation, additive_spread)
        centre = either(scaling.root, lambda: ops.zeros_like(mean), lambda: mean - spread)
        encoded = ops.clip((steady - centre) / spread, 2 - CEILING, CEILING)
        return encoded, seen, Units(centre, spread, scaling.root)

    def attend(self, batch: Batch, known: Tensor) -> Anchored:
        """`known` is (window, 1 + lag, stretch, site or 1, feature). The window's own block is never read."""
        lags, stretch = len(self.seasons.lags), RECENT + self.seasons.block
        past = ops.concatenate([batch["values"][:, :RECENT], batch["values"][:, stretch:]], 1)
        encoded, seen, units = self._encode(past)
        encoded, seen = ops.transpose(encoded, (0, 2, 1)), ops.transpose(seen, (0, 2, 1))
        shape = (-1, self.domain.series, lags, stretch)
        recent, recent_seen = encoded[..., :RECENT], seen[..., :RECENT]
        seasons, mask = ops.reshape(encoded[..., RECENT:], shape), ops.reshape(seen[..., RECENT:], shape)

        level = (ops.sum(recent * recent_seen, -1, keepdims=True) + 1e-3) / (
            ops.sum(recent_seen, -1, keepdims=True) + 1e-3
        )
        means = (ops.matmul(self.means, seasons * mask) + 1e-8 * level[..., None]) / (
            ops.matmul(self.means, mask) + 1e-8
        )
        daily, weekly = means[:, :, :1], means[:, :, 1:]
        recent = ops.where(recent_seen > 0, recent, weekly[:, :, 0, :RECENT])
        seasons = ops.where(mask > 0, seasons, weekly)

        scaling = self.domain.scaling
        city = ops.sqrt(scaling.relative_size) * (ops.mean(recent_seen, -1) + 1e-3) * (scaling.varies + 1e-3)
        city = (city / ops.sum(city, -1, keepdims=True))[:, None]

        parts = np.zeros((stretch, 3), "float32")
        parts[:RECENT, :2], parts[RECENT:, 2] = SPAN_MEANS[:, [1, 3]], 1 / self.seasons.block
        today = ops.concatenate([recent[:, :, None], weekly[..., RECENT:]], -1)
        gaps = ops.concatenate(
            [ops.matmul(ops.abs(seasons - today), parts), ops.matmul(ops.abs(seasons - daily), parts[:, 2:])],
            -1,
        )
        gaps = ops.log(gaps + 0.01)
        seen_before, seen_after = ops.split(ops.matmul(mask, parts[:, 1:]), 2, -1)
        likeness = ops.concatenate([gaps - ops.mean(gaps, 2, keepdims=True), 1 - seen_before], -1)

        rows = ops.reshape(batch["rows"], (-1, 1 + lags, stretch))[..., RECENT:]
        weekend = ops.mean(self.domain.clock.weekend(rows), 2)[..., None]
        shared = self._city(pool(seasons, city) - pool(today, city), pool(likeness, city), weekend, known)
        by_site, for_all = ops.split(self.city_output(self.city_input(shared))[:, None], [16], -1)
        logits = 2 * (self.site_output(ops.silu(self.site_input(likeness) + by_site)) + for_all)
        other_kind = ops.abs(weekend[:, 1:] - weekend[:, :1])[:, None]
        logits += self.priors + ops.log(seen_after + 1e-4) - other_kind
        weights = ops.softmax(ops.transpose(logits, (0, 1, 3, 2)))
        before, block = ops.split(ops.matmul(weights, seasons), [RECENT], -1)
        return Anchored(
            units=units,
            city=city,
            level=level,
            recent=recent,
            recent_seen=recent_seen,
            before=before,
            block=block,
            seasons=seasons,
            weekly=weekly[:, :, 0],
            weights=weights[:, :, :1],
            coverage=ops.mean(seen_after, 2),
        )

    def _city(self, difference: Tensor, likeness: Tensor, weekend: Tensor, known: Tensor) -> Tensor:
        """(window, lag, feature): what the whole city and the calendar say of each lag."""
        shapes = [
            ops.log(ops.mean(ops.abs(part - ops.mean(part, -1, keepdims=True)), -1, keepdims=True) + 0.005)
            + 3
            for part in (difference[..., :RECENT], difference[..., RECENT:])
        ]
        ages, weekly = self.seasons.ages, self.seasons.weekly
        fixed = np.stack([weekly, np.log(ages) - 1.5, ages == 1], -1).astype("float32")
        features = [2 * likeness, *shapes, ops.zeros_like(shapes[0]) + fixed]
        features.append(ops.abs(weekend[:, 1:] - weekend[:, :1]))
        if self.domain.known_size:
            ahead = ops.mean(known[:, :, RECENT:], (2, 3))
            change = ahead[:, 1:] - ahead[:, :1]
            features += [ahead[:, 1:], change, ops.abs(change), weekend[:, 1:]]
        return ops.concatenate(features, -1)


def pool(values: Tensor, city: Tensor) -> Tensor:
    """The mean of (window, series, ...) values over series, by (window, 1, series) weights."""
    flat = ops.reshape(values, (-1, values.shape[1], int(np.prod(values.shape[2:]))))
    return ops.reshape(ops.matmul(city, flat), (-1, *values.shape[2:]))
