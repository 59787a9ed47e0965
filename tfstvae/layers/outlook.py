"""The outlook: each series' distribution at each step of a block, from the history before it."""

import math
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from tfstvae.backend import Batch, Tensor
from tfstvae.layers import random
from tfstvae.layers.anchors import ANCHORS, HEADS, SPAN_MEANS, SPANS, Anchored, Anchors
from tfstvae.layers.crosstalk import MOST_VARIABLES, Crosstalk
from tfstvae.layers.domain import Domain
from tfstvae.layers.effects import Effects
from tfstvae.layers.gated import Course, Kin
from tfstvae.layers.likelihoods import Flexible
from tfstvae.layers.neighbours import Exchange, Neighbours
from tfstvae.layers.pooling import pool
from tfstvae.layers.scaling import Units, either
from tfstvae.layers.seasons import RECENT, Seasons
from tfstvae.layers.small import dense, hidden, soft

EMBEDDING, HANDED_ON = 8, 8
OFFSET = 0.15
"""Keeps ratios of levels finite at night."""


def _log(values: Tensor) -> Tensor:
    return 0.5 * ops.log(values + 0.005) + 1.3


def _flat(values: Tensor) -> Tensor:
    """The last two axes as one."""
    return ops.reshape(values, (-1, *values.shape[1:-2], values.shape[-2] * values.shape[-1]))


def _misfit(past: Anchored) -> Tensor:
    """How much worse than the first anchor each of the others has followed the shape of the recent steps."""
    errors = ops.stop_gradient(past.recent[:, :, None] - past.before)
    sizes = _log(ops.matmul(ops.abs(errors - ops.mean(errors, -1, keepdims=True)), SPAN_MEANS[:, 2:]))
    return _flat(sizes[:, :, 1:] - sizes[:, :, :1])


def _rivals(ages: np.ndarray) -> np.ndarray:
    """A matrix from the lags to the first, second and seventh, and to two week-on-week changes."""
    picks = np.eye(len(ages))[np.minimum([0, 1, 6], len(ages) - 1)]
    changes = [
        (ages == day) * 1.0 - (ages == day + 7) if day + 7 in ages else 0 * ages for day in range(1, 7)
    ]
    return np.vstack([picks, np.mean(changes[:2], 0), np.mean(changes, 0)], dtype="float32")


