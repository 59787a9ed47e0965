"""Simulated people and traffic. Each call draws new laws as well as new noise, and gives (time, site)."""

from functools import partial

import numpy as np
from numpy.random import Generator
from processes import bumps, drift, log_uniform, pulses, regions, shocks_of
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter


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


def _events(random: Generator, days: int, per_day: int, places: np.ndarray) -> np.ndarray:
    """Crowds at a few venues, at each one's usual hours, which may pass again on their way home."""
    hours, venues = np.arange(days * per_day) * 24 / per_day, 4
    course = np.zeros((len(hours), venues))
    for venue in range(venues):
        usual, stay, width = random.uniform(11, 21), random.uniform(2, 4), log_uniform(random, 0.5, 3)
        back = random.uniform(-0.7, 1.3)
        for day in np.flatnonzero(random.random(days) < log_uniform(random, 0.02, 0.4)):
            away = hours - 24 * day - random.normal(usual, 1.5)
            crowd = np.exp(-0.5 * (away / width) ** 2) + max(back, 0) * np.exp(
                -(((away - stay) / width) ** 2)
            )
            course[:, venue] += random.gamma(2, 0.5) * crowd
    return course @ regions(random, places, venues) ** log_uniform(random, 1, 8)


def _kinds(random: Generator, sites: int) -> tuple[np.ndarray, np.ndarray]:
    """The sites' places, and their (kind, site) shares of four kinds of area."""
    places = random.random((sites, 2))
    mix = random.dirichlet(np.full(4, 0.4), sites).T * (0.3 + regions(random, places, 4))
    return places, mix / mix.sum(0)


def _holidays(random: Generator, days: int) -> np.ndarray:
    return pulses(random, days, 1, log_uniform(random, 12, 90), log_uniform(random, 0.3, 7))[:, 0].clip(
        0, 1.5
    )


def _effects(
    random: Generator,
    per_day: int,
    places: np.ndarray,
    mix: np.ndarray,
    holiday: np.ndarray,
    calm: float,
    unrest: np.ndarray | float = 1,
) -> list[np.ndarray]:
    """(time, site) log effects of holidays, weather, events, trends and changes of level.

    `unrest` scales what happens to each site alone.
    """
    days, sites, hour = len(holiday), len(places), max(per_day, 12) / 24
    rows, draw = days * per_day, partial(log_uniform, random)

    def size(low: float, high: float) -> float:
        return calm * draw(low, high)

    def exposure(spread: float) -> np.ndarray:
        return 1 + spread * (random.normal(size=4) @ mix + 0.4 * random.normal(size=sites))

    away = np.interp(np.arange(rows) / per_day - 0.5, np.arange(days), holiday)[:, None]
    seasons = gaussian_filter1d(drift(random, rows, 1, 6 * per_day), draw(0.5, 2) * per_day, axis=0)
    by_hour = drift(random, days, per_day * sites, draw(2, 20)).reshape(rows, sites)
    rain = pulses(random, rows, 1, draw(100, 500) * hour, draw(2, 8) * hour)
    restless = unrest * random.lognormal(0, random.uniform(0, 0.7), sites)
    moved = (np.arange(rows)[:, None] > random.integers(rows * draw(1, 30), size=sites)) * random.normal(
        size=sites
    )
    return [
        -draw(0.05, 0.5) * away * exposure(1.3),
        size(0.01, 0.12) * drift(random, rows, 1, draw(2, 20) * hour) * exposure(0.4),
        draw(0.01, 0.2) * drift(random, rows, 1, draw(2, 30) * per_day) * exposure(0.7),
        draw(0.01, 0.3) * seasons * exposure(0.7),
        -size(0.02, 1.2) * lfilter([0.6], [1, -(0.4 ** (1 / hour))], rain, axis=0) / hour * exposure(0.2),
        size(0.01, 0.1) * drift(random, rows, 12, draw(1, 30) * hour) @ regions(random, places, 12),
        size(0.02, 0.2) * drift(random, rows, sites, draw(0.5, 6) * hour) * restless,
        size(0.02, 0.2) * drift(random, rows, sites, draw(0.3, 20) * per_day) * restless,
        size(0.01, 0.1) * lfilter([0.6], [1, -0.7], by_hour, axis=0) * unrest,
        size(0.1, 0.9) * pulses(random, rows, 12, 600 * hour, 4 * hour) @ regions(random, places, 12) ** 4,
        size(0.2, 1) * pulses(random, rows, sites, draw(300, 3000) * hour, 3 * hour) * restless,
        -size(0.1, 2) * pulses(random, rows, sites, draw(100, 1000) * per_day, 8 * per_day),
        size(0.05, 1.2) * _events(random, days, per_day, places) * (per_day > 1),
        size(0.05, 0.5) * moved * unrest,
        _moods(random, per_day, mix, holiday),
    ]


