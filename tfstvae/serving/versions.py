"""A model's folder, in which TF-Serving takes every entry named by a number for a version."""

import errno
import os
import tempfile
from collections.abc import Callable
from pathlib import Path


def _is_number(name: str) -> bool:
    return name.isascii() and name.isdecimal()


def versions(folder: Path) -> dict[int, Path]:
    return {int(entry.name): entry for entry in folder.iterdir() if _is_number(entry.name)}


def check_model_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file. A model's versions lie in a folder, such as models/city.")
    if _is_number(folder.name) or (folder / "saved_model.pb").exists():
        raise ValueError(f"{folder} names one version. Name the model's folder, such as models/city.")


def add_version(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Let `fill` write a scratch folder, and give that the next number once it is whole and on disk."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as private:
        # One level down, so that a server under another user may read it.
        scratch = Path(private, "version")
        scratch.mkdir()
        fill(scratch)
        for path in scratch.rglob("*"):
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        while True:
            try:
                return scratch.rename(folder / str(max(versions(folder), default=0) + 1))
            except OSError as error:
                if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):  # Another export took the number.
                    raise