class Guesses(NamedTuple):
    """What the anchors and the recent steps say before the network has read them, by (window, series)."""

    first: Tensor
    """The first anchor at each step."""
    options: Tensor
    """(option, step): the anchors, two of them smoothed, and the recent level."""
    ready: Tensor
    """(3, step) guesses that start from the present already: the analogs' median and persistence's two."""
    smooth: Tensor
    slope: Tensor
    lagged: Tensor
    scatter: Tensor
    """(2, step): how far the lags lie from the first anchor, and from what persistence made of them."""
    lopsided: Tensor
    """(2, step): to which side they lie."""
    growth: Tensor
    """(anchor and level, span): how far the recent means ran above the anchors'."""
    city_growth: Tensor
    residual: Tensor
    volatilities: Tensor
    volatility: Tensor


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
        super().__init__(dtype="float32", name="outlook")
        self.domain, self.seasons, self.context = domain, seasons, seasons.context
        self.anchors = Anchors(domain, seasons)
        narrow, series = max(8, 3 * width // 4), domain.series
        self.embedding = self.add_weight(
            (series, EMBEDDING), keras.initializers.RandomNormal(0, 0.1), name="embedding"
        )
        self.neighbours = Neighbours(series)
        several = 1 < domain.site_map.variable_count <= MOST_VARIABLES
        self.crosstalk = Crosstalk(domain, self.context) if several else None
        self.effects = Effects(domain) if domain.schema.covariates else None
        self.own, self.city = hidden("own", width), hidden("city", width, use_bias=False)
        self.encoder: list[Exchange | Kin] = [
            block
            for index in range(3)
            for block in (
                Kin(f"kin_{index}", width, 3 * 32, width),
                Exchange(f"encoder_{index}", width, 32, width),
            )
        ]
        self.to_steps = hidden("to_steps", narrow, use_bias=False)
        self.by_step = hidden("by_step", HANDED_ON * self.context)
        self.calendar = [
            hidden("calendar", narrow, activation="silu"),
            hidden("season", narrow, use_bias=False),
        ]
        self.step_input = hidden("step", narrow)
        self.decoder: list[Exchange | Course] = [
            Exchange("decoder_0", narrow, 8, narrow),
            Course("course", narrow, 8, 2 * narrow // 3),
            Exchange("decoder_1", narrow, 8, narrow),
        ]
        # Whatever depends on variables or covariates comes last in each layer, after the pretrained part.
        self.head_sizes = [
            ANCHORS + 6,
            2 * len(SPANS),
            2,
            1,
            Flexible.shapes,
            int(several),
            domain.known_size,
        ]
        self.head = dense("head", sum(self.head_sizes), gain=0.003)

        offsets = np.arange(seasons.block)[:, None] - seasons.margin - np.arange(self.context)
        # Matrices from a block to its steps.
        self.running_means = np.float32((abs(offsets) <= seasons.margin) / (2 * seasons.margin + 1))
        self.slopes = np.float32(2 * np.sign(offsets) * (abs(offsets) == seasons.margin))
        self.rivals = _rivals(seasons.ages)
        short = domain.schema.seasons[0]
        # A calendar feature that has come round only a few times names a date, and would be learned by heart.
        self.weekday_gain = 0.5 * (domain.length > 4 * seasons.week)
        self.wave_gain = float(short > 1 or domain.length * domain.clock.step > 2 * 365 * 86_400)
        self.built = True

    def adapt(self, values: np.ndarray) -> None:
        self.neighbours.adapt(self.domain.signals(values))

    def shared_weights(self) -> dict[str, keras.Variable]:
        """The weights that belong to no site, by name. They mean the same for any data."""
        dense_layers = [layer for layer in self._flatten_layers() if isinstance(layer, keras.layers.Dense)]
        return {f"{layer.name}.{weight.name}": weight for layer in dense_layers for weight in layer.weights}

    def pretrained_weights(self) -> list[keras.Variable]:
        """The trainable weights that have a pretrained start to forget. The crosstalk's have none."""
        fresh = {id(weight) for weight in self.crosstalk.weights} if self.crosstalk else ()
        return [weight for weight in self.trainable_weights if id(weight) not in fresh]

    def expect(self, batch: Batch, seed: Tensor | None = None) -> Expected:
        """`seed` is given in training, to drop embeddings."""
        domain, stretch = self.domain, self.seasons.stretch
        known = domain.known(batch["covariates"], batch["rows"])
        if self.effects:
            main = self.effects.of(known)
            batch = batch | {"values": self.effects.removed(batch["values"], main)}
            known *= self.effects.strengths
        known = ops.reshape(
            known, (ops.shape(known)[0], 1 + len(self.seasons.lags), stretch, *known.shape[2:])
        )
        past = self.anchors.attend(batch, known, self.neighbours.indices)
        guesses, rows = self._guess(past), batch["rows"][:, self.seasons.steps]
        news, lately = ([part] for part in self._news(known, past)) if domain.known_size else ([], [])
        waves = self.wave_gain * domain.clock.waves(rows)
        summary = self._encode(past, guesses, waves[:, 0, :4], [*self._identity(past, seed), *lately])
        calendar = [waves, self.weekday_gain * domain.clock.weekday(rows), self._leads(batch)]
        features = self._decode(past, guesses, summary, calendar, news)

        # Steps are the last axis from here on, which is the quick way round for sums over a few heads.
        outputs = ops.transpose(self.head(features), (0, 1, 3, 2))
        choice, gates, shift, spread, shape, heed, effects = ops.split(
            outputs, np.cumsum(self.head_sizes[:-1]).tolist(), 2
        )
        loc = self._mix(guesses, choice, gates) + guesses.volatility * shift[:, :, 0] + 0.05 * shift[:, :, 1]
        if self.crosstalk:
            loc += self._base(guesses.first) * (1 + soft(heed[:, :, 0])) * self.crosstalk.by_city(past)
            loc += guesses.volatility * self.crosstalk.by_site(guesses.residual)
        if news:
            loc += self._base(guesses.first) * ops.sum(effects * news[0][:, :, : domain.known_size], 2)
        scale = guesses.volatility * ops.exp(soft(ops.squeeze(spread, 2), 4))
        shape = ops.transpose(shape, (0, 3, 1, 2))[..., : domain.output_kind.likelihood.shapes]
        units = self.effects.restored(past.units, main[:, self.seasons.steps]) if self.effects else past.units
        return Expected(ops.swapaxes(loc, 1, 2), ops.swapaxes(scale, 1, 2), shape, units, features)

    def _base(self, values: Tensor) -> Tensor:
        """What a relative change of (window, series, ...) values is relative to."""
        root = self.domain.scaling.root.reshape(-1, *[1] * (len(values.shape) - 2))
        return either(root, lambda: values + OFFSET, lambda: ops.ones_like(values))

    def _guess(self, past: Anchored) -> Guesses:
        # The last anchor is the recent level, which is all there is where seasons are weak.
        level = past.level[..., None]
        usual = ops.concatenate(
            [ops.matmul(past.before, SPAN_MEANS), ops.tile(level, (1, 1, 1, len(SPANS)))], 2
        )
        growth = ops.clip((past.means[:, :, None] - usual) / self._base(usual), -3, 3)
        ahead = past.block[..., self.seasons.margin : self.seasons.margin + self.context]
        smooth = ops.matmul(past.block[:, :, :HEADS], self.running_means)
        first, lagged = ahead[:, :, 0], past.seasons[..., self.seasons.steps]
        weights = ops.stop_gradient(past.weights)
        misses = (lagged - ops.stop_gradient(first)[:, :, None], past.persisted.errors)
        scatter = [ops.matmul(weights, ops.abs(miss)) for miss in misses]
        lopsided = [
            ops.matmul(weights, ops.tanh(miss / (size + 1e-3)))
            for miss, size in zip(misses, scatter, strict=True)
        ]
        residual = past.recent - past.before[:, :, 0]
        options = [ahead, smooth[:, :, ::2], ops.tile(level, (1, 1, 1, self.context))]
        return Guesses(
            first,
            ops.concatenate(options, 2),
            ops.concatenate([past.analogs[:, :, 2:3], past.persisted.guesses], 2),
            smooth,
            ops.matmul(past.block[:, :, 0], self.slopes),
            lagged,
            ops.concatenate(scatter, 2),
            ops.concatenate(lopsided, 2),
            growth,
            pool(growth, past.city),
            residual,
            *self._volatility(past, residual, scatter[0][:, :, 0]),
        )

    def _mix(self, guesses: Guesses, choice: Tensor, gates: Tensor) -> Tensor:
        """A mixture of the ready guesses and the options, each grown by its own and the city's growth."""
        city = ops.broadcast_to(guesses.city_growth[:, None], ops.shape(guesses.growth))
        growths = ops.concatenate([guesses.growth, city], -1)
        growths = ops.concatenate([growths[:, :, :-1], growths[:, :, :HEADS:2], growths[:, :, -1:]], 2)
        gates = 0.5 * gates + np.repeat([[0.2], [0]], len(SPANS), 0).astype("float32")
        options = guesses.options + self._base(guesses.options) * ops.matmul(growths, gates)
        choice = ops.exp(2 * ops.clip(choice, -10, 10))
        return ops.sum(choice * ops.concatenate([options, guesses.ready], 2), 2) / ops.sum(choice, 2)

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
        """A series' embedding, size and kind. Dropping the first keeps the network from leaning on it."""
        scaling = self.domain.scaling
        size = ops.log(past.units.spread[:, 0] / scaling.deviation * ops.sqrt(scaling.relative_size) + 0.01)
        kept = (
            ops.ones_like(size)
            if seed is None
            else ops.cast(random.uniform(ops.shape(size), seed) > 0.3, "float32")
        )
        # The square root of a count has a noise of at least a half, whatever its size.
        grain = _log(0.5 / past.units.spread[:, 0]) * np.float32(self.domain.output_kind.support.whole)
        kind = ops.zeros_like(size) + np.float32(scaling.root) - 1
        return [self.embedding * kept[..., None], soft(ops.stack([0.3 * size, grain, kind], -1))]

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
        return both[..., self.seasons.steps], ops.reshape(
            lately, (windows, self.domain.series, size * len(SPANS))
        )

    def _leads(self, batch: Batch) -> Tensor:
        leads = batch["rows"][:, self.seasons.steps] - batch["rows"][:, RECENT - 1 : RECENT]
        leads = ops.cast(ops.minimum(leads, self.seasons.furthest + self.context), "float32")
        return ops.stack([1 / leads, ops.log(leads) / math.log(12) * 2 - 1, ops.tanh(leads / 12) * 2 - 1], -1)

    def _encode(self, past: Anchored, guesses: Guesses, time_of_day: Tensor, more: list[Tensor]) -> Tensor:
        """A (window, series, width) summary of each series' recent steps, its neighbours' and the city's."""
        means, volatility = past.means, guesses.volatility
        misfit, analogs = _misfit(past), past.analogs[..., 1::4] - means[..., :1, None]
        week = np.eye(len(self.seasons.lags), dtype="float32")[
            np.minimum(range(8), len(self.seasons.lags) - 1)
        ]
        days = ops.matmul(ops.mean(past.seasons[..., :RECENT], -1), week.T) - means[..., 3:]
        extremes = (
            ops.stack([ops.max(past.seasons, (2, 3)), ops.min(past.seasons, (2, 3))], -1) - means[..., :1]
        )
        own = [
            2 * (past.recent - means[..., 2:3]),
            0.5 * soft(guesses.residual / volatility),
            soft(0.3 * (past.recent - means[..., :1]) / volatility),
            soft(4 * _flat(guesses.growth)),
            _log(guesses.volatilities),
            2 * (guesses.smooth[:, :, 0] - means[..., 1:2]),
            means - 1,
            ops.matmul(past.recent_seen, SPAN_MEANS) - 1,
            past.coverage,
            4 * misfit,
            soft(0.4 * _flat(analogs) / volatility),
            soft(0.3 * (past.persisted.guesses[:, :, 0, ::2] - means[..., :1]) / volatility),
            soft(6 * days),
            soft(extremes),
            soft(0.2 * extremes / volatility),
            _log(ops.matmul(ops.abs(guesses.residual), SPAN_MEANS)),
            past.likeness,
            3 * ops.mean(self.neighbours.ties[:, :3], 1) + ops.zeros_like(volatility),
        ]
        city = [pool(misfit, past.city), pool(guesses.residual, past.city), _flat(guesses.city_growth)]
        city.append(pool(days, past.city))
        city = ops.concatenate([soft(6 * ops.concatenate(city, -1)), time_of_day], -1)
        summary = self.own(ops.concatenate(own + more, -1)) + self.city(city)[:, None]
        for block in self.encoder:
            summary = block.update(summary, self.neighbours, past.city)
        return summary

    def _decode(
        self, past: Anchored, guesses: Guesses, summary: Tensor, calendar: list[Tensor], news: list[Tensor]
    ) -> Tensor:
        """(window, series, step, feature), from the summary and from what the guesses say of each step."""
        first, last, volatility = guesses.first, past.means[..., :1], guesses.volatility
        picks, changes = ops.split(ops.matmul(self.rivals, guesses.lagged), [3], 2)
        rivals = [
            guesses.options[:, :, 1:ANCHORS],
            guesses.smooth,
            past.weekly[:, :, None, self.seasons.steps],
            picks,
            guesses.ready,
        ]
        rivals = ops.concatenate([ops.concatenate(rivals, 2) - first[:, :, None], changes], 2)
        rivals = soft(rivals * (0.7 / volatility[..., None]))
        own = [first - 1, guesses.slope, 2 * (first - last), soft(0.3 * (first - last) / volatility)]
        own += [2 * (first - past.level)]
        handed_on = ops.reshape(self.by_step(summary), (-1, self.domain.series, HANDED_ON, self.context))
        moves = soft((past.analogs[:, :, 1:-1] - last[..., None]) * (0.4 / volatility[..., None]))
        widths = _log(ops.abs(past.analogs[:, :, 1:] - past.analogs[:, :, :-1]))
        spreads = [moves, widths, _log(guesses.scatter), 4 * guesses.lopsided]
        by_step = ops.concatenate([ops.stack(own, 2), rivals, *spreads, handed_on, *news], 2)

        city = [pool(first - last, past.city)[:, None], pool(rivals, past.city)]
        shared = ops.concatenate([2 * ops.swapaxes(ops.concatenate(city, 1), 1, 2), *calendar], -1)
        for layer in self.calendar:
            shared = layer(shared)
        features = self.step_input(ops.swapaxes(by_step, 2, 3))
        features += self.to_steps(summary)[:, :, None] + shared[:, None]
        for block in self.decoder:
            features = block.update(features, self.neighbours, past.city)
        return features
