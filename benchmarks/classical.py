"""Score and time the classical models on the four tasks: python benchmarks/classical.py [TASK ...]"""

import sys

from tasks import TASKS

import tfstvae as tv

NAMES = [name for name, entry in tv.zoo.MODELS.items() if ".classical." in entry.home]

if __name__ == "__main__":
    for task in sys.argv[1:] or TASKS:
        result = TASKS[task].backtest({name: tv.zoo.create(name) for name in NAMES}, verbose=0)
        table = result[["crps", "mae", "cover90", "total_cover90"]]
        print(task, table.join(result.record.seconds.add_suffix("_s")).round(4).to_string(), sep="\n")
