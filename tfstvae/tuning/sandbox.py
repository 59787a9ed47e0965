"""The process in which a worker fits models. Its death costs one trial, and its end frees all memory."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import Any, Self

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from tqdm import tqdm

BEAT_SECONDS = 1.0


class Died(OSError):
    def __init__(self) -> None:
        super().__init__("The process that fitted the model was killed, perhaps for want of memory.")


def shares(workers: int, gpus: Sequence[str]) -> list[dict[str, str]]:
    """For each worker, the environment that gives it its part of the cores, and a GPU where there is one."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    ids = visible.split(",")[: len(gpus)] if visible else list(map(str, range(len(gpus))))
    common = {}
    if workers > 1:
        counts = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "LOKY_MAX_CPU_COUNT")
        common = dict.fromkeys(counts, str(max(1, cpu_count() // workers)))
    if workers > len(ids) > 0:
        common |= {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return [common | ({"CUDA_VISIBLE_DEVICES": ids[at % len(ids)]} if ids else {}) for at in range(workers)]


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it ends."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a kill would leak with a warning.
    # Each fold's fresh model is traced, which TensorFlow takes for a mistake from the fifth on.
    logging.getLogger("tensorflow").addFilter(lambda record: "retracing" not in record.getMessage())
    threading.Thread(target=watch, daemon=True).start()


def _call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, bool]:
    return function(*arguments), "keras" in sys.modules


class Sandbox:
    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self.environment = dict(environment or {})
        self._executor: Any = None
        self._busy = False

    def run(
        self, function: Callable[..., Any], *arguments: Any, beat: Callable[[], None] | None = None
    ) -> Any:
        """`function(*arguments)`, with a call of `beat` every second while it runs."""
        self._executor = self._executor or ProcessPoolExecutor(
            1, initializer=_follow, initargs=(os.getpid(),), env=self.environment
        )
        try:
            self._busy = True
            future = self._executor.submit(_call, function, *arguments)
            while not futures.wait([future], BEAT_SECONDS).done:
                if beat:
                    beat()
            self._busy = False
            result, used_keras = future.result()
        except futures.BrokenExecutor as error:
            self.close()
            raise Died from error
        if used_keras:  # TensorFlow never gives back what its graphs took, so the next call starts afresh.
            self.close()
        return result

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=self._busy)
            self._executor = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
