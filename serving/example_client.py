"""Ask a served model for its summary, with TF-Serving's stubs and NumPy alone.

    python serving/example_client.py localhost:8500 city history.npy 2025-06-13T17:00+03:00

history.npy holds raw (time, site, variable) or (time, y, x, variable) values in the model's order, with NaN
where missing. The stamp is that of its last row. A model with covariates takes them from a further .npy file.
"""

import json
import sys
from datetime import UTC, datetime

import grpc
import numpy as np
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

DTYPES = {"float32": 1, "int32": 3, "int64": 9}  # TensorFlow's DataType enum.


def predict(stub, name, signature, **inputs):
    """Send one row, and return the reply's tensors."""
    request = predict_pb2.PredictRequest(model_spec={"name": name, "signature_name": signature})
    for key, row in inputs.items():
        tensor = request.inputs[key]
        tensor.dtype, tensor.tensor_content = DTYPES[row.dtype.name], row.tobytes()
        for size in (1, *row.shape):
            tensor.tensor_shape.dim.add(size=size)
    return stub.Predict(request, timeout=30).outputs


def values(tensor, dtype="float32", field="float_val"):
    """A reply's one row. Servers fill either `tensor_content` or the field of the type."""
    flat = np.frombuffer(tensor.tensor_content, dtype) if tensor.tensor_content else getattr(tensor, field)
    return np.reshape(flat, [dim.size for dim in tensor.tensor_shape.dim])[0]


def main(address, name, history_file, last_stamp, covariates_file=None):
    channel = grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)])
    stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
    about = json.loads(predict(stub, name, "describe", unused=np.int32(0))["description"].string_val[0])

    rows, stamp = about["history_needed"], datetime.fromisoformat(last_stamp)
    if (stamp.tzinfo is None) != (about["schema"]["timezone"] is None):
        sys.exit(
            f"Give the stamp an offset only if the model has a zone. Its zone: {about['schema']['timezone']}"
        )
    history = np.load(history_file)[-rows:].astype("float32")
    lacking = np.full((rows - len(history), *history.shape[1:]), np.nan, "float32")
    inputs = {
        "history": np.concatenate([lacking, history]),
        "time": np.int64(stamp.replace(tzinfo=stamp.tzinfo or UTC).timestamp()),
        "seed": np.array([0, 0], "int32"),
    }
    if covariates_file:
        inputs["covariates"] = np.load(covariates_file).astype("float32")
    reply = predict(stub, name, "summary", **inputs)
    if fault := values(reply["fault"], "int32", "int_val"):
        sys.exit(f"The request has fault {fault}: see docs/serving.md.")

    print(f"The first series, {[labels[0] for labels in about['schema']['labels']]}")
    print("step mean", *about["quantiles"])
    mean, quantiles = values(reply["mean"]), values(reply["quantiles"])
    for step in range(about["horizon"]):
        print(step + 1, *(f"{frame.flat[0]:.6g}" for frame in (mean[step], *quantiles[:, step])))


if __name__ == "__main__":
    if len(sys.argv) not in (5, 6):
        sys.exit(__doc__)
    main(*sys.argv[1:])
