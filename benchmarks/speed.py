"""Speed beside each peer, in one run, and then the scaling table. Run it on an idle machine.

    python benchmarks/speed.py --torch "python plain_torch.py" --chronos peers/bin/python \\
        --lightgbm "python peers.py {task} lightgbm"

Each peer is optional; without it, only our side is timed.
--torch     prints JSON with `train_windows_per_s` and `sample_paths_per_s` for the thesis's model, and
            takes `--grid Y X` and `--batch N`. On a GPU 32 x 32 is timed too, and `--compile` as well.
--chronos   is a Python that has chronos-forecasting.
--lightgbm  prints JSON with `crps` and `seconds`, for fitting and forecasting the task.
"""

import argparse
import itertools
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from tasks import HORIZON, TASKS

import tfstvae as tv
from tfstvae.backend import CPU_HAS_BFLOAT16, ON_GPU, keras, ops

HERE = Path(__file__).parent
THESIS = {"filters": 45, "depth": 3, "latent": 32, "mixing": 10, "context": 12, "cell": "gru"}
THESIS |= {"likelihood": "normal", "features": False}
BATCH, PATHS = 32, 100
BRIEF_FIT = {"epochs": 2, "steps_per_epoch": 100}
Line = tuple[str, float, float | None, float]
"""The work, our seconds, the peer's and the target ratio."""


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def ask(command: str | None, *more: Any) -> dict[str, float]:
    if command is None:
        return {}
    output = subprocess.run(
        [*shlex.split(command), *map(str, more)], stdout=subprocess.PIPE, check=True
    ).stdout
    return json.loads(output.splitlines()[-1])


def step_flops(model: Any) -> float:
    """The convolutions and heads of one training step: two operations a weight and use, in three passes."""
    recurrence, cells, total = model.recurrence, model.domain.site_map.cells, 0
    draws = {}
    for side, count in (
        (recurrence.posterior, model.posterior_draws + 1),
        (recurrence.prior, model.prior_draws),
    ):
        repeated = [side.first_noise, *side.convolutions[1:]] if side.noisy_maps else [side.mixer]
        draws |= {layer.kernel.path: count for layer in (*repeated, side.head)}
    for weight in model.trainable_weights:
        uses = {4: cells, 2: 1}.get(len(weight.shape), 0) * draws.get(weight.path, 1)
        total += uses * np.prod(weight.shape)
    return 6.0 * total * model.context * BATCH


def product_rate(dtype: str) -> float:
    """Operations a second in a large matrix product."""
    square = keras.random.normal((3072, 3072), dtype=dtype, seed=0)
    times = [seconds(lambda: ops.convert_to_numpy(ops.matmul(square, square)[0])) for _ in range(5)]
    return 2 * 3072**3 / min(times)


def sampling_in_turns(sample: Callable[[], None], torch: str | None, grid: Any) -> tuple[float, float | None]:
    """Median seconds of both sides. They take turns, as a shared machine's speed drifts within a minute."""
    ours, peer = [], []
    for _ in range(5):
        if torch:
            peer.append(PATHS / ask(torch, "--grid", *grid, "--batch", 1)["sample_paths_per_s"])
        ours.append(seconds(sample, 5))
    return statistics.median(ours), statistics.median(peer) if peer else None


def thesis_lines(data: xr.DataArray, torch: str | None, targets: dict[str, float]) -> Iterator[Line]:
    grid = data.shape[1:3]
    peer, steps = ask(torch, "--grid", *grid), 100 if ON_GPU else 6
    precisions = ("auto", "float32") if CPU_HAS_BFLOAT16 else ("auto",)
    for (noise, target), precision in itertools.product(targets.items(), precisions):
        model = tv.zoo.create(**THESIS, noise=noise, precision=precision)

        def fit(steps: int, model: Any = model) -> None:
            model.fit(data, epochs=1, steps_per_epoch=steps, batch_size=BATCH, verbose=0)

        def sample(model: Any = model) -> None:
            model.forecast(data, HORIZON, PATHS)

        first = seconds(lambda: fit(2))
        step, name = seconds(lambda: fit(steps), 3) / steps, f"{grid[0]}x{grid[1]}, {noise} noise"
        dtype = model.training_dtype
        rate, most = step_flops(model) / step, product_rate(dtype)
        print(f"  {name}: first fit of 2 steps {first:.1f} s")
        print(f"  a step: {rate / 1e9:.0f} GFLOP/s, {rate / most:.0%} of a {dtype} product's rate")
        yield f"train step, {name}, {dtype}", step, peer and BATCH / peer["train_windows_per_s"], target
        if ON_GPU and torch:
            compiled = BATCH / ask(torch, "--grid", *grid, "--compile")["train_windows_per_s"]
            print(f"  the peer with --compile: {compiled:.3g} s, {compiled / step:.2f}x")
        if not ON_GPU and precision == "auto":
            print(f"  first forecast {seconds(sample):.1f} s")
            yield f"100 paths, {name}", *sampling_in_turns(sample, torch, grid), 2


