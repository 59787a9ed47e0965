"""Run each model's export in TF-Serving's C++ loader: python benchmarks/serving_runtimes.py [--library FILE]

The data is simulated, and the models are small, with random weights. With `--library`, the default model and
the baseline also run in that libtensorflow.so. The checks are in tests/serving/runtimes.py.
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

import tfstvae as tv

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("tests", "tests/serving")]
from runtimes import c_library, check_restart, compare, cpp_loader
from simulated import counts, grid
from toys import city, tiny

MODELS = ["dsi_var_convlstm", "si_var_convlstm", "si_prior_var_convlstm", "var_convlstm", "convlstm"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library")
    parser.add_argument("--models", nargs="+", default=MODELS)
    args = parser.parse_args()
    # Among that many whole numbers, two runtimes would round a few differently.
    layouts = {"sites": city(), "grid": (grid(400), None), "hindsight": (counts(200, 120) + 0.5, None)}
    with tempfile.TemporaryDirectory() as scratch:
        loader = cpp_loader(Path(scratch))
        for name, (layout, (data, covariates)) in itertools.product(args.models, layouts.items()):
            model = tiny(data, name, covariates)
            export = tv.export(model, Path(scratch, name, layout), horizon=3, samples=120, groups=2)
            runtimes = {"C++ loader": loader}
            if args.library and name in (MODELS[0], MODELS[-1]):
                runtimes[Path(args.library).resolve().name] = c_library(args.library, Path(scratch))
            for label, runtime in runtimes.items():
                gap = compare(runtime, export, model, data, covariates)
                check_restart(runtime, export, data, covariates)
                print(f"{name}, {layout}, {label}: passed, largest gap to forecast {gap:.2g}", flush=True)
