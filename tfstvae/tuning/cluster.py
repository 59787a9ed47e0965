"""Keras Tuner's gRPC server and client, between a chief and its workers."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import grpc

from tfstvae.tuning.chief import Chief

# isort: split
from keras_tuner.src import protos
from keras_tuner.src.distribute.oracle_chief import OracleServicer
from keras_tuner.src.distribute.oracle_client import OracleClient

PATIENCE_SECONDS = 300.0
"""How long a worker waits for its chief to start, or to come back."""


@contextmanager
def serving(chief: Chief, address: str) -> Iterator[str]:
    """Serve `chief`, and yield the address with its port."""
    # By default gRPC would share a port with another chief, and each would get some of the other's workers.
    server = grpc.server(ThreadPoolExecutor(4), options=[("grpc.so_reuseport", 0)])
    protos.get_service_grpc().add_OracleServicer_to_server(OracleServicer(chief), server)
    try:
        port = server.add_insecure_port(address)
    except RuntimeError as error:
        raise ValueError(f"Cannot listen on {address}: it is in use, or is not of this machine.") from error
    server.start()
    try:
        yield f"{address.rpartition(':')[0]}:{port}"
    finally:
        server.stop(1).wait()


class _Patience(grpc.UnaryUnaryClientInterceptor):
    """Keras Tuner's client would wait an hour for every answer."""

    def intercept_unary_unary(self, continuation: Any, details: Any, request: Any) -> Any:
        return continuation(details._replace(timeout=PATIENCE_SECONDS), request)


class _Client(OracleClient):
    def __init__(self, channel: grpc.Channel) -> None:
        # The base class takes its address from the environment, which a notebook's searches would share.
        self.stub = protos.get_service_grpc().OracleStub(grpc.intercept_channel(channel, _Patience()))
        self.multi_worker, self.should_report, self.hang_up = False, True, channel.close


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """The chief at `address`, with the methods of a `Chief`."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 2000)]
    with grpc.insecure_channel(address, options) as channel:
        try:
            yield _Client(channel)
        except grpc.RpcError as error:
            raise ConnectionError(f"The chief at {address} does not answer: {error.details()}") from error
