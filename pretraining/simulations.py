"""Simulated cities to pretrain on. Each call draws new laws as well as new noise, and gives (time, site)."""

from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from scipy.special import expit


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def drift(random: Generator, rows: int, count: int, memory: float) -> np.ndarray:
    """Unit-variance AR(1) series that forget in `memory` steps, at times with heavy tails or smoothed."""
    carry, degrees = np.exp(-1 / memory), random.choice([3, 6, 50])
    shocks = random.standard_t(degrees, (rows, count)) * np.sqrt((1 - carry**2) * (degrees - 2) / degrees)
    shocks[0] = random.normal(size=count)
    series = lfilter([1], [1, -carry], shocks, axis=0)
    inertia = np.exp(-1 / (memory * log_uniform(random, 0.02, 0.5))) * (random.random() < 0.4)
    return lfilter([1 - inertia], [1, -inertia], series, axis=0)


def regions(random: Generator, places: np.ndarray, count: int) -> np.ndarray:
    """(count, site) bumps around random sites."""
    distances = np.linalg.norm(places - places[random.integers(len(places), size=count), None], axis=-1)
    return np.exp(-0.5 * (distances / log_uniform(random, 0.06, 0.3)) ** 2)


def pulses(random: Generator, rows: int, count: int, every: float, length: float) -> np.ndarray:
    """Episodes of about `length` steps and height 1, `every` so many steps."""
    series = np.zeros((rows, count))
    for _ in range(random.poisson(rows * count / every)):
        start, steps = random.integers(rows), 1 + int(random.exponential(length))
        shape = np.sin(np.pi * (np.arange(steps) + 0.5) / steps) ** random.uniform(0, 2)
        series[start : start + steps, random.integers(count)] += (
            random.gamma(3, 1 / 3) * shape[: rows - start]
        )
    return series


def bumps(random: Generator, hours: np.ndarray, count: int, peaks: int) -> np.ndarray:
    """(hour, count) daily curves with a few peaks each."""
    at, width = random.uniform(7, 23, (peaks, count)), np.exp(random.uniform(-0.4, 1.4, (peaks, count)))
    away = (hours[:, None, None] - at + 12) % 24 - 12
    return (random.gamma(2, 0.5, (peaks, count)) * np.exp(-0.5 * (away / width) ** 2)).sum(1)


def _week(random: Generator, per_day: int, mix: np.ndarray) -> np.ndarray:
    """(weekday, step, site) usual levels, from a few kinds of area and each site's own quirks."""
    hours, (kinds, sites) = np.arange(per_day) * 24 / per_day, mix.shape
    if per_day == 1:
        return np.exp(log_uniform(random, 0.02, 0.4) * random.normal(size=(7, 1, kinds))) @ mix
    awake = np.cos(np.pi * (hours[:, None] - random.uniform(14.5, 17)) / 24) ** 2
    awake = awake ** random.uniform(0.5, 2) + log_uniform(random, 0.01, 0.5)
    peaks, quirks, contrast = log_uniform(random, 0.2, 3), random.uniform(0, 0.6), random.random()
    work, rest = (
        awake * (1 + peaks * (bumps(random, hours, kinds, 3) @ mix + quirks * bumps(random, hours, sites, 2)))
        for _ in range(2)
    )
    rest = rest * np.exp(random.normal(-0.2, 0.4, kinds) @ mix)
    shares = (
        contrast * np.array([0, 0, 0, 0, random.uniform(0, 0.3), random.uniform(0.7, 1), 1])[:, None, None]
    )
    habits = random.uniform(0, 0.12) * np.stack([bumps(random, hours, kinds, 2) @ mix for _ in range(7)])
    return ((1 - shares) * work + shares * rest) * np.exp(habits)


def _moods(random: Generator, per_day: int, mix: np.ndarray, holiday: np.ndarray) -> np.ndarray:
    """(time, site) log effects with a pattern by hour and site, whose strength changes from day to day."""
    days, (kinds, sites), hours = len(holiday), mix.shape, np.arange(per_day) * 24 / per_day
    strengths = [drift(random, days, 1, log_uniform(random, 0.7, 15))[:, 0] for _ in range(3)]
    if random.random() < 0.5:
        strengths[0] = 3 * lfilter([0.4], [1, -0.6], holiday)  # People come back over several days.
    effects = np.zeros((days * per_day, sites))
    for strength in strengths:
        pattern = 0.5 + (bumps(random, hours, kinds, 2) + 0.75) * random.normal(size=kinds) @ mix
        pattern += random.uniform(0, 0.7) * (bumps(random, hours, sites, 2) + 0.5) * random.normal(size=sites)
        course = np.interp(np.arange(len(effects)) / per_day - 0.65, np.arange(days), strength)
        effects += log_uniform(random, 0.01, 0.12) * course[:, None] * np.tile(pattern, (days, 1))
    return effects


