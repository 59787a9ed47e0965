"""Calls to one model on one server, with a deadline, retries, and errors that say what to do."""

import os
import random
import time
from collections.abc import Mapping
from pathlib import Path

import grpc
import numpy as np
from grpc import StatusCode

from tfstvae.files import PathLike
from tfstvae.models.forecaster import whole_number
from tfstvae.serving import protocol

# isort: split
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

type Tls = bool | PathLike | grpc.ChannelCredentials
FIRST_PAUSE, LONGEST_PAUSE = 0.2, 2.0

_ADVICE = {
    StatusCode.UNAVAILABLE: "Check that the server runs at that address and is not overloaded, and that "
    "tls= matches it.",
    StatusCode.DEADLINE_EXCEEDED: "Raise timeout=, or export fewer samples.",
    StatusCode.NOT_FOUND: "Check the model's name, which is its folder's, and version=.",
    StatusCode.FAILED_PRECONDITION: "Check that the model was written by tfstvae.export.",
    StatusCode.INVALID_ARGUMENT: "Check version=, and that the model was written by tfstvae.export.",
    StatusCode.RESOURCE_EXHAUSTED: "Raise the server's limit: --max-request-mb for `tfstvae serve`.",
    StatusCode.UNIMPLEMENTED: "Check that the address is TF-Serving's gRPC port, usually 8500.",
}


class ServingError(OSError):
    """A call that got no answer. `code` is its `grpc.StatusCode`."""

    def __init__(self, message: str, code: StatusCode = StatusCode.UNKNOWN) -> None:
        super().__init__(message)
        self.code = code


def _channel(address: str, tls: Tls) -> grpc.Channel:
    options = [
        ("grpc.max_receive_message_length", protocol.MAX_MESSAGE_BYTES),
        # gRPC would wait up to two minutes before it tried a restarted server.
        ("grpc.initial_reconnect_backoff_ms", int(1000 * FIRST_PAUSE)),
        ("grpc.max_reconnect_backoff_ms", int(1000 * LONGEST_PAUSE)),
    ]
    if tls is False:
        return grpc.insecure_channel(address, options)
    if not isinstance(tls, bool | str | os.PathLike | grpc.ChannelCredentials):
        raise ValueError(f"tls must be True, False, a PEM file's path or gRPC credentials, got {tls!r}.")
    if not isinstance(tls, grpc.ChannelCredentials):
        tls = grpc.ssl_channel_credentials(None if isinstance(tls, bool) else Path(tls).read_bytes())
    return grpc.secure_channel(address, tls, options)


class Connection:
    def __init__(
        self, address: str, name: str, version: int | str | None, timeout: float, retries: int, tls: Tls
    ) -> None:
        if not address or address.startswith(("http://", "https://")):
            raise ValueError(f"The address is host:port, such as localhost:8500, got {address!r}.")
        if not isinstance(timeout, int | float) or not 0 < timeout < float("inf"):
            raise ValueError(f"timeout must be a positive number of seconds, got {timeout!r}.")
        if isinstance(version, str) and version.isdecimal():
            version = int(version)
        if version is not None and not isinstance(version, str):
            version = whole_number("version", version, 0)
        self.address, self.name, self.version = address, name, version
        self.timeout, self.retries = float(timeout), whole_number("retries", retries, 0)
        self.channel = _channel(address, tls)
        self._stub = PredictionServiceStub(self.channel)

    def predict(self, signature: str, inputs: Mapping[str, np.ndarray]) -> tuple[protocol.Arrays, int]:
        """One row's outputs, and the version that gave them. Retries are safe: a request changes nothing."""
        rows = {name: np.asarray(array)[None] for name, array in inputs.items()}
        request = protocol.predict_request(signature, rows, self.name)
        if isinstance(self.version, str):
            request.model_spec.version_label = self.version
        elif self.version is not None:
            request.model_spec.version.value = self.version
        deadline, attempt = time.monotonic() + self.timeout, 0
        while True:
            try:
                reply = self._stub.Predict(request, timeout=deadline - time.monotonic())
            except grpc.RpcError as error:
                code = error.code()
                pause = min(FIRST_PAUSE * 2**attempt, LONGEST_PAUSE) * random.SystemRandom().uniform(0.7, 1.3)
                in_time = time.monotonic() + pause < deadline
                if code != StatusCode.UNAVAILABLE or attempt == self.retries or not in_time:
                    details = (error.details() or "").rstrip(".")
                    message = (
                        f"{self.name!r} at {self.address}: {code.name}: {details}. {_ADVICE.get(code, '')}"
                    )
                    raise ServingError(message.strip(), code) from None
                time.sleep(pause)
                attempt += 1
            else:
                outputs = {name: protocol.read(tensor)[0] for name, tensor in reply.outputs.items()}
                return outputs, reply.model_spec.version.value
