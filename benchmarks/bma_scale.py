"""Space-time BMA of 20 simulated members at 12,132 places in 101 years: 1,225,332 rows.

python benchmarks/bma_scale.py [PLACES]
"""

import resource
import sys
import time

import numpy as np
import pandas as pd

import tfstvae as tv

MEMBERS, YEARS, SPACE_RANGE, TIME_RANGE = 20, np.arange(1900, 2001), 5000.0, 25.0


def simulate(count, random):
    """Each member is the truth less a smooth field of its own; each observation follows one member."""
    points = random.normal(size=(count + 300, 3))
    points *= 6371 / np.linalg.norm(points, axis=1, keepdims=True)
    sites, knots = points[:count], points[count:]
    space = np.exp(-((sites[:, None] - knots) ** 2).sum(-1) / SPACE_RANGE**2)
    years = np.exp(-(((YEARS[:, None] - np.arange(1825, 2076, 10)) / TIME_RANGE) ** 2))
    weights = random.dirichlet(np.full(MEMBERS, 2.0))
    truth = random.normal(0, 5, count * len(YEARS))
    follows = random.choice(MEMBERS, len(truth), p=weights)
    observed, members = random.normal(0, 0.5, len(truth)), {}
    for k in range(MEMBERS):
        own = truth + random.normal(size=len(truth))
        observed += np.where(follows == k, own, 0)
        members[f"model{k}"] = own - (space @ random.normal(0, 0.2, (300, years.shape[1])) @ years.T).ravel()
    north, east = np.arcsin(sites[:, 2] / 6371), np.arctan2(sites[:, 1], sites[:, 0])
    places = pd.DataFrame({"latitude": north, "longitude": east}).map(np.degrees)
    where = {"places": places.iloc[np.repeat(range(count), len(YEARS))].reset_index(drop=True)}
    return pd.DataFrame(members), observed, where | {"times": np.tile(YEARS, count)}, weights


def main():
    members, observed, where, weights = simulate(int((sys.argv[1:] or [12_132])[0]), np.random.default_rng(0))
    cpu, wall = time.process_time(), time.perf_counter()
    model = tv.bma.SpaceTimeBMA().fit(members, observed, **where)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(model.summary().assign(true_weight=weights).round(3).to_string())
    print(f"{members.shape}: {cpu:.0f} CPU s, {wall:.0f} s, peak {peak:.2f} GB with the data")
    print(f"largest error of a weight: {np.abs(model.weights - weights).max():.4f}")


if __name__ == "__main__":
    main()
