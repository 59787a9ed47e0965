"""Simulated weather, pollution, prices and solar power, as (time, site)."""

import numpy as np
from numpy.random import Generator
from processes import drift, log_uniform, regions
from scipy.special import expit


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
    kind = random.random()
    if kind < 0.15:  # A share of some capacity: of wind power or, by day alone, of solar power.
        sun = np.maximum(cycle + random.uniform(-0.3, 0.3), 0) if random.random() < 0.5 else 1
        return (
            sun * expit(log_uniform(random, 0.7, 3) * field + random.normal()) * random.lognormal(size=sites)
        )
    if kind < 0.4:
        return np.maximum(field + random.uniform(-0.8, 1.5), 0) ** random.uniform(1, 2)
    return np.exp(log_uniform(random, 0.1, 0.9) * field.clip(-4, 4) + random.normal(0, 0.4, sites))
