"""Kill exports at every stage of their writing: python benchmarks/serving_kills.py

An export of a small MLP on simulated data gets SIGKILL as soon as a given file appears, or at a random
moment. After each kill, every numbered folder must load and answer, and the earlier ones must be unchanged.
"""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

from tfstvae.serving.export import export
from tfstvae.serving.servable import Servable
from tfstvae.serving.versions import versions

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("tests", "tests/serving")]
from simulated import counts
from toys import tiny

STAGES = ["number", "version", "variables", "variables.index", "saved_model.pb", "tf_serving_warmup_requests"]
PROCESSES = multiprocessing.get_context("forkserver")  # It imports TensorFlow once for all.


def write(folder: Path) -> None:
    export(tiny(counts(), "mlp"), folder, horizon=2, samples=10)


def reached(stage: str, folder: Path, before: set[Path]) -> bool:
    try:
        new = set(folder.iterdir()) - before
        if stage == "number":
            return any(path.name.isdecimal() for path in new)
        return any(any(path.rglob(stage)) for path in new)
    except FileNotFoundError:
        return False


def contents(version: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in version.rglob("*") if path.is_file()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", type=int, default=6, help="kills at random moments")
    chance, known, longest = random.Random(0), {}, 0.0
    PROCESSES.set_forkserver_preload(["tfstvae.serving.export"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for stage in [*STAGES, *["random"] * parser.parse_args().random]:
            before, process = set(folder.iterdir()), PROCESSES.Process(target=write, args=(folder,))
            process.start()
            while process.is_alive() and not reached("version", folder, before):
                time.sleep(0.005)
            start = time.monotonic()
            if stage == "random":
                time.sleep(chance.uniform(0, longest))
            while stage != "random" and process.is_alive() and not reached(stage, folder, before):
                time.sleep(0.005)
            process.kill()
            process.join()
            longest = max(longest, seconds := time.monotonic() - start)
            for version in set(versions(folder).values()) - set(known):
                Servable(version).session.close()
                known[version] = contents(version)
            if any(contents(version) != files for version, files in known.items()):
                sys.exit("An earlier version changed.")
            print(f"{stage}: exit {process.exitcode} after {seconds:.1f} s; {len(known)} versions, all sound")
        sys.exit(not known)
