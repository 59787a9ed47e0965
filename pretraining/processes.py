"""The random processes that the simulated cities are made of."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def shocks_of(random: Generator, shape: tuple[int, int], degrees: float) -> np.ndarray:
    """Student's t with unit variance, picked from a pool: that is several times quicker than drawing each."""
    pool = random.standard_t(degrees, 2**13) * np.sqrt((degrees - 2) / degrees)
    return pool[random.integers(len(pool), size=shape, dtype="uint16")]


def drift(random: Generator, rows: int, count: int, memory: float) -> np.ndarray:
    """Unit-variance AR(1) series that forget in `memory` steps, at times with heavy tails or smoothed."""
    carry, degrees = np.exp(-1 / memory), random.choice([3, 6, 50])
    shocks = shocks_of(random, (rows, count), degrees) * np.sqrt(1 - carry**2)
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
