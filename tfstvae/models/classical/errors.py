"""Held-out errors, kept as whole frames and replayed to turn a point forecast into joint paths."""

from collections.abc import Iterator

import numpy as np

from tfstvae.models.classical.seasons import slot_sums

FEWEST_ERRORS = 4
SHRINKAGE = 0.5


def standardise(
    errors: np.ndarray, slots: np.ndarray, day: int, fallback: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Split (time, series) errors into frames with no gap and their size at each time of day.

    A gap takes another error of its series. A series with too few gets normal ones of size `fallback`.
    """
    errors = errors.copy()
    few = (~np.isnan(errors)).sum(0) < FEWEST_ERRORS
    errors[:, few] = fallback[few] * rng.standard_normal((len(errors), few.sum()))
    errors -= np.nanmean(errors, 0)
    squares, counts = slot_sums(errors**2, slots, day)
    overall = squares.sum(0) / counts.sum(0)
    # Neighbouring slots are pooled until about two dozen errors stand behind each size.
    reach = min(day // 2, 12 * day // len(errors))
    pools = (np.arange(day)[:, None] + np.arange(-reach, reach + 1)) % day
    squares, counts = (np.stack([sums[pool].sum(0) for pool in pools]) for sums in (squares, counts))
    spread = np.sqrt((squares + SHRINKAGE * overall) / (counts + SHRINKAGE))
    frames = errors / np.maximum(spread, 1e-12)[slots % day]
    for series in np.flatnonzero(np.isnan(frames).any(0)):
        gaps = np.isnan(frames[:, series])
        frames[gaps, series] = rng.choice(frames[~gaps, series], gaps.sum())
    return frames, spread


def replay(
    frames: np.ndarray, spread: np.ndarray, slots: np.ndarray, samples: int, seed: int
) -> Iterator[np.ndarray]:
    """A (sample, series) error for each slot.

    Each path starts at a random frame and runs on through its successors. Fed back through the model,
    such a run gives the errors that it made several steps ahead, with their ties across sites and steps.
    """
    starts = np.resize(np.random.default_rng(seed).permutation(len(frames)), samples)
    for step, slot in enumerate(slots):
        yield frames[(starts + step) % len(frames)] * spread[slot % len(spread)]
