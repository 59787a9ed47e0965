"""A search's folder. `search.json` holds all its state and is replaced whole, so a kill never damages it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import filelock

from tfstvae.files import PathLike, replacing
from tfstvae.tuning.trials import Trial

FORMAT_VERSION = 1
STATE, TRIALS, MODEL, SETTINGS, PLOT, TEST = FILES = (
    "search.json",
    "trials.csv",
    "best.keras",
    "best.json",
    "search.png",
    "test.csv",
)


def write_json(content: Any, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1) + "\n", "utf-8")


@dataclass
class State:
    question: dict[str, Any]
    """All that a trial's score depends on. A folder answers one question."""
    defaults: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each model's settings where a trial does not choose them."""
    trials: list[Trial] = field(default_factory=list)
    journal: list[int] = field(default_factory=list)
    """Each trial's index when it began, and again when it ended. Replaying it restores the oracle."""
    seconds: float = 0.0
    tests: dict[str, dict[str, float]] = field(default_factory=dict)
    """Scores on the test span, by trial number."""
    saved: int | None = None
    """The index of the trial that `best.keras` holds."""

    def save(self, folder: Path) -> None:
        write_json({"format": FORMAT_VERSION} | asdict(self), folder / STATE)

    def best(self, among: list[Trial] | None = None) -> Trial | None:
        """The completed trial of the lowest mean. A tie goes to the earlier one."""
        completed = [t for t in (self.trials if among is None else among) if t.status == "completed"]
        return min(completed, key=lambda trial: trial.mean, default=None)


def _read(folder: Path, question: dict[str, Any]) -> State:
    path = folder / STATE
    if not path.exists():
        if taken := [name for name in FILES if (folder / name).exists()]:
            raise ValueError(f"{folder} holds {taken[0]}, but no search to resume: write to another folder.")
        return State(question)
    try:
        content = json.loads(path.read_text("utf-8"))
        if (version := content.pop("format")) == FORMAT_VERSION:
            state = State(**content | {"trials": [Trial(**trial) for trial in content["trials"]]})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{path} is damaged, or is no search of tfstvae's: write to another folder."
        ) from error
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has format {version}, and this tfstvae reads {FORMAT_VERSION}: upgrade it.")
    for key, now in question.items():
        if (then := state.question.get(key)) != now:
            known = {"data": "on other data", "space": "of another space"}
            raise ValueError(
                f"{folder} holds a search {known.get(key, f'with {key} {then}, not {now}')}. "
                "Repeat its command to resume it, or write to another folder."
            )
    return state


@contextmanager
def opened(path: PathLike, question: dict[str, Any]) -> Iterator[State]:
    """The state of the search in `path`, or a new one, with the folder locked against a second search."""
    folder = Path(path)
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file: name a folder for the search.")
    _read(folder, question)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(f"Another search is running in {folder}.") from None
    with lock:
        for partial in folder.glob(".partial-*"):  # What a kill left of a write.
            if all(file.name in FILES for file in partial.iterdir()):
                shutil.rmtree(partial)
        yield _read(folder, question)
