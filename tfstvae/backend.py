"""All that differs between Keras's TensorFlow and JAX backends.

Import this before Keras: it quiets the start-up messages.
"""

import importlib
import os
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Literal


@contextmanager
def _quiet() -> Iterator[None]:
    # TensorFlow's C++ writes to the descriptor before it reads its own log level.
    stderr = os.dup(2)
    with Path(os.devnull).open("w") as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
if platform.machine() in ("x86_64", "AMD64"):
    # TensorFlow leaves oneDNN off without AVX-512, where it still halves the time of convolutions.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
with _quiet():
    import keras
    from keras import ops, tree

    JAX = keras.backend.backend() == "jax"
    if JAX:
        import jax

        # TensorFlow Probability 0.25 reads this table where JAX kept it before 0.10.
        vars(importlib.import_module("jax.interpreters.xla")).setdefault(
            "pytype_aval_mappings", jax.core.pytype_aval_mappings
        )
        from tensorflow_probability.substrates import jax as tfp
    else:
        import tensorflow as tf
        import tensorflow_probability as tfp

    tfd = tfp.distributions
    ON_GPU = jax.default_backend() == "gpu" if JAX else bool(tf.config.list_physical_devices("GPU"))

CPU_HAS_BFLOAT16 = (
    not (JAX or ON_GPU)
    and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"  # Only oneDNN uses the instructions.
    and sys.platform == "linux"
    and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
)

Tensor = Any
Batch = dict[str, Tensor]
# No step branches on a tensor, and AutoGraph would take seconds to find that out.
_plain_python: Any = (lambda function: function) if JAX else tf.autograph.experimental.do_not_convert


def stateless(kind: Literal["normal", "uniform"], shape: Sequence[int], seed: Tensor) -> Tensor:
    """Random numbers that depend on an int32 pair alone, or on one for each row.

    Keras's own take no tensor as their seed.
    """
    seed = ops.cast(seed, "int32")
    if len(seed.shape) == 2:
        row = partial(stateless, kind, shape[1:])
        return jax.vmap(row)(seed) if JAX else ops.stack([row(pair) for pair in ops.unstack(seed)])
    if JAX:
        return getattr(jax.random, kind)(jax.random.wrap_key_data(seed.astype("uint32")), tuple(shape))
    draw = tf.raw_ops.StatelessRandomNormal if kind == "normal" else tf.raw_ops.StatelessRandomUniform
    return draw(shape=list(shape), seed=seed)


def scan(
    step: Callable[[Any, Any], tuple[Any, list[Tensor]]],
    carry: Any,
    inputs: Any,
    dtypes: Sequence[str] = ("float32",),
) -> tuple[Any, list[Tensor]]:
    """`jax.lax.scan` for a step that returns its carry and a list of outputs, one for each of `dtypes`.

    Keras's own scan needs outputs shaped like the carry under TensorFlow.
    """
    if JAX:
        return jax.lax.scan(step, carry, inputs)
    leaves = tree.flatten(inputs)
    length = ops.shape(leaves[0])[0]
    sources = [tf.TensorArray(x.dtype, length, element_shape=x.shape[1:]).unstack(x) for x in leaves]
    shapes: list[Any] = []

    def body(index: Tensor, carry: Any, written: list[Any]) -> tuple[Tensor, Any, list[Any]]:
        carry, results = step(carry, tree.pack_sequence_as(inputs, [x.read(index) for x in sources]))
        shapes[:] = [result.shape for result in results]
        return index + 1, carry, [array.write(index, y) for array, y in zip(written, results, strict=True)]

    start = (0, carry, [tf.TensorArray(dtype, length) for dtype in dtypes])
    _, carry, written = tf.while_loop(
        lambda index, *_: index < length, body, start, parallel_iterations=2, maximum_iterations=length
    )
    return carry, [
        tf.ensure_shape(array.stack(), [leaves[0].shape[0], *shape])
        for array, shape in zip(written, shapes, strict=True)
    ]


