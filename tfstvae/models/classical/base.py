"""What the classical models share: seasonal means, covariates, held-out errors and the saved file."""

import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.data.schema import Covariates, Schema
from tfstvae.files import PathLike, replacing
from tfstvae.models.classical import errors, seasons
from tfstvae.models.classical.recursion import Predictor
from tfstvae.models.forecaster import Forecaster, whole_number
from tfstvae.models.storage import MANIFEST, read_manifest, write_manifest

Arrays = dict[str, np.ndarray]

FEWEST_ROWS = 16
FEWEST_VALUES = 8
FITTED_SEASONS, FITTED_ROWS = 12, 2000
HELD_OUT_SEASONS, HELD_OUT_ROWS = 2, 672
SAMPLED_GAP = 24
SERIES_PER_JOB = 50


@dataclass(kw_only=True, eq=False)
class Classical(Forecaster):
    """A model of how each series departs from its seasonal mean and its covariates' effect.

    A subclass writes `estimate` and `predictor`, on departures in units of each series' spread. `fit`
    estimates twice: without the last rows, to collect the errors that paths are made of, then with them.

    Args:
        season: "day", "week", "year" (for steps above a day), "none" or "auto".
        jobs: Processes that fit the series; -1 is one for each core.
    """

    season: str = "auto"
    jobs: int = -1
    seed: int = 0

    def __post_init__(self) -> None:
        whole_number("seed", self.seed, 0)
        if self.jobs != -1:
            whole_number("jobs", self.jobs)
        self.period = 1
        self.arrays: Arrays = {}

    def estimate(self, departures: np.ndarray) -> Arrays:
        """The parameters for (time, series) departures, which are NaN where unobserved."""
        return {}

    def predictor(self, arrays: Arrays, slots: np.ndarray) -> Predictor:
        raise NotImplementedError

    @property
    def memory(self) -> int:
        """The rows after which `predictor` has forgotten its start."""
        return 100

    @property
    def history_needed(self) -> int:
        # The margin covers a season that a clock change has made longer.
        return max(self.memory, self.period, FEWEST_ROWS) + self.fitted_schema().seasons[0] // 12

    def settings(self) -> dict[str, Any]:
        return asdict(self)

    def fit(self, data: xr.DataArray, *, covariates: Covariates | None = None, verbose: int = 1) -> Self:
        schema = Schema.of(data, covariates)
        times, values = schema.align(data)
        if len(times) < FEWEST_ROWS:
            raise ValueError(f"The history is too short: {len(times)} rows, and fitting needs {FEWEST_ROWS}.")
        # A twin does the work, so that a fit that fails leaves this model as it was.
        twin = type(self)(**self.settings())
        twin.schema, twin.period = schema, seasons.choose_period(schema, self.season, len(times))
        twin._learn(times, values, covariates)
        self.schema, self.period, self.arrays = schema, twin.period, twin.arrays
        self.fitted_span = None  # Nothing is left of an earlier fit.
        self.note_fitted(times)
        return self

    def _learn(self, times: pd.DatetimeIndex, values: np.ndarray, covariates: Covariates | None) -> None:
        schema = self.fitted_schema()
        support = _support(values, schema.shape[-1])
        recent = slice(-max(FITTED_ROWS, FITTED_SEASONS * self.period), None)
        times, values = times[recent], values[recent].astype(float)
        slots, known = seasons.slots_of(schema, times), schema.covariate_values(covariates, times, len(times))
        final = self._parameters(values, slots, known)
        if np.isnan(final["scale"]).all():
            raise ValueError(
                f"No series has {FEWEST_VALUES} observations since {times[0]}: nothing can be fitted."
            )

        split = len(times) - min(len(times) // 4, max(HELD_OUT_ROWS, HELD_OUT_SEASONS * self.period))
        early = self._parameters(values[:split], slots[:split], known[:split])
        run = slice(max(0, split - self.history_needed), None)
        departures = (values[run] - self._usual(early, slots[run], known[run])) / early["scale"]
        predictor = self.predictor(early, slots[run])
        expected, missed = next(predictor), []
        for row in departures[:-1]:
            missed.append(row - expected)
            expected = predictor.send(np.where(np.isnan(row), expected, row))
        held_out = np.array([*missed, departures[-1] - expected])[split - len(times) :] * early["scale"]
        frames, spread = errors.standardise(
            held_out / final["scale"],
            slots[split:],
            schema.seasons[0],
            final["varies"],
            np.random.default_rng(self.seed),
        )
        arrays = final | support | {"frames": frames, "spread": spread}
        self.arrays = {name: np.ascontiguousarray(array, "float32") for name, array in arrays.items()}

    def _parameters(self, values: np.ndarray, slots: np.ndarray, known: np.ndarray) -> Arrays:
        periods = (1, min(self.period, self.fitted_schema().seasons[0]), self.period)

        def unseasonal(array: np.ndarray) -> np.ndarray:
            return array - seasons.profile_of(array, slots, periods)[slots % self.period]

        centre = seasons.profile_of(known, slots, (1,))
        weights = np.zeros((known.shape[1], values.shape[1] // known.shape[1], known.shape[2]))
        if weights.size:
            weights = seasons.regress(unseasonal(values), unseasonal(known))
        profile = seasons.profile_of(values - seasons.effect_of(known - centre, weights), slots, periods)
        spread = pd.DataFrame(values).std().to_numpy()
        enough = (~np.isnan(values)).sum(0) >= FEWEST_VALUES
        arrays = {"centre": centre, "weights": weights, "profile": profile, "varies": spread > 0}
        arrays["scale"] = np.where(enough, np.where(spread > 0, spread, 1), np.nan)
        return arrays | self.estimate((values - self._usual(arrays, slots, known)) / arrays["scale"])

    def _usual(self, arrays: Arrays, slots: np.ndarray, known: np.ndarray) -> np.ndarray:
        return arrays["profile"][slots % self.period] + seasons.effect_of(
            known - arrays["centre"], arrays["weights"]
        )

    def each_series(
        self, estimate: Callable[[np.ndarray], np.ndarray], departures: np.ndarray, size: int
    ) -> np.ndarray:
        """(size, series) parameters, estimated in parallel. A series with nothing to explain gets zeros."""
        import joblib

        active = np.flatnonzero((np.abs(departures) > 1e-6).any(0))
        jobs = min(joblib.effective_n_jobs(self.jobs), max(1, len(active) // SERIES_PER_JOB))
        found = joblib.Parallel(jobs)(joblib.delayed(estimate)(departures[:, series]) for series in active)
        parameters = np.zeros((size, departures.shape[1]))
        parameters[:, active] = np.reshape(found, (len(active), size)).T
        return parameters

    def paths(
        self, history: np.ndarray, times: pd.DatetimeIndex, covariates: np.ndarray, samples: int, seed: int
    ) -> np.ndarray:
        arrays, rows = self.arrays, len(history)
        slots = seasons.slots_of(self.fitted_schema(), times)
        usual = self._usual(arrays, slots, covariates)
        departures = (history - usual[:rows]) / arrays["scale"]
        seen = ~np.isnan(departures)
        # A gap at the end of the history is sampled too, so that it widens the forecast.
        first = rows - min(SAMPLED_GAP, seen[::-1].argmax(0).max())
        shocks = errors.replay(arrays["frames"], arrays["spread"], slots[first:], samples, seed)
        predictor = self.predictor(arrays, slots)
        paths = np.empty((samples, len(times) - rows, history.shape[1]), "float32")
        value: Any = None
        for row in range(len(times)):
            value = predictor.send(value)
            if row >= first:
                value = value + next(shocks)
            if row < rows:
                value = np.where(seen[row], departures[row], value)
            else:
                paths[:, row - rows] = usual[row] + arrays["scale"] * value
        paths[:, :, ~seen.any(0)] = np.nan

        now = _support(history, self.fitted_schema().shape[-1])
        np.rint(paths, out=paths, where=(arrays["whole"] > 0) & now["whole"])
        return paths.clip(
            np.minimum(arrays["low"], now["low"]), np.maximum(arrays["high"], now["high"]), out=paths
        )

    def save(self, path: PathLike) -> None:
        fields = {"schema": self.fitted_schema().to_config(), "span": self.fitted_span, "period": self.period}
        with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            write_manifest(archive, self, settings=self.settings(), **fields)
            for name, array in self.arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, array, allow_pickle=False)

    @classmethod
    def restore(cls, path: PathLike) -> Self:
        manifest = read_manifest(path)
        model = cls(**manifest["settings"])
        model.schema, model.period = Schema.from_config(manifest["schema"]), manifest["period"]
        model.fitted_span = tuple(manifest["span"])
        try:
            with np.load(path, allow_pickle=False) as saved:
                model.arrays = {name: saved[name] for name in saved if name != MANIFEST}
        except (zipfile.BadZipFile, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error
        return model


def _support(values: np.ndarray, variables: int) -> Arrays:
    """For each series, whether its variable is non-negative, whole, or only ever 0 and 1."""

    def never(fault: np.ndarray) -> np.ndarray:
        return np.resize(~fault.reshape(-1, variables).any(0), values.shape[1])

    whole = never(np.floor(values) < values)
    return {
        "whole": whole,
        "low": np.where(never(values < 0), 0, -np.inf),
        "high": np.where(whole & never(values > 1), 1, np.inf),
    }


def interpolated(series: np.ndarray) -> np.ndarray:
    """One series with its gaps bridged by straight lines."""
    seen = np.flatnonzero(~np.isnan(series))
    return np.interp(np.arange(len(series)), seen, series[seen])


def fraction(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, got {value!r}.")
