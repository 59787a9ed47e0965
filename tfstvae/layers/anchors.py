"""Anchors: guesses at a window from the same hours of earlier days and weeks."""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from tfstvae.backend import Batch, Tensor
from tfstvae.layers.analogs import analog_quantiles
from tfstvae.layers.domain import Domain
from tfstvae.layers.persistence import Persisted, persist
from tfstvae.layers.pooling import pool
from tfstvae.layers.regression import Emphasis, Regression
from tfstvae.layers.scaling import OUTLIER, Units, either, filled
from tfstvae.layers.seasons import RECENT, Seasons
from tfstvae.layers.small import dense

SPANS = (1, 3, 8, RECENT)
SPAN_MEANS = np.stack([(np.arange(RECENT) >= RECENT - span) / span for span in SPANS], 1).astype("float32")
"""A matrix that averages the recent steps over the last of each of `SPANS`."""
HEADS, LAG_FEATURES = 3, 24
ANCHORS = HEADS + 3
"""One for each head of the attention, and three by regression."""
BY_SHAPE = Emphasis(centring=0.9, memory=12, tolerance=6)
BY_LEVEL = Emphasis(centring=0.5, memory=8, tolerance=2)
CEILING = 6.0
"""Encoded values are near 1. Past this they are spikes, and are clipped."""


class Anchored(NamedTuple):
    """One batch's anchors. Series tensors are (window, series, ...), in `units`."""

    units: Units
    city: Tensor
    """(window, 1, series) weights for city-wide means."""
    level: Tensor
    """The mean of the recent steps."""
    recent: Tensor
    recent_seen: Tensor
    means: Tensor
    """The recent steps' mean over each of `SPANS`."""
    before: Tensor
    """(anchor, `RECENT`) blends of the lags. The first leans to the same weekday."""
    block: Tensor
    """The same blends over the block."""
    analogs: Tensor
    """(level, step) quantiles."""
    persisted: Persisted
    seasons: Tensor
    """(lag, stretch): the lags themselves, with gaps filled."""
    weekly: Tensor
    weights: Tensor
    """The first head's (1, lag) weights."""
    likeness: Tensor
    """What the attention saw in the lags that the first head chose."""
    coverage: Tensor
    """The share of the lags' blocks that was observed."""


