import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from simulated import counts, grid

import tfstvae as tv
from tfstvae.backend import tf
from tfstvae.cli.main import main
from tfstvae.serving import answers, protocol
from tfstvae.serving import versions as folders
from tfstvae.serving.description import Description
from tfstvae.serving.server import Server

from .runtimes import description_of
from .toys import Jitter


def test_the_command_exports_a_saved_model_of_a_grid(tmp_path):
    data, model = grid(), tv.zoo.create("mlp", units=4, depth=1)
    model.fit(data, epochs=1, steps_per_epoch=1, verbose=0)
    model.save(tmp_path / "model.keras")
    options = ["--out", str(tmp_path / "grid"), "--horizon", "2h", "--samples", "9", "--quantiles", "0.9"]
    assert main(["export", str(tmp_path / "model.keras"), *options]) == 0
    wanted, corners = model.forecast(data, 2, 9), {"corners": [(0, 0), (1, 2)]}
    with Server(tmp_path / "grid", port=0) as server, tv.Client(server.address, "grid") as client:
        assert client.forecast(data).samples.identical(wanted.samples)
        np.testing.assert_allclose(client.summary(data)["quantiles"], wanted.quantile([0.9]), rtol=1e-6)
        for over in ("site", corners):
            assert client.totals(data, over).samples.identical(wanted.sum(over).samples)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": tv.zoo.create("var")}, "Only neural models"),
        ({"model": tv.zoo.create("mlp")}, "not fitted"),
        ({"horizon": 0}, "horizon"),
        ({"groups": 0}, "groups"),
        ({"quantiles": [50]}, "between 0 and 1"),
        ({"samples": 2 * 10**6}, "2 GiB"),
        ({"folder": "city/1"}, "names one version"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(toy, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        tv.export(**({"model": toy.models[0], "folder": "city"} | options))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda paths: paths + tf.random.normal(()), "RandomStandardNormal"),
        (lambda paths: tf.ensure_shape(tf.py_function(abs, [paths], tf.float32), paths.shape), "EagerPyFunc"),
        (tf.function(lambda paths: paths + 1, jit_compile=True, autograph=False), "jit_compile"),
    ],
)
def test_a_graph_that_tf_serving_cannot_run_gets_no_version(tmp_path, change, message):
    class Unservable(Jitter):
        def path_sampler(self, request, horizon):
            draw = super().path_sampler(request, horizon)
            return lambda seed: change(draw(seed))

    with pytest.raises(ValueError, match=message):
        tv.export(Unservable(counts()), tmp_path / "city")
    assert not list((tmp_path / "city").iterdir())


def test_exports_that_chose_the_same_number_end_with_different_ones(tmp_path, monkeypatch):
    barrier, waited, versions = threading.Barrier(4), set(), folders.versions

    def in_step(folder):
        found = versions(folder)
        if threading.get_ident() not in waited:
            waited.add(threading.get_ident())
            barrier.wait(60)
        return found

    def add(text):
        return folders.add_version(tmp_path, lambda scratch: (scratch / "file").write_text(text))

    (tmp_path / "7").mkdir()
    monkeypatch.setattr(folders, "versions", in_step)
    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(add, "abcd"))
    assert sorted(int(path.name) for path in tmp_path.iterdir()) == [7, 8, 9, 10, 11]
    assert [(path / "file").read_text() for path in added] == list("abcd")


KILLED = """
import os, pathlib, sys
from tfstvae.serving.versions import add_version

def fill(scratch):
    for name in "ab":
        (scratch / name).write_text(name)

events = iter(range(int(sys.argv[2])))
sys.addaudithook(lambda *_: next(events, None) is None and os._exit(9))
add_version(pathlib.Path(sys.argv[1]), fill)
"""


def test_a_writer_that_dies_before_any_file_operation_leaves_only_whole_versions(tmp_path):
    codes = []
    while 0 not in codes:
        codes.append(subprocess.run([sys.executable, "-c", KILLED, tmp_path, str(len(codes))]).returncode)
        assert codes[-1] in (0, 9)
        for version in folders.versions(tmp_path).values():
            assert [(version / name).read_text() for name in "ab"] == ["a", "b"]
    assert list(tmp_path.glob(".partial-*/version/a"))


def test_another_format_is_refused(toy):
    text = description_of(toy.folder / "1").to_json().replace('"format": 1', '"format": 2')
    with pytest.raises(ValueError, match="format 2"):
        Description.from_json(text)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64", "bool"])
def test_both_encodings_of_a_reply_are_read(dtype):
    array, packed = np.arange(6).reshape(1, 2, 3).astype(dtype), protocol.TensorProto()
    protocol.write(array, packed)
    field = {"float32": "float_val", "int32": "int_val"}.get(dtype, f"{dtype}_val")
    values = {field: array.ravel().tolist()}
    repeated = protocol.TensorProto(dtype=packed.dtype, tensor_shape=packed.tensor_shape, **values)
    for found in (tf.make_ndarray(packed), protocol.read(packed), protocol.read(repeated)):
        np.testing.assert_array_equal(found, array, strict=True)


def test_the_p_value_of_surprise_is_uniform_for_a_right_model_of_dependent_sites():
    noise = np.random.default_rng(0)
    frames = (noise.normal(size=(400, 100, 1)) + 0.5 * noise.normal(size=(400, 100, 6))).astype("float32")
    surprise = tf.function(answers.surprise, autograph=False)
    found = np.array([surprise(pool[1:], pool[0])["p_value"] for pool in frames])
    for level in (0.05, 0.5):
        assert abs((found <= level + 1e-6).mean() - level) < 3 * np.sqrt(level * (1 - level) / len(found))