def compiled(
    model: keras.Model,
    function: Callable[..., Any],
    sizes: Sequence[str] = (),
    any_length: Sequence[str] = (),
) -> Callable[..., Any]:
    """`function` as a graph that reads the model's current weights. It takes keywords and gives NumPy.

    `sizes` names the whole-number arguments, and `any_length` the arrays whose first axis follows them.
    TensorFlow has one graph for all their values.
    """
    if JAX:

        def with_weights(weights: list[Tensor], **arguments: Any) -> Any:
            with keras.StatelessScope(list(zip(model.variables, weights, strict=True))):
                return function(**arguments)

        jitted = jax.jit(with_weights, static_argnames=sizes)
        return lambda **arguments: jax.device_get(jitted([v.value for v in model.variables], **arguments))

    graphs: dict[str, Any] = {}

    def run(**arguments: Any) -> Any:
        tensors = tree.map_structure(tf.convert_to_tensor, arguments)
        specs = tree.map_structure(tf.TensorSpec.from_tensor, tensors)
        specs |= {name: tf.TensorSpec([None, *specs[name].shape[1:]]) for name in any_length}
        if (key := repr(specs)) not in graphs:
            graphs[key] = tf.function(function, autograph=False).get_concrete_function(**specs)
        return tree.map_structure(ops.convert_to_numpy, graphs[key](**tensors))

    return run


Feed: Any = keras.utils.PyDataset if JAX else tf.data.Dataset


def feed(batches: keras.utils.PyDataset) -> Feed:
    """`batches` for Keras's `fit` and `evaluate`.

    Keras would autotune them under TensorFlow, and wait for the tuner's thread to wake after each epoch:
    up to as long again as the epoch took.
    """
    if JAX:
        return batches
    signature = tree.map_structure(lambda array: tf.TensorSpec(array.shape, array.dtype), batches[0])
    dataset = Feed.from_generator(lambda: iter(batches), output_signature=signature)
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.apply(tf.data.experimental.assert_cardinality(len(batches))).with_options(options)


def batch_sum(values: Tensor) -> Tensor:
    """The sum of `values` over a training step's whole batch, of which a replica has only a part."""
    total = ops.sum(values)
    if JAX or not tf.distribute.has_strategy():
        return total
    return tf.distribute.get_replica_context().all_reduce("SUM", total)


def _apply(optimizer: keras.optimizers.Optimizer, gradients: list[Tensor], weights: list[Any]) -> None:
    """Make the update that one replica would make from the sum of the replicas' gradients."""
    replica = tf.distribute.get_replica_context()
    if tf.distribute.has_strategy():
        # Keras clips each replica's gradient, then sums them. So the first gets the sum, and the rest zeros.
        first = tf.cast(tf.equal(replica.replica_id_in_sync_group, 0), "float32")
        gradients = [first * gradient for gradient in replica.all_reduce("SUM", gradients)]
        if isinstance(optimizer, keras.optimizers.Muon):
            # Its decay assigns to the weights, which mirrored ones allow only outside the replicas.
            optimizer._apply_weight_decay = lambda weights: tf.distribute.get_replica_context().merge_call(
                lambda _: type(optimizer)._apply_weight_decay(optimizer, weights)
            )
    optimizer.apply(gradients, weights)


