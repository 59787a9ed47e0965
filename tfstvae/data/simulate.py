"""A simulated city's mobile traffic, for demonstrations and tests."""

import numpy as np
import pandas as pd
import xarray as xr

LAST_STAMP = "2025-06-13 17:00"  # A Friday, so that a busy evening follows.
TONIGHT = 6  # 18:00 to 23:00.
CENTRE = (45.46, 9.19)
# Each district's kind of area, and its place in km east and north of the centre.
DISTRICTS = {
    "Old Town": ("nightlife", 0.0, 0.0),
    "Riverside": ("homes", -3.0, -1.5),
    "Business Park": ("offices", 3.0, 1.0),
    "Hillcrest": ("homes", -2.0, 2.8),
    "Harbour": ("nightlife", 1.5, -3.0),
    "University": ("offices", 1.0, 3.6),
}
# Each kind's daily peaks as (hour, width in hours, height), and their weight from Monday to Sunday.
CYCLES: dict[str, tuple[list[tuple[float, float, float]], list[float]]] = {
    "homes": ([(8, 1.5, 0.35), (14, 4.0, 0.3), (21, 2.3, 0.9)], [1, 1, 1, 1, 0.95, 1.1, 1.2]),
    "offices": ([(10.5, 2.0, 0.8), (15, 2.5, 0.85), (20, 2.0, 0.2)], [1, 1.05, 1.05, 1, 0.9, 0.35, 0.3]),
    "nightlife": ([(13, 2.5, 0.5), (21, 2.6, 0.85)], [0.75, 0.8, 0.85, 1, 1.3, 1.4, 0.9]),
}


def _cycle(kind: str, times: pd.DatetimeIndex) -> np.ndarray:
    peaks, week = CYCLES[kind]
    hours = times.hour.to_numpy()
    day = sum(
        height * np.exp(-0.5 * (((hours - at + 12) % 24 - 12) / width) ** 2) for at, width, height in peaks
    )
    weekday = (times - pd.Timedelta(hours=5)).day_of_week  # The small hours belong to the evening before.
    return 0.12 + day * np.take(week, weekday)


def _drift(rng: np.random.Generator, shape: tuple[int, int], memory: float, scale: float) -> np.ndarray:
    """Stationary AR(1) series with standard deviation `scale`."""
    series = rng.normal(size=shape)
    for row in range(1, len(series)):
        series[row] = memory * series[row - 1] + np.sqrt(1 - memory**2) * series[row]
    return scale * series


def _events(rng: np.random.Generator, steps: int, places: np.ndarray) -> np.ndarray:
    """Crowds that gather at a site for a few hours, about twice a week, and spill over to its neighbours."""
    lift = np.zeros((steps, len(places)))
    for peak in rng.integers(steps, size=steps // 84):
        distance = np.linalg.norm(places - rng.choice(places), axis=1)
        pulse = np.exp(-0.5 * ((np.arange(steps) - peak) / 1.5) ** 2)
        lift += rng.uniform(0.4, 1.0) * np.outer(pulse, np.exp(-0.5 * (distance / 0.7) ** 2))
    return lift


def simulate_city(*, sites: int = 36, days: int = 42, seed: int = 0) -> xr.DataArray:
    """Simulated hourly mobile traffic in GB: `24 * days` rows that end at 17:00 on a Friday.

    Homes, offices and nightlife have their own daily and weekly cycles. Shocks are shared by the city and
    by each district, crowds gather now and then, and sites go silent for some hours. Each site has a
    `latitude`, `longitude`, `district` and `capacity`. A district's summed capacity lies a little above
    its expected peak on the last day, so that one that peaks in the evening may or may not exceed it.
    """
    for name, value in (("sites", sites), ("days", days)):
        if not isinstance(value, int | np.integer) or value < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, got {value!r}.")
    rng = np.random.default_rng(seed)
    steps = 24 * days
    past = pd.date_range(end=LAST_STAMP, periods=steps, freq="h", name="time")
    times = pd.date_range(past[0], periods=steps + TONIGHT, freq="h")

    names = list(DISTRICTS)[: max(1, sites // 3)]
    district = np.arange(sites) * len(names) // sites
    kinds, east, north = zip(*(DISTRICTS[names[index]] for index in district), strict=True)
    places = np.column_stack([east, north]) + rng.normal(scale=0.7, size=(sites, 2))
    cycles = {kind: _cycle(kind, times) for kind in CYCLES}
    own = rng.uniform(0.75, 1.0, sites)  # No area is purely of one kind.
    mixed = own * np.column_stack([cycles[kind] for kind in kinds]) + (1 - own) * cycles["homes"][:, None]
    usual = rng.lognormal(np.log(60), 0.35, sites) * mixed

    shocks = (
        _drift(rng, (steps, 1), 0.8, 0.07)
        + _drift(rng, (steps, len(names)), 0.8, 0.08)[:, district]
        + _drift(rng, (steps, sites), 0.5, 0.07)
    )
    traffic = usual[:steps] * np.exp(shocks) * (1 + _events(rng, steps, places))
    for _ in range(max(1, sites * days // 120)):
        last = rng.integers(max(1, steps - 24))  # The last day is whole.
        traffic[max(0, last - rng.integers(2, 12)) : last + 1, rng.integers(sites)] = np.nan

    capacity = np.empty(sites)
    for index in range(len(names)):
        day = usual[-24:, district == index]
        capacity[district == index] = rng.uniform(1.05, 1.12) * day[day.sum(1).argmax()]

    return xr.DataArray(
        traffic.round(2)[..., None],
        dims=("time", "site", "variable"),
        coords={
            "time": past,
            "site": [f"BS{number:03d}" for number in range(1, sites + 1)],
            "variable": ["traffic"],
            "latitude": ("site", (CENTRE[0] + places[:, 1] / 111.2).round(5)),
            "longitude": ("site", (CENTRE[1] + places[:, 0] / 78.0).round(5)),
            "district": ("site", np.take(names, district)),
            "capacity": ("site", capacity.round(1)),
        },
        name="traffic",
        attrs={"simulated": 1, "source": "simulated mobile traffic", "units": "GB per hour"},
    )
