"""Sandboxes, and workers as processes of their own."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

import tfstvae as tv
from tfstvae.files import bundled
from tfstvae.tuning import chief
from tfstvae.tuning.cluster import serving
from tfstvae.tuning.sandbox import Died, Sandbox, shares
from tfstvae.tuning.search import join


def test_a_sandbox_outlives_its_process_and_keeps_none_that_loaded_keras():
    with Sandbox() as sandbox:
        with pytest.raises(Died):
            sandbox.run(os._exit, 1)
        first = sandbox.run(os.getpid)
        assert os.getpid() != first == sandbox.run(os.getpid)
        sandbox.run(exec, "import sys; sys.modules['keras'] = sys")  # The real one takes seconds to load.
        assert sandbox.run(os.getpid) != first


def test_workers_take_the_visible_gpus_in_turn(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    apart, crowded = shares(2, ["GPU"] * 2), shares(3, ["GPU"] * 2)
    assert [share["CUDA_VISIBLE_DEVICES"] for share in apart + crowded] == list("57575")
    assert ["TF_FORCE_GPU_ALLOW_GROWTH" in share for share in (apart[0], crowded[0])] == [False, True]


def test_a_chief_refuses_a_taken_port_and_a_worker_other_data(data, small, inline, tmp_path):
    state = tv.search(data, tmp_path, **small | {"trials": 1}).state
    with serving(
        chief.Chief(tmp_path, state, {"historical_average": {"seasons": [4]}}, 1, None), "127.0.0.1:0"
    ) as at:
        with pytest.raises(ValueError, match="searches on other data"):
            join(data + 1, at)
        with pytest.raises(ValueError, match="in use"):
            tv.search(data, tmp_path, **small, listen=at)


def test_a_chief_finishes_although_one_of_two_workers_is_killed(data, small, tmp_path, monkeypatch, capsys):
    table, out = tmp_path / "counts.csv", tmp_path / "out"
    data[:, :, 0].to_pandas().to_csv(table)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    variables = {"ORACLE_IP": "127.0.0.1", "ORACLE_PORT": port, "TUNER_ID": "tuner1"}
    command = [sys.executable, bundled("tuning") / "search.py", table, "--quiet"]
    with ExitStack() as stack:
        victim = stack.enter_context(subprocess.Popen([*command, "--join", port]))
        stack.callback(victim.kill)
        environment = os.environ | {f"KERASTUNER_{key}": value for key, value in variables.items()}
        survivor = stack.enter_context(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
        stack.callback(survivor.kill)

        # Both workers get their first trial together, and one dies with it.
        arrived, served = threading.Barrier(2, timeout=300), threading.Barrier(2, victim.kill, timeout=300)
        create_trial, known = chief.Chief.create_trial, set()

        def together(self, worker):
            if worker in known:
                return create_trial(self, worker)
            known.add(worker)
            arrived.wait()
            offer = create_trial(self, worker)
            served.wait()
            return offer

        def finished(self, finished=chief.Chief.finished):
            assert survivor.poll() in (None, 0), "The chief would wait for ever."
            return finished(self)

        monkeypatch.setattr(chief.Chief, "create_trial", together)
        monkeypatch.setattr(chief.Chief, "finished", finished)
        monkeypatch.setattr(chief, "SILENCE_SECONDS", 4)
        result = tv.search(tv.read(table), out, **small, workers=0, listen=port)
        assert survivor.communicate(timeout=300)[0] == b"The search is over. 4 trials ran here.\n"
        assert (victim.wait(), survivor.returncode) == (-9, 0)
    assert f"listens on 127.0.0.1:{port}" in capsys.readouterr().out
    assert len(result.trials) == result.trials["fold_1"].count() == 4
    assert tv.load(out / "best.keras").seasons == result.trials["seasons"][result.best_trial]
    assert (out / "search.png").read_bytes().startswith(b"\x89PNG")
