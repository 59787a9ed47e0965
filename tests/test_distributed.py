"""Two replicas make the update that one makes. Devices are fixed at import, so each run is a process.

The model is the plain one with the default's optimizer. TFSTVAE_SLOW=1 tests the default model, and workers.
"""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from effort import SLOW, optimise_graphs, slow

import tfstvae as tv


def train(strategy, out):
    import keras

    with strategy.scope():
        model = tv.zoo.create(features=SLOW, filters=2, depth=1, latent=2, mixing=2, context=4, width=8)
        model.compile(tv.zoo.create().default_optimizer())
    steps = []
    note = keras.callbacks.LambdaCallback(
        on_train_begin=lambda logs: steps.append(flat(model.trainable_weights)),
        on_train_batch_end=lambda batch, logs: steps.append(flat(model.trainable_weights)),
    )
    data = tv.simulate_city(sites=4, days=14)
    fit = model.fit(data, epochs=3, steps_per_epoch=1, batch_size=4, callbacks=[note], verbose=0)
    model.save(f"{out}.keras")
    np.savez(
        out,
        replicas=model.distribute_strategy.num_replicas_in_sync,
        updates=np.diff(steps, axis=0),
        # Adam's and Muon's steps ignore the gradient's scale. Their momenta show it.
        momenta=flat(model.optimizer.momentums),
        **fit.history,
    )


def flat(variables):
    return np.concatenate([variable.numpy().ravel() for variable in variables])


def main(folder):
    from tfstvae.backend import tf

    optimise_graphs(False)
    if "TF_CONFIG" in os.environ:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        return train(strategy, f"{folder}/worker{strategy.cluster_resolver.task_id}")
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    train(tf.distribute.get_strategy(), f"{folder}/alone")
    train(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), f"{folder}/devices")


def run(folder, environments):
    shared = os.environ | {"CUDA_VISIBLE_DEVICES": "", "KERAS_BACKEND": "tensorflow"}
    with ExitStack() as stack:
        processes = []
        for environment in environments:
            processes.append(subprocess.Popen([sys.executable, __file__, folder], env=shared | environment))
            stack.callback(processes[-1].kill)
        assert [process.wait(600) for process in processes] == [0] * len(processes)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    run(folder := tmp_path_factory.mktemp("replicas"), [{}])
    return folder


def assert_same_training(folder, spread):
    found, wanted = (np.load(folder / f"{name}.npz") for name in (spread, "alone"))
    assert (found["replicas"], wanted["replicas"]) == (2, 1)
    for name in ("updates", "momenta", "loss", "held_out"):
        error = np.linalg.norm(found[name] - wanted[name]) / np.linalg.norm(wanted[name])
        print(f"{name}: relative error {error:.1e}")
        assert error < 1e-3, name


def test_two_logical_devices_train_as_one(folder):
    assert_same_training(folder, "devices")


@slow
def test_two_processes_train_as_one(folder):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (one, other)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in (0, 1)]
    run(folder, [{"TF_CONFIG": json.dumps(config)} for config in configs])
    assert_same_training(folder, "worker0")
    np.testing.assert_array_equal(*(np.load(folder / f"worker{index}.npz")["updates"] for index in (0, 1)))


if __name__ == "__main__":
    main(sys.argv[1])
