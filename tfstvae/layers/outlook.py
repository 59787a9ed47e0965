"""The outlook: each series' distribution at each step of a block, from the history before it."""

import math
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from tfstvae.backend import Batch, Tensor
from tfstvae.data import layout
from tfstvae.layers import random
from tfstvae.layers.anchors import HEADS, RECENT, SPAN_MEANS, SPANS, Anchored, Anchors, Seasons, dense, pool
from tfstvae.layers.domain import Domain
from tfstvae.layers.scaling import Units, either

NEIGHBOURS = 6
EMBEDDING = 8
MESSAGE = 16
OFFSET = 0.15
"""Keeps ratios of levels finite at night."""


def _soft(values: Tensor) -> Tensor:
    """The identity near zero, bounded by 3."""
    return 3 * ops.tanh(values / 3)


def _log(values: Tensor) -> Tensor:
    return 0.5 * ops.log(values + 0.005) + 1.3


class Expected(NamedTuple):
    """A likelihood's (window, step, series) parameters, and the features that they came from."""

    loc: Tensor
    scale: Tensor
    shape: Tensor
    units: Units
    features: Tensor
    """(window, series, step, feature)."""


class Outlook(keras.layers.Layer):
    """Mixes the anchors, each scaled by how the recent steps ran against it, and sets the spread around them.

    An encoder reads each series' recent steps, its neighbours' and the city's. A decoder then runs once for
    each step ahead. Apart from an embedding and the choice of neighbours, no weight belongs to a site.
    """

    def __init__(self, domain: Domain, seasons: Seasons, width: int) -> None:
        super().__init__(dtype="float32")
        self.domain, self.seasons, self.context = domain, seasons, seasons.context
        self.anchors = Anchors(domain, seasons)
        narrow, series = max(8, width // 2), domain.series
        self.embedding = self.add_weight(
            (series, EMBEDDING), keras.initializers.RandomNormal(0, 0.1), name="embedding"
        )
        self.neighbours = self.add_weight(
            (series, NEIGHBOURS), "zeros", "int32", trainable=False, name="neighbours"
        )
        self.neighbour_logits = self.add_weight((series, 2, NEIGHBOURS), "zeros", name="neighbour_logits")

        def hidden(name: str, units: int, **kwargs: Any) -> keras.layers.Dense:
            return dense(units, name=f"hidden_{name}", **kwargs)  # The optimiser picks these out by name.

        self.own, self.city = hidden("own", width), hidden("city", width, use_bias=False)
        self.deepen, self.message = hidden("deepen", width, activation="silu"), hidden("message", MESSAGE)
        self.combine = hidden("combine", width, activation="silu")
        self.to_steps, self.by_step = (
            hidden("to_steps", narrow, use_bias=False),
            hidden("by_step", 4 * self.context),
        )
        self.calendar = [
            hidden("calendar", narrow, activation="silu"),
            hidden("season", narrow, use_bias=False),
        ]
        self.step_input, self.step_deepen = (
            hidden("step", narrow),
            hidden("step_deepen", narrow, activation="silu"),
        )
        self.head_sizes = [
            HEADS + 3,
            2 * len(SPANS),
            1,
            1,
            domain.known_size,
            domain.output_kind.likelihood.shapes,
        ]
        self.head = dense(sum(self.head_sizes), gain=0.003)

        offsets = np.arange(seasons.block)[:, None] - seasons.margin - np.arange(self.context)
        self.smoothing = np.float32((abs(offsets) <= seasons.margin) / (2 * seasons.margin + 1))
        self.slope = np.float32(np.sign(offsets) * (abs(offsets) == seasons.margin))
        self.steps = slice(RECENT + seasons.margin, RECENT + seasons.margin + self.context)
        short, cycle = domain.schema.seasons
        # A calendar feature that has come round only a few times names a date, and would be learned by heart.
        self.weekday_gain = 0.5 * (domain.length > 4 * short * cycle)
        self.wave_gain = float(short > 1 or domain.length * domain.clock.step > 2 * 365 * 86_400)
        self.built = True

    def adapt(self, values: np.ndarray) -> None:
        self.neighbours.assign(layout.leading_neighbours(self.domain.signals(values), NEIGHBOURS))

    def expect(self, batch: Batch, seed: Tensor | None = None) -> Expected:
        """`seed` is given in training, to drop embeddings."""
        domain, stretch = self.domain, RECENT + self.seasons.block
        known = domain.known(batch["covariates"], batch["rows"])
        known = ops.reshape(
            known, (ops.shape(known)[0], 1 + len(self.seasons.lags), stretch, *known.shape[2:])
        )
        past = self.anchors.attend(batch, known)
        rows = batch["rows"][:, self.steps]
        root = domain.scaling.root[:, None, None]

        def base(values: Tensor) -> Tensor:
            """What a relative change is relative to."""
            return either(root, lambda: values + OFFSET, lambda: ops.ones_like(values))

        # The last anchor is the recent level, which is all there is where seasons are weak.
        level = past.level[..., None]
        anchor_means = ops.matmul(past.anchors[..., :RECENT], SPAN_MEANS)
        anchor_means = ops.concatenate([anchor_means, ops.tile(level, (1, 1, 1, len(SPANS)))], 2)
        means = ops.matmul(past.recent, SPAN_MEANS)
        growth = ops.clip((means[:, :, None] - anchor_means) / base(anchor_means), -3, 3)
        city_growth = pool(growth, past.city)

        ahead = past.anchors[..., self.steps]
        smooth = ops.matmul(past.anchors[..., RECENT:], self.smoothing)
        first, lagged = ahead[:, :, 0], past.seasons[..., self.steps]
        scatter = ops.stop_gradient(ops.matmul(past.weights, ops.abs(lagged - ahead[:, :, :1]))[:, :, 0])
        residual = past.recent - past.anchors[:, :, 0, :RECENT]
        volatilities, volatility = self._volatility(past, residual, scatter)
        news = self._news(known, past) if domain.known_size else None

        own = [
            2 * (past.recent - means[..., 2:3]),
            0.5 * _soft(residual / volatility),
            _soft(0.3 * (past.recent - means[..., :1]) / volatility),
            _soft(4 * ops.reshape(growth, (-1, domain.series, (HEADS + 1) * len(SPANS)))),
            _log(volatilities),
            2 * (smooth[:, :, 0] - means[..., 1:2]),
            means - 1,
            ops.matmul(past.recent_seen, SPAN_MEANS) - 1,
            past.coverage,
            *self._identity(past, seed),
            *([] if news is None else [news[1]]),
        ]
        waves = self.wave_gain * domain.clock.waves(rows)
        flat_growth = ops.reshape(city_growth, (-1, (HEADS + 1) * len(SPANS)))
        city = [_soft(6 * pool(residual, past.city)), _soft(6 * flat_growth), waves[:, 0, :4]]
        summary = self._encode(ops.concatenate(own, -1), ops.concatenate(city, -1), past.city)

        last = len(self.seasons.lags) - 1
        rivals = [ahead[:, :, 1:], smooth, past.weekly[:, :, None, self.steps]]
        rivals += [lagged[:, :, lag : lag + 1] for lag in sorted({0, min(1, last), min(6, last)})]
        by_step = [
            first - 1,
            2 * ops.matmul(past.anchors[:, :, 0, RECENT:], self.slope),
            2 * (first - means[..., :1]),
            _soft(0.3 * (first - means[..., :1]) / volatility),
            2 * (first - past.level),
            _log(scatter),
        ]
        by_step = [
            ops.stack(by_step, 2),
            _soft((ops.concatenate(rivals, 2) - ahead[:, :, :1]) * (0.7 / volatility[..., None])),
            ops.reshape(self.by_step(summary), (-1, domain.series, 4, self.context)),
            *([] if news is None else [news[0]]),
        ]
        city_change = (
            ops.transpose(pool(ahead, past.city), (0, 2, 1)) - pool(means[..., :1], past.city)[:, None]
        )
        calendar = [
            2 * city_change,
            waves,
            self.weekday_gain * domain.clock.weekday(rows),
            self._leads(batch),
        ]
        features = self._decode(summary, ops.concatenate(by_step, 2), ops.concatenate(calendar, -1))

        # Steps are the last axis from here on, which is the quick way round for sums over a few heads.
        outputs = ops.transpose(self.head(features), (0, 1, 3, 2))
        choice, gates, shift, spread, effects, shape = ops.split(
            outputs, np.cumsum(self.head_sizes[:-1]).tolist(), 2
        )
        options = [ahead, smooth[:, :, :1], smooth[:, :, 2:3], ops.tile(level, (1, 1, 1, self.context))]
        options = ops.concatenate(options, 2)
        growths = ops.concatenate([growth, ops.broadcast_to(city_growth[:, None], ops.shape(growth))], -1)
        growths = ops.concatenate([growths[:, :, :HEADS], growths[:, :, :1], growths[:, :, 2:]], 2)
        gates = 0.5 * gates + np.float32(np.repeat([0.2, 0], len(SPANS)))[:, None]
        options = options + base(options) * ops.matmul(growths, gates)
        choice = ops.exp(2 * ops.clip(choice, -10, 10))
        loc = ops.sum(choice * options, 2, keepdims=True) / ops.sum(choice, 2, keepdims=True)
        if news is not None:
            loc += base(ahead[:, :, :1]) * ops.sum(
                effects * news[0][:, :, : domain.known_size], 2, keepdims=True
            )
        loc = loc[:, :, 0] + volatility * shift[:, :, 0]
        scale = volatility * ops.exp(4 * ops.tanh(spread[:, :, 0] / 4))
        loc, scale = ops.transpose(loc, (0, 2, 1)), ops.transpose(scale, (0, 2, 1))
        return Expected(loc, scale, ops.transpose(shape, (0, 3, 1, 2)), past.units, features)

    def _volatility(self, past: Anchored, residual: Tensor, scatter: Tensor) -> tuple[Tensor, Tensor]:
        """Four measures of recent noise, and the one in which the spread and shifts are counted."""
        jumps = residual[..., 1:] - residual[..., :-1]
        measures = [jumps, residual, past.recent[..., -6:] - past.recent[..., -7:-1], scatter]
        measures = ops.stop_gradient(ops.stack([ops.mean(ops.abs(measure), -1) for measure in measures], -1))
        spread = past.units.spread[:, 0]
        rounding = np.float32(0.1 * self.domain.output_kind.support.whole) / spread
        unseen = (1 - ops.mean(past.recent_seen, -1)) * ops.minimum(
            0.4 * self.domain.scaling.deviation / spread, 1
        )
        floor = ops.minimum(rounding, 1) + unseen + 0.003
        return measures, ops.mean(measures[..., :2], -1, keepdims=True) + floor[..., None]

    def _identity(self, past: Anchored, seed: Tensor | None) -> list[Tensor]:
        """A series' embedding and size. Dropping the first keeps the network from leaning on it."""
        scaling = self.domain.scaling
        size = ops.log(past.units.spread[:, 0] / scaling.deviation * ops.sqrt(scaling.relative_size) + 0.01)
        kept = (
            ops.ones_like(size)
            if seed is None
            else ops.cast(random.uniform(ops.shape(size), seed) > 0.3, "float32")
        )
        return [self.embedding * kept[..., None], _soft(0.3 * size[..., None])]

    def _news(self, known: Tensor, past: Anchored) -> tuple[Tensor, Tensor]:
        """How covariates and holidays differ from those of the anchors' days: by step, and lately."""
        windows, lags, stretch, sites, size = ops.shape(known)
        known = ops.reshape(ops.transpose(known, (0, 3, 1, 4, 2)), (windows, sites, lags, size * stretch))
        weights = ops.reshape(past.weights, (windows, sites, -1, lags - 1))
        own = known[:, :, :1]
        change = own - ops.matmul(weights, known[:, :, 1:])
        both = ops.concatenate([change, ops.broadcast_to(own, ops.shape(change))], -1)
        both = ops.reshape(both, (windows, self.domain.series, 2 * size, stretch))
        lately = ops.matmul(both[:, :, :size, :RECENT], SPAN_MEANS)
        return both[..., self.steps], ops.reshape(lately, (windows, self.domain.series, size * len(SPANS)))

    def _leads(self, batch: Batch) -> Tensor:
        leads = batch["rows"][:, self.steps] - batch["rows"][:, RECENT - 1 : RECENT]
        leads = ops.cast(ops.minimum(leads, self.seasons.furthest + self.context), "float32")
        return ops.stack([1 / leads, ops.log(leads) / math.log(12) * 2 - 1, ops.tanh(leads / 12) * 2 - 1], -1)

    def _encode(self, own: Tensor, city: Tensor, weights: Tensor) -> Tensor:
        summary = ops.silu(self.own(own) + self.city(city)[:, None])
        summary += self.deepen(summary)
        messages = self.message(summary)
        ranks = -np.outer([0, 1], np.arange(NEIGHBOURS)).astype("float32")
        near = ops.matmul(ops.softmax(self.neighbour_logits + ranks), ops.take(messages, self.neighbours, 1))
        near = ops.reshape(near, (-1, self.domain.series, 2 * MESSAGE))
        everyone = ops.broadcast_to(pool(messages, weights)[:, None], ops.shape(messages))
        return summary + self.combine(ops.concatenate([summary, near, everyone], -1))

    def _decode(self, summary: Tensor, by_step: Tensor, calendar: Tensor) -> Tensor:
        for layer in self.calendar:
            calendar = layer(calendar)
        features = self.step_input(ops.transpose(by_step, (0, 1, 3, 2)))
        features = ops.silu(features + self.to_steps(summary)[:, :, None] + calendar[:, None])
        return features + self.step_deepen(features)