class ObjectiveModel(keras.Model):
    """A model whose `train_step` minimises `objective(batch, training)["loss"]` and logs every term."""

    trackers: dict[str, keras.metrics.Mean]
    batch_size: int | None = None

    def variable_scope(self) -> AbstractContextManager[Any]:
        """The scope of the distribution strategy, if the model was created in one."""
        return nullcontext() if JAX else self.distribute_strategy.scope()

    def use_batch_size(self, batch_size: int) -> int:
        """Fix the number of windows in a batch, rounded up to a multiple of the replicas, and return it."""
        replicas = 1 if JAX else self.distribute_strategy.num_replicas_in_sync
        batch_size = -(-batch_size // replicas) * replicas
        if batch_size != self.batch_size:
            self.batch_size, self.train_function, self.test_function = batch_size, None, None
        return batch_size

    def agreed(self, score: float) -> float:
        """The workers' mean of `score`. Rounding must not let one of them stop training before the others."""
        if not self._on_many_workers():
            return score
        return float(self.distribute_strategy.reduce("MEAN", tf.constant(score, "float64"), axis=None))

    def _on_many_workers(self) -> bool:
        return not JAX and self.distribute_strategy.extended._in_multi_worker_mode()

    def _maybe_symbolic_build(self, *arguments: Any, **keywords: Any) -> None:
        # Keras's own averages a batch over the replicas, which fails on several workers. And TensorFlow
        # traces a step twice if the optimizer makes its variables in it.
        if not self.optimizer.built:
            with self.variable_scope():
                self.optimizer.build(self.trainable_weights)

    def _with_static_shapes(self, batch: Batch) -> Batch:
        windows = (self.batch_size or len(batch["seed"])) // self.distribute_strategy.num_replicas_in_sync
        return {name: tf.ensure_shape(tensor, [windows, *tensor.shape[1:]]) for name, tensor in batch.items()}

    def objective(self, batch: Batch, training: bool = False) -> Batch:
        """Named terms, each with one value a window. `loss` is the one to minimise."""
        raise NotImplementedError

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return list(self.trackers.values())

    def _log(self, terms: Batch, batch: Batch) -> Batch:
        for name, tracker in self.trackers.items():
            tracker.update_state(terms[name], batch["weight"])
        # On several workers Keras averages the logs along an axis, so they need one.
        shape = (1,) if self._on_many_workers() else ()
        return {name: ops.reshape(tracker.result(), shape) for name, tracker in self.trackers.items()}

    @_plain_python
    def train_step(self, *arguments: Any) -> Any:
        if JAX:
            return self._jax_train_step(*arguments)
        with tf.GradientTape() as tape:
            terms = self.objective(self._with_static_shapes(arguments[0]), training=True)
            # Replicas' gradients are summed.
            loss = ops.mean(terms["loss"]) / self.distribute_strategy.num_replicas_in_sync
        gradients = tape.gradient(loss, self.trainable_weights)
        _apply(self.optimizer, [tf.convert_to_tensor(g) for g in gradients], self.trainable_weights)
        return self._log(terms, arguments[0])

    @_plain_python
    def test_step(self, *arguments: Any) -> Any:
        if not JAX:
            return self._log(self.objective(self._with_static_shapes(arguments[0])), arguments[0])
        (trainable, fixed, totals), batch = arguments
        _, (terms, _) = self._jax_objective(trainable, fixed, batch, False)
        logs, totals = self._jax_log(totals, terms, batch)
        return logs, (trainable, fixed, totals)

    def _jax_train_step(self, state: Any, batch: Batch) -> Any:
        trainable, fixed, moments, totals = state
        gradients, (terms, fixed) = jax.grad(self._jax_objective, has_aux=True)(trainable, fixed, batch, True)
        trainable, moments = self.optimizer.stateless_apply(moments, gradients, trainable)
        logs, totals = self._jax_log(totals, terms, batch)
        return logs, (trainable, fixed, moments, totals)

    def _jax_objective(self, trainable: Any, fixed: Any, batch: Batch, training: bool) -> Any:
        variables = [*self.trainable_variables, *self.non_trainable_variables]
        with keras.StatelessScope(list(zip(variables, [*trainable, *fixed], strict=True))) as scope:
            terms = self.objective(batch, training)
        return ops.mean(terms["loss"]), (
            terms,
            list(map(scope.get_current_value, self.non_trainable_variables)),
        )

    def _jax_log(self, totals: Any, terms: Batch, batch: Batch) -> Any:
        with keras.StatelessScope(list(zip(self.metrics_variables, totals, strict=True))) as scope:
            logs = self._log(terms, batch)
        return logs, list(map(scope.get_current_value, self.metrics_variables))
