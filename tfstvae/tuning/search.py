"""`search` and `join`: the two ways into a search."""

from __future__ import annotations  # `inspect` would evaluate names that only type checkers import.

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr
from joblib import cpu_count
from tqdm import tqdm

from tfstvae.data.export import write_table
from tfstvae.data.schema import Covariates
from tfstvae.evaluation.plan import Span
from tfstvae.files import PathLike
from tfstvae.models.forecaster import whole_number
from tfstvae.tuning import folder
from tfstvae.tuning.folds import Folds, Rules
from tfstvae.tuning.result import SearchResult, trials_table
from tfstvae.tuning.sandbox import Sandbox
from tfstvae.tuning.space import Range, Space, plain, read_space
from tfstvae.tuning.trials import check_space, find_gpus, refit, score_on_test

if TYPE_CHECKING:
    from tfstvae.tuning.chief import Chief

ORACLES = ("bayesian", "random", "hyperband", "grid")
LOOPBACK = "127.0.0.1"
MOST_WORKERS = 256
Say = Callable[[str], None]


def search(
    data: xr.DataArray,
    out: PathLike,
    *,
    space: PathLike | Mapping[str, Any] | None = None,
    model: str | Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    oracle: str = "bayesian",
    trials: int = 20,
    budget: str | timedelta | None = None,
    epochs: int | None = None,
    folds: int = 3,
    validation: Span | None = None,
    test: Span | None = None,
    horizon: Span = 10,
    stride: Span | None = None,
    samples: int = 200,
    score: str = "crps",
    seed: int = 0,
    covariates: Covariates | None = None,
    workers: int = 1,
    listen: str | int | None = None,
    verbose: int = 1,
) -> SearchResult:
    """Choose a model's settings by time-series cross-validation, then fit it on all of `data`.

    The same call resumes the search in `out`. Only `trials`, `budget`, `workers` and `listen` may differ.

    Args:
        space: A TOML file, a bundled one's name (`default`, `thesis`, `baselines`, `slides`) or a dict.
        model: The model or models to try, in place of the space's. Their defaults are the first trials.
        settings: Fixed values by `KEY` or `MODEL.KEY`, which override the space.
        oracle: `bayesian`, `random`, `hyperband` or `grid`.
        budget: The time for the trials, such as "30min". The final fits come on top.
        epochs: Those of each fit; for Hyperband, the most. By default a model chooses.
        validation: Each fold's span. By default the backtest's, but all folds take at most half the rows.
        test: A span at the end that no fold sees. The best and the default trial are scored on it last.
        score: A column of the backtest. A trial's score is its mean over the folds.
        workers: Trials that run side by side on this machine.
        listen: `HOST:PORT`, or a port of loopback, at which other machines' workers can `join`.
    """
    if oracle not in ORACLES:
        raise ValueError(f"Unknown oracle {oracle!r}. The known ones: {', '.join(ORACLES)}.")
    if oracle == "hyperband" and epochs is None:
        raise ValueError("Hyperband needs the most epochs that a trial may have: give epochs.")
    epochs = None if epochs is None else whole_number("epochs", epochs)
    trials, seconds = whole_number("trials", trials), None if budget is None else _seconds(budget)
    address = None if listen is None else _address(listen)
    workers = _workers(workers, 0 if address else 1)
    plan = Folds.of(
        data,
        covariates,
        folds=folds,
        validation=validation,
        test=test,
        horizon=horizon,
        stride=stride,
        samples=samples,
        score=score,
        seed=seed,
    )
    ranges, say = read_space(space, model, settings), _speaker(verbose)
    question = {"data": plan.digest(), "space": _described(ranges), "oracle": oracle, "epochs": epochs}
    with folder.opened(out, question | plan.rules._asdict()) as state:
        with Sandbox() as sandbox:
            defaults, gpus = sandbox.run(_survey, ranges)
        state.defaults = state.defaults or defaults
        say(_devices(gpus, workers))
        say(f"Folds: {folds} of {plan.rules.validation:,} rows. Score: {score}, {plan.rules.horizon} steps.")
        from tfstvae.tuning.chief import Chief  # Keras Tuner takes seconds to load, so refusals come first.

        chief = Chief(Path(out), state, ranges, trials, seconds)
        if state.trials:
            say(f"Resuming {out} with {len(chief.ended)} trials done.")
        _run(chief, plan, gpus, workers, address, say)
        if len(state.trials) < trials:
            reason = "no setting is untried" if chief.exhausted else "the time is up"
            say(f"Ended after {len(state.trials)} trials: {reason}.")
        return _conclude(Path(out).resolve(), state, plan, say)


def join(
    data: xr.DataArray,
    chief: str | int,
    *,
    covariates: Covariates | None = None,
    workers: int = 1,
    verbose: int = 1,
) -> int:
    """Run trials for the search that listens at `chief`, on the same data. Return how many ran here."""
    address, workers, say = _address(chief), _workers(workers, 1), _speaker(verbose)
    from tfstvae.tuning.chief import unpacked
    from tfstvae.tuning.cluster import connected
    from tfstvae.tuning.workers import working

    say(f"Waiting for the chief at {address}.")
    with connected(address) as client:
        question = unpacked(client.get_space())
        folds = Folds(
            data.transpose("time", ...), covariates, Rules(*(question[key] for key in Rules._fields))
        )
        if folds.digest() != question["data"]:
            raise ValueError(
                f"The chief at {address} searches on other data: read the same files in the same way."
            )
        with Sandbox() as sandbox:
            gpus = sandbox.run(find_gpus, list(question["space"]))
        say(_devices(gpus, workers))
        with working(client, folds, workers, gpus) as running:
            return sum(worker.result() for worker in wait(running, return_when=FIRST_EXCEPTION).done)


