"""Wall seconds of each command on simulated files: python benchmarks/commands.py [SITES ...]"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import tfstvae as tv

COMMANDS = {
    "import pandas": "-c __import__('pandas')",
    "--help": "-m tfstvae --help",
    "inspect": "-m tfstvae inspect city.csv",
    "fit, one epoch": "-m tfstvae fit city.csv --epochs 1 --out city.keras",
    "forecast": "-m tfstvae forecast city.keras city.csv --out forecast.csv",
    "export": "-m tfstvae export city.keras --out models/city",
    "backtest var": "-m tfstvae backtest city.csv --models var --test 3D --out backtest",
}


def measure(sites: int) -> dict[str, float]:
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        tv.simulate_city(sites=sites, days=60).isel(variable=0).to_pandas().to_csv(Path(folder, "city.csv"))
        for name, command in COMMANDS.items():
            began = time.perf_counter()
            subprocess.run([sys.executable, *command.split()], cwd=folder, check=True, capture_output=True)
            seconds[name] = time.perf_counter() - began
    return seconds


if __name__ == "__main__":
    print(pd.DataFrame({sites: measure(int(sites)) for sites in sys.argv[1:] or (20, 1000)}).round(2))
