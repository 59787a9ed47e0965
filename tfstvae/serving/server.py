"""A small gRPC server with TF-Serving's protocol, for a laptop. Production is TF-Serving."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from pathlib import Path
from typing import Any, Self

import grpc
from grpc import StatusCode

from tfstvae.files import PathLike
from tfstvae.models.forecaster import whole_number
from tfstvae.serving.protocol import MAX_MESSAGE_BYTES
from tfstvae.serving.servable import Refusal, Servable
from tfstvae.serving.versions import check_model_folder, versions
from tfstvae.serving.watcher import Watcher, log

# isort: split
from tensorflow_serving.apis import model_service_pb2_grpc, prediction_service_pb2_grpc
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataResponse, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse

SPARE_THREADS = 4
"""They answer status calls, and turn requests away, while the queue is full."""


def _with_status(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(self: Any, request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return method(self, request, context)
        except Refusal as refusal:
            context.set_code(refusal.code)
            context.set_details(str(refusal))
            return None

    return call


class Service(
    prediction_service_pb2_grpc.PredictionServiceServicer, model_service_pb2_grpc.ModelServiceServicer
):
    """The three calls. TF-Serving's others answer UNIMPLEMENTED."""

    def __init__(self, name: str, watcher: Watcher, workers: int, queue: int) -> None:
        self.name, self.watcher = name, watcher
        self.workers, self.places = ThreadPoolExecutor(workers), threading.Semaphore(workers + queue)

    def _check_name(self, spec: Any) -> None:
        if not spec.name:
            raise Refusal(StatusCode.INVALID_ARGUMENT, "The request names no model.")
        if spec.name != self.name:
            raise Refusal(StatusCode.NOT_FOUND, f"No model {spec.name[:80]!r}: this is {self.name!r}.")

    def _find(self, spec: Any) -> tuple[int, Servable]:
        self._check_name(spec)
        if spec.HasField("version_label"):
            raise Refusal(StatusCode.INVALID_ARGUMENT, "This server has no version labels.")
        served = self.watcher.served
        if served is None or (spec.HasField("version") and spec.version.value != served[0]):
            raise Refusal(StatusCode.NOT_FOUND, f"Only version {served and served[0]} is served.")
        return served

    @_with_status
    def Predict(self, request: Any, context: grpc.ServicerContext) -> Any:
        number, servable = self._find(request.model_spec)

        def answer() -> Any:
            if not context.is_active():
                raise Refusal(StatusCode.DEADLINE_EXCEEDED, "The caller stopped waiting.")
            return servable.predict(request)

        if not self.places.acquire(blocking=False):
            raise Refusal(StatusCode.UNAVAILABLE, "The queue is full.")
        try:
            response = self.workers.submit(answer).result()
        finally:
            self.places.release()
        response.model_spec.version.value = number
        return response

    @_with_status
    def GetModelMetadata(self, request: Any, context: grpc.ServicerContext) -> Any:
        if set(request.metadata_field) != {"signature_def"}:
            raise Refusal(StatusCode.INVALID_ARGUMENT, 'metadata_field must be ["signature_def"].')
        number, servable = self._find(request.model_spec)
        response = GetModelMetadataResponse(model_spec={"name": self.name, "version": {"value": number}})
        response.metadata["signature_def"].Pack(SignatureDefMap(signature_def=servable.signatures))
        return response

    @_with_status
    def GetModelStatus(self, request: Any, context: grpc.ServicerContext) -> Any:
        spec, served = request.model_spec, self.watcher.served
        self._check_name(spec)
        states = {number: ("END", fault) for number, fault in self.watcher.ended.items()}
        if served:
            states[served[0]] = ("AVAILABLE", "")
        response = GetModelStatusResponse()
        for number, (state, fault) in sorted(states.items(), reverse=True):
            if not spec.HasField("version") or spec.version.value == number:
                status = {"error_code": "UNKNOWN" if fault else "OK", "error_message": fault}
                response.model_version_status.add(version=number, state=state, status=status)
        if not response.model_version_status:
            raise Refusal(StatusCode.NOT_FOUND, f"No version {spec.version.value} of {self.name!r}.")
        return response


class Server:
    """Serves the highest sound version in `folder`, under the folder's name, until `stop`.

    Args:
        port: 0 takes a free one; `address` then says which.
        workers: requests computed at once. `queue` more may wait, and the rest get UNAVAILABLE.
        poll: seconds between looks for a new version.
        credentials: from `grpc.ssl_server_credentials`, for TLS.
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        host: str = "127.0.0.1",
        port: int = 8500,
        workers: int = 2,
        queue: int = 32,
        max_request_bytes: int = 64 * 2**20,
        poll: float = 1.0,
        credentials: grpc.ServerCredentials | None = None,
    ) -> None:
        path = Path(os.path.normpath(Path(folder).absolute()))  # A link keeps its own name.
        check_model_folder(path)
        if not path.is_dir() or not versions(path):
            raise ValueError(f"{folder} holds no version: write one with `tfstvae export`.")
        if whole_number("port", port, 0) > 65535:
            raise ValueError(f"port must be at most 65535, got {port}.")
        threads = whole_number("workers", workers) + whole_number("queue", queue, 0) + SPARE_THREADS
        limit = min(whole_number("max_request_bytes", max_request_bytes), MAX_MESSAGE_BYTES)
        self.name, self.watcher = path.name, Watcher(path)
        self.watcher.poll()
        if self.watcher.served is None:
            fault = self.watcher.ended[max(self.watcher.ended)]
            raise ValueError(f"No version in {folder} loads: export the model again. The latest: {fault}")

        self._service = Service(self.name, self.watcher, workers, queue)
        # By default gRPC lets a second server share a port, and callers would reach either.
        options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", limit)]
        self._server = grpc.server(ThreadPoolExecutor(threads), (), (), options, 4 * threads)
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self._service, self._server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(self._service, self._server)
        host = f"[{host}]" if ":" in host and not host.startswith("[") else host
        try:
            if credentials is None:
                port = self._server.add_insecure_port(f"{host}:{port}")
            else:
                port = self._server.add_secure_port(f"{host}:{port}", credentials)
        except RuntimeError:
            raise OSError(f"Cannot listen on {host}:{port}. If it is in use, choose another port.") from None
        self.address = f"{host}:{port}"
        self._server.start()
        self._stopping = threading.Event()
        self._watching = threading.Thread(target=self._watch, args=(poll,), daemon=True)
        self._watching.start()

    def _watch(self, seconds: float) -> None:
        while not self._stopping.wait(seconds):
            try:
                self.watcher.poll()
            except OSError as error:
                log.debug("Cannot read the versions now: %s", error)

    def stop(self, grace: float = 10.0) -> None:
        """Take no new request, and give those under way `grace` seconds."""
        self._stopping.set()
        self._server.stop(grace).wait()
        self._service.workers.shutdown()
        self._watching.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
