"""What holds for any server. TFSTVAE_SERVER points these tests at a real one: see docs/serving.md."""

import runpy
from pathlib import Path

import grpc
import numpy as np
import pytest
import xarray as xr
from grpc import StatusCode

import tfstvae as tv
from tfstvae.serving import protocol
from tfstvae.serving.connection import ServingError
from tfstvae.serving.description import Fault

from .runtimes import description_of, raw_inputs, stacked

# isort: split
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

pytestmark = pytest.mark.filterwarnings("ignore:The totals and their capacity leave out")


@pytest.fixture
def client(real, address):
    with tv.Client(address, real.export.parent.name) as client:
        yield client


@pytest.fixture
def channel(address):
    with grpc.insecure_channel(address) as channel:
        yield channel


@pytest.fixture
def asked(real):
    return {"seed": 5, "covariates": real.covariates}


@pytest.fixture
def row(real):
    return raw_inputs(description_of(real.export), "paths", real.data, real.covariates, 5)


@pytest.fixture
def predict(real, channel):
    def call(inputs, signature="paths", output_filter=(), **spec):
        request = protocol.predict_request(signature, inputs, real.export.parent.name)
        request.MergeFrom(protocol.PredictRequest(model_spec=spec, output_filter=output_filter))
        reply = PredictionServiceStub(channel).Predict(request, timeout=60)
        return {name: protocol.read(tensor) for name, tensor in reply.outputs.items()}

    return call


def assert_same(found, wanted):
    """Another build of TensorFlow may round differently."""
    xr.testing.assert_allclose(found, wanted, rtol=1e-4)


def test_the_server_describes_the_model(real, client):
    about = client.describe()
    assert (about.schema, about.history_needed) == (real.model.schema, real.model.history_needed)
    assert (about.schema.timezone, about.horizon, about.samples) == ("Europe/Rome", 3, 120)


def test_the_forecast_is_the_models_own(real, client, asked):
    found = client.forecast(real.data, **asked)
    assert_same(found.samples, real.wanted.samples)
    assert found.history.identical(real.wanted.history)
    assert not found.samples.equals(client.forecast(real.data, **(asked | {"seed": 6})).samples)


def test_a_short_history_is_padded_as_the_model_pads_it(real, client, asked):
    wanted = real.model.forecast(real.data[-5:], 3, 120, **asked)
    assert_same(client.forecast(real.data[-5:], **asked).samples, wanted.samples)


@pytest.mark.parametrize("order", [{}, {"site": [3, 0, 4, 2, 1], "variable": [1, 0]}])
def test_answers_are_read_off_the_same_paths_in_any_order_of_sites(real, client, asked, order):
    data, wanted = real.data.isel(order), real.wanted.isel(**order)
    summary, risk = client.summary(data, **asked), client.exceedance(data, "capacity", **asked)
    assert_same(summary["mean"], wanted.mean())
    assert_same(summary["quantiles"], wanted.quantile([0.05, 0.5, 0.95]))
    assert_same(risk["probability"], wanted.exceedance("capacity"))
    assert_same(risk["any_step"], wanted.max("time").exceedance("capacity"))
    assert summary.attrs["version"] == int(real.export.name)
    # The three districts take two requests.
    for over in ("site", "district", {"pair": ["s1", "s3"], "unseen": ["s4"]}):
        found, total = client.totals(data, over, **asked), wanted.sum(over)
        assert_same(found.samples, total.samples)
        assert_same(found.history, total.history)


def test_totals_come_with_their_quantiles_and_exceedance(real, predict):
    inputs = raw_inputs(description_of(real.export), "totals", real.data, real.covariates, 5)
    inputs["groups"][0] = [[1, 1, 0, 0, 0], [0, 0, 0, 1, 1]]
    inputs["threshold"][0] = [[80], [40]]
    found, wanted = predict(inputs, "totals"), real.wanted.sum({"a": ["s0", "s1"], "b": ["s3", "s4"]})
    np.testing.assert_allclose(found["quantiles"][0], wanted.quantile([0.05, 0.5, 0.95]), rtol=1e-4)
    np.testing.assert_allclose(found["probability"][0], wanted.exceedance([80, 40]), rtol=1e-4)
    assert found["left_out"][0].tolist() == [[0, 0], [1, 1]]


