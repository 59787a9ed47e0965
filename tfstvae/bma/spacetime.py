"""Bayesian model averaging with a space-time discrepancy for each member."""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from tfstvae.bma.average import Average, Corrected
from tfstvae.bma.design import Design
from tfstvae.bma.em import Errors
from tfstvae.bma.knots import Layout, positions, spread_out
from tfstvae.bma.process import Process
from tfstvae.bma.rows import Rows
from tfstvae.models.forecaster import whole_number

MOST_KNOTS = 3000
LEAST_TIMES = 5


def _shared_by_time(errors: np.ndarray, time_of: np.ndarray) -> float:
    """The mean correlation between two errors at one time."""
    counts, sums, squares = (np.bincount(time_of, errors**power) for power in range(3))
    possible = np.mean(errors**2) * (counts * (counts - 1)).sum()
    return float(np.clip((sums**2 - squares).sum() / possible, 0, 1)) if possible else 0.0


class SpaceTimeBMA(Average):
    """A normal mixture around members that are corrected by a line and a kernel process each.

    Member `k` says `y = a + b f_k + delta(s, t) + u(s) + e`, where `delta ~ N(0, K K')` and
    `K[i, j] = sqrt(kappa) exp(-|s_i - u_j|**2 / phi_s**2) exp(-(t_i - v_j)**2 / phi_t**2)`.
    The knots `(u, v)` pair `space_knots` sites, spread evenly, with times a fixed step apart: `time_knots`
    of them span the fitted rows, and the same step goes on into the past and future. `u(s)` is a lasting
    offset of each site, finer than any knot; `site_offsets=False` leaves it out. Ranges and variances
    maximise the restricted likelihood. Weights and spread come from leave-one-out errors, by EM.

    A smooth kernel takes passing weather for a trend and carries it into the future. So `delta` drifts in
    time only if that forecasts the later fitted times better than `phi_t = inf` does; `drift=True` or
    `False` decides it instead. The same test chooses how a lasting `delta` is fitted: with `b`, or after it
    with less weight on noisy times and, perhaps, on old ones.

    >>> years = np.arange(1950, 2000)
    >>> member = np.random.default_rng(0).normal(size=(50, 1))
    >>> model = SpaceTimeBMA().fit(member, member[:, 0] + np.sin(years / 5), times=years)
    >>> model.predict([[0.0], [0.1]], times=[2000, 2001]).sample(100).shape
    (100, 2)
    """

    def __init__(
        self,
        *,
        space_knots: int = 30,
        time_knots: int = 8,
        drift: bool | None = None,
        site_offsets: bool = True,
        spread: str = "common",
    ) -> None:
        super().__init__(spread=spread)
        self.space_knots = whole_number("space_knots", space_knots)
        self.time_knots = whole_number("time_knots", time_knots, 2)
        self.drift = None if drift is None else bool(drift)
        self.site_offsets = bool(site_offsets)
        if self.space_knots * self.time_knots > MOST_KNOTS or max(space_knots, time_knots) > MOST_KNOTS // 10:
            raise ValueError(
                f"{space_knots} by {time_knots} knots are over the limit of {MOST_KNOTS // 10} of either "
                f"kind and {MOST_KNOTS:,} in all."
            )

    def settings(self) -> dict[str, Any]:
        own = {"space_knots": self.space_knots, "time_knots": self.time_knots}
        return super().settings() | own | {"drift": self.drift, "site_offsets": self.site_offsets}

    def _coordinates(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's point in space, and its time as a number: days, for dates."""
        times = rows.times
        if times is None:
            raise ValueError("Space-time BMA needs the time of each row: pass times.")
        clock = "numbers"
        if isinstance(times, pd.DatetimeIndex):
            clock = "dates without a zone" if times.tz is None else "dates with a zone"
            times = (times - pd.Timestamp(0, tz=times.tz)) / pd.Timedelta(days=1)
        if clock != self._labels.setdefault("times", clock):
            raise ValueError(f"The times are {clock}, but the fitted ones were {self._labels['times']}.")
        points = positions(rows.places) if self._labels["places"] else np.zeros((len(rows), 1))
        return points, times.to_numpy(float)

    def _learn(self, rows: Rows) -> Errors:
        self._labels["places"] = [] if rows.places is None else rows.places.columns.tolist()
        points, times = self._coordinates(rows)
        layout = Layout.of(points, times - times.min())
        if len(layout.times) < LEAST_TIMES:
            raise ValueError(
                f"Too few times: space-time BMA needs {LEAST_TIMES}, and the observed rows have "
                f"{len(layout.times)}."
            )
        design = self._design(layout, rows)
        errors, variances = np.full((2, *rows.values.shape), np.nan)
        shape, lines = None, []
        for k, column in enumerate(rows.values.T):
            present = ~np.isnan(column)
            own = layout[present]
            scaled = design.scaled(own, column[present], rows.observations[present])
            shape = design.best_shape(own, scaled, shape)
            process = design.process(own, scaled, shape)
            mean, variance = design.moments(process, own, scaled.member)
            unexplained = np.maximum(1 - scaled.weights * variance / process.noise, 1e-3)  # 1 - leverage
            unit = scaled.line[-1]
            errors[present, k] = unit * (scaled.target - mean) / unexplained
            variances[present, k] = unit**2 * variance / unexplained
            lines.append(scaled.line)
            self._arrays |= {f"{k}.{name}": np.asarray(value) for name, value in vars(process).items()}
        self._arrays |= {
            "sites": layout.sites,
            "clock": np.array([times.min(), design.spacing]),
            "half_life": np.full(len(lines), design.half_life),
            "lines": np.array(lines),
            "shared": np.array(_shared_by_time(np.nanmean(errors, 1), layout.time_of)),
        }
        return Errors(errors, variances, design.recency(layout))

    def _design(self, layout: Layout, rows: Rows) -> Design:
        """The form of discrepancy under which the members' mean best forecasts the latest rows."""
        knots = spread_out(layout.sites, self.space_knots)
        drifting = Design.of(layout, knots, min(self.time_knots, len(layout.times)), self.site_offsets)
        if self.drift:
            return drifting
        # Members are centred first, or the mean would jump whenever one is missing.
        biases = np.nanmean(rows.values - rows.observations[:, None], 0)
        consensus = np.nanmean(rows.values - biases, 1)
        designs = Design.of(layout, knots, 1, self.site_offsets).with_variants(layout.times[-1])
        losses = np.array(
            [design.forecast_losses(layout, consensus, rows.observations) for design in designs]
        )
        best = losses[:, 0].argmin()
        if self.drift is None:
            # A false trend can be right once by luck, and is then very wrong: it must also win overall.
            gains = losses[best] - drifting.forecast_losses(layout, consensus, rows.observations)
            if gains[0] > 0 and gains.sum() > 0:
                return drifting
        return designs[best]

    def _processes(self) -> list[Process]:
        return [
            Process(**{field.name: self._arrays[f"{k}.{field.name}"] for field in fields(Process)})
            for k in range(len(self._arrays["lines"]))
        ]

    def _correct(self, rows: Rows) -> Corrected:
        points, times = self._coordinates(rows)
        start, spacing = self._arrays["clock"]
        dated = Layout.of(points, times - start)
        layout = dated.in_steps(spacing)
        sites = self._arrays["sites"]
        distance, nearest = KDTree(sites).query(layout.sites)
        # A site is the same one through the rounding of a file's digits, or of 32-bit floats.
        fitted = np.where(distance <= 2e-7 * np.abs(sites).max(), nearest, -1)
        intercept, slope, centre, scale, unit = self._arrays["lines"].T
        members = np.nan_to_num((rows.values - centre) / scale)
        processes, sds = self._processes(), self._arrays["sds"]
        moments = [process.moments(layout, fitted, members[:, k]) for k, process in enumerate(processes)]
        mean, variance = np.stack(moments, -1)

        def joint(k: int, count: int, random: np.random.Generator) -> np.ndarray:
            field = unit[k] * processes[k].draws(layout, fitted, members[:, k], count, random)
            shared = self._arrays["shared"]
            passing = random.normal(0, sds[k] * np.sqrt(shared), (count, len(dated.times)))
            return random.normal(field + passing[:, dated.time_of], sds[k] * np.sqrt(1 - shared))

        return Corrected(intercept + slope * rows.values + unit * mean, unit**2 * variance, joint)

    def _parameters(self) -> dict[str, np.ndarray]:
        processes = self._processes()
        intercept, slope, centre, scale, unit = self._arrays["lines"].T
        shift, tilt = unit * np.transpose([process.coefficients[-2:] for process in processes])
        space_range, time_range = np.transpose([process.shape[:2] for process in processes])
        return {
            "intercept": intercept + shift - tilt * centre / scale,
            "slope": slope + tilt / scale,
            "space_range": space_range if len(self._arrays["sites"]) > 1 else space_range * np.nan,
            "time_range": time_range * self._arrays["clock"][1],
            "kappa": unit**2 * [process.kappa for process in processes],
            "site_sd": unit * np.sqrt([process.site_variances[-1] for process in processes]),
            "half_life": self._arrays["half_life"],
        }
