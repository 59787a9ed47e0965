"""Runs an export outside Python's TensorFlow, in a new process each time, and compares it with the model.

A *runtime* takes an export and (signature, inputs) requests. It gives each one's outputs, or its error.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tfstvae.serving import protocol
from tfstvae.serving.description import Description, Fault
from tfstvae.serving.servable import read_meta_graph

# isort: split
import tensorflow as tf

HERE = Path(__file__).parent


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


def cpp_loader(folder):
    """TF-Serving's loader with XLA off, compiled into `folder` against the installed wheel."""
    home, program = Path(tf.__file__).parent, folder / "loader"
    flags = ["-std=c++17", "-w", "-DNDEBUG", "-DEIGEN_MAX_ALIGN_BYTES=64", f"-I{home}/include", f"-L{home}"]
    libraries = ["-Wl,--no-as-needed", "-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2"]
    _run("g++", HERE / "loader.cc", "-o", program, *flags, *libraries, f"-Wl,-rpath,{home}")

    def reply(place):
        if (place / "error").exists():
            return (place / "error").read_text()
        files = {file.suffix[1:]: file.read_bytes() for file in place.glob("out.*")}
        return {name: protocol.read(protocol.TensorProto.FromString(raw)) for name, raw in files.items()}

    def runtime(export, requests):
        scratch = Path(tempfile.mkdtemp(dir=folder))
        places = [scratch / f"{signature}.{index}" for index, (signature, _) in enumerate(requests)]
        for place, request in zip(places, requests, strict=True):
            place.mkdir()
            for name, tensor in protocol.predict_request(*request).inputs.items():
                (place / f"in.{name}").write_bytes(tensor.SerializeToString())
        _run(program, export, *places)
        return [reply(place) for place in places]

    return runtime


def c_library(library, folder):
    """The release of TensorFlow in the file `library`, such as libtensorflow.so."""

    def runtime(export, requests):
        scratch, signatures = Path(tempfile.mkdtemp(dir=folder)), read_meta_graph(export).signature_def
        calls, outputs = [], []
        for index, (signature, inputs) in enumerate(requests):
            found, feeds = signatures[signature], f"{scratch}/{index}.npz"
            np.savez(feeds, **{found.inputs[key].name: array for key, array in inputs.items()})
            outputs.append({key: tensor.name for key, tensor in found.outputs.items()})
            calls.append([feeds, list(outputs[-1].values()), f"{scratch}/{index}.reply.npz"])
        (scratch / "calls.json").write_text(json.dumps(calls))
        own_libraries = f"LD_LIBRARY_PATH={Path(library).parent}"  # Or NumPy loads the system's libstdc++.
        _run("env", own_libraries, sys.executable, HERE / "c_api.py", library, export, scratch / "calls.json")
        replies = [dict(np.load(reply)) for *_, reply in calls]
        return [
            str(reply["error"]) if "error" in reply else {key: reply[name] for key, name in names.items()}
            for reply, names in zip(replies, outputs, strict=True)
        ]

    return runtime


def description_of(export):
    return Description.from_json((export / "assets.extra/description.json").read_text())


def raw_inputs(about, signature, data, covariates=None, seed=0):
    """A batch of one row, written as a client in another language would write it."""
    (past, ahead), times = about.rows(signature), data.indexes["time"]
    lacking = np.full((past, *data.shape[1:]), np.nan)
    given = {
        "history": np.concatenate([lacking, data.to_numpy()])[-past:],
        "time": times[-1].timestamp(),
        "seed": [seed, 0],
        "threshold": 40,
        "groups": True,
        "unused": 0,
    }
    if covariates is not None:
        stamps = about.schema.stamps(times[-1] - (past - 1) * (times[1] - times[0]), past + ahead)
        given["covariates"] = covariates.reindex(stamps)
    return {
        name: np.broadcast_to(np.asarray(given[name], dtype), (1, *shape)).copy()
        for name, (dtype, shape) in about.inputs()[signature].items()
    }


def stacked(*rows):
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def check_restart(runtime, export, data, covariates=None):
    request = ("paths", raw_inputs(description_of(export), "paths", data, covariates, 7))
    np.testing.assert_array_equal(*(runtime(export, [request])[0]["paths"] for _ in range(2)))


def compare(runtime, export, model, data, covariates=None):
    """Check every signature, a batch and wrong shapes. Give the largest gap to the model."""
    about = description_of(export)
    rows = {name: raw_inputs(about, name, data, covariates, 7) for name in about.inputs()}
    own, other = rows["paths"], raw_inputs(about, "paths", data[:-5], covariates, 8)
    turned = np.moveaxis(own["history"], 2, -1)  # As many values, so a reshape alone would take it.
    requests = {name: (name, inputs) for name, inputs in rows.items()} | {
        "default": (protocol.DEFAULT_SIGNATURE, rows["summary"]),
        "batch": ("paths", stacked(other, own | {"time": own["time"] * 1000}, own)),
        "turned": ("paths", own | {"history": turned}),
        "long": ("paths", own | {"history": np.repeat(own["history"], 2, 1)}),
        "ragged": ("paths", stacked(own, own) | {"seed": stacked(own, own, own)["seed"]}),
    }
    replies = dict(zip(requests, runtime(export, list(requests.values())), strict=True))
    for name in ("turned", "long", "ragged"):
        assert str(replies.pop(name)).startswith("INVALID_ARGUMENT"), f"the {name} request was answered"
    assert not [reply for reply in replies.values() if isinstance(reply, str)], replies

    paths = replies["paths"]["paths"][0]
    np.testing.assert_array_equal(replies["batch"]["paths"][2], paths)
    assert replies["batch"]["fault"].tolist() == [0, Fault.TIME, 0]
    assert Description.from_json(replies["describe"]["description"][0]) == about

    wanted = model.forecast(data, about.horizon, about.samples, 7, covariates=covariates)
    total = np.nansum(paths.reshape(*paths.shape[:2], -1, paths.shape[-1]), 2)
    for found, expected in [
        (paths, wanted.samples),
        (replies["summary"]["quantiles"][0], wanted.quantile(about.quantiles)),
        (replies["default"]["mean"][0], wanted.mean()),
        (replies["exceedance"]["probability"][0], wanted.exceedance(40)),
        (replies["totals"]["paths"][0, :, :, 0], total),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-4)
    assert np.nanmax(paths.std(0)) > 0 and 0 < replies["surprise"]["p_value"][0] <= 1
    return float(np.nanmax(abs(paths - wanted.samples.to_numpy())))
