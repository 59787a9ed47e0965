"""What is read off sample paths inside the graph. Paths lie along the first axis, and NaN means unknown."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfstvae.backend import Batch, Tensor


def _known(paths: Tensor) -> tuple[Tensor, Tensor]:
    """The paths with 0 for NaN, which a sort or a product can take, and where no path is NaN."""
    missing = tf.math.is_nan(paths)
    return tf.where(missing, 0.0, paths), ~tf.reduce_any(missing, 0)


def _share(events: Tensor) -> Tensor:
    return tf.reduce_mean(tf.cast(events, tf.float32), 0)


def summary(paths: Tensor, levels: Sequence[float]) -> Batch:
    """The mean and quantiles, as `Forecast` defines them."""
    values, known = _known(paths)
    ordered = tf.sort(values, 0)
    position = np.asarray(levels) * (paths.shape[0] - 1)
    below, above = (tf.gather(ordered, side(position).astype("int32")) for side in (np.floor, np.ceil))
    share = (position % 1).astype("float32").reshape(-1, *[1] * len(known.shape))
    return {
        "mean": tf.cast(tf.reduce_mean(tf.cast(paths, tf.float64), 0), tf.float32),
        "quantiles": tf.where(known, below + share * (above - below), math.nan),
    }


def exceedance(paths: Tensor, threshold: Tensor) -> Batch:
    """The chance of lying above `threshold` at each step, and at any of the steps that have a threshold."""
    above, asked = paths > threshold, ~tf.math.is_nan(threshold)
    _, known = _known(paths)
    answerable = tf.reduce_any(asked, 0) & tf.reduce_all(known | ~asked, 0)
    return {
        "probability": tf.where(known & asked, _share(above), math.nan),
        "any_step": tf.where(answerable, _share(tf.reduce_any(above, 1)), math.nan),
    }


def totals(paths: Tensor, groups: Tensor) -> Batch:
    """Sums of (sample, step, *place, variable) paths over (group, *place) masks, as in `Forecast.sum`."""
    values, known = _known(paths)
    counted, variables = tf.reduce_all(known, 0), paths.shape[-1]
    members = tf.cast(tf.reshape(groups, (groups.shape[0], -1)), tf.float32)
    by_place = tf.cast(tf.reshape(counted, (-1, variables)), tf.float32)
    sums = tf.einsum("stpv,gp->stgv", tf.reshape(values, (*paths.shape[:2], -1, variables)), members)
    return {
        "paths": tf.where(members @ by_place > 0, sums, math.nan),
        "counted": counted,
        "left_out": tf.cast(members @ (1 - by_place), tf.int32),
    }


def surprise(paths: Tensor, frame: Tensor) -> Batch:
    """How unusual `frame` is among (sample, ...) forecasts of it.

    The frame joins the paths, and all are scored alike. If the model is right, the frame is then one more
    path, and the rank of its overall score is a p-value, however the sites depend on each other.
    """
    pooled, known = _known(tf.concat([frame[None], paths], 0))
    count = pooled.shape[0]
    values = tf.transpose(tf.reshape(pooled, (count, -1)))
    ordered = tf.sort(values)
    below, through = (tf.searchsorted(ordered, values, side) for side in ("left", "right"))
    scores = tf.math.ndtri(tf.cast(below + through + 1, tf.float32) / (2 * count + 2))

    # Ranks cannot tell just outside from far outside, so the two extremes also count their distance.
    median = ordered[:, count // 2, None]
    runner_up = tf.where(values > median, ordered[:, -2:-1], ordered[:, 1:2])
    scores *= tf.maximum(1.0, tf.math.divide_no_nan(values - median, runner_up - median))

    weights = tf.cast(tf.reshape(known, (-1, 1)), tf.float32)
    overall = tf.sqrt(tf.reduce_sum(weights * tf.square(scores), 0) / tf.reduce_sum(weights))
    return {
        "score": tf.where(known, tf.reshape(scores[:, 0], frame.shape), math.nan),
        "overall": overall[0],
        "p_value": tf.where(tf.reduce_any(known), _share(overall >= overall[0]), math.nan),
    }
