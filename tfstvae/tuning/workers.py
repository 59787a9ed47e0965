"""Workers: each asks the chief for a trial, runs it in a sandbox and reports, until the search is over."""

import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from tfstvae.tuning.chief import packed, unpacked
from tfstvae.tuning.folds import Folds
from tfstvae.tuning.sandbox import Died, Sandbox, shares
from tfstvae.tuning.trials import Trial, run_trial

IDLE_SECONDS = 0.3


def _work(chief: Any, folds: Folds, environment: dict[str, str], leaving: threading.Event) -> int:
    name, done = uuid.uuid4().hex, 0

    def beat(trial_id: str) -> None:
        if leaving.is_set():
            raise CancelledError
        chief.update_trial(trial_id, {})

    with Sandbox(environment) as sandbox:
        while not leaving.is_set() and (offer := chief.create_trial(name)).status != "STOPPED":
            if offer.status == "IDLE":
                leaving.wait(IDLE_SECONDS)
                continue
            job, began = unpacked(offer.hyperparameters), time.monotonic()
            alive = partial(beat, offer.trial_id)
            try:
                outcome = sandbox.run(run_trial, folds, Trial(**job["trial"]), job["limits"], beat=alive)
                status = "COMPLETED"
            except Died as error:
                outcome, status = {"status": "failed", "message": str(error)}, "INVALID"
            outcome |= {"seconds": time.monotonic() - began, "worker": name}
            if not leaving.is_set():
                chief.end_trial(packed(outcome, offer.trial_id, status))
                done += 1
    return done


@contextmanager
def working(chief: Any, folds: Folds, count: int, gpus: Sequence[str]) -> Iterator[list[Future[int]]]:
    """Run `count` workers beside the block. Each one's future gives the number of trials that it ran."""
    leaving = threading.Event()
    with ThreadPoolExecutor(max(1, count)) as pool:
        try:
            yield [pool.submit(_work, chief, folds, share, leaving) for share in shares(count, gpus)]
        finally:
            leaving.set()
            chief.hang_up()