def _speaker(verbose: int) -> Say:
    return lambda line: print(line, flush=True) if verbose else None


def _workers(count: int, least: int) -> int:
    if whole_number("workers", count, least) > MOST_WORKERS:
        raise ValueError(f"One machine runs at most {MOST_WORKERS} workers, got {count}.")
    return int(count)


def _seconds(budget: str | timedelta) -> float:
    try:
        has_unit = isinstance(budget, timedelta) or (isinstance(budget, str) and budget[-1:].isalpha())
        seconds = pd.Timedelta(budget).total_seconds() if has_unit else math.nan
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise ValueError(f"budget must be a duration such as 30min or 2h, got {budget!r}.")
    return seconds


def _address(given: str | int) -> str:
    host, _, port = str(given).rpartition(":")
    if not port.isdecimal() or int(port) >= 2**16:
        raise ValueError(f"An address is HOST:PORT or a port, got {given!r}.")
    return f"{host or LOOPBACK}:{port}"


def _described(space: Space) -> dict[str, Any]:
    def described(values: Any) -> Any:
        return values._asdict() if isinstance(values, Range) else values

    return plain({model: {key: described(values) for key, values in space[model].items()} for model in space})


def _survey(space: Space) -> tuple[dict[str, dict[str, Any]], list[str]]:
    # In a sandbox, since a process that creates a model takes the GPUs' memory.
    return check_space(space), find_gpus(list(space))


def _devices(gpus: Sequence[str], workers: int) -> str:
    used = [f"{count} x {name}" for name, count in Counter(gpus[:workers]).items()]
    return f"Device: {', '.join(used) or 'CPU'}. Cores: {cpu_count()}. Workers here: {workers}."


def _run(chief: Chief, folds: Folds, gpus: list[str], workers: int, address: str | None, say: Say) -> None:
    from tfstvae.tuning.cluster import connected, serving
    from tfstvae.tuning.workers import working

    with ExitStack() as stack:
        contact: Any = chief
        if address or workers > 1:
            bound = stack.enter_context(serving(chief, address or f"{LOOPBACK}:0"))
            contact = stack.enter_context(
                connected(bound.replace("0.0.0.0", LOOPBACK).replace("[::]", "[::1]"))
            )
            say(f"The chief listens on {bound}, with no authentication.")
        running = stack.enter_context(working(contact, folds, workers, gpus))
        shown = {id(trial) for trial in chief.ended}
        began, before, over = time.monotonic(), len(shown), False
        while not over:
            time.sleep(0.05)
            if chief.error:
                raise chief.error
            for worker in running:
                if worker.done():
                    worker.result()
            with chief.lock:
                over = chief.finished() and not chief.awaited()
                trials = enumerate(chief.state.trials, 1)
                news = [(at, t) for at, t in trials if t.status != "running" and id(t) not in shown]
                if news or over:
                    write_table(trials_table(chief.state), chief.folder / folder.TRIALS)
            for number, trial in news:
                shown.add(id(trial))
                pace = (time.monotonic() - began) / (len(shown) - before)
                left = max(0, min(pace * (chief.wanted - len(shown)), chief.budget - chief.seconds))
                outcome = {
                    "completed": f"{folds.rules.score} {sum(trial.scores) / folds.rules.folds:.5g}",
                    "stopped": f"stopped as hopeless after fold {len(trial.scores)}",
                    "failed": f"failed ({trial.message})",
                }[trial.status]
                say(
                    f"{len(shown)}/{chief.wanted} done, about {tqdm.format_interval(left)} left. "
                    f"Trial {number}, {trial.model}: {outcome}"
                )


def _conclude(out: Path, state: folder.State, folds: Folds, say: Say) -> SearchResult:
    if state.best() is None:
        reason, count = Counter(trial.message for trial in state.trials).most_common(1)[0]
        raise ValueError(f"All {len(state.trials)} trials failed, {count} of them so: {reason}")
    result = SearchResult(out, state)
    best = result.best_trial
    with Sandbox() as sandbox:
        if state.saved != best - 1 or not (out / folder.MODEL).exists():
            say(f"Fitting trial {best} on all {len(folds.data):,} rows.")
            sandbox.run(refit, folds, state.trials[best - 1], out / folder.MODEL)
            state.saved = best - 1
            state.save(out)
        folder.write_json({"format": folder.FORMAT_VERSION} | result.best, out / folder.SETTINGS)
        result.plot(out / folder.PLOT)
        for number in (best, 1) if folds.rules.test else ():
            trial = state.trials[number - 1]
            if str(number) not in state.tests and trial.status == "completed":
                say(f"Scoring trial {number} on the test span.")
                state.tests[str(number)] = sandbox.run(score_on_test, folds, trial).to_dict("records")[0]
                state.save(out)
    if result.test is not None:
        write_table(result.test, out / folder.TEST)
    return result
