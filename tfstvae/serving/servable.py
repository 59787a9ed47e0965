"""One version of an export, loaded and run as TF-Serving does: in a session, by its signatures."""

import copy
import math
from pathlib import Path

from grpc import StatusCode

from tfstvae.serving import protocol
from tfstvae.serving.description import Description

# isort: split
import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

MAX_ROWS = 64


class Refusal(Exception):
    """A request that gets a gRPC status in place of an answer."""

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


def _invalid(message: str) -> Refusal:
    return Refusal(StatusCode.INVALID_ARGUMENT, message)


def read_meta_graph(folder: Path) -> MetaGraphDef:
    return SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]


class Servable:
    """Loading runs the warm-up requests, so a version that cannot answer fails here."""

    def __init__(self, folder: Path) -> None:
        meta_graph = read_meta_graph(folder)
        self.signatures = {name: copy.deepcopy(found) for name, found in meta_graph.signature_def.items()}
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default():
            saver = tf.compat.v1.train.import_meta_graph(meta_graph)
            saver.restore(self.session, str(folder / "variables" / "variables"))
        records = tf.data.TFRecordDataset(str(folder / protocol.WARMUP_FILE)).as_numpy_iterator()
        requests = [PredictionLog.FromString(record).predict_log.request for record in records]
        replies = {request.model_spec.signature_name: self.predict(request) for request in requests}
        if "describe" not in replies:
            raise ValueError(f"{folder} is not a whole export of tfstvae.")
        self.description = Description.from_json(replies["describe"].outputs["description"].string_val[0])

    def predict(self, request: PredictRequest) -> PredictResponse:
        name = request.model_spec.signature_name or protocol.DEFAULT_SIGNATURE
        if name not in self.signatures or not self.signatures[name].inputs:
            known = ", ".join(sorted(key for key, found in self.signatures.items() if found.inputs))
            raise Refusal(StatusCode.FAILED_PRECONDITION, f"No signature {name[:80]!r}. There are: {known}.")
        signature = self.signatures[name]
        wanted = list(request.output_filter or signature.outputs)
        if len(set(wanted) & set(signature.outputs)) != len(wanted):
            raise _invalid(f"output_filter may name each of {sorted(signature.outputs)} once.")
        feeds = self._feeds(name, request)
        rows = len(next(iter(feeds.values())))
        values = sum(math.prod(protocol.shape_of(output)[1:]) for output in signature.outputs.values())
        if 4 * rows * values > protocol.MAX_MESSAGE_BYTES:
            raise Refusal(StatusCode.RESOURCE_EXHAUSTED, "The reply would pass 2 GiB: send fewer rows.")
        # All outputs are fetched, because each new choice of them would compile the graph anew.
        outputs = self.session.run({key: output.name for key, output in signature.outputs.items()}, feeds)
        response = PredictResponse(model_spec={"name": request.model_spec.name, "signature_name": name})
        for key in wanted:
            protocol.write(outputs[key], response.outputs[key])
        return response

    def _feeds(self, name: str, request: PredictRequest) -> protocol.Arrays:
        inputs = self.signatures[name].inputs
        if set(request.inputs) != set(inputs):
            raise _invalid(f"The signature {name!r} takes exactly the inputs {sorted(inputs)}.")
        feeds = {}
        for key, expected in inputs.items():
            tensor = request.inputs[key]
            shape, row = protocol.shape_of(tensor), protocol.shape_of(expected)[1:]
            if tensor.dtype != expected.dtype:
                raise _invalid(f"The input {key!r} must be {tf.as_dtype(expected.dtype).name}.")
            if not shape or shape[1:] != row:
                raise _invalid(
                    f"The input {key!r} has shape {shape[:8]}, not a batch of rows of shape {row}."
                )
            if not 1 <= shape[0] <= MAX_ROWS:
                raise _invalid(f"A batch has 1 to {MAX_ROWS} rows, and {key!r} has {shape[0]}.")
            try:
                feeds[expected.name] = protocol.read(tensor)
            except ValueError:
                raise _invalid(f"The values of {key!r} do not fill its shape {shape}.") from None
        if len(set(map(len, feeds.values()))) > 1:
            raise _invalid("The inputs differ in their batch size.")
        return feeds
