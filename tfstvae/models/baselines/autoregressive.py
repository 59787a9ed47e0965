"""The training and sampling that all neural baselines share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from keras import ops, tree

from tfstvae.backend import Batch, Tensor, scan
from tfstvae.layers import random
from tfstvae.layers.marginal import Marginal, level_of, score_of
from tfstvae.layers.scaling import filled
from tfstvae.models.baselines.copula import FactorCopula
from tfstvae.models.baselines.lags import Lags, Step
from tfstvae.models.forecaster import whole_number
from tfstvae.models.neural import NeuralForecaster
from tfstvae.models.windows import Cutter, Table, Windows

HIDDEN_LAG_SHARE = 0.02
"""Training hides this share of lags, so that a gap is no novelty to a forecast."""
FEEDBACK_MARGIN = 3.0
"""A network reads its own samples clipped to this many deviations beyond the range of the history."""
EXAMPLE_VALUES = 2 * 10**7


class Autoregressive(NeuralForecaster):
    """A network that gives the next frame's distribution, as a correction to a linear autoregression.

    A subclass writes `build_layers` and `advance`, and names its keywords in `own_settings`. A recurrent
    one also sets `context` and writes `first_state`.

    Args:
        lags: the latest steps that are read.
        days, weeks: how many earlier days and weeks are read at the same time of day.
    """

    logged = ("loss", "log_loss")
    own_settings: Sequence[str] = ()
    context = 1
    """The frames of a training window."""

    def __init__(self, *, lags: int = 6, days: int = 3, weeks: int = 3, **shared: Any) -> None:
        super().__init__(**shared)
        self.lags = whole_number("lags", lags)
        self.days, self.weeks = whole_number("days", days, 0), whole_number("weeks", weeks, 0)

    def settings(self) -> dict[str, Any]:
        names = ("lags", "days", "weeks", *self.own_settings)
        return super().settings() | {name: getattr(self, name) for name in names}

    def build_layers(self) -> None:
        raise NotImplementedError

    def advance(self, step: Step, state: Any, seed: Tensor | None) -> tuple[Tensor, Any]:
        """(window, series, `Output.size`) outputs and the next state. Without `seed` there is no noise."""
        raise NotImplementedError

    def first_state(self, windows: int) -> Any:
        return ()

    def penalty(self) -> Tensor:
        """What is added to the negative log likelihood of a frame."""
        return 0.0

    @property
    def output_count(self) -> int:
        return self.domain.series * self.domain.output_kind.size

    def build_network(self) -> None:
        self.reader = Lags(self.domain, self.lags, self.days, self.weeks)
        self.linear = self.add_weight((self.reader.count,), "zeros", name="linear")
        self.offsets = self.add_weight(
            (self.domain.series, self.domain.output_kind.size), "zeros", name="offsets"
        )
        self.copula = FactorCopula(self.domain.series)
        self.build_layers()

    def first_call(self, batch: Batch) -> None:
        self.advance(self._read(batch)[0], self.first_state(self.context), None)

    @property
    def history_needed(self) -> int:
        self.fitted_schema()
        return self.reader.longest + self.context - 1

    @property
    def shortest_fit(self) -> int:
        return max(super().shortest_fit, 2 * (self.lags + self.context))

    def _window_rows(self, own: Tensor, xp: Any) -> Tensor:
        """(window, frame) rows to (window, row): each frame's own row, then its lags."""
        return xp.reshape(xp.concatenate([own[..., None], self.reader.rows(own, xp)], -1), (own.shape[0], -1))

    def cutter(self) -> Cutter:
        def rows(origins: np.ndarray, noise: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
            read = self._window_rows(origins[:, None] + np.arange(self.context), np)
            visible = (
                np.ones_like(read, bool) if noise is None else noise.random(read.shape) > HIDDEN_LAG_SHARE
            )
            visible[:, :: 1 + self.reader.count] = True
            return read, visible

        return Cutter(rows, self.context, self.lags)

    def _read(self, batch: Batch) -> tuple[Step, Tensor]:
        """The inputs and the raw (frame, series) values of all frames of all windows."""
        stride = 1 + self.reader.count
        values = ops.reshape(batch["values"], (-1, stride, self.domain.series))
        own = ops.reshape(batch["rows"][:, ::stride], (-1,))
        covariates = ops.reshape(
            batch["covariates"][:, ::stride], (own.shape[0], *self.domain.schema.covariate_shape)
        )
        lagged = self.domain.scaling.standardise(values[:, 1:])
        return self.reader.step(*lagged, *self.reader.known(covariates, own)), values[:, 0]

    def _run(self, steps: Step, windows: int, seed: Tensor | None) -> tuple[Tensor, Any]:
        """`advance` through the frames of each window: the outputs of all, and the last state."""
        if self.context == 1:
            return self.advance(steps, (), seed)

        def one_frame(state: Any, parts: list[Tensor]) -> tuple[Any, list[Tensor]]:
            outputs, state = self.advance(Step(*parts), state, seed)
            return state, [outputs]

        by_frame = [ops.swapaxes(ops.reshape(part, (windows, -1, *part.shape[1:])), 0, 1) for part in steps]
        state, (outputs,) = scan(one_frame, self.first_state(windows), by_frame)
        return ops.reshape(ops.swapaxes(outputs, 0, 1), (-1, *outputs.shape[2:])), state

    def _marginal(self, step: Step, outputs: Tensor) -> Marginal:
        kind = self.domain.output_kind
        linear = ops.sum(step.lagged * self.linear, -1, keepdims=True) * np.eye(kind.size, dtype="float32")[0]
        return kind.marginal(outputs + self.offsets + linear, self.domain.scaling.units)

    def examples(self, table: Table, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At most `most` evenly spaced frames: their lagged and own standardised values, and the mask."""
        most = min(most, len(table.values), EXAMPLE_VALUES // (self.domain.series * self.reader.count))
        count = max(1, most // self.context)
        batch = Windows(table, self.cutter(), count, self.seed, most=count)[0]
        step, values = self._read(tree.map_structure(ops.convert_to_tensor, batch))
        standard, seen = self.domain.scaling.standardise(values)
        lagged, standard, mask = map(
            ops.convert_to_numpy, (step.lagged, standard, seen * self.domain.scaling.varies)
        )
        return lagged, standard, mask * np.repeat(batch["weight"], self.context)[:, None]

    def adapt(self, table: Table) -> None:
        """Start from least squares over all series, with each series' own spread of errors."""
        lagged, standard, mask = self.examples(table, 1000)
        design = lagged[mask > 0].astype("float64")
        ridge = (1 + 1e-3 * len(design)) * np.eye(self.reader.count)
        linear = np.linalg.solve(design.T @ design + ridge, design.T @ standard[mask > 0])
        spread = (1 + (np.abs(standard - lagged @ linear) * mask).sum(0)) / (1 + mask.sum(0))
        offsets = np.zeros(self.offsets.shape)
        offsets[:, 1] = np.log(np.expm1(np.clip(spread, 0.05, 3)))
        self.linear.assign(linear)
        self.offsets.assign(offsets)

    def objective(self, batch: Batch, training: bool = False) -> Batch:
        """`log_loss` is the negative log likelihood of a lone value; `loss` adds copula and penalty."""
        windows, seed = batch["seed"].shape[0], batch["seed"][0]
        steps, values = self._read(batch)
        marginal = self._marginal(steps, self._run(steps, windows, seed if training else None)[0])
        values, seen = filled(values)
        mask = seen * self.domain.scaling.varies
        # The copula learns from the errors, and does not pull on the network that made them.
        level = ops.stop_gradient(marginal.level(values, random.uniform(values.shape, random.fold(seed, -1))))
        joint = self.copula.log_density(ops.clip(score_of(level), -3.5, 3.5), mask)
        alone = -ops.sum(marginal.log_prob(values) * mask, -1)
        return {
            name: ops.mean(ops.reshape(term, (windows, -1)), 1) / self.domain.series
            for name, term in {"loss": alone - joint + self.penalty(), "log_loss": alone}.items()
        }

    def examine(self, held_out: Windows) -> tuple[float, None]:
        # A change of units shifts the log loss. It only scales this, which `fit` compares in ratios.
        return float(np.exp(min(self.over(held_out, "objective")["log_loss"].mean(dtype=float), 700))), None

    def _warm_state(self, request: Batch) -> Any:
        """The state after the last frames of the history, for each path of a chunk."""
        if self.context == 1:
            return ()
        rows = self._window_rows(request["origin"] + np.arange(1 - self.context, 0, dtype="int32")[None], ops)
        _, state = self._run(self._read(self.domain.cut(request, rows, rows < request["origin"]))[0], 1, None)
        return tree.map_structure(lambda part: ops.repeat(part, self.paths_per_chunk, 0), state)

    def path_sampler(self, request: Batch, horizon: Tensor) -> Callable[[Tensor], Tensor]:
        scaling, paths, origin = self.domain.scaling, self.paths_per_chunk, request["origin"]
        history, seen = scaling.standardise(request["history"])
        low, high = ops.min(history, 0) - FEEDBACK_MARGIN, ops.max(history, 0) + FEEDBACK_MARGIN
        ahead = ops.arange(horizon, dtype="int32")
        known = self.reader.known(request["covariates"][self.history_needed :], origin + ahead)
        schedule = [ahead, self.reader.rows(origin + ahead) - origin, *known]
        warm = self._warm_state(request)

        def draw(seed: Tensor) -> Tensor:
            def one_step(carry: Any, inputs: list[Tensor]) -> tuple[Any, list[Tensor]]:
                (drawn, state), (index, lags, by_site, city) = carry, inputs
                # Lags before the origin are read from the history, and the others from the path itself.
                past, row = (lags < 0)[:, None], ops.minimum(lags, -1) + self.history_needed
                own = ops.swapaxes(ops.take(drawn, ops.maximum(lags, 0), 0), 0, 1)
                step = self.reader.step(
                    ops.where(past, ops.take(history, row, 0), own),
                    ops.broadcast_to(ops.where(past, ops.take(seen, row, 0), scaling.seen.value), own.shape),
                    *(ops.broadcast_to(part, (paths, *part.shape)) for part in (by_site, city)),
                )
                # The network's seed is the same at each step: a path keeps its draw of the weights.
                outputs, state = self.advance(step, state, random.fold(seed, -1))
                level = level_of(self.copula.sample(paths, random.fold(seed, index)))
                values = self._marginal(step, outputs).quantile(level)
                # Series that never moved are not trained on, so guesses of them are not read.
                standard = ops.clip(scaling.standardise(values)[0], low, high) * scaling.varies
                return (ops.scatter_update(drawn, index[None, None], standard[None]), state), [values]

            return scan(one_step, (ops.zeros((horizon, paths, self.domain.series)), warm), schedule)[1][0]

        return draw
