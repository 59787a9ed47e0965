"""Training a network on a labelled array."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.backend import Batch, Feed, feed, keras
from tfstvae.data import layout
from tfstvae.data.schema import Covariates, Schema
from tfstvae.layers.domain import unix_seconds
from tfstvae.models.forecaster import last_rows, whole_number
from tfstvae.models.network import Network
from tfstvae.models.schedule import Schedule
from tfstvae.models.windows import Table, Windows

HELD_OUT_SHARE = 0.12
CHECKED_BATCHES = 20
_RATE_CALLBACKS = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)


class NeuralForecaster(Network):
    """A `Network` with Keras's `fit` and `evaluate` on labelled arrays."""

    kl_cycles = 0
    cooling_share = 0.5
    """The share of a `fit` that its second stage takes."""
    averages_weights = False
    """Whether a `fit` without `epochs` ends on the mean of its last stage's weights."""

    def default_plan(self) -> tuple[int, int]:
        """The batch size and the most steps of a `fit` with no arguments."""
        return 32, 2000

    def default_callbacks(self, held_out: Windows | None) -> list[keras.callbacks.Callback]:
        """What a `fit` without `epochs` adds to its schedule."""
        return []

    @property
    def shortest_fit(self) -> int:
        """The fewest observed rows that `fit` accepts."""
        return 24

    def fit(
        self,
        data: xr.DataArray,
        *,
        covariates: Covariates | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        max_steps: int | None = None,
        batch_size: int | None = None,
        validation_data: xr.DataArray | None = None,
        validation_split: float = 0.0,
        validation_steps: int | None = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        initial_epoch: int = 0,
        stride: int = 1,
        verbose: int | str = "auto",
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Train on windows of `data`. The other arguments mean what they mean in Keras.

        Without `epochs`, training goes on while it helps on the latest rows, then learns from those too.
        It takes at most `max_steps` steps, in whole epochs. The default depends on the size of the data.
        `validation_data` takes their place and is not trained on; it may follow `data` or include it.
        Windows start at multiples of `stride`. A second `fit` keeps the first one's weights and scaling.
        """
        sizes = {
            "epochs": epochs,
            "steps_per_epoch": steps_per_epoch,
            "max_steps": max_steps,
            "batch_size": batch_size,
            "stride": stride,
        }
        for name, size in sizes.items():
            if size is not None:
                whole_number(name, size)
        if epochs and max_steps:
            raise ValueError("Give epochs or max_steps, not both: each sets the length of the fit.")
        if validation_split and validation_data is None:
            if not 0 < validation_split < 1:
                raise ValueError(f"validation_split must lie between 0 and 1, got {validation_split}.")
            data, validation_data = (
                data.isel(time=slice(int(data.sizes["time"] * (1 - validation_split)))),
                data,
            )
        schema = self.schema or Schema.of(data, covariates)
        times, values = schema.align(data)
        observed = sum(int((~np.isnan(part)).any(1).sum()) for part in np.array_split(values, 64))
        if observed < self.shortest_fit:
            raise ValueError(
                f"The history is too short: {observed} rows hold a value, and fit needs {self.shortest_fit}."
            )
        if self.schema is None:
            known = schema.covariate_values(covariates, times, len(times))
            self.start(schema, times, values, known, layout.positions_of(data))
        table = self._table(times, values, covariates)
        cutter, (usual_batch, most_steps) = self.cutter(), self.default_plan()
        batch_size = self.use_batch_size(batch_size or usual_batch)
        steps = steps_per_epoch or int(np.clip(len(values) // stride // batch_size // 10 * 10, 50, 100))
        if max_steps:
            steps = min(steps, max_steps)
            most_steps = max_steps // steps * steps
        windows = Windows(
            table, cutter, batch_size, self.seed + self.epochs_fitted, stride=stride, steps=steps
        )

        planned = epochs or initial_epoch + math.ceil(most_steps / steps)
        validation = held_out = None
        if validation_data is not None:
            most = validation_steps and validation_steps * batch_size
            validation = self.windows_for(validation_data, covariates, stride=stride, most=most, after=table)
        elif planned - initial_epoch >= 3:
            held_out = self._hold_out(windows)
        callbacks = [*([] if epochs else self.default_callbacks(held_out or validation)), *(callbacks or ())]
        steady = isinstance(self.optimizer.get_config().get("learning_rate"), float)
        schedule = Schedule(
            windows,
            held_out or validation,
            first_epoch=initial_epoch,
            epochs=planned,
            open_ended=epochs is None,
            cooling_share=self.cooling_share,
            kl_cycles=self.kl_cycles,
            averaging=self.averages_weights and epochs is None,
            steer_rate=steady and not any(isinstance(callback, _RATE_CALLBACKS) for callback in callbacks),
        )
        self.note_fitted(times)
        if validation_data is not None:
            self.note_fitted(schema.align(validation_data)[0])
        try:
            return keras.Model.fit(
                self,
                feed(windows),
                epochs=planned,
                initial_epoch=initial_epoch,
                validation_data=validation and feed(validation),
                callbacks=[schedule, *callbacks],
                verbose=verbose,
                **(kwargs | {"shuffle": False}),
            )
        finally:
            self.epochs_fitted += planned
            schedule.finish()

    def _table(self, times: pd.DatetimeIndex, values: np.ndarray, covariates: Covariates | None) -> Table:
        self.check_support(values)
        known = self.fitted_schema().covariate_values(covariates, times, len(times))
        if known.size and np.isnan(known).all((0, 1)).any():
            raise ValueError(
                f"The covariates have no value from {times[0]} to {times[-1]}, the span of the data."
            )
        return Table(values, known, int(self.domain.clock.row(unix_seconds(times[0]))))

    def _hold_out(self, windows: Windows) -> Windows | None:
        """The latest rows, if they and the rows before them each hold a few windows."""
        frames = windows.cutter.frames
        origins = windows.origins[windows.origins + frames <= windows.stop]
        if not len(origins):
            return None
        start = int(origins[int(len(origins) * (1 - HELD_OUT_SHARE))])
        if (origins >= start).sum() < 8 or (origins + frames <= start).sum() < 24:
            return None
        most = CHECKED_BATCHES * windows.batch_size
        return Windows(
            windows.table,
            windows.cutter,
            windows.batch_size,
            self.seed,
            start=start,
            stride=windows.stride,
            most=most,
        )

    def windows_for(
        self,
        data: xr.DataArray,
        covariates: Covariates | None,
        *,
        stride: int = 1,
        most: int | None = None,
        since: Any = None,
        after: Table | None = None,
    ) -> Windows:
        """Windows to score, from the stamp `since` on or, where `data` runs past it, the table `after`."""
        times, values = self.fitted_schema().align(data)
        table = self._table(times, values, covariates)
        start = 0 if after is None else after.first_row + len(after.values) - table.first_row
        if after is not None and -self.history_needed < start < len(table.values):
            # The training rows serve as history, with a gap where the two do not meet.
            lead = -(-self.history_needed // stride) * stride

            def joined(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
                gap = np.full((max(0, -start), *later.shape[1:]), np.nan, "float32")
                before = last_rows(np.concatenate([earlier[-lead:], gap]), lead)
                return np.concatenate([before, later[max(0, start) :]])

            first_row = table.first_row + max(0, start) - lead
            table = Table(
                joined(after.values, table.values), joined(after.covariates, table.covariates), first_row
            )
            start = lead
        else:
            start = times.slice_indexer(since).start or 0
        batch_size = self.batch_size or self.use_batch_size(self.default_plan()[0])
        return Windows(table, self.cutter(), batch_size, self.seed, start=start, stride=stride, most=most)

    def over(self, windows: Windows, method: str) -> Batch:
        """The compiled `method(batch)` on all windows, joined along the window axis."""
        results = [self.graph(method)(batch=windows[index]) for index in range(len(windows))]
        return {
            name: np.concatenate([r[name] for r in results])[: len(windows.origins)] for name in results[0]
        }

    def examine(self, held_out: Windows) -> tuple[float, Callable[[], None] | None]:
        """The loss on held-out windows, and a function that calibrates the model as they suggest."""
        return float(self.over(held_out, "objective")["loss"].mean()), None

    def evaluate(
        self, x: Any = None, *, covariates: Covariates | None = None, stride: int = 1, **kwargs: Any
    ) -> Any:
        """The terms that `fit` logs, on the windows of the labelled array `x`, as a dict."""
        if isinstance(x, Feed):
            return super().evaluate(x, **kwargs)
        if "batch_size" in kwargs:
            self.use_batch_size(kwargs.pop("batch_size"))
        windows = self.windows_for(x, covariates, stride=stride)
        return super().evaluate(feed(windows), **({"verbose": 0, "return_dict": True} | kwargs))