def activity(random: Generator, days: int, per_day: int, sites: int, whole: bool) -> np.ndarray:
    """People or traffic: daily and weekly cycles, holidays, weather, events, trends and changes of level."""
    rows, places, hour = days * per_day, random.random((sites, 2)), max(per_day, 12) / 24
    mix = random.dirichlet(np.full(4, 0.4), sites).T * (0.3 + regions(random, places, 4))
    mix /= mix.sum(0)
    holiday = pulses(random, days, 1, log_uniform(random, 12, 90), log_uniform(random, 0.3, 7))[:, 0].clip(
        0, 1.5
    )
    weekdays = (np.arange(days) + random.integers(7) * (random.random() < 0.2)) % 7  # Not all rest on Sunday.
    usual = _week(random, per_day, mix)[np.where(holiday > 0.5, 6, weekdays)].reshape(rows, sites)
    draw = partial(log_uniform, random)
    calm = min(1, draw(0.2, 1.5 + 3 * whole))

    def size(low: float, high: float) -> float:
        return calm * draw(low, high)

    def exposure(spread: float) -> np.ndarray:
        return 1 + spread * (random.normal(size=4) @ mix + 0.4 * random.normal(size=sites))

    away = np.interp(np.arange(rows) / per_day - 0.5, np.arange(days), holiday)[:, None]
    seasons = gaussian_filter1d(drift(random, rows, 1, 6 * per_day), draw(0.5, 2) * per_day, axis=0)
    by_hour = drift(random, days, per_day * sites, draw(2, 20)).reshape(rows, sites)
    effects = [
        -draw(0.05, 0.5) * away * exposure(1.3),
        size(0.01, 0.12) * drift(random, rows, 1, draw(2, 20) * hour) * exposure(0.4),
        draw(0.01, 0.2) * drift(random, rows, 1, draw(2, 30) * per_day) * exposure(0.7),
        draw(0.01, 0.3) * seasons * exposure(0.7),
        -size(0.02, 0.9) * pulses(random, rows, 1, draw(100, 500) * hour, 5 * hour) * exposure(0.2),
        size(0.01, 0.1) * drift(random, rows, 12, draw(1, 30) * hour) @ regions(random, places, 12),
        size(0.02, 0.2) * drift(random, rows, sites, draw(0.5, 6) * hour),
        size(0.02, 0.2) * drift(random, rows, sites, draw(0.3, 20) * per_day),
        size(0.01, 0.1) * lfilter([0.6], [1, -0.7], by_hour, axis=0),
        size(0.1, 0.9) * pulses(random, rows, 12, 600 * hour, 4 * hour) @ regions(random, places, 12) ** 4,
        size(0.2, 1) * pulses(random, rows, sites, draw(300, 3000) * hour, 3 * hour),
        -size(0.1, 2) * pulses(random, rows, sites, draw(100, 1000) * per_day, 8 * per_day),
        _moods(random, per_day, mix, holiday),
    ]
    levels = np.exp(random.normal(0, random.uniform(0.3, 1.2), sites))
    rates, noise = usual * levels * np.exp(np.clip(sum(effects), -5, 2.5)), size(0.02, 0.3)
    rates /= rates.mean()
    if whole:
        party = random.uniform(0.01, 1)
        counts = random.poisson(draw(3, 500) * rates * random.lognormal(0, noise / 2, rates.shape))
        return counts + random.poisson(party * counts)
    return rates * random.lognormal(0, (noise * (rates + 0.05) ** -random.uniform(0, 0.3)), rates.shape)


