"""Simulated road speeds: free flow, until rush hours or incidents start queues that spread backwards."""

from functools import partial

import numpy as np
from numpy.random import Generator
from processes import bumps, drift, log_uniform, pulses
from scipy.signal import lfilter
from scipy.special import expit


def _pressure(random: Generator, days: int, per_day: int, daytime: np.ndarray, necks: int) -> np.ndarray:
    """(time, neck) demand over capacity at each bottleneck, with the backlog that it has built up."""
    rows, minute, hours = days * per_day, per_day / 1440, np.arange(per_day) * 24 / per_day
    draw, shape = partial(log_uniform, random), (2, necks)
    at = random.choice([8, 17], shape) + random.normal(0, 0.8, shape)
    at = at + draw(0.05, 0.4) * (random.normal(size=(days, 1, *shape)) + random.normal(size=(days, 1, 1, 1)))
    rush = np.exp(-0.5 * ((hours[:, None, None] - at) / random.lognormal(0.5, 0.45, shape)) ** 2)
    rush = (rush * random.uniform(0, random.uniform(1.2, 2.2), shape)).max(2)
    outings = (
        np.exp(-0.5 * ((hours[:, None] - random.normal(15, 2, necks)) / 3) ** 2) * random.random(necks) ** 3
    )
    weekday = np.arange(days)[:, None, None] % 7
    usual = np.where(weekday < 5, rush, rush * random.random(necks) ** 6 + outings * (7 - weekday) ** 0.5)
    busy = np.exp(
        draw(0.06, 0.25) * (drift(random, days, necks, draw(0.3, 3)) + random.normal(size=(days, 1)) / 2)
    )
    pressure = (busy[:, None] * usual).reshape(rows, necks) + daytime * (
        random.uniform(0.1, 0.6, necks)
        + draw(0.06, 0.25) * drift(random, rows, necks, draw(20, 150) * minute)
        + draw(0.02, 0.1) * drift(random, rows, 1, 120 * minute)
    )
    pressure += (0.2 + daytime) * pulses(random, rows, necks, draw(1, 6) * per_day, draw(25, 60) * minute)
    excess = np.cumsum(np.minimum(pressure - 1, 0.3), 0) / (60 * minute)
    backlog = excess - np.minimum.accumulate(np.minimum(excess, 0))
    return pressure + draw(0.05, 1) * np.tanh(backlog)


def _shared(random: Generator, noise: np.ndarray, most: float, late: int) -> np.ndarray:
    """`noise`, partly passed back from each sensor to the one behind it, `late` steps later."""
    shares = most * random.random(noise.shape[1]) ** 0.5
    noise = np.ascontiguousarray(noise.T)
    for site in range(len(noise) - 2, -1, -1):
        ahead = np.roll(noise[site + 1], random.integers(late + 1))
        noise[site] = shares[site] * ahead + np.sqrt(1 - shares[site] ** 2) * noise[site]
    return noise.T


def speeds(random: Generator, days: int, per_day: int, sites: int) -> np.ndarray:
    rows, minute, hours = days * per_day, per_day / 1440, np.arange(per_day) * 24 / per_day
    draw, necks = partial(log_uniform, random), sites // random.integers(3, 6)
    daytime = np.tile(expit(2 * (hours - 6)) * expit(20.5 - hours), days)[:, None]
    pressure, queue = _pressure(random, days, per_day, daytime, necks).T, np.zeros((sites, rows))
    for neck, place in enumerate(random.integers(sites, size=necks)):
        wave, fading = random.uniform(0.5, 5) * minute, draw(0.02, 0.2)
        for behind in range(min(place + 1, random.integers(2, 11))):
            felt = np.roll(pressure[neck], round(behind * wave)) - fading * behind
            queue[place - behind] = np.maximum(queue[place - behind], felt)
    queue = queue.T + draw(0.02, 0.08) * _shared(
        random, drift(random, rows, sites, draw(8, 30) * minute), 0.9, 1
    )
    jam = expit((queue - 1) * random.lognormal(random.uniform(2.2, 3), 0.6, sites))

    habits = np.tile(bumps(random, hours, sites, 3) * random.normal(0, 1.2, sites), (days, 1))
    free = random.normal(65, 3, sites) + habits + random.normal(0, 2, sites) * (daytime - 1)
    free *= 1 - random.uniform(0, 0.12, sites) * queue.clip(0, 1) ** 2
    waves = _shared(random, drift(random, rows, sites, draw(3, 20) * minute), 0.95, 1).clip(-4, 4)
    slow = random.uniform(0.2, 0.75, sites) / np.maximum(queue, 1) ** random.uniform(0.3, 1.3, sites)
    slow *= np.exp(draw(0.07, 0.25) * waves)
    speed = free * (1 - jam * (1 - np.minimum(slow, 1)))

    noise = random.lognormal(random.uniform(-0.2, 0.5), 0.45, sites)
    noise = noise * (1 + random.uniform(0, 2, sites) * (1 - daytime))
    noise += jam * random.uniform(0, 1.5, sites) + draw(4, 16) * jam * (1 - jam)
    jitter = _shared(random, drift(random, rows, sites, draw(1.5, 5) * minute), random.uniform(0.3, 0.95), 0)
    jitter += draw(0.2, 0.7) * _shared(random, drift(random, rows, sites, draw(40, 400) * minute), 0.8, 0)
    speed += noise * (jitter - random.uniform(0.03, 0.2) * (1 - 2 * jam) * np.minimum(jitter**2, 16))
    dips = (
        random.random((rows, sites)) < draw(0.002, 0.03) * random.random(sites) ** 2
    ) * random.exponential(8, (rows, 1))
    speed -= lfilter([1], [1, -random.uniform(0, 0.6)], dips, axis=0) * (1 - jam)
    return np.clip(speed, 1, 70 if random.random() < 0.6 else random.uniform(70, 85))
