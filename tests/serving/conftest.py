import os
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from effort import optimise_graphs
from simulated import counts

import tfstvae as tv
from tfstvae.backend import tf
from tfstvae.serving import protocol
from tfstvae.serving.connection import ServingError
from tfstvae.serving.server import Server

from .toys import Jitter, city, tiny

# isort: split
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog


@pytest.fixture(scope="session")
def real(tmp_path_factory):
    """The default model and its export, which goes to TFSTVAE_SERVER_FOLDER where that is set."""
    data, covariates = city()
    model = tiny(data, covariates=covariates)
    folder = Path(os.environ.get("TFSTVAE_SERVER_FOLDER") or tmp_path_factory.mktemp("models") / "city")
    optimise_graphs(False)  # For the export's own check alone: the server loads it again.
    export = tv.export(model, folder, horizon=3, samples=120, groups=2)
    optimise_graphs(True)
    wanted = model.forecast(data, 3, 120, 5, covariates=covariates)
    return SimpleNamespace(data=data, covariates=covariates, model=model, export=export, wanted=wanted)


@pytest.fixture(scope="session")
def address(real):
    """Where that export is served: at TFSTVAE_SERVER, or else by the embedded server."""
    if not (given := os.environ.get("TFSTVAE_SERVER")):
        with Server(real.export.parent, port=0) as server:
            yield server.address
        return
    assert os.environ.get("TFSTVAE_SERVER_FOLDER"), "set TFSTVAE_SERVER_FOLDER to the folder that it serves"
    with tv.Client(given, real.export.parent.name, version=real.export.name) as client:
        for _ in range(300):
            try:
                client.describe()
                break
            except ServingError:
                time.sleep(1)
    yield given


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """Two quick models as versions 1 and 2. The second has other sizes, and 4.8 MB of paths."""
    data, folder = counts(count=40), tmp_path_factory.mktemp("models") / "toy"
    models = Jitter(data), Jitter(data, 2.0)
    tv.export(models[0], folder, horizon=2, samples=10)
    tv.export(models[1], folder, horizon=100, samples=300)
    for warmup in folder.glob(f"*/{protocol.WARMUP_FILE}"):
        # The tests load these often, so each signature is left to compile on its first use.
        request = protocol.predict_request("describe", {"unused": np.zeros(1, "int32")})
        with tf.io.TFRecordWriter(str(warmup)) as writer:
            writer.write(PredictionLog(predict_log={"request": request}).SerializeToString())
    return SimpleNamespace(data=data, models=models, folder=folder)