def disturbance(random: Generator, days: int, per_day: int, sites: int) -> np.ndarray:
    """Factors that make another city of a real one: a few of the simulated effects."""
    effects = _effects(random, per_day, *_kinds(random, sites), _holidays(random, days), random.random())
    kept = [effect for effect in effects if random.random() < 0.4]
    return np.exp(np.clip(sum(kept, np.zeros((1, sites))), -4, 2))


def _echoed(random: Generator, rates: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`counts`, where each odd site shares the surprises of the site before it, now or a step later."""
    surplus, late = (counts - rates)[:, ::2], random.random()
    echo = random.uniform(0.2, 0.9) * ((1 - late) * surplus + late * np.roll(surplus, 1, 0))
    scale = np.sqrt(rates[:, 1::2].mean(0) / rates[:, ::2].mean(0))
    counts[:, 1::2] = np.maximum(np.rint(counts[:, 1::2] + scale * echo), 0)
    return counts


def activity(random: Generator, days: int, per_day: int, sites: int, whole: bool) -> np.ndarray:
    """Daily and weekly cycles under `_effects`, as counts or as amounts."""
    (places, mix), holiday = _kinds(random, sites), _holidays(random, days)
    weekdays = (np.arange(days) + random.integers(7) * (random.random() < 0.1)) % 7  # Not all rest on Sunday.
    usual = _week(random, per_day, mix)[np.where(holiday > 0.5, 6, weekdays)].reshape(-1, sites)
    if random.random() < 0.15:  # Such as power, which never sleeps.
        usual = usual + log_uniform(random, 0.3, 3) * usual.mean(0)
    calm = min(1, log_uniform(random, 0.2, 1.5 + 3 * whole))
    levels = np.exp(random.normal(0, random.uniform(0.3, 1.2), sites) + random.normal(0, 0.7, 4) @ mix)
    # A busy site is a sum of many quiet ones, whose accidents partly cancel.
    unrest = np.minimum((levels / levels.mean()) ** -random.uniform(0, 0.5), 2)
    effects = _effects(random, per_day, places, mix, holiday, calm, unrest)
    rates = usual * levels * np.exp(np.clip(sum(effects), -5, 2.5))
    rates /= rates.mean()
    noise = calm * log_uniform(random, 0.02, 0.3) * random.lognormal(0, random.uniform(0, 0.5), sites)
    noise *= unrest**0.5
    shocks = shocks_of(random, rates.shape, random.choice([5, 12, 50])).clip(-6, 6)
    if not whole:
        return rates * np.exp((noise * (rates + 0.05) ** -random.uniform(0, 0.3) * shocks).clip(-3, 3))
    rates, party = rates * log_uniform(random, 2, 500), random.uniform(0.01, 1)
    counts = random.poisson(rates * np.exp((noise / 2 * shocks).clip(-3, 3)))
    counts += random.poisson(party * counts)
    return _echoed(random, (1 + party) * rates, counts) if random.random() < 0.3 else counts
