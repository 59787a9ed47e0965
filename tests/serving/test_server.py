"""The embedded server, and what the client does when a server changes, stalls or stops."""

import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc import StatusCode

import tfstvae as tv
from tfstvae.cli.main import main
from tfstvae.serving import connection, protocol
from tfstvae.serving.connection import ServingError
from tfstvae.serving.servable import MAX_ROWS, Servable
from tfstvae.serving.server import Server

from .runtimes import description_of, raw_inputs, stacked

# isort: split
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

NEVER = 3600  # The tests look for new versions themselves.


@pytest.fixture
def folder(toy, tmp_path):
    return shutil.copytree(toy.folder / "1", tmp_path / "toy/1").parent


@pytest.fixture(scope="module")
def server(toy, tmp_path_factory):
    folder = shutil.copytree(toy.folder / "1", tmp_path_factory.mktemp("models") / "toy/1").parent
    with Server(folder, port=0, workers=1, queue=0, max_request_bytes=2**16, poll=NEVER) as server:
        yield server


@pytest.fixture
def stall(monkeypatch):
    """`stall(client)` starts a request that holds a worker until `stall.release` is set."""
    entered, release, predict = threading.Event(), threading.Event(), Servable.predict

    def slow(self, request):
        entered.set()
        release.wait(60)
        return predict(self, request)

    def start(client):
        monkeypatch.setattr(Servable, "predict", slow)
        reply = pool.submit(client.describe)
        assert entered.wait(60)
        return reply

    start.release = release
    with ThreadPoolExecutor(1) as pool:
        yield start
        release.set()


def test_versions_switch_under_requests_and_a_broken_one_is_passed_over(toy, folder):
    wanted = {1: toy.models[0].forecast(toy.data, 2, 10), 2: toy.models[1].forecast(toy.data, 100, 300)}
    done = threading.Event()

    def keep_asking():
        while not done.wait(0.1):
            found = client.summary(toy.data)
            np.testing.assert_allclose(found["mean"], wanted[found.attrs["version"]].mean(), rtol=1e-5)

    with (
        Server(folder, port=0, poll=NEVER) as server,
        tv.Client(server.address, "toy") as client,
        tv.Client(server.address, "toy", version=1) as pinned,
        ThreadPoolExecutor(2) as pool,
    ):
        assert pinned.forecast(toy.data).samples.identical(wanted[1].samples)
        client.describe()
        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            shutil.copytree(toy.folder / "2", folder / "2")
            shutil.copytree(toy.folder / "1", folder / "3", ignore=shutil.ignore_patterns("variables"))
            (folder / "4").mkdir()
            server.watcher.poll()
            found = client.forecast(toy.data).samples
        finally:
            done.set()
        assert [asker.result() for asker in askers] == [None, None]
        assert found.nbytes > 4 * 2**20 and found.identical(wanted[2].samples)
        with pytest.raises(ServingError, match="NOT_FOUND"):
            pinned.describe()
        with grpc.insecure_channel(server.address) as channel:
            status = ModelServiceStub(channel).GetModelStatus(
                GetModelStatusRequest(model_spec={"name": "toy"})
            )
        faults = {each.version: bool(each.status.error_message) for each in status.model_version_status}
        assert faults == {1: False, 2: False, 3: True, 4: True}

        shutil.copytree(toy.folder / "1/variables", folder / "3/variables")  # A slow copy ends.
        server.watcher.poll()
        assert client.summary(toy.data).attrs["version"] == 3
        shutil.rmtree(folder / "3")
        server.watcher.poll()
        assert client.summary(toy.data).attrs["version"] == 2


def test_requests_beyond_the_limits_get_their_status_and_the_next_succeeds(toy, server):
    row = raw_inputs(description_of(toy.folder / "1"), "paths", toy.data)
    cut = protocol.predict_request("paths", row, "toy")
    cut.inputs["history"].tensor_content = bytes(4)
    with grpc.insecure_channel(server.address) as channel:
        predict = PredictionServiceStub(channel).Predict
        for request, code in [
            (protocol.predict_request("paths", stacked(*[row] * 300), "toy"), "RESOURCE_EXHAUSTED"),
            (protocol.predict_request("paths", stacked(*[row] * (MAX_ROWS + 1)), "toy"), "INVALID_ARGUMENT"),
            (cut, "INVALID_ARGUMENT"),
        ]:
            with pytest.raises(grpc.RpcError) as caught:
                predict(request)
            assert caught.value.code() == StatusCode[code]
            assert predict(protocol.predict_request("paths", row, "toy")).model_spec.version.value == 1


def test_a_full_queue_turns_requests_away_and_retries_are_bounded(server, stall, monkeypatch):
    pauses = []
    with tv.Client(server.address, "toy", retries=2) as client:
        first = stall(client)
        monkeypatch.setattr(connection.time, "sleep", pauses.append)
        with pytest.raises(ServingError, match="queue is full"):
            client.describe()
        assert len(pauses) == 2
        monkeypatch.setattr(connection.time, "sleep", lambda _: (stall.release.set(), first.result()))
        assert client.describe() == first.result()


def test_the_deadline_ends_a_request_and_stopping_finishes_those_under_way(folder, stall):
    with Server(folder, port=0) as server, tv.Client(server.address, "toy") as client:
        first = stall(client)
        hasty = tv.Client(server.address, "toy", timeout=0.2)
        with hasty, pytest.raises(ServingError, match=r"DEADLINE_EXCEEDED.*timeout="):
            hasty.describe()
        threading.Timer(0.2, stall.release.set).start()
        server.stop()
        assert first.result().horizon == 2


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls(folder, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    credentials = grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
    with Server(folder, port=0, credentials=credentials) as server:
        with tv.Client(server.address, "toy", tls=certificate) as client:
            assert client.describe().horizon == 2
        for tls in (False, True):  # The usual authorities do not know this certificate.
            client = tv.Client(server.address, "toy", tls=tls, retries=0)
            with client, pytest.raises(ServingError, match="tls="):
                client.describe()


@pytest.mark.parametrize(
    "options",
    [{"address": "http://127.0.0.1:1"}, {"timeout": 0}, {"retries": -1}, {"version": 1.5}, {"tls": None}],
)
def test_a_client_refuses_wrong_options(server, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tv.Client(**({"address": server.address, "name": "toy"} | options))


def test_the_command_serves_on_loopback_until_it_is_told_to_stop(toy, folder):
    command = [sys.executable, "-m", "tfstvae", "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().split()[-1]
            assert address.startswith("127.0.0.1:")
            with tv.Client(address, "toy") as client:
                found = client.forecast(toy.data, seed=3).samples
            assert found.identical(toy.models[0].forecast(toy.data, 2, 10, 3).samples)
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0


def test_the_command_names_what_is_wrong(folder, tmp_path, capsys):
    (tmp_path / "broken/1").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for path, port, message in [
            (tmp_path / "absent", 0, "holds no version"),
            (folder / "1", 0, "names one version"),
            (tmp_path / "broken", 0, "FileNotFoundError"),
            (folder, taken.getsockname()[1], "choose another port"),
        ]:
            assert main(["serve", str(path), "--port", str(port)]) == 1
            (line,) = capsys.readouterr().err.splitlines()
            assert message in line
