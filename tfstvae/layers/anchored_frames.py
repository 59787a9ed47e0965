"""The default observation model: the outlook gives each value's distribution, and the recurrence joins them.

A value becomes its *surprise* `e`, the Gaussian score of its level under the outlook. Given `z` and `H`:

    e[t] = carry e[t-1] + sqrt(1 - carry^2) (loadings . z + rest (shift(H) + width(H) noise))

with `|loadings|^2 + rest^2 = 1`. One draw of `z` so moves many sites at once, and `e` keeps unit variance.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from tfstvae.backend import Batch, Tensor, scan
from tfstvae.layers import random
from tfstvae.layers.domain import Domain
from tfstvae.layers.hindsight import AGES, Hindsight, trust_for
from tfstvae.layers.marginal import Marginal, level_of, score_of
from tfstvae.layers.observation import Observation
from tfstvae.layers.outlook import Expected, Outlook
from tfstvae.layers.scaling import Units, filled
from tfstvae.layers.seasons import AMPLE_DAYS, DAYS, RECENT, Seasons
from tfstvae.layers.weighting import Weighting

FAR_SHARE, MIRRORED_SHARE, HIDDEN_LAG_SHARE = 0.12, 0.3, 0.1
AMPLE_VALUES = 50_000
RECENT_VALUES = 130_000
"""The fewest values in the recent span that training favours. Fewer would be learned by heart."""
LEAST_MARGIN = 1.35
"""A few held-out days often lack a shock to the whole city, so they can only raise the margin."""


def _latest_share(days: float, series: int) -> float:
    """The share of training windows that come from about the last day, or 0 to leave it as it falls.

    In a history of a few weeks, only they have as many earlier days as a forecast will, and only they show a
    change that has just come. With fewer days or series, or many more days, they would be learned by heart.
    """
    share = 0.5 * min(1, DAYS / days) ** 2 * min(1, series / 256)
    return share if days >= 14 and share > 0.2 else 0.0


class AnchoredFrames(Observation):
    def __init__(
        self,
        domain: Domain,
        context: int,
        latent: int,
        width: int,
        weeks: int,
        weighting: Weighting,
        hindsight: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(domain, context, latent, **kwargs)
        self.weighting = weighting
        self.seasons = Seasons(domain, context, weeks)
        self.outlook = Outlook(domain, self.seasons, width)
        self.history_needed, self.lead_in = self.seasons.history_needed, RECENT
        self.day = max(domain.schema.seasons[0], RECENT)
        self.days = domain.length / self.day
        self.latest_share = _latest_share(self.days, domain.series)
        self.trust = trust_for(self.days, domain.series) if hindsight else 0.0
        small = keras.initializers.VarianceScaling(0.01)
        self.dependence = keras.layers.Dense(1 + latent, kernel_initializer=small, dtype="float32")
        self.correction = keras.layers.Dense(
            2 * domain.site_map.variable_count, kernel_initializer=small, dtype="float32"
        )
        if latent:
            spread = keras.initializers.RandomNormal(0, 0.1)
            self.site_loadings = self.add_weight((domain.series, latent), spread, name="loadings_embedding")
        # How much wider surprises were on held-out rows than the network expects.
        self.widening = self.add_weight((), "ones", trainable=False, autocast=False, name="widening")
        # A forecast's loadings over the fitted ones: on new days, sites share more of their errors than on
        # training rows. It moves totals, and leaves each site's distribution as it is.
        least = keras.initializers.Constant(LEAST_MARGIN)
        self.margin = self.add_weight((), least, trainable=False, autocast=False, name="margin")

    def training_chances(self, origins: np.ndarray) -> np.ndarray:
        """Later windows come more often, and those of the last day are topped up to `latest_share`."""
        length, ages = origins[-1] + 1, origins[-1] - origins
        # In a short history, the cap makes `recent` about as steep as `rising`.
        recent_span = min(max(DAYS * self.day, RECENT_VALUES / self.domain.series), 0.7 * length)
        curves = (origins + 0.3 * length, np.exp(-ages / recent_span), np.exp(-ages / self.day))
        rising, recent, latest = (curve / curve.sum() for curve in curves)
        later = (rising + recent) / 2
        lacking = max(0, self.latest_share - later[origins >= length - self.day].sum())
        return (1 - self.latest_share) * later + lacking * latest

    def training_rows(
        self, origins: np.ndarray, random: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some training windows lie far ahead, and some read later days in place of earlier ones.

        Reading later days gives the first days a history, and shows each change of level both ways.
        """
        count, skips, mirrored = len(origins), np.zeros_like(origins), np.zeros(len(origins), bool)
        if random is not None:
            kind = random.random(count)
            mirrored = kind > 1 - MIRRORED_SHARE
            if self.latest_share:  # Those windows have too few later days to read.
                mirrored &= self.domain.length - origins > 0.3 * self.domain.length
            blocks = (1 + self.seasons.furthest / self.context) ** random.random(count)
            skips = np.minimum(
                np.where(kind < FAR_SHARE, blocks.astype(int), 0), (origins - 1) // self.context
            )
            skips = np.maximum(skips, 0) * self.context
        origins = origins - skips
        rows = self.seasons.rows(origins, skips, np, np.where(mirrored, -1, 1)[:, None, None])
        ahead = rows - origins[:, None, None]
        visible = (ahead < 0) | (mirrored[:, None, None] & (ahead >= self.seasons.smoothed))
        if random is not None:
            rows, visible = self.seasons.wrapped(rows, visible)
            visible[:, 1:] &= random.random((count, rows.shape[1] - 1, 1)) > HIDDEN_LAG_SHARE
        visible[:, 0] = True
        return rows.reshape(count, -1), visible.reshape(count, -1)

    def augment(self, values: np.ndarray, random: np.random.Generator) -> None:
        """Hide the latest steps of a few series and windows, as a late or broken feed does."""
        windows, _, series = values.shape
        hidden = (random.random((windows, 1, series)) < 0.01) | (random.random((windows, 1, 1)) < 0.02)
        lengths = (2 * RECENT) ** random.random((windows, 1, 1))
        values[:, :RECENT][hidden & (np.arange(RECENT)[::-1, None] < lengths)] = np.nan

    def _dependence(self, expected: Expected) -> tuple[Tensor, Tensor]:
        """By (window, step, series): a carry, and `latent` loadings as multiples of `rest`."""
        outputs = ops.transpose(self.dependence(ops.stop_gradient(expected.features)), (0, 2, 1, 3))
        loadings = outputs[..., 1:]
        if self.latent:
            loadings += self.site_loadings + np.float32(0.3 * np.eye(self.latent)[0])
        return 0.995 * ops.tanh(outputs[..., :1] + 0.5), loadings

    def surprises(self, batch: Batch, seed: Tensor, training: bool) -> tuple[Expected, Batch]:
        """The outlook, with (window, step, series) surprises, masks and losses. Only the loss trains it."""
        scaling = self.domain.scaling
        expected = self.outlook.expect(batch, random.fold(seed, 0) if training else None)
        values, seen = filled(batch["values"][:, self.seasons.steps])
        mask = seen * scaling.varies
        marginal = Marginal(self.domain.output_kind, *expected[:4])
        log_prob = marginal.log_prob(values)
        if marginal.at_knots is None:
            losses = -log_prob * mask
        else:
            losses = 2 * marginal.pinball(values) * mask / scaling.typical_size
            losses = self.weighting.balanced(losses, marginal.at_knots, mask) if training else losses
        level = ops.stop_gradient(
            marginal.level(values, random.uniform(ops.shape(values), random.fold(seed, 1)))
        )
        return expected, {
            "surprise": score_of(level) * mask,
            "mask": mask,
            "log_prob": ops.stop_gradient(log_prob),
            "outlook": ops.mean(losses * self.weighting.by_step(self.context), (1, 2)),
        }

    def calibrate(self, held_out: Batch, trained: Batch) -> None:
        """Move the 90% intervals of sites and totals towards those that `held_out` surprises needed.

        `trained` has the same rows' surprises under the final weights, which may have learned them.
        """
        if held_out["mask"].sum() < 200:
            return
        sizes = ops.convert_to_numpy(self.domain.scaling.relative_size)

        def reach(scored: Batch) -> tuple[float, float]:
            """How far 90% of the surprises reach, and the odds of the share that all sites have in common."""
            weights, surprises = scored["mask"] * sizes, scored["surprise"]
            seen = weights.any(-1)
            pooled = np.average(surprises[seen], -1, weights[seen])
            alone, together = (np.quantile(np.abs(part), 0.9) for part in (surprises[weights > 0], pooled))
            share = np.clip((together / alone) ** 2, 0.01, 0.95)
            return alone, share / (1 - share)

        (alone, new_odds), (_, fitted_odds) = reach(held_out), reach(trained)
        # The last stage fits a small or short table more closely still, after the held-out rows were scored.
        small = AMPLE_VALUES / (self.domain.length * self.domain.series)
        short = AMPLE_DAYS / self.days
        caution = np.clip(max(small**0.05, short**0.025), 1, 1.15)
        self.widening.assign(caution * np.clip((alone / 1.645) ** 0.5, 0.9, 1.3))
        self.margin.assign(LEAST_MARGIN * np.clip(np.sqrt(new_odds / fitted_odds), 1, 2))

    def read(self, batch: Batch, seed: Tensor, training: bool) -> Batch:
        expected, scored = self.surprises(batch, seed, training)
        mask, widening = scored["mask"], ops.convert_to_tensor(self.widening)
        # The outlook's own density, with its Gaussian score's taken out: the recurrence's takes its place.
        outside = scored["log_prob"] + 0.5 * ops.square(scored["surprise"]) - ops.log(widening)
        carry, loadings = self._dependence(expected)
        to_grid = self.domain.site_map.to_grid
        surprise, seen = to_grid(scored["surprise"][..., None] / widening), to_grid(mask[..., None])
        before = [
            ops.pad(maps[:, :-1], ((0, 0), (1, 0), (0, 0), (0, 0), (0, 0))) for maps in (surprise, seen)
        ]
        carry = to_grid(carry) * before[1]
        innovation = (surprise - carry * before[0]) * ops.rsqrt(1 - ops.square(carry)) * seen
        notes = {
            "evidence": ops.cast(self._evidence(surprise, innovation, seen), self.compute_dtype),
            "known": ops.cast(carry, self.compute_dtype),
            "innovation": innovation,
            "mask": seen,
            "outside": ops.sum(outside * mask, -1)
            - 0.5 * ops.sum(ops.log(1 - ops.square(carry)) * seen, (2, 3, 4)),
        }
        notes |= self._loadings(loadings)
        if self.latent:
            # Factor analysis, one factor at a time, gives the posterior its starting point.
            weights = self._by_variable(notes["loadings"]) * seen[..., None]
            scaled = ops.stop_gradient(innovation / notes["rest"])[..., None]
            precision = 1 + ops.sum(ops.square(weights), (2, 3, 4))
            guess = ops.sum(weights * scaled, (2, 3, 4)) / precision
            notes["guess"] = ops.concatenate([guess, -0.5 * ops.log(precision)], -1)
        return notes | {"outlook": scored["outlook"]}

    def _loadings(self, loadings: Tensor) -> Batch:
        """Maps of the loadings, as multiples of `rest`, and of `rest`."""
        to_grid = self.domain.site_map.to_grid
        rest = ops.rsqrt(1 + to_grid(ops.sum(ops.square(loadings), -1, keepdims=True)))
        return {"rest": rest} | ({"loadings": to_grid(loadings)} if self.latent else {})

    def _by_variable(self, maps: Tensor) -> Tensor:
        variables = self.domain.site_map.variable_count
        return ops.reshape(maps, (*ops.shape(maps)[:-1], variables, maps.shape[-1] // variables))

    @staticmethod
    def _evidence(surprise: Tensor, innovation: Tensor, seen: Tensor) -> Tensor:
        return ops.concatenate([0.5 * surprise, 2 * ops.tanh(innovation / 4), seen], -1)

    def latent_maps(self, z: Tensor, notes: Batch) -> Tensor:
        loadings = ops.reshape(notes["loadings"], (ops.shape(notes["loadings"])[0], -1, self.latent))
        shared = (
            ops.matmul(loadings, z[..., None])
            if loadings.shape[0] != 1
            else ops.matmul(z, ops.transpose(loadings[0]))
        )
        return ops.reshape(shared, (-1, *notes["rest"].shape[1:]))

    def _noise(self, hidden: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log width of `innovation / rest`."""
        shift, log_width = ops.split(0.7 * ops.tanh(self.correction(hidden)), 2, -1)
        return (shift + ops.cast(maps, "float32") if self.latent else shift), log_width

    def log_likelihood(self, notes: Batch, hidden: Tensor, maps: Tensor) -> Tensor:
        mean, log_width = self._noise(hidden, maps)
        noise = (notes["innovation"] / notes["rest"] - mean) * ops.exp(-log_width)
        log_density = -0.5 * ops.square(noise) - log_width - ops.log(notes["rest"])
        return notes["outside"] + ops.sum(log_density * notes["mask"], (2, 3, 4))

    def _look_back(self, request: Batch) -> Hindsight:
        origin, origins = request["origin"], request["origin"] - AGES
        rows = self.seasons.rows(origins, ops.zeros_like(origins))
        # The outcomes are known up to now, and the lags only as far as each forecast knew them.
        known = ops.concatenate([rows[:, :1] < origin, rows[:, 1:] < origins[:, None, None]], 1)
        batch = self.domain.cut(request, *(ops.reshape(part, (len(AGES), -1)) for part in (rows, known)))
        expected, scored = self.surprises(batch, ops.zeros(2, "int32"), False)
        return Hindsight(expected.features, scored["surprise"], scored["mask"], self.trust)

    def expect(self, request: Batch, horizon: Tensor) -> Batch:
        origin, hindsight = request["origin"], self._look_back(request) if self.trust else None

        def block(_: Any, skip: Tensor) -> tuple[Any, list[Tensor]]:
            rows = ops.reshape(self.seasons.rows(origin[None], skip[None]), (1, -1))
            expected = self.outlook.expect(self.domain.cut(request, rows, rows < origin))
            shift = hindsight.shift(expected.features, self.domain.scaling.varies, skip) if hindsight else 0.0
            columns = [shift, expected.loc, expected.scale, expected.units.centre, expected.units.spread]
            columns = [ops.broadcast_to(column, ops.shape(expected.loc))[..., None] for column in columns]
            columns = [*columns, expected.shape, *self._dependence(expected)]
            return (), [ops.concatenate(columns, -1)[0]]

        _, (table,) = scan(block, (), ops.arange(0, horizon, self.context, dtype="int32"))
        table = ops.reshape(table, (-1, *table.shape[2:]))[:horizon]
        size = 3 + self.domain.output_kind.size
        carry = self.domain.site_map.to_grid(table[..., size : size + 1])
        carry = ops.concatenate([ops.zeros_like(carry[:1]), carry[1:]])
        notes = {"marginal": table[..., :size], "carry": carry, "known": ops.cast(carry, self.compute_dtype)}
        return notes | self._loadings(self.margin * table[..., size + 1 :])

    def first_memory(self, paths: int) -> Batch:
        return {
            "surprise": ops.zeros((paths, *self.domain.site_map.grid, self.domain.site_map.variable_count))
        }

    def emit(
        self, notes: Batch, hidden: Tensor, maps: Tensor, memory: Batch, seed: Tensor
    ) -> tuple[Tensor, Tensor, Batch]:
        site_map, scaling, carry = self.domain.site_map, self.domain.scaling, notes["carry"]
        mean, log_width = self._noise(hidden, maps)
        innovation = notes["rest"] * (
            mean + ops.exp(log_width) * random.normal(mean.shape, random.fold(seed, 0))
        )
        surprise = carry * memory["surprise"] + ops.sqrt(1 - ops.square(carry)) * innovation

        # A Latin hypercube: the paths keep their order at each series, and each takes a slice of its levels.
        by_series = ops.transpose(site_map.to_series(surprise)[..., 0])
        ranks = ops.cast(ops.transpose(ops.argsort(ops.argsort(by_series))), "float32")
        level = (ranks + random.uniform(ranks.shape, random.fold(seed, 1))) / ranks.shape[0]
        table = notes["marginal"][0]
        shift, loc, scale, centre, spread = ops.unstack(table[:, :5], axis=-1)
        marginal = Marginal(
            self.domain.output_kind, loc, scale, table[:, 5:], Units(centre, spread, scaling.root)
        )
        values = marginal.quantile(level_of(score_of(level) * self.widening + shift))

        seen = ops.broadcast_to(site_map.to_grid(scaling.varies[:, None]), mean.shape)
        evidence = self._evidence(surprise * seen, innovation * seen, seen)
        return values, ops.cast(evidence, self.compute_dtype), {"surprise": surprise}
