"""Rebuild the weights that the outlook starts from: python pretraining/train.py

One outlook learns from the sources below in turn. BikeNYC, Los-loop and Nanjing are not among them, nor is
any row that a benchmark scores. Each source has a model of its own, as shapes differ, and they share layers.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.random import Generator
from simulations import activity, log_uniform, speeds, weather
from tqdm import trange

import tfstvae as tv
from tfstvae.backend import Batch, tf
from tfstvae.data.schema import Schema
from tfstvae.models import pretrained
from tfstvae.models.windows import Table, Windows

SERIES_PER_BATCH, BATCHES_PER_CITY, RATE = 1024, 14, 2.2e-3


class Source(NamedTuple):
    share: float
    step: str
    draw: Callable[[Generator], np.ndarray]
    """(time, site) values of one shape that start on a Monday at midnight."""


def excerpts(data: xr.DataArray, weeks: int, sites: int, thin: bool) -> Callable[[Generator], np.ndarray]:
    """Some weeks of some sites. Thinning keeps each count's units with one chance, as in a quieter city."""
    times, values = data.indexes["time"], data.to_numpy().reshape(len(data), -1)
    rows, values = pd.Timedelta(weeks=weeks) // (times[1] - times[0]), values[:, np.nanmean(values, 0) > 1]
    mondays = np.flatnonzero((times.day_of_week == 0) & (times == times.normalize()))

    def draw(random: Generator) -> np.ndarray:
        start = random.choice(mondays[mondays + rows <= len(values)])
        part = values[start : start + rows, random.permutation(values.shape[1])[:sites]]
        kept = min(1, log_uniform(random, 0.02, 3)) if thin else 1
        return part if kept == 1 else random.binomial(np.nan_to_num(part).astype(int), kept) + 0 * part

    return draw


def sources() -> dict[str, Source]:
    load = tv.datasets.load
    return {
        "TaxiNYC": Source(3, "h", excerpts(load("taxinyc")[:-672], 16, 128, thin=True)),
        "Melbourne 2021": Source(3, "h", excerpts(load("melbourne").sel(time="2021"), 16, 48, thin=True)),
        "Milan": Source(0.7, "10min", excerpts(load("milan")[:-432], 2, 20, thin=False)),
        "hourly counts": Source(2.5, "h", lambda random: activity(random, 112, 24, 48, whole=True)),
        "hourly traffic": Source(3.5, "h", lambda random: activity(random, 24, 24, 128, whole=False)),
        "quarter-hourly counts": Source(1, "15min", lambda random: activity(random, 21, 96, 32, whole=True)),
        "daily counts": Source(0.7, "D", lambda random: activity(random, 500, 1, 32, whole=True)),
        "road speeds": Source(3, "5min", lambda random: speeds(random, 8, 288, 64)),
        "hourly fields": Source(1.3, "h", lambda random: weather(random, 42, 24, 32, signed=False)),
        "signed hourly fields": Source(1.3, "h", lambda random: weather(random, 42, 24, 16, signed=True)),
        "signed daily fields": Source(0.5, "D", lambda random: weather(random, 900, 1, 16, signed=True)),
    }


def model_for(source: Source, random: Generator) -> Any:
    values = source.draw(random)
    times = pd.date_range("2024-01-01", periods=len(values), freq=source.step)
    coords = {"time": times, "site": np.arange(values.shape[1]).astype(str), "variable": ["value"]}
    data = xr.DataArray(values[..., None], coords, ("time", "site", "variable"))
    model, schema = tv.zoo.create(latent=0, pretrained=False, learning_rate=RATE), Schema.of(data)
    model.start(schema, *schema.align(data), schema.covariate_values(None, times), None)
    model.observation.outlook.embedding.assign(0 * model.observation.outlook.embedding)
    return model


def batches(model: Any, source: Source, random: Generator) -> Iterator[Batch]:
    """Endless batches. For each new city the model's scaling and neighbours are set afresh."""
    cutter = model.cutter()._replace(chances=None, overhang=0)
    while True:
        values = source.draw(random).astype("float32")
        table = Table(values, np.zeros((len(values), 1, 0), "float32"), 0)
        model.domain.scaling.adapt(values)
        model.adapt(table)
        size, seed = SERIES_PER_BATCH // values.shape[1], int(random.integers(2**31))
        yield from Windows(table, cutter, size, seed, steps=BATCHES_PER_CITY)


def gradients_of(model: Any, shared: list[Any]) -> Callable[[Batch], Any]:
    """The gradient of the log loss, so that easy and hard cities count alike, at the `shared` weights."""
    own = list(model.observation.outlook.shared_weights().values())

    @tf.function(autograph=False)
    def gradients(batch: Batch) -> Any:
        for weight, value in zip(own, shared, strict=True):
            weight.assign(value)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model.observation.surprises(batch, batch["seed"], True)[1]["outlook"])
        return [gradient / (loss + 0.01) for gradient in tape.gradient(loss, own)]

    return gradients


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=44_000)
    parser.add_argument("--out", type=Path, default=pretrained.WEIGHTS)
    args, random, chosen = parser.parse_args(), np.random.default_rng(0), list(sources().values())
    models = [model_for(source, random) for source in chosen]
    shared, optimizer = models[0].observation.outlook.shared_weights(), models[0].optimizer
    weights = list(shared.values())
    optimizer.build(weights)
    update = tf.function(lambda gradients: optimizer.apply(gradients, weights), autograph=False)
    turns = [
        (gradients_of(m, weights), batches(m, source, random))
        for m, source in zip(models, chosen, strict=True)
    ]
    shares = np.array([source.share for source in chosen])
    for step in trange(args.steps, mininterval=30):
        optimizer.learning_rate = RATE * min(1, (step + 1) / 100, (1 - step / args.steps) / 0.7)
        gradients, stream = turns[random.choice(len(turns), p=shares / shares.sum())]
        update(gradients(next(stream)))
    np.savez(args.out, **{name: weight.numpy() for name, weight in shared.items()})


if __name__ == "__main__":
    main()