class Anchors(keras.layers.Layer):
    """Attention over earlier days, by how like today they began and how typical they went on.

    The regressions and the analogs, which have no weights, are worked out here from the same lags.
    """

    def __init__(self, domain: Domain, seasons: Seasons) -> None:
        super().__init__(dtype="float32")
        self.domain, self.seasons = domain, seasons
        self.site_input = dense("site_input", LAG_FEATURES)
        self.site_output = dense("site_output", HEADS, gain=0.1, use_bias=False)
        self.city_input = dense("city_input", 64, activation="silu")
        self.city_output = dense("city_output", LAG_FEATURES + HEADS, gain=0.1)
        ages, weekly = seasons.ages, seasons.weekly
        self.priors = np.stack([2.5 * weekly - 0.02 * ages, -0.7 * ages, -0.1 * ages], -1)
        self.lag_weights = np.stack([0.9**ages, weekly * 0.97**ages + 1e-3 * 0.9**ages]).astype("float32")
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

    def attend(self, batch: Batch, known: Tensor, neighbours: Tensor) -> Anchored:
        """`known` is (window, 1 + lag, stretch, site or 1, feature). The window's own block is never read."""
        lags, stretch = len(self.seasons.lags), self.seasons.stretch
        past = ops.concatenate([batch["values"][:, :RECENT], batch["values"][:, stretch:]], 1)
        encoded, seen, units = self._encode(past)
        encoded, seen = ops.transpose(encoded, (0, 2, 1)), ops.transpose(seen, (0, 2, 1))
        shape = (-1, self.domain.series, lags, stretch)
        recent, recent_seen = encoded[..., :RECENT], seen[..., :RECENT]
        seasons, mask = ops.reshape(encoded[..., RECENT:], shape), ops.reshape(seen[..., RECENT:], shape)

        level = (ops.sum(recent * recent_seen, -1, keepdims=True) + 1e-3) / (
            ops.sum(recent_seen, -1, keepdims=True) + 1e-3
        )
        means = (ops.matmul(self.lag_weights, seasons * mask) + 1e-8 * level[..., None]) / (
            ops.matmul(self.lag_weights, mask) + 1e-8
        )
        daily, weekly = means[:, :, :1], means[:, :, 1:]
        recent = ops.where(recent_seen > 0, recent, weekly[:, :, 0, :RECENT])
        seasons = ops.where(mask > 0, seasons, weekly)

        scaling = self.domain.scaling
        city = ops.sqrt(scaling.relative_size) * (ops.mean(recent_seen, -1) + 1e-3) * (scaling.varies + 1e-3)
        city = (city / ops.sum(city, -1, keepdims=True))[:, None]

        likeness, seen_after, difference = self._likeness(seasons, mask, recent, daily, weekly, city)
        near = ops.mean(ops.take(likeness[..., :2], neighbours[:, :4], 1), 2)
        rows = ops.reshape(batch["rows"], (-1, 1 + lags, stretch))[..., RECENT:]
        weekend = ops.mean(self.domain.clock.weekend(rows), 2)[..., None]
        other_kind = ops.abs(weekend[:, 1:] - weekend[:, :1])
        shared = self._city(difference, pool(likeness, city), weekend[:, 1:], other_kind, known)
        by_site, for_all = ops.split(self.city_output(self.city_input(shared))[:, None], [LAG_FEATURES], -1)
        likeness = ops.silu(self.site_input(ops.concatenate([likeness, near], -1)) + by_site)
        logits = 2 * (self.site_output(likeness) + for_all)
        logits += self.priors + ops.log(seen_after + 1e-4) - other_kind[:, None]
        weights = ops.exp(ops.log_softmax(ops.transpose(logits, (0, 1, 3, 2))))  # softmax warns of one lag
        attended = ops.matmul(weights, seasons)

        by_shape = Regression(seasons, (daily + weekly) / 2, recent, city, BY_SHAPE)
        by_level = Regression(seasons, ops.stop_gradient(attended[:, :, :1]), recent, city, BY_LEVEL)
        regressed = ops.concatenate([by_shape.guess, by_shape.local_guess(neighbours), by_level.guess], 2)
        floor = np.where(scaling.root, 0, 2 - CEILING).astype("float32")[:, None, None]
        regressed = ops.clip(regressed, floor, CEILING)
        before, block = ops.split(ops.concatenate([attended, regressed], 2), [RECENT], -1)
        handicap = (1.5 * other_kind[:, None] + 100 * (1 - seen_after))[..., 0] + 0.05 * self.seasons.ages
        alike = seen_after[..., 0] * ops.exp(self.seasons.weekly / 2 - 0.03 * self.seasons.ages) + 1e-6
        alike = (alike * ops.exp(-3 * other_kind[:, None, :, 0]))[:, :, None]
        recent_means = ops.matmul(recent, SPAN_MEANS)
        persisted = persist(
            ops.matmul(seasons[..., :RECENT], SPAN_MEANS),
            seasons[..., self.seasons.steps],
            recent_means,
            alike / ops.sum(alike, -1, keepdims=True),
            neighbours[:, :3],
            city,
        )
        return Anchored(
            units=units,
            city=city,
            level=level,
            recent=recent,
            recent_seen=recent_seen,
            means=recent_means,
            before=before,
            block=block,
            analogs=analog_quantiles(self.seasons, seasons, recent, neighbours[:, :3], handicap),
            persisted=persisted._replace(guesses=ops.clip(persisted.guesses, floor, CEILING)),
            seasons=seasons,
            weekly=weekly[:, :, 0],
            weights=weights[:, :, :1],
            likeness=ops.matmul(weights[:, :, :1], likeness)[:, :, 0],
            coverage=ops.mean(seen_after, 2),
        )

    def _likeness(
        self, seasons: Tensor, mask: Tensor, recent: Tensor, daily: Tensor, weekly: Tensor, city: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each lag: how it differs from today, its block's observed share, and the city's difference."""
        parts = np.zeros((self.seasons.stretch, 3), "float32")
        parts[:RECENT, :2] = SPAN_MEANS[:, [1, 3]]
        parts[RECENT : RECENT + self.seasons.smoothed, 2] = 1 / self.seasons.smoothed
        today = ops.concatenate([recent[:, :, None], weekly[..., RECENT:]], -1)
        excess = seasons - today
        gaps = [ops.matmul(ops.abs(excess), parts), ops.matmul(ops.abs(seasons - daily), parts[:, 2:])]
        gaps = ops.log(ops.concatenate(gaps, -1) + 0.01)
        seen_before, seen_after = ops.split(ops.matmul(mask, parts[:, 1:]), 2, -1)
        typical = ops.mean(gaps, 2, keepdims=True)
        leanings = ops.tanh(0.5 * ops.matmul(excess, parts) * ops.exp(-typical[..., :3]))
        likeness = ops.concatenate([gaps - typical, leanings, 1 - seen_before], -1)
        return likeness, seen_after, pool(excess, city)

    def _city(
        self, difference: Tensor, likeness: Tensor, weekend: Tensor, other_kind: Tensor, known: Tensor
    ) -> Tensor:
        """(window, lag, feature): what the whole city and the calendar say of each lag."""
        shapes = [
            ops.log(ops.mean(ops.abs(part - ops.mean(part, -1, keepdims=True)), -1, keepdims=True) + 0.005)
            + 3
            for part in (difference[..., :RECENT], difference[..., RECENT:])
        ]
        ages, weekly = self.seasons.ages, self.seasons.weekly
        fixed = np.stack([weekly, np.log(ages) - 1.5, ages == 1], -1).astype("float32")
        features = [2 * likeness, *shapes, ops.zeros_like(shapes[0]) + fixed, other_kind]
        if self.domain.known_size:
            ahead = ops.mean(known[:, :, RECENT:], (2, 3))
            change = ahead[:, 1:] - ahead[:, :1]
            features += [ahead[:, 1:], change, ops.abs(change), weekend]
        return ops.concatenate(features, -1)
