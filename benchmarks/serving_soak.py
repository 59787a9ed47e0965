"""Send 5,000 requests from 8 clients across a version switch and a broken version (Linux).

    python benchmarks/serving_soak.py

The data is simulated, and the model is a small default one with random weights. Clients do not retry, and
each reply is compared with the forecast of the version that gave it. Memory is the server's resident set.
"""

import argparse
import itertools
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import tfstvae as tv
from serving import served

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("tests", "tests/serving")]
from simulated import counts
from toys import shake, tiny

CLIENTS, HORIZON, SAMPLES = 8, 2, 50


def resident_mib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") // 2**20


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000)
    total = parser.parse_args().requests
    data, wanted, outcomes, memory, tickets = counts(), {}, [], {}, itertools.count(1)
    model, tenth = tiny(data), total // 10
    with tempfile.TemporaryDirectory() as scratch:
        staged, folder = Path(scratch, "staged"), Path(scratch, "city")
        for version in (1, 2):
            tv.export(shake(model, version), staged, horizon=HORIZON, samples=SAMPLES)
            wanted[version] = [model.forecast(data, HORIZON, SAMPLES, seed).mean() for seed in range(CLIENTS)]
        shutil.copytree(staged / "1", staged / "3", ignore=shutil.ignore_patterns("variables"))
        folder.mkdir()
        (staged / "1").rename(folder / "1")
        arrivals = {2 * tenth: "2", 6 * tenth: "3"}

        def ask(seed: int) -> None:
            with tv.Client(address, "city", retries=0) as client:
                while (ticket := next(tickets)) <= total:
                    if ticket in arrivals:
                        (staged / arrivals[ticket]).rename(folder / arrivals[ticket])
                    try:
                        found = client.summary(data, seed=seed)
                        version = found.attrs["version"]
                        np.testing.assert_allclose(found["mean"], wanted[version][seed], rtol=1e-5)
                        outcomes.append(f"version {version}")
                    except (OSError, ValueError, AssertionError) as error:
                        outcomes.append(f"failed: {error}")
                    if ticket % tenth == 0:
                        memory[ticket] = resident_mib(pid), outcomes[-1]
                    if ticket > 2 * tenth and outcomes[-1] == "version 1":
                        time.sleep(0.1)  # Or a quick machine would be done before the new version loads.

        with served(folder) as (address, pid), ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(ask, range(CLIENTS)))
    for ticket, (size, outcome) in sorted(memory.items()):
        print(f"Request {ticket}: {size} MiB, {outcome}")
    print(dict(Counter(outcomes)))
    sys.exit(set(outcomes) != {"version 1", "version 2"})