def speeds(random: Generator, days: int, per_day: int, sites: int) -> np.ndarray:
    """Sensors along a road: free flow, until rush hours or incidents start queues that spread backwards."""
    rows, minute, hours = days * per_day, per_day / 1440, np.arange(per_day) * 24 / per_day
    necks = sites // 3
    at = random.choice([8, 17], (2, necks)) + random.normal(0, 0.8, (2, necks))
    rush = np.exp(-0.5 * ((hours[:, None, None] - at) / random.lognormal(0.5, 0.45, at.shape)) ** 2)
    rush = (rush * random.uniform(0, 2.2, at.shape)).max(1)
    busy = np.where(np.arange(days)[:, None] % 7 < 5, 1, random.random(necks) ** 2) * random.lognormal(
        0, 0.2, (days, necks)
    )
    daytime = np.tile(expit(2 * (hours - 6)) * expit(20.5 - hours), days)[:, None]
    pressure = (busy[:, None] * rush).reshape(rows, necks) + daytime * (
        random.uniform(0.1, 0.6, necks)
        + random.uniform(0.1, 0.35) * drift(random, rows, necks, log_uniform(random, 30, 150) * minute)
        + 0.1 * drift(random, rows, 1, 120 * minute)
    )
    pressure += (0.2 + daytime) * pulses(
        random, rows, necks, log_uniform(random, 1, 5) * per_day, 45 * minute
    )
    queue = np.zeros((rows, sites))
    for neck, place in enumerate(random.integers(sites, size=necks)):
        wave, fading = random.uniform(1, 5) * minute, random.uniform(0.03, 0.2)
        for behind in range(min(place + 1, random.integers(2, 9))):
            felt = np.roll(pressure[:, neck], round(behind * wave)) - fading * behind
            queue[:, place - behind] = np.maximum(queue[:, place - behind], felt)
    queue += 0.06 * drift(random, rows, sites, 15 * minute)
    jam = expit((queue - 1) * random.lognormal(2.7, 0.6, sites))
    free = random.normal(65, 3, sites) * (1 - random.uniform(0, 0.1, sites) * queue.clip(0, 1))
    speed = free * (1 - jam * (1 - random.uniform(0.2, 0.7, sites) / np.maximum(queue, 1) ** 0.5))
    noise = random.lognormal(0.2, 0.4, sites) * (1 + random.uniform(0, 2, sites) * (1 - daytime))
    noise += jam * random.uniform(0, 4, sites) + 16 * jam * (1 - jam)
    jitter = drift(random, rows, sites, 2 * minute) + 0.5 * drift(random, rows, sites, 90 * minute)
    speed += noise * (jitter - 0.12 * (1 - 2 * jam) * np.minimum(jitter**2, 16))
    return np.clip(speed, 1, random.uniform(70, 85))


def weather(random: Generator, days: int, per_day: int, sites: int, signed: bool) -> np.ndarray:
    """Fields that wander and travel, with a weak cycle or none: temperature, wind, pollution, prices."""
    rows, places = days * per_day, random.random((sites, 2))
    delays = (places[:, 0] * log_uniform(random, 0.3, 6)).astype(int)
    field = drift(random, rows + 6, 1, log_uniform(random, 3, 1000)) * log_uniform(random, 0.2, 2)
    field = field + drift(random, rows + 6, 10, log_uniform(random, 3, 300)) @ regions(random, places, 10)
    field = field[np.arange(rows)[:, None] + delays, np.arange(sites)]
    own = log_uniform(random, 0.1, 1.5) * drift(random, rows, sites, log_uniform(random, 1, 1000))
    calm = np.exp(random.uniform(0, 0.5) * drift(random, rows, 1, log_uniform(random, 5, 100)))
    field += own + log_uniform(random, 0.01, 0.7) * calm * random.standard_t(6, (rows, sites))
    period = per_day if per_day > 1 else 365.25
    cycle = np.sin(
        2 * np.pi * (np.arange(rows)[:, None] / period + random.normal(random.random(), 0.04, sites))
    )
    strength = log_uniform(random, 0.05, 2) * (random.random() < 0.7)
    field += strength * cycle * (1 + 0.3 * drift(random, rows, 1, 3 * per_day))
    field = (field - field.mean()) / field.std()
    if signed:
        return field + random.normal(size=sites)
    if random.random() < 0.3:
        return np.maximum(field + random.uniform(-0.8, 1.5), 0) ** random.uniform(1, 2)
    return np.exp(log_uniform(random, 0.1, 0.9) * field.clip(-4, 4) + random.normal(0, 0.4, sites))
