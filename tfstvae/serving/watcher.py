"""Keeps the highest version of a folder that works loaded."""

import gc
import logging
from pathlib import Path

from tfstvae.serving.servable import Servable
from tfstvae.serving.versions import versions

log = logging.getLogger("tfstvae.serving")

Stamp = tuple[tuple[str, int, int], ...]


def _stamp(version: Path) -> Stamp:
    """What changes while a folder is being copied, or when it is replaced."""
    files = {str(path): path.stat() for path in sorted(version.rglob("*")) if path.is_file()}
    return tuple((name, stat.st_size, stat.st_mtime_ns) for name, stat in files.items())


class Watcher:
    """`poll` swaps whole values, so other threads read `served` and `ended` without a lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.served: tuple[int, Servable] | None = None
        self.ended: dict[int, str] = {}
        """The versions that are not served, each with its fault, or "" if it was only succeeded."""
        self._tried: dict[int, Stamp] = {}

    def poll(self) -> None:
        """A broken version is tried again when its files change. With no sound one, the loaded stays."""
        for number, path in sorted(versions(self.folder).items(), reverse=True):
            stamp, current = _stamp(path), self.served and self.served[0]
            unchanged = self._tried.get(number) == stamp
            if number == current:
                if not unchanged:
                    self._load(number, path, stamp)
                return
            if not (unchanged and self.ended.get(number)) and self._load(number, path, stamp):
                return

    def _load(self, number: int, path: Path, stamp: Stamp) -> bool:
        self._tried[number] = stamp
        try:
            servable = Servable(path)
        except Exception as error:  # Damaged files raise anything, and none may stop the server.
            fault = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            self.ended = self.ended | {number: fault}
            log.warning("Version %d is broken and was not loaded. %s", number, fault)
            return False
        retired = {self.served[0]: ""} if self.served else {}
        # Requests under way keep the old session alive, and it closes after the last of them.
        self.served = number, servable
        self.ended = {other: fault for other, fault in (self.ended | retired).items() if other != number}
        if retired:
            gc.collect()  # A graph refers to itself.
        log.info("Version %d is loaded.", number)
        return True
