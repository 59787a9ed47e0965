"""Rebuild the weights that the outlook starts from: python pretraining/train.py

One outlook learns from all sources in turn. Each shape of city has its own graph, and they share weights.
"""

import argparse
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from cities import City, cuts_for, draw_city, frames_for, own_weights
from sources import SOURCES, Shape
from tqdm import trange

import tfstvae as tv
from tfstvae.backend import Batch, Tensor, keras, tf
from tfstvae.models import pretrained

RATE, WARMUP, SERIES_PER_BATCH, BATCHES_PER_UPDATE = 2.5e-3, 100, 1024, 2
KEPT_CITIES, SAVED_EVERY = 30, 500
SEED = np.zeros(2, "int32")


def batches(random: np.random.Generator) -> Iterator[tuple[Shape, City, Batch]]:
    """Endless batches. Drawing a city costs as much as learning from it once, so each is used a few times."""
    names, shares = list(SOURCES), np.array([source.share for source in SOURCES.values()])
    stock = {name: deque([draw_city(name, random) for _ in range(4)], KEPT_CITIES) for name in names}
    while True:
        name = random.choice(names, p=shares / shares.sum())
        shape = SOURCES[name].shape
        if random.random() < (0.08 if shape.sites > 100 else 0.25):
            stock[name].append(draw_city(name, random))
        city = stock[name][random.integers(len(stock[name]))]
        yield shape, city, cuts_for(shape).batch(city, SERIES_PER_BATCH // shape.sites, random)


def gradients_for(shape: Shape, shared: list[keras.Variable]) -> Callable[..., list[Tensor]]:
    """A graph of the gradient at the `shared` weights. One that is not finite is left out."""
    frames = frames_for(shape)
    variables = [*own_weights(frames), *frames.outlook.shared_weights().values()]

    @tf.function(autograph=False)
    def gradients(batch: Batch, own: list[Tensor], difficulty: Tensor) -> list[Tensor]:
        weights = [tf.convert_to_tensor(weight) for weight in shared]
        with (
            tf.GradientTape() as tape,
            keras.StatelessScope(list(zip(variables, own + weights, strict=True))),
        ):
            tape.watch(weights)
            loss = tf.reduce_mean(frames.surprises(batch, SEED, True)[1]["outlook"]) / difficulty
        return [tf.where(tf.math.is_finite(part), part, 0.0) for part in tape.gradient(loss, weights)]

    return gradients


def gradients_in_turn(shared: list[keras.Variable], random: np.random.Generator) -> Iterator[list[Tensor]]:
    """Two threads work ahead, at weights that may be one update old: small graphs do not fill two cores."""
    graphs: dict[Shape, Any] = {}
    pending: deque[Future[list[Tensor]]] = deque()
    with ThreadPoolExecutor(2) as threads:
        for shape, city, batch in batches(random):
            inputs = keras.tree.map_structure(tf.constant, (batch, city.own_weights, city.difficulty))
            if shape not in graphs:
                frames_for(shape).surprises(inputs[0], SEED, False)  # This builds the layers.
                graphs[shape] = gradients_for(shape, shared).get_concrete_function(*inputs)
            pending.append(threads.submit(graphs[shape], *inputs))
            if len(pending) > 2:
                yield pending.popleft().result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=15_000)
    parser.add_argument("--out", type=Path, default=pretrained.WEIGHTS)
    parser.add_argument("--start", type=Path, help="weights to go on from; layers that it lacks start anew")
    parser.add_argument("--rate", type=float, default=RATE)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    random = np.random.default_rng(args.seed)
    shape, _, batch = next(batches(random))
    frames_for(shape).surprises(keras.tree.map_structure(tf.constant, batch), SEED, False)
    shared, optimizer = frames_for(shape).outlook.shared_weights(), tv.zoo.create(pretrained=False).optimizer
    weights = list(shared.values())
    if args.start:
        for name, value in np.load(args.start).items():
            shared[name].assign(value.astype("float32"))
    optimizer.build(weights)

    @tf.function(autograph=False)
    def update(*gradients: list[Tensor]) -> None:
        optimizer.apply([sum(parts) / len(parts) for parts in zip(*gradients, strict=True)], weights)

    stream = gradients_in_turn(weights, random)
    for step in trange(args.updates, mininterval=30):
        optimizer.learning_rate = args.rate * min(1, (step + 1) / WARMUP, (1 - step / args.updates) / 0.7)
        update(*islice(stream, BATCHES_PER_UPDATE))
        if (args.updates - 1 - step) % SAVED_EVERY == 0:
            np.savez(args.out, **{name: weight.numpy().astype("float16") for name, weight in shared.items()})


if __name__ == "__main__":
    main()