def test_surprise_points_at_the_site_that_jumped(real, client, asked):
    usual = real.data.copy()
    usual[-1] = real.model.forecast(real.data[:-1], 1, 120, **asked).median()[0]
    jumped = usual.copy()
    jumped[-1, 2, 1], jumped[-1, 1, 0] = 1e4, np.nan
    calm, alarm = (client.surprise(data.isel(site=[4, 2, 0, 1, 3]), **asked) for data in (usual, jumped))
    assert calm["p_value"] > 0.9 and alarm["p_value"] == pytest.approx(0.001)
    assert (alarm["score"] > 3).sum() == 1 and alarm["score"].sel(site="s2", variable="v1") > 3
    assert alarm["score"].isnull().sum() == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.isel(site=[0, 1]), "missing 's2'"),
        (lambda data: data[-1:], "too short"),
        (lambda data: data[::2], "time step"),
        (lambda data: -data, "negative values"),
        (lambda data: data.to_numpy(), "xarray.DataArray"),
    ],
)
def test_data_that_does_not_fit_is_refused(real, client, asked, change, message):
    with pytest.raises(ValueError, match=message):
        client.forecast(change(real.data), **asked)


def test_errors_say_what_to_do(real, client, address):
    with pytest.raises(ValueError, match="fitted with covariates"):
        client.forecast(real.data)
    with tv.Client(address, "absent") as lost, pytest.raises(ServingError, match="Check the model's name"):
        lost.describe()


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("history", np.inf, Fault.INFINITE),
        ("history", -1, Fault.NEGATIVE),
        ("time", -(2**63), Fault.TIME),
        ("covariates", np.nan, Fault.COVARIATES),
    ],
)
def test_a_faulty_row_leaves_the_rest_of_its_batch_alone(predict, row, name, value, fault):
    found = predict(stacked(row | {name: np.full_like(row[name], value)}, row))
    assert found["fault"].tolist() == [fault, 0] and np.isnan(found["paths"][0]).all()
    np.testing.assert_array_equal(found["paths"][1], predict(row)["paths"][0])


@pytest.mark.parametrize(
    ("change", "options", "code"),
    [
        (lambda row: row | {"time": row["time"].astype("int32")}, {}, "INVALID_ARGUMENT"),
        (lambda row: row | {"history": row["history"].swapaxes(2, 3)}, {}, "INVALID_ARGUMENT"),
        (lambda row: row | {"history": row["history"][:, 1:]}, {}, "INVALID_ARGUMENT"),
        (lambda row: row | {"seed": stacked(row, row)["seed"]}, {}, "INVALID_ARGUMENT"),
        (lambda row: row | {"extra": row["seed"]}, {}, "INVALID_ARGUMENT"),
        (lambda row: {"seed": row["seed"]}, {}, "INVALID_ARGUMENT"),
        (dict, {"output_filter": ["absent"]}, "INVALID_ARGUMENT"),
        (dict, {"version_label": "absent"}, "INVALID_ARGUMENT"),
        (dict, {"name": "absent"}, "NOT_FOUND"),
        (dict, {"version": {"value": 10**6}}, "NOT_FOUND"),
        (dict, {"signature": "absent"}, "FAILED_PRECONDITION"),
    ],
)
def test_a_wrong_request_gets_its_status_and_the_next_succeeds(predict, row, change, options, code):
    with pytest.raises(grpc.RpcError) as caught:
        predict(change(row), **options)
    assert caught.value.code() == StatusCode[code]
    assert list(predict(row, output_filter=["fault"])) == ["fault"]


def test_metadata_and_status(real, channel):
    spec, about = {"name": real.export.parent.name}, description_of(real.export)
    request = GetModelMetadataRequest(model_spec=spec, metadata_field=["signature_def"])
    found = SignatureDefMap()
    PredictionServiceStub(channel).GetModelMetadata(request).metadata["signature_def"].Unpack(found)
    for name in (*about.inputs(), protocol.DEFAULT_SIGNATURE):
        signature = found.signature_def[name]
        for tensor in (*signature.inputs.values(), *signature.outputs.values()):
            batch, *sizes = protocol.shape_of(tensor)
            assert batch == -1 and -1 not in sizes
    latest = ModelServiceStub(channel).GetModelStatus(GetModelStatusRequest(model_spec=spec))
    states = {status.version: status.state for status in latest.model_version_status}
    assert states[int(real.export.name)] == ModelVersionStatus.AVAILABLE


def test_the_example_client_prints_the_same_summary(real, address, row, tmp_path, capsys):
    files = tmp_path / "history.npy", tmp_path / "covariates.npy"
    np.save(files[0], real.data)
    np.save(files[1], row["covariates"][0])
    example = runpy.run_path(str(Path(__file__).parents[2] / "serving/example_client.py"))
    example["main"](address, real.export.parent.name, files[0], str(real.data.indexes["time"][-1]), files[1])
    printed = np.loadtxt(capsys.readouterr().out.splitlines()[2:])
    wanted = real.model.forecast(real.data, 3, 120, 0, covariates=real.covariates)
    np.testing.assert_allclose(printed[:, 1], wanted.mean()[:, 0, 0], rtol=1e-4)
