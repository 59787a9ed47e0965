"""The four variational ConvLSTMs: one recurrence, with an explicit or a semi-implicit posterior and prior."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from tfstvae import bounds
from tfstvae.backend import CPU_HAS_BFLOAT16, JAX, ON_GPU, Batch, Feed, Tensor, keras, ops
from tfstvae.data.schema import Covariates
from tfstvae.layers import random
from tfstvae.layers.anchored_frames import AnchoredFrames
from tfstvae.layers.cells import CELLS
from tfstvae.layers.observation import Observation
from tfstvae.layers.plain_frames import PlainFrames
from tfstvae.layers.precision import TrainingPolicy
from tfstvae.layers.recurrence import Inference, Recurrence
from tfstvae.layers.stochastic import StochasticLayer, one_of
from tfstvae.layers.weighting import Weighting
from tfstvae.models.evidence import frame_terms, held_out_evidence
from tfstvae.models.forecaster import whole_number
from tfstvae.models.neural import NeuralForecaster
from tfstvae.models.pretrained import CONTEXT, PACE, WIDTH, PacedMuon, Retreat, freeze_for, load_pretrained
from tfstvae.models.selection import bounded
from tfstvae.models.windows import Cutter, Table, Windows

PATHS_PER_HISTORY = 10
"""Paths that share one posterior draw of the history's latents. Each path's distribution is unchanged."""


class VariationalModel(NeuralForecaster):
    """A variational ConvLSTM, trained by its own `train_step` on the ELBO or a semi-implicit lower bound.

    Where two defaults are given, the second is for `features=False`.

    Args:
        features: True reads frames through the outlook (`AnchoredFrames`). False gives the thesis's plain
            model, trained on its bound alone.
        filters: channels of the state and of the convolutions; 8 or 32.
        depth: convolutions in the prior and in the posterior; 1 or 3.
        latent: the size of `z`, 0 for none; 8 or 32.
        mixing: K, the further draws of a semi-implicit side, or a pair for the posterior and the prior.
        context: frames in a training window.
        cell: `"gru"` or `"lstm"`. `cells` of them are stacked.
        noise: how a semi-implicit side reads its noise; `"vector"` or `"channel"`.
        noise_distribution: `"gaussian"` or `"bernoulli"`.
        prior_filters, prior_depth: the prior's own sizes, where they differ from the posterior's.
        width: units of the outlook's layers.
        weeks: how many earlier weeks the outlook reads, or years where a step is longer than a day.
        focus: the outlook's loss at step `k` ahead counts `k ** -focus` times. 0 treats all steps alike.
        balance: a value's loss trains the outlook in proportion to its interval's `width ** -balance`.
            0 treats all values alike, so that the busiest count the most. It must be below 4.
        hindsight: whether a short fit of many series corrects each forecast by its latest errors.
        pretrained: whether an outlook of the default `width` and `context` starts from the shipped weights.
        kl_cycles: cycles of KL annealing; 0 or 4.
        precision: of training: `"float32"`, `"bfloat16"`, or `"auto"` for whichever is faster on the device.
            Weights, the bound's sums, forecasts and `evaluate` stay in float32. So does training under
            TensorFlow on a CPU without AVX512-BF16.
        learning_rate: 0.007 or 0.001.

    >>> model = DSIVarConvLSTM(filters=4)
    """

    semi_implicit_posterior: ClassVar[bool]
    semi_implicit_prior: ClassVar[bool]

    def __init__(
        self,
        *,
        features: bool = True,
        filters: int | None = None,
        depth: int | None = None,
        latent: int | None = None,
        mixing: int | Sequence[int] = 10,
        context: int = CONTEXT,
        cell: str = "gru",
        cells: int = 1,
        kernel_size: int = 3,
        noise: str | None = None,
        noise_distribution: str = "gaussian",
        prior_filters: int | None = None,
        prior_depth: int | None = None,
        width: int = WIDTH,
        weeks: int = 26,
        focus: float = 0.75,
        balance: float = 1.0,
        hindsight: bool = True,
        pretrained: bool = True,
        kl_cycles: int | None = None,
        precision: str = "auto",
        learning_rate: float | None = None,
        **shared: Any,
    ) -> None:
        def chosen(value: Any, with_features: Any, plain: Any) -> Any:
            return value if value is not None else with_features if features else plain

        self.features = one_of("features", features, (True, False))
        self.root_scale = self.averages_weights = features
        if features:
            self.cooling_share = 0.7
        self.pretrained = one_of("pretrained", pretrained, (True, False))
        self.hindsight = one_of("hindsight", hindsight, (True, False))
        self.focus, self.balance = bounded("focus", focus), bounded("balance", balance, 4)
        self.weeks = whole_number("weeks", weeks)
        self.head_start = pretrained and (width, context) == (WIDTH, CONTEXT)
        self.logged = ("loss", "bound", "log_likelihood", "kl", "b_k", *(("outlook",) if features else ()))
        super().__init__(learning_rate=chosen(learning_rate, 7e-3, 1e-3), **shared)
        self.filters = whole_number("filters", chosen(filters, 8, 32))
        self.depth = whole_number("depth", chosen(depth, 1, 3))
        self.latent = whole_number("latent", chosen(latent, 8, 32), 0)
        pair = list(mixing) if isinstance(mixing, list | tuple) else [mixing, mixing]
        if len(pair) != 2:
            raise ValueError(f"mixing must be a number of draws or a pair of them, got {mixing!r}.")
        self.posterior_draws, self.prior_draws = (whole_number("mixing", draws) for draws in pair)
        self.context = whole_number("context", context, 2)
        self.cell, self.cells = one_of("cell", cell, CELLS), whole_number("cells", cells)
        self.kernel_size, self.width = whole_number("kernel_size", kernel_size), whole_number("width", width)
        self.noise = one_of("noise", chosen(noise, "vector", "channel"), ("channel", "vector"))
        self.noise_distribution = one_of("noise_distribution", noise_distribution, ("gaussian", "bernoulli"))
        self.prior_filters = whole_number("prior_filters", chosen(prior_filters, self.filters, self.filters))
        self.prior_depth = whole_number("prior_depth", chosen(prior_depth, self.depth, self.depth))
        self.kl_cycles = whole_number("kl_cycles", chosen(kl_cycles, 0, 4), 0)
        self.precision = one_of("precision", precision, ("auto", "float32", "bfloat16"))

    def settings(self) -> dict[str, Any]:
        names = ["features", "filters", "depth", "latent", "context", "cell", "cells", "kernel_size", "noise"]
        names += ["noise_distribution", "prior_filters", "prior_depth", "width", "pretrained"]
        names += ["weeks", "focus", "balance", "hindsight", "kl_cycles", "precision"]
        mixing = {"mixing": [self.posterior_draws, self.prior_draws]}
        return super().settings() | {name: getattr(self, name) for name in names} | mixing

    def default_optimizer(self) -> keras.optimizers.Optimizer:
        if not self.features:
            return super().default_optimizer()
        pace = PACE if self.head_start else 1.0
        return PacedMuon(
            self.learning_rate,
            pace=pace,
            adam_beta_2=0.99,
            weight_decay=0.05 * pace,
            adam_weight_decay=0.05 * pace,
            clipnorm=1.0,  # By weight: together, the bound's large gradients would starve the outlook.
            exclude_layers=["^(?!.*hidden)"],
        )

    @property
    def training_dtype(self) -> str:
        # Without those instructions, or outside a graph, a CPU adds up the gradients of biases in bfloat16.
        suits_cpu = CPU_HAS_BFLOAT16 and not self.run_eagerly
        if self.precision != "auto":
            return self.precision if suits_cpu or ON_GPU or JAX else "float32"
        cells = self.domain.site_map.cells
        wide = not self.features and cells * self.filters**2 > 2**17
        return "bfloat16" if (suits_cpu and wide) or (ON_GPU and cells >= 1024) else "float32"

    def build_network(self) -> None:
        dtype = TrainingPolicy()
        sizes = (self.domain, self.context, self.latent)
        observation: Observation = (
            AnchoredFrames(
                *sizes,
                self.width,
                self.weeks,
                Weighting(self.focus, self.balance),
                self.hindsight,
                dtype=dtype,
            )
            if self.features
            else PlainFrames(*sizes, self.filters, self.kernel_size, dtype=dtype)
        )
        if isinstance(observation, AnchoredFrames) and self.head_start:
            freeze_for(observation.outlook, observation.days)

        def side(filters: int, depth: int, semi_implicit: bool) -> StochasticLayer | None:
            if not self.latent:
                return None
            return StochasticLayer(
                self.latent,
                filters=filters,
                depth=depth,
                kernel_size=self.kernel_size,
                semi_implicit=semi_implicit,
                noise=self.noise,
                noise_distribution=self.noise_distribution,
                pool=self.features,
                dtype=dtype,
            )

        self.recurrence = Recurrence(
            observation,
            [CELLS[self.cell](self.filters, self.kernel_size, dtype=dtype) for _ in range(self.cells)],
            side(self.filters, self.depth, self.semi_implicit_posterior),
            side(self.prior_filters, self.prior_depth, self.semi_implicit_prior),
            dtype=dtype,
        )

    def first_call(self, batch: Batch) -> None:
        self.recurrence.build_for(self.observation.read(batch, batch["seed"], False))

    @property
    def observation(self) -> Any:
        return self.recurrence.observation

    @property
    def history_needed(self) -> int:
        self.fitted_schema()
        return self.observation.history_needed

    @property
    def shortest_history(self) -> int:
        return self.context

    @property
    def shortest_fit(self) -> int:
        return 2 * self.context

    def adapt(self, table: Table) -> None:
        if self.features:
            outlook = self.observation.outlook
            outlook.adapt(table.values)
            if outlook.effects:
                outlook.effects.adapt(table.values, table.covariates, self.observation.days)
            if self.head_start:
                load_pretrained(outlook)

    def cutter(self) -> Cutter:
        observation = self.observation
        cutter = Cutter(observation.training_rows, self.context, observation.lead_in, observation.augment)
        if not self.features:
            return cutter
        return cutter._replace(chances=observation.training_chances, overhang=2 * self.context // 3)

    def default_plan(self) -> tuple[int, int]:
        series, cells = self.domain.series, self.domain.site_map.cells
        if not self.features:
            return int(np.clip(2048 // cells, 1, 32)), 1000
        batch_size = int(np.clip(round(1024 / series), 2 if series < 1024 else 1, 32))
        # About five passes over the rows, within a budget of work that does not grow with the data.
        most = np.clip(2.5e6 / (batch_size * series), 400, 1000)
        return batch_size, int(min(max(5 * self.domain.length / batch_size, 800), most))

    def default_callbacks(self, held_out: Windows | None) -> list[keras.callbacks.Callback]:
        if self.features and self.head_start and not self.epochs_fitted:
            return [Retreat(self.observation.outlook, held_out)]
        return []

    def infer(self, batch: Batch, training: bool = False, prior_sets: int = 1) -> tuple[Batch, Inference]:
        """The observation model's notes on a batch of windows, and the recurrence's inference from them."""
        seed, draws = batch["seed"], (self.posterior_draws, prior_sets * self.prior_draws)
        with self.recurrence.dtype_policy.computing_in(self.training_dtype if training else "float32"):
            notes = self.observation.read(batch, random.fold(seed, 0), training)
            return notes, self.recurrence.infer(notes, random.fold(seed, 1), *draws)

    def objective(self, batch: Batch, training: bool = False) -> Batch:
        """The loss of each window, and the bound with its terms in nats a frame."""
        notes, (log_likelihood, z, *sides) = self.infer(batch, training)
        kl = gain = ops.zeros_like(log_likelihood)
        if z is not None:
            posterior, prior = (bounds.gaussians(*side) for side in sides if side)
            explicit = not (self.semi_implicit_posterior or self.semi_implicit_prior)
            kl = -(
                bounds.elbo(0.0, posterior, prior)
                if explicit
                else bounds.lower_bound(0.0, z, posterior, prior)
            )
            gain = bounds.mixing_gain(z, posterior)
        log_likelihood, kl, gain = (ops.mean(term, 1) for term in (log_likelihood, kl, gain))
        terms = {"bound": log_likelihood - kl, "log_likelihood": log_likelihood, "kl": kl, "b_k": gain}
        loss = (batch["kl_weight"] * kl - log_likelihood) / self.domain.series
        if self.features:
            return terms | {"outlook": notes["outlook"], "loss": loss + notes["outlook"]}
        return terms | {"loss": loss}

    frame_terms = frame_terms

    def surprises(self, batch: Batch) -> Batch:
        return self.observation.surprises(batch, batch["seed"], False)[1]

    def examine(self, held_out: Windows) -> tuple[float, Callable[[], None] | None]:
        if not self.features:
            return super().examine(held_out)
        scored = self.over(held_out, "surprises")

        def calibrate() -> None:
            self.observation.calibrate(scored, self.over(held_out, "surprises"))

        return float(scored["outlook"].mean()), calibrate

    def evaluate(self, x: Any = None, *, covariates: Covariates | None = None, **kwargs: Any) -> Any:
        """The bounds and the importance-weighted likelihood of `x`; see `held_out_evidence`."""
        if isinstance(x, Feed):
            return super().evaluate(x, **kwargs)
        return held_out_evidence(self, x, covariates, **kwargs)

    @property
    def paths_per_chunk(self) -> int:  # type: ignore[override]
        state = self.domain.site_map.cells * self.filters
        if self.features or state <= 2**11:
            return 100
        # Chunks run two at a time, which keeps two cores busier than one chunk of twice the size.
        return 50 if state <= 2**16 else PATHS_PER_HISTORY

    def path_sampler(self, request: Batch, horizon: Tensor) -> Callable[[Tensor], Tensor]:
        ahead, history, paths = self.observation.expect(request, horizon), None, self.paths_per_chunk
        if self.observation.warmup:
            rows = request["origin"] + np.arange(-self.observation.warmup, 0, dtype="int32")[None]
            notes = self.observation.read(
                self.domain.cut(request, rows, rows < request["origin"]), None, False
            )
            history = {name: ops.repeat(note, paths // PATHS_PER_HISTORY, 0) for name, note in notes.items()}
        return lambda seed: self.recurrence.generate(history, ahead, paths, seed)


@keras.saving.register_keras_serializable("tfstvae")
class VarConvLSTM(VariationalModel):
    """An explicit posterior and prior, trained on the ELBO."""

    semi_implicit_posterior, semi_implicit_prior = False, False


@keras.saving.register_keras_serializable("tfstvae")
class SIVarConvLSTM(VariationalModel):
    """A semi-implicit posterior and an explicit prior, trained on SIVI's lower bound."""

    semi_implicit_posterior, semi_implicit_prior = True, False


@keras.saving.register_keras_serializable("tfstvae")
class SIPriorVarConvLSTM(VariationalModel):
    """An explicit posterior and a semi-implicit prior, trained on the DSIVI lower bound."""

    semi_implicit_posterior, semi_implicit_prior = False, True


@keras.saving.register_keras_serializable("tfstvae")
class DSIVarConvLSTM(VariationalModel):
    """A semi-implicit posterior and prior, trained on the DSIVI lower bound."""

    semi_implicit_posterior, semi_implicit_prior = True, True
