"""Two replicas make the update that one makes. Devices are fixed at import, so each run is a process."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, nullcontext

import numpy as np
import pytest


def train(kind, out):
    import tfstvae as tv
    from tfstvae.backend import keras, tf

    if kind == "devices":
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    else:
        strategy = tf.distribute.MultiWorkerMirroredStrategy() if kind == "workers" else None
    with strategy.scope() if strategy else nullcontext():
        model = tv.zoo.create("dsi_var_convlstm", filters=2, latent=2, mixing=2, context=4, width=8)
    steps = []
    note = keras.callbacks.LambdaCallback(
        on_train_begin=lambda logs: steps.append(flat(model.trainable_weights)),
        on_train_batch_end=lambda batch, logs: steps.append(flat(model.trainable_weights)),
    )
    data = tv.simulate_city(sites=4, days=14)
    history = model.fit(data, epochs=3, steps_per_epoch=1, batch_size=4, callbacks=[note], verbose=0).history
    model.save(f"{out}.keras")
    np.savez(
        out,
        replicas=model.distribute_strategy.num_replicas_in_sync,
        updates=np.diff(steps, axis=0),
        # Adam's and Muon's steps ignore the gradient's scale. Their momenta show it.
        momenta=flat(model.optimizer.momentums),
        loss=history["loss"],
        held_out=history["held_out"],
    )


def flat(variables):
    return np.concatenate([variable.numpy().ravel() for variable in variables])


def run(folder, kind, environments=({},)):
    shared = os.environ | {"CUDA_VISIBLE_DEVICES": "", "KERAS_BACKEND": "tensorflow"}
    outs = [folder / f"{kind}{index}" for index in range(len(environments))]
    with ExitStack() as stack:
        processes = []
        for out, environment in zip(outs, environments, strict=True):
            processes.append(
                subprocess.Popen([sys.executable, __file__, kind, out], env=shared | environment)
            )
            stack.callback(processes[-1].kill)
        assert [process.wait(600) for process in processes] == [0] * len(processes)
    return [np.load(f"{out}.npz") for out in outs]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return run(tmp_path_factory.mktemp("alone"), "alone")[0]


def assert_same_training(found, alone):
    assert (found["replicas"], alone["replicas"]) == (2, 1)
    for name in ("updates", "momenta", "loss", "held_out"):
        error = np.linalg.norm(found[name] - alone[name]) / np.linalg.norm(alone[name])
        print(f"{name}: relative error {error:.1e}")
        assert error < 1e-3, name


def test_two_logical_devices_train_as_one(alone, tmp_path):
    assert_same_training(run(tmp_path, "devices")[0], alone)


def test_two_processes_train_as_one(alone, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (one, other)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in (0, 1)]
    first, second = run(tmp_path, "workers", [{"TF_CONFIG": json.dumps(config)} for config in configs])
    assert_same_training(first, alone)
    np.testing.assert_array_equal(first["updates"], second["updates"])


if __name__ == "__main__":
    train(*sys.argv[1:])