def thesis(args: argparse.Namespace) -> Iterator[Line]:
    data = tv.datasets.load("bikenyc")
    yield from thesis_lines(data, args.torch, {"channel": 6} if ON_GPU else {"channel": 2, "vector": 6})
    if ON_GPU:
        tiled = np.tile(data.to_numpy(), (1, 2, 4, 1))
        yield from thesis_lines(
            xr.DataArray(tiled, {"time": data["time"]}, data.dims), args.torch, {"channel": 3}
        )


def precision(args: argparse.Namespace) -> Iterator[Line]:
    """Whether mixed precision costs accuracy: the same short fit both ways, scored in float32."""
    task = TASKS["bikenyc"].validation()
    for dtype in ("float32", "bfloat16"):
        model = tv.zoo.create(**THESIS, precision=dtype)
        model.fit(task.train, epochs=2, steps_per_epoch=150, batch_size=4, verbose=0)
        bound = model.evaluate(task.data[task.start :], windows=32, particles=2)["bound"]
        rmse = task.backtest(model, horizon=1, verbose=0)["rmse"].item()
        print(f"  trained in {model.training_dtype}: held-out bound {bound:.2f}, one-step RMSE {rmse:.4g}")
    yield from ()


def forecast(args: argparse.Namespace) -> Iterator[Line]:
    data, model = TASKS["melbourne"].train, tv.zoo.load("melbourne")
    print(f"  first forecast {seconds(lambda: model.forecast(data, HORIZON, 200)):.1f} s")
    with tempfile.TemporaryDirectory() as folder:
        np.save(history := Path(folder, "history.npy"), data[-672:, :, 0].to_numpy())
        peer = ask(args.chronos, HERE / "chronos_peer.py", history, HORIZON)
    ours = seconds(lambda: model.forecast(data, HORIZON, 200), 21)
    yield "default forecast, Melbourne", ours, peer.get("seconds"), 30


def fit_and_backtest(args: argparse.Namespace) -> Iterator[Line]:
    for name in ("bikenyc", "melbourne"):
        peer = ask(args.lightgbm and args.lightgbm.format(task=name))
        began = time.perf_counter()
        crps = TASKS[name].backtest(tv.zoo.create(), fit_options=BRIEF_FIT, verbose=0)["crps"].item()
        ours = time.perf_counter() - began
        print(f"  {name}: CRPS {crps:.4g}, LightGBM's {peer.get('crps')}")
        reached = crps <= peer.get("crps", np.inf)
        yield (
            f"fit and backtest to LightGBM's CRPS, {name}",
            ours if reached else np.inf,
            peer.get("seconds"),
            2,
        )


def scaling(args: argparse.Namespace) -> Iterator[Line]:
    subprocess.run([sys.executable, HERE / "scaling.py"], check=True)
    yield from ()


def main() -> None:
    parts = {part.__name__: part for part in (thesis, precision, forecast, fit_and_backtest, scaling)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for peer in ("torch", "chronos", "lightgbm"):
        parser.add_argument(f"--{peer}", metavar="COMMAND")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    for part in args.parts:
        for work, ours, peer, target in parts[part](args):
            ratio = f", peer {peer:.3g} s: {peer / ours:.2f}x (target {target}x)" if peer else ""
            print(f"{work}: {ours:.3g} s{ratio}", flush=True)


if __name__ == "__main__":
    main()
