"""Kill a search at ten random moments, resuming it each time: python benchmarks/search_kills.py [--seed 0]

It must end with the trials of a search that was left alone, and a model that loads. The data is simulated.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import tfstvae as tv

KILLS, TRIALS = 10, 30


def events(out: Path) -> int:
    state = out / "search.json"
    return len(json.loads(state.read_text())["journal"]) if state.exists() else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--oracle", default="bayesian")
    args = parser.parse_args()
    chance = random.Random(args.seed)
    with tempfile.TemporaryDirectory() as folder:
        table, calm, killed = (Path(folder, name) for name in ("city.csv", "calm", "killed"))
        tv.simulate_city(sites=4, days=28).isel(variable=0).to_pandas().to_csv(table)
        options = f"--model var historical_average --oracle {args.oracle} --trials {TRIALS} --quiet --out"
        command, kills = [sys.executable, "-m", "tfstvae", "search", table, *options.split()], 0
        # Loading libraries takes most of a short run, so a moment is a random delay after a random start or
        # end of a trial. The last falls in the final fit.
        for event in [*sorted(chance.sample(range(1, 2 * TRIALS), KILLS - 1)), 2 * TRIALS]:
            with subprocess.Popen([*command, killed], stderr=subprocess.DEVNULL) as search:
                before = events(killed)
                while search.poll() is None and events(killed) < min(max(event, before + 1), 2 * TRIALS):
                    time.sleep(0.01)
                time.sleep(chance.uniform(0, 0.3))
                search.kill()
            kills += search.returncode < 0
            print(
                f"Exit {search.returncode} after {events(killed)} of {2 * TRIALS} starts and ends", flush=True
            )
        for out in (killed, calm):
            subprocess.run([*command, out], check=True)
        found, wanted = (pd.read_csv(out / "trials.csv").drop(columns="seconds") for out in (killed, calm))
        same = found.equals(wanted)
        print(f"{kills} kills. {len(found)} of {TRIALS} trials; the same as without kills: {same}")
        print("best.keras loads as", type(tv.load(killed / "best.keras")).__name__)
        sys.exit(kills != KILLS or len(found) != TRIALS or not same)
