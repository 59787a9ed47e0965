"""Seasons on the local clock, and the seasonal and covariate effects that every classical model removes."""

import numpy as np
import pandas as pd

from tfstvae.data.schema import DAY, Schema

RIDGE = 1e-3


def choose_period(schema: Schema, season: str, rows: int) -> int:
    """The steps in `season`. "auto" is the longest season that the data holds three times."""
    short, count = schema.seasons
    periods = {"none": 1} | (
        {"day": short, "week": short * count} if schema.step_seconds <= DAY else {"year": count}
    )
    if season == "auto":
        return max(period for period in periods.values() if 3 * period <= rows)
    if season not in periods:
        raise ValueError(f"season must be auto, {', '.join(periods)} for this time step, got {season!r}.")
    if rows < 2 * periods[season]:
        raise ValueError(
            f"The history is too short: {rows} rows, and season={season!r} needs {2 * periods[season]}."
        )
    return periods[season]


def slots_of(schema: Schema, times: pd.DatetimeIndex) -> np.ndarray:
    """Each stamp's place in the week, or in the year for steps above a day.

    Modulo a day's steps, this is its place in the day.
    """
    period = int(np.prod(schema.seasons))
    if schema.step_seconds <= DAY:
        seconds = times.day_of_week * DAY + times.hour * 3600 + times.minute * 60 + times.second
        return seconds.to_numpy("int64") * period // (7 * DAY)
    if "M" in schema.step:
        return (times.month.to_numpy("int64") - 1) * period // 12
    return (times.day_of_year.to_numpy("int64") - 1) * period // 366


def slot_sums(values: np.ndarray, slots: np.ndarray, period: int) -> tuple[np.ndarray, np.ndarray]:
    """The sum and the count of the observed values in each slot."""
    rows = [values[slots % period == slot] for slot in range(period)]
    sums = np.stack([np.nansum(part, 0, dtype=float) for part in rows])
    return sums, np.stack([(~np.isnan(part)).sum(0) for part in rows])


def profile_of(values: np.ndarray, slots: np.ndarray, periods: tuple[int, ...]) -> np.ndarray:
    """The mean in each slot of the last period. An empty slot takes the mean of the period before it."""
    profile = np.zeros((1, *values.shape[1:]))
    for period in periods:
        sums, counts = slot_sums(values, slots, period)
        profile = np.where(
            counts > 0, sums / np.maximum(counts, 1), profile[np.arange(period) % len(profile)]
        )
    return profile


def effect_of(covariates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(time, series) from (time, place, covariate) values and (place, series there, covariate) weights."""
    # Not einsum: with no covariates it multiplies its empty sum by stray memory, which may hold NaN.
    return np.matvec(weights, np.nan_to_num(covariates)).reshape(len(covariates), -1)


def regress(values: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """The least-squares weights of `effect_of`, from the rows that each series has."""
    covariates = np.nan_to_num(covariates)
    values = values.reshape(*covariates.shape[:2], -1)
    size = np.sqrt((covariates**2).mean(0))
    unit = covariates / np.where(size > 1e-6, size, np.inf)
    gram = np.einsum("tps,tpc,tpd->pscd", ~np.isnan(values), unit, unit, optimize=True)
    moments = np.einsum("tps,tpc->psc", np.nan_to_num(values), unit)
    ridge = RIDGE * len(values) * np.eye(unit.shape[-1])
    return np.linalg.solve(gram + ridge, moments[..., None])[..., 0] / np.maximum(size, 1e-6)[:, None]
