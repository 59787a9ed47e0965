"""TF-Serving's messages, to and from NumPy arrays."""

from collections.abc import Mapping

import numpy as np

import tfstvae.backend  # noqa: F401  The stubs import TensorFlow, and this quiets its start.

# isort: split
from tensorflow.core.framework import types_pb2
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis.predict_pb2 import PredictRequest

DEFAULT_SIGNATURE = "serving_default"
MAX_MESSAGE_BYTES = 2**31 - 1
WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"

Arrays = dict[str, np.ndarray]

_KINDS: dict[int, tuple[np.dtype, str]] = {
    types_pb2.DT_FLOAT: (np.dtype("<f4"), "float_val"),
    types_pb2.DT_INT32: (np.dtype("<i4"), "int_val"),
    types_pb2.DT_INT64: (np.dtype("<i8"), "int64_val"),
    types_pb2.DT_BOOL: (np.dtype(bool), "bool_val"),
    types_pb2.DT_STRING: (np.dtype(object), "string_val"),
}
_CODES = {dtype: code for code, (dtype, _) in _KINDS.items()}


def shape_of(tensor: TensorProto) -> tuple[int, ...]:
    """The shape of a tensor, or of a signature's description of one."""
    return tuple(dim.size for dim in tensor.tensor_shape.dim)


def write(array: np.ndarray, tensor: TensorProto) -> None:
    """Fill `tensor` in place, which spares the copies of `tf.make_tensor_proto`."""
    tensor.dtype = _CODES[array.dtype]
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    if array.dtype == object:
        tensor.string_val.extend(array.ravel())
    else:
        tensor.tensor_content = array.tobytes()


def read(tensor: TensorProto) -> np.ndarray:
    """The array in either encoding. Too few values are an error, where `tf.make_ndarray` repeats the last."""
    dtype, field = _KINDS[tensor.dtype]
    content = tensor.tensor_content
    values = np.frombuffer(content, dtype).copy() if content else np.array(getattr(tensor, field), dtype)
    return values.reshape(shape_of(tensor))


def predict_request(signature: str, inputs: Mapping[str, np.ndarray], name: str = "") -> PredictRequest:
    request = PredictRequest(model_spec={"name": name, "signature_name": signature})
    for key, array in inputs.items():
        write(array, request.inputs[key])
    return request
