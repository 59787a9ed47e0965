"""Weights and spreads of a normal mixture with known means, by expectation-maximisation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

BLOCK_CELLS = 2**15  # Small enough to stay in the processor's cache.
LEAST_LOG_WEIGHT = np.log(1e-9)  # Never 0: a member can come back, and can stand alone in a row.
LEAST_LOG_VARIANCE = np.log(1e-12)  # Of the mean squared error.
TOLERANCE = 1e-9  # Log likelihood a row.
MOST_ROUNDS = 500

Step = Callable[[np.ndarray], tuple[np.ndarray, float]]


class Errors(NamedTuple):
    values: np.ndarray
    """(row, member), and NaN where a member is missing."""
    known: np.ndarray | None = None
    """The part of each one's variance that is known already."""
    importance: np.ndarray | None = None
    """How much each row counts."""


def fit_mixture(errors: Errors, groups: np.ndarray, common_spread: bool) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest `w` and `s` if, with chance `w[k]`, a row's error `k` is `N(0, s[k]**2 + known[k])`.

    The weight of a member that a row lacks is shared out among the rest.
    Members with the same number in `groups` get the same weight and spread.
    """
    values, known, importance = errors
    rows, members = values.shape
    counts = np.ones(rows) if importance is None else importance / importance.mean()
    size = max(1, BLOCK_CELLS // members)
    unit = max(float(np.nanmean(values**2)), 1e-200)
    blocks = []
    for start in range(0, rows, size):
        squares = np.ascontiguousarray(values[start : start + size].T) ** 2 / unit
        extra = 0.0 if known is None else np.ascontiguousarray(known[start : start + size].T) / unit
        present = ~np.isnan(squares)
        gaps = None if present.all() else present
        blocks.append((np.nan_to_num(squares), np.nan_to_num(extra), gaps, counts[start : start + size]))

    def pooled(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups, values)[groups]

    def step(state: np.ndarray) -> tuple[np.ndarray, float]:
        log_weights = log_softmax(np.clip(state[:members], state[:members].max() + LEAST_LOG_WEIGHT, None))
        variances = np.exp(np.clip(state[members:], LEAST_LOG_VARIANCE, -LEAST_LOG_VARIANCE))
        sums = [_expectations(*block, log_weights, variances) for block in blocks]
        won, offered, seen, expected = np.sum([totals for totals, _ in sums], 0)
        weights = pooled(won) / pooled(offered) + 1e-300
        if common_spread:
            variances = variances * seen.sum() / expected.sum()
        else:
            # One made-up row with the common spread keeps a member from collapsing onto a single error.
            common = won @ variances / rows
            variances = (pooled(seen * variances**2) + common) / (pooled(expected * variances) + 1)
        log_weights = np.maximum(np.log(weights / weights.sum()), LEAST_LOG_WEIGHT)
        log_variances = np.log(np.maximum(variances, np.exp(LEAST_LOG_VARIANCE)))
        return np.concatenate([log_weights, log_variances]), sum(fit for _, fit in sums) / rows

    state = _fixed_point(step, np.zeros(2 * members))
    return np.exp(log_softmax(state[:members])), np.sqrt(unit * np.exp(state[members:]))


def _expectations(
    squares: np.ndarray,
    known: np.ndarray | float,
    present: np.ndarray | None,
    counts: np.ndarray,
    log_weights: np.ndarray,
    variances: np.ndarray,
) -> tuple[np.ndarray, float]:
    """The sums that one (member, row) block adds to an update, and its log likelihood."""
    precision = 1 / (variances[:, None] + known)
    scaled = squares * precision
    share = (log_weights[:, None] + 0.5 * np.log(precision)) - 0.5 * scaled
    if present is None:
        offered, log_likelihood = np.full(len(variances), counts.sum()), 0.0
    else:
        share[~present] = -np.inf
        available = np.exp(log_weights) @ present
        offered, log_likelihood = present @ (counts / available), -counts @ np.log(available)
    peak = share.max(0)
    share = np.exp(share - peak)
    total = share.sum(0)
    share *= counts / total
    won = share.sum(1)
    share *= precision
    sums = np.array([won, offered, np.einsum("kn,kn->k", share, scaled), share.sum(1)])
    return sums, log_likelihood + counts @ (peak + np.log(total))


def _fixed_point(step: Step, state: np.ndarray) -> np.ndarray:
    """Iterate `step`, leaping along its path as SQUAREM does: similar members make plain EM crawl."""
    previous, reach = -np.inf, 4.0
    for _ in range(MOST_ROUNDS):
        first, start_fit = step(state)
        second, fit = step(first)
        if abs(start_fit - previous) < TOLERANCE:
            return second
        previous = start_fit
        move, bend = first - state, second - 2 * first + state
        length = np.clip(np.linalg.norm(move) / (np.linalg.norm(bend) + 1e-300), 1, reach)
        leapt, leapt_fit = step(state + 2 * length * move + length**2 * bend)
        if leapt_fit >= fit:
            state, reach = leapt, max(reach, 2 * length)
        else:
            state, reach = second, max(2.0, length / 4)
    return state
