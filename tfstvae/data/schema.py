"""What a model was fitted on, and the way between labelled arrays and plain matrices."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

SITE_DIMS = ("site", "variable")
GRID_DIMS = ("y", "x", "variable")
DAY = 86_400
MONTH = 2_629_746  # The Gregorian mean, in seconds.

type Covariates = xr.DataArray | pd.DataFrame | pd.Series


def listed(names: Any, most: int = 5) -> str:
    """The first few of `names`, for a message."""
    names = [repr(str(name)) for name in names]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def times_of(data: xr.DataArray) -> pd.DatetimeIndex:
    """The time stamps of `data`, with their zone."""
    if not isinstance(data, xr.DataArray):
        raise ValueError(f"Expected an xarray.DataArray, got {type(data).__name__}: use tfstvae.read.")
    times = data.indexes.get("time")
    if "time" not in data.dims or not isinstance(times, pd.DatetimeIndex):
        raise ValueError("The data needs a 'time' dimension that holds dates: use tfstvae.read.")
    return times


def step_of(times: pd.DatetimeIndex) -> str:
    """The pandas frequency of `times`: a number of seconds, or calendar days or months."""
    if len(times) < 2:
        raise ValueError(f"The history is too short: {len(times)} rows have no time step.")
    wall = times.tz_localize(None)
    gap = times[1] - times[0]
    days = max(1, round(gap / pd.Timedelta(days=1)))
    months = max(1, round(gap.total_seconds() / MONTH))
    for step, stamps in (
        (f"{months}MS", wall),
        (f"{months}ME", wall),
        (f"{days}D", wall),
        (f"{max(1, round(gap.total_seconds()))}s", times),
    ):
        if (stamps[:-1][:1] + pd.tseries.frequencies.to_offset(step) == stamps[1:2]).all() and (
            stamps.equals(pd.date_range(stamps[0], periods=len(stamps), freq=step))
        ):
            return step
    raise ValueError("The time stamps are not evenly spaced, in whole seconds, and rising: use tfstvae.read.")


def _labels(data: xr.DataArray, dim: str) -> tuple[str, ...]:
    labels = pd.Index(data[dim].to_numpy()).astype(str)
    if labels.has_duplicates:
        raise ValueError(f"The {dim} labels repeat: {listed(labels[labels.duplicated()])}.")
    return tuple(labels)


def _ordered(data: xr.DataArray, dim: str, wanted: tuple[str, ...], what: str) -> xr.DataArray:
    found = _labels(data, dim)
    if found == wanted:
        return data
    if set(found) != set(wanted):
        missing, unknown = sorted(set(wanted) - set(found)), sorted(set(found) - set(wanted))
        faults = [
            f"{fault} {listed(ids)}" for fault, ids in (("missing", missing), ("unknown", unknown)) if ids
        ]
        raise ValueError(f"The {dim} labels of {what} are not the fitted ones: {'; '.join(faults)}.")
    return data.isel({dim: pd.Index(found).get_indexer(wanted)})


def _as_array(covariates: Covariates) -> xr.DataArray:
    if isinstance(covariates, pd.DataFrame | pd.Series):
        covariates = xr.DataArray(pd.DataFrame(covariates), dims=("time", "variable"))
    times_of(covariates)
    return covariates if "variable" in covariates.dims else covariates.expand_dims("variable", -1)


@dataclass(frozen=True)
class Schema:
    """The axes, time step, zone and covariates of a model's data.

    A *series* is one variable at one site or grid cell. Series run in the C order of `dims`.
    """

    dims: tuple[str, ...]
    labels: tuple[tuple[str, ...], ...]
    step: str
    timezone: str | None
    covariates: tuple[str, ...] = ()
    covariates_by_site: bool = False

    @classmethod
    def of(cls, data: xr.DataArray, covariates: Covariates | None = None) -> Self:
        times = times_of(data)
        dims = SITE_DIMS if "site" in data.dims else GRID_DIMS
        if set(data.dims) != {"time", *dims}:
            raise ValueError(
                f"The data has dimensions {data.dims}, not (time, site, variable) or (time, y, x, variable)."
            )
        known = None if covariates is None else _as_array(covariates)
        return cls(
            dims=dims,
            labels=tuple(_labels(data, dim) for dim in dims),
            step=step_of(times),
            timezone=None if times.tz is None else str(times.tz),
            covariates=() if known is None else _labels(known, "variable"),
            covariates_by_site=known is not None and known.ndim > 2,
        )

    def to_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        tuples: dict[str, Any] = {
            "dims": tuple(config["dims"]),
            "labels": tuple(map(tuple, config["labels"])),
            "covariates": tuple(config["covariates"]),
        }
        return cls(**(config | tuples))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels))

    @property
    def series(self) -> int:
        return int(np.prod(self.shape))

    @property
    def covariate_shape(self) -> tuple[int, int]:
        """(sites, covariates) of one row of `covariate_values`; city-wide ones have a single site."""
        return (self.series // self.shape[-1] if self.covariates_by_site else 1, len(self.covariates))

    @property
    def step_seconds(self) -> int:
        """The step's length, or its mean length where it is in calendar units."""
        count = self.step.rstrip("sDMSE")
        return int(count) * {"s": 1, "D": DAY, "MS": MONTH, "ME": MONTH}[self.step.removeprefix(count)]

    @property
    def seasons(self) -> tuple[int, int]:
        """Steps in the short season, and short seasons in the long one: (24, 7) for hourly data."""
        seconds = self.step_seconds
        if seconds < DAY:
            return round(DAY / seconds), 7
        return (1, 7) if seconds == DAY else (1, max(1, round(12 * MONTH / seconds)))

    def stamps(self, start: pd.Timestamp, count: int) -> pd.DatetimeIndex:
        """`count` stamps, a step apart, from `start` on."""
        return pd.date_range(start, periods=count, freq=self.step, name="time")

    def in_zone(self, times: pd.DatetimeIndex, what: str = "the data") -> pd.DatetimeIndex:
        """`times` on the fitted clock."""
        if times.tz is None and self.timezone is not None:
            raise ValueError(f"The stamps of {what} have no zone: read with timezone={self.timezone!r}.")
        if times.tz is not None and self.timezone is None:
            raise ValueError(
                f"The stamps of {what} have a zone, but the model's have none: read without one."
            )
        return times if times.tz is None else times.tz_convert(self.timezone)

    def _with_fitted_name(self, data: xr.DataArray) -> xr.DataArray:
        """A wide file has no name for its one variable, so "value" stands for any."""
        names = {name.casefold() for name in (*self.labels[-1], *_labels(data, "variable"))}
        if self.shape[-1] == data.sizes["variable"] == 1 and len(names - {"value"}) < 2:
            return data.assign_coords(variable=list(self.labels[-1]))
        return data

    def align(self, data: xr.DataArray) -> tuple[pd.DatetimeIndex, np.ndarray]:
        """Check `data` against the schema. Return its stamps and a float32 (time, series) matrix."""
        times = self.in_zone(times_of(data))
        if set(data.dims) != {"time", *self.dims}:
            raise ValueError(f"The data's dimensions are {data.dims}, not the fitted {('time', *self.dims)}.")
        if len(times) > 1 and not times.equals(self.stamps(times[0], len(times))):
            raise ValueError(f"The data's time step is {step_of(times)}, not the fitted {self.step}.")
        data = self._with_fitted_name(data)
        for dim, labels in zip(self.dims, self.labels, strict=True):
            data = _ordered(data, dim, labels, "the data")
        with np.errstate(over="ignore"):
            values = data.transpose("time", *self.dims).to_numpy().astype("float32", copy=False)
        infinite = np.isinf(values)
        if infinite.any():
            row, *place = np.unravel_index(infinite.argmax(), values.shape)
            where = ", ".join(
                f"{d} {ids[i]!r}" for d, ids, i in zip(self.dims, self.labels, place, strict=True)
            )
            raise ValueError(f"The data is infinite at {times[row]}, {where}. Mark missing values with NaN.")
        return times, values.reshape(len(times), self.series)

    def covariate_values(
        self, covariates: Covariates | None, times: pd.DatetimeIndex, needed_from: int = 0
    ) -> np.ndarray:
        """A float32 (time, *covariate_shape) array at `times`, which has no gap from row `needed_from` on."""
        if covariates is None:
            if self.covariates:
                raise ValueError(
                    f"The model was fitted with covariates ({listed(self.covariates)}): pass them."
                )
            return np.zeros((len(times), *self.covariate_shape), "float32")
        if not self.covariates:
            raise ValueError("The model was fitted without covariates, so it cannot use any.")
        known = _as_array(covariates)
        places = self.dims[:-1] if self.covariates_by_site else ()
        if set(known.dims) != {"time", *places, "variable"}:
            raise ValueError(
                f"The covariates' dimensions are {known.dims}, not {('time', *places, 'variable')}."
            )
        for dim, labels in (*zip(places, self.labels, strict=False), ("variable", self.covariates)):
            known = _ordered(known, dim, labels, "the covariates")
        stamps = self.in_zone(times_of(known), "the covariates")
        if stamps.has_duplicates or stamps.empty:
            raise ValueError("The covariates need one row for each time stamp.")
        rows = stamps.get_indexer(times)
        values = known.transpose("time", *places, "variable").to_numpy()[rows].astype("float32")
        values = values.reshape(len(times), *self.covariate_shape)
        values[rows < 0] = np.nan
        if np.isinf(values).any():
            raise ValueError("The covariates hold an infinite value.")
        gaps = np.isnan(values[needed_from:]).any((1, 2))
        if gaps.any():
            raise ValueError(
                f"The covariates lack a value at {times[needed_from + gaps.argmax()]}: "
                f"they must reach through the horizon, to {times[-1]}."
            )
        return values

    def label(self, paths: np.ndarray, data: xr.DataArray) -> xr.DataArray:
        """Turn (sample, step, series) paths that follow `data` into an array with its labels and order."""
        future = self.stamps(self.in_zone(times_of(data))[-1], paths.shape[1] + 1)[1:]
        array = xr.DataArray(
            paths.reshape(*paths.shape[:2], *self.shape), dims=("sample", "time", *self.dims)
        )
        for dim, labels in zip(self.dims, self.labels, strict=True):
            if (found := _labels(data, dim)) != labels and len(labels) > 1:
                array = array.isel({dim: pd.Index(labels).get_indexer(found)})
        static = {name: coord.variable for name, coord in data.coords.items() if "time" not in coord.dims}
        return array.assign_coords(static | {"time": future}).assign_attrs(data.attrs).rename(data.name)
