"""An export's signatures: `Network.sample_paths` on each row of a batch, and what is read off the paths."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from tfstvae.backend import Batch, Tensor
from tfstvae.data.schema import DAY
from tfstvae.layers.clock import YEARS
from tfstvae.models.network import Network
from tfstvae.serving import answers
from tfstvae.serving.description import SURPRISE_PATHS, Description, Fault, Layout

YEARS_WITHOUT_CLOCK = 1000
"""The reach of a model with steps of a day or more. It still tells seconds from milliseconds."""


def _specs(layout: Layout, *batch: None) -> dict[str, tf.TensorSpec]:
    return {name: tf.TensorSpec((*batch, *shape), dtype, name) for name, (dtype, shape) in layout.items()}


class Signatures:
    """Each method named after a signature answers one row of a request."""

    def __init__(self, model: Network, description: Description) -> None:
        self.domain, self.description, self.schema = model.domain, description, description.schema
        # One trace serves every signature. Its sizes are tensors, as they are in `forecast`.
        self.sample_paths = tf.function(model.sample_paths, autograph=False).get_concrete_function(
            tf.TensorSpec((description.history_needed, self.schema.series)),
            tf.TensorSpec((None, *self.schema.covariate_shape)),
            *(tf.TensorSpec(shape, tf.int32) for shape in ((), (2,), (), ())),
        )

    def functions(self) -> dict[str, Callable[..., Batch]]:
        """The signatures as traced functions of whole batches."""
        functions = {}
        for name, layout in self.description.inputs().items():
            row = tf.function(partial(self._answer, name), autograph=False)
            batched = partial(_row_by_row, row.get_concrete_function(_specs(layout)), layout)
            functions[name] = tf.function(batched, autograph=False)
            functions[name].get_concrete_function(**_specs(layout, None))
        return functions

    def _answer(self, signature: str, row: Batch) -> Batch:
        checksum = {"checksum": tf.constant(self.description.checksum, tf.int64)}
        if signature == "describe":
            return checksum | {"description": tf.constant(self.description.to_json())}
        fault = self._fault(row, *self.description.rows(signature))
        return getattr(self, signature)(row | {"sound": fault == 0}) | checksum | {"fault": fault}

    def _fault(self, row: Batch, past: int, ahead: int) -> Tensor:
        clock = self.domain.clock
        reach = (YEARS if clock.step < DAY else YEARS_WITHOUT_CLOCK) * 365 * DAY
        nonnegative = self.domain.output_kind.support.nonnegative.reshape(self.schema.shape)
        signs = {
            Fault.INFINITE: tf.math.is_inf(row["history"]),
            Fault.NEGATIVE: (row["history"] < 0) & nonnegative,
            Fault.TIME: (row["time"] < clock.epoch - reach) | (row["time"] > clock.epoch + reach),
        }
        if self.schema.covariates:
            needed = np.arange(past + ahead) >= self.description.history_needed
            known = tf.reshape(row["covariates"], (past + ahead, -1))
            signs[Fault.COVARIATES] = tf.math.is_inf(known) | (tf.math.is_nan(known) & needed[:, None])
        fault = tf.constant(int(Fault.NONE))
        for code, sign in reversed(signs.items()):
            fault = tf.where(tf.reduce_any(sign), int(code), fault)
        return fault

    def _draw(self, row: Batch, horizon: int, samples: int) -> Tensor:
        """(sample, step, ...) paths after the first `history_needed` rows; NaN where the row has a fault."""
        rows, clock, sound = self.description.history_needed, self.domain.clock, row["sound"]
        shape = (rows + horizon, *self.schema.covariate_shape)
        covariates = tf.reshape(row["covariates"], shape) if self.schema.covariates else tf.zeros(shape)
        origin = clock.row(row["time"]) + 1 + rows - row["history"].shape[0]
        # The network never sees a faulty row: an index computed from it could fail the whole batch.
        paths = self.sample_paths(
            tf.where(sound, tf.reshape(row["history"][:rows], (rows, -1)), math.nan),
            tf.where(sound, covariates, 0.0),
            tf.where(sound, tf.cast(origin, tf.int32), 0),
            row["seed"],
            tf.constant(horizon),
            tf.constant(samples),
        )
        return tf.where(sound, tf.reshape(paths, (samples, horizon, *self.schema.shape)), math.nan)

    def _forecast(self, row: Batch) -> Tensor:
        return self._draw(row, self.description.horizon, self.description.samples)

    def paths(self, row: Batch) -> Batch:
        return {"paths": self._forecast(row)}

    def summary(self, row: Batch) -> Batch:
        return answers.summary(self._forecast(row), self.description.quantiles)

    def exceedance(self, row: Batch) -> Batch:
        return answers.exceedance(self._forecast(row), row["threshold"])

    def totals(self, row: Batch) -> Batch:
        sums = answers.totals(self._forecast(row), row["groups"])
        summary = answers.summary(sums["paths"], self.description.quantiles)
        return sums | summary | answers.exceedance(sums["paths"], row["threshold"])

    def surprise(self, row: Batch) -> Batch:
        return answers.surprise(self._draw(row, 1, SURPRISE_PATHS)[:, 0], row["history"][-1])


def _row_by_row(answer: Callable[[Batch], Batch], layout: Layout, **batch: Tensor) -> Batch:
    """`answer` for each row on its own. No server checks shapes, so the graph does."""
    batch = {name: tf.ensure_shape(batch[name], spec.shape) for name, spec in _specs(layout, None).items()}
    sizes = tf.stack([tf.shape(tensor)[0] for tensor in batch.values()])
    agree = tf.reduce_all(sizes == sizes[0]) & (sizes[0] > 0)
    with tf.control_dependencies([tf.Assert(agree, ["Inputs need one batch size, of at least 1:", sizes])]):
        batch = {name: tf.identity(tensor) for name, tensor in batch.items()}
    outputs = answer.structured_outputs  # type: ignore[attr-defined]
    specs = {name: tf.TensorSpec(output.shape, output.dtype) for name, output in outputs.items()}
    return tf.map_fn(answer, batch, fn_output_signature=specs, parallel_iterations=1)
