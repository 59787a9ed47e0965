"""Write a fitted network as the next version of a SavedModel that TF-Serving loads."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfstvae.backend import JAX, keras
from tfstvae.files import PathLike
from tfstvae.models.forecaster import Forecaster, check_request, whole_number
from tfstvae.models.network import Network
from tfstvae.serving import protocol
from tfstvae.serving.description import Description
from tfstvae.serving.servable import Servable, read_meta_graph
from tfstvae.serving.signatures import Signatures
from tfstvae.serving.versions import add_version, check_model_folder

# isort: split
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

_UNSERVABLE = ("Xla", "_Xla", "PyFunc", "EagerPyFunc", "Random", "Rng", "TruncatedNormal", "Multinomial")
"""How the names begin of ops that TF-Serving cannot run, or that would draw from a hidden state."""


def export(
    model: Forecaster,
    folder: PathLike,
    *,
    horizon: int = 10,
    samples: int = 200,
    quantiles: Sequence[float] = (0.05, 0.5, 0.95),
    groups: int = 32,
) -> Path:
    """Add a version to `folder`, such as `models/city`, and return its path.

    The version gets its number only once it has been loaded again and has answered every signature.

    Args:
        horizon, samples: the steps and paths of every served forecast.
        quantiles: the levels that summaries and totals report.
        groups: the groups of sites that one row of a `totals` request holds.
    """
    if not isinstance(model, Network):
        raise ValueError(
            f"Only neural models export, and {type(model).__name__} is none: TF-Serving runs TensorFlow "
            "graphs alone. Fit one such as dsi_var_convlstm, or call forecast in your own process."
        )
    if JAX:
        raise ValueError("Export needs Keras's TensorFlow backend: save the model, and unset KERAS_BACKEND.")
    description = _describe(model, horizon, samples, quantiles, groups)
    model.check_weights()
    check_model_folder(Path(folder))

    def fill(scratch: Path) -> None:
        _write_graph(model, description, scratch)
        _write_extras(model, description, scratch)
        check_ops(scratch)
        Servable(scratch).session.close()

    return add_version(Path(folder), fill)


def _describe(
    model: Network, horizon: int, samples: int, quantiles: Sequence[float], groups: int
) -> Description:
    schema = model.fitted_schema()
    check_request(schema.series, horizon, samples)
    widest = max(schema.series, whole_number("groups", groups) * schema.shape[-1])
    if 4 * widest * horizon * samples > protocol.MAX_MESSAGE_BYTES:
        raise ValueError("The paths would not fit in a gRPC reply of 2 GiB. Export fewer samples or steps.")
    levels = np.asarray(quantiles, float).ravel()
    if not len(levels) or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"quantiles needs one or more levels between 0 and 1, got {levels.tolist()}.")
    return Description(
        schema=schema,
        history_needed=int(model.history_needed),
        shortest_history=int(model.shortest_history),
        horizon=int(horizon),
        samples=int(samples),
        quantiles=tuple(levels.tolist()),
        groups=int(groups),
    )


def _write_graph(model: Network, description: Description, folder: Path) -> None:
    # The archive keeps the variables that the signatures read, so the optimizer's stay behind.
    archive = keras.export.ExportArchive()
    for name, function in Signatures(model, description).functions().items():
        archive.add_endpoint(name, function)  # The first is also the default.
    archive.write_out(str(folder), tf.saved_model.SaveOptions(experimental_custom_gradients=False), False)


def _write_extras(model: Network, description: Description, folder: Path) -> None:
    """The description, and a warm-up request for each signature. They hold none of the training data."""
    warmup = folder / protocol.WARMUP_FILE
    warmup.parent.mkdir()
    warmup.with_name("description.json").write_text(description.to_json(), "utf-8")
    blanks = {"history": np.nan, "time": model.domain.clock.epoch}
    with tf.io.TFRecordWriter(str(warmup)) as writer:
        layouts = description.inputs()
        for signature, layout in (layouts | {protocol.DEFAULT_SIGNATURE: layouts["summary"]}).items():
            inputs = {
                name: np.full((1, *shape), blanks.get(name, 1), dtype)
                for name, (dtype, shape) in layout.items()
            }
            request = protocol.predict_request(signature, inputs)
            writer.write(PredictionLog(predict_log={"request": request}).SerializeToString())


def check_ops(folder: Path) -> None:
    """Refuse a graph that runs in Python and would fail in TF-Serving, or differ between its replicas."""
    graph = read_meta_graph(folder).graph_def
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    found = {node.op for node in nodes if node.op.startswith(_UNSERVABLE)}
    for part in (*nodes, *graph.library.function):
        if "_XlaMustCompile" in part.attr and part.attr["_XlaMustCompile"].b:
            found.add("jit_compile")
    if found:
        raise ValueError(
            f"The model samples with {', '.join(sorted(found))}. An export may hold no Python, "
            "no XLA and no random op with a state."
        )
