import itertools
from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from tfstvae.backend import ops
from tfstvae.layers.analogs import FADING, LEVELS, MOST, NEIGHBOUR_SHARE, analog_quantiles
from tfstvae.layers.seasons import RECENT

CONTEXT, MARGIN = 5, 2


def quantiles(courses, recent, reach, neighbours, handicap):
    """`courses` are (series, lag, step) values that run on through the origin without a margin."""
    lagged = np.concatenate([courses[..., :RECENT], courses[..., RECENT - MARGIN :]], -1)
    lagged, recent, handicap = (ops.convert_to_tensor(x[None], "float32") for x in (lagged, recent, handicap))
    seasons = SimpleNamespace(reach=reach, margin=MARGIN, context=CONTEXT)
    return np.array(analog_quantiles(seasons, lagged, recent, neighbours, handicap))[0]


def distance(then, now):
    gap = then[..., -6:] - now[..., -6:]
    return abs(gap[..., 5]) + 0.4 * abs(gap[..., 3:5].mean(-1)) + 0.25 * abs(gap[..., :3].mean(-1))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([0, 2, 18]), st.integers(1, 9))
def test_the_quantiles_are_those_of_a_search_through_every_moment(seed, reach, lags):
    random, neighbours = np.random.default_rng(seed), np.array([[1, 2], [0, 2], [0, 1]])
    courses = random.normal(size=(3, lags, RECENT + CONTEXT + max(reach, MARGIN)))
    recent, handicap = random.normal(size=(3, RECENT)), random.random((3, lags))
    moments = list(itertools.product(range(lags), range(RECENT - reach, RECENT + reach + 1)))
    count, change = min(max(len(moments) // 3, 1), MOST), abs(np.diff(recent)).mean()
    found = quantiles(courses, recent, reach, neighbours, handicap)
    for series in range(3):
        candidates = []
        for lag, end in moments:
            gaps = distance(courses[:, lag, :end], recent)
            gap = gaps[series] + NEIGHBOUR_SHARE * gaps[neighbours[series]].mean()
            gap += change * (handicap[series, lag] + 2.5 * abs(end - RECENT) / max(reach, 1))
            then, *later = courses[series, lag, end - 1 : end + CONTEXT]
            candidates.append(
                (gap, later + (recent[series, -1] - then) * FADING ** np.arange(1, CONTEXT + 1))
            )
        paths = np.sort([path for _, path in sorted(candidates, key=lambda pair: pair[0])[:count]], 0)
        for level, row in zip(LEVELS, found[series], strict=True):
            weights = norm.pdf((np.arange(count) + 0.5) / count, level, 0.08)
            np.testing.assert_allclose(row, np.average(paths, 0, weights), atol=1e-4)


def test_a_queue_that_starts_late_is_expected_to_grow_as_on_earlier_days():
    def speeds(start):
        return np.clip(1 - 0.05 * (np.arange(RECENT + CONTEXT + 18) - start), 0.2, 1)

    courses, today = np.stack([speeds(10)] * 20)[None], speeds(20)
    median = quantiles(courses, today[None, :RECENT], 18, np.zeros((1, 1), int), np.zeros((1, 20)))[0, 2]
    np.testing.assert_allclose(median, today[RECENT : RECENT + CONTEXT], atol=1e-5)
