"""Analogs: what followed the moments of earlier days that were most like the present one.

A queue does not start at the same minute each day, so a moment may lie up to `Seasons.reach` steps off.
"""

import numpy as np
from keras import ops

from tfstvae.backend import Tensor
from tfstvae.layers.pooling import with_neighbours
from tfstvae.layers.seasons import RECENT, Seasons

MOST = 16
LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
NEIGHBOUR_SHARE, FADING = 0.3, 0.75
_STATE = np.zeros((6, 3), "float32")
"""A matrix from a moment's last six steps to the three weighted means by which moments are compared."""
_STATE[5, 0], _STATE[3:5, 1], _STATE[:3, 2] = 1, 0.4 / 2, 0.25 / 3


def analog_quantiles(
    seasons: Seasons, lagged: Tensor, recent: Tensor, neighbours: Tensor, handicap: Tensor
) -> Tensor:
    """(window, series, level, step): smoothed quantiles, at `LEVELS`, of how the nearest moments went on.

    Args:
        lagged: (window, series, lag, stretch) values.
        recent: the (window, series, `RECENT`) values that end in the present moment.
        neighbours: (series, count) others, whose likeness counts too.
        handicap: what is added to each (window, series, lag) distance, in typical changes of one step.
    """
    _, series, lags, _ = lagged.shape
    shifts, (matched, means) = np.arange(-seasons.reach, seasons.reach + 1), _STATE.shape
    courses = ops.concatenate([lagged[..., :RECENT], lagged[..., RECENT + seasons.margin :]], -1)
    length = courses.shape[-1]
    states = np.zeros((length, means, len(shifts)), "float32")
    for index, end in enumerate(RECENT + shifts):
        states[end - matched : end, :, index] = _STATE

    now = ops.matmul(recent[..., -matched:], np.repeat(_STATE, len(shifts), 1))
    gaps = ops.abs(ops.matmul(courses, states.reshape(length, -1)) - now[:, :, None])
    distances = ops.matmul(gaps, np.tile(np.eye(len(shifts), dtype="float32"), (means, 1)))
    distances = with_neighbours(distances, neighbours, NEIGHBOUR_SHARE)
    change = ops.mean(ops.abs(recent[..., 1:] - recent[..., :-1]), (1, 2))[:, None, None, None] + 1e-4
    distances += change * (handicap[..., None] + np.float32(2.5 * np.abs(shifts) / max(seasons.reach, 1)))

    count = int(np.clip(lags * len(shifts) // 3, 1, MOST))
    _, nearest = ops.top_k(-ops.reshape(distances, (-1, series, lags * len(shifts))), count)
    last = nearest // len(shifts) * length + nearest % len(shifts) + RECENT - seasons.reach - 1
    picks = last[:, :, None] + np.arange(seasons.context + 1, dtype="int32")[:, None]
    paths = ops.take_along_axis(
        ops.reshape(courses, (-1, lags * length)), ops.reshape(picks, (-1, (seasons.context + 1) * count)), 1
    )
    then, later = ops.split(ops.reshape(paths, (-1, series, seasons.context + 1, count)), [1], 2)
    # Each path starts from the present value, and fades into what it was.
    fading = FADING ** np.arange(1, seasons.context + 1, dtype="float32")[:, None]
    later += (recent[..., -1:, None] - then) * fading

    ranks = (np.arange(count)[:, None] + 0.5) / count
    kernel = np.exp(-0.5 * ((ranks - LEVELS) / 0.08) ** 2)
    return ops.swapaxes(ops.matmul(ops.sort(later, -1), np.float32(kernel / kernel.sum(0))), 2, 3)
