"""Joint sample paths, and the answers that are read off them."""

from __future__ import annotations  # `inspect` would evaluate names that only type checkers import.

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from tfstvae.data.schema import listed
from tfstvae.files import PathLike
from tfstvae.places import LEFT_OUT, capacities, groups_of, place_dims, selected, threshold_for, totals

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HISTORY_KEPT = 2048


def quantiles_of(samples: np.ndarray, levels: ArrayLike) -> np.ndarray:
    """`np.quantile(samples, levels, axis=0)`, from one sort along contiguous memory."""
    levels = np.asarray(levels, float)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"Quantile levels lie between 0 and 1, got {levels.tolist()}.")
    ordered = np.array(np.moveaxis(samples, 0, -1), np.result_type(samples, np.float32), order="C")
    ordered.sort()
    ordered = np.moveaxis(ordered, -1, 0)
    position = levels * (len(ordered) - 1)
    below, above = ordered[np.floor(position).astype(int)], ordered[np.ceil(position).astype(int)]
    share = (position % 1).astype(ordered.dtype).reshape(levels.shape + (1,) * (ordered.ndim - 1))
    return np.where(np.isnan(ordered[-1]), np.nan, below + share * (above - below))


class Forecast:
    """Sample paths that are joint over all sites and steps.

    Totals and peaks are taken path by path, so their uncertainty is right too::

        tonight = forecast.sum("district").sel(time=slice("2025-03-07 18:00", "2025-03-07 23:00"))
        tonight.max("time").exceedance("capacity")

    A series with no history has NaN paths, and every answer about it is NaN.
    """

    def __init__(self, samples: xr.DataArray, history: xr.DataArray | None = None) -> None:
        if not isinstance(samples, xr.DataArray) or not samples.sizes.get("sample"):
            raise ValueError("A Forecast needs an xarray.DataArray with a 'sample' dimension.")
        self.samples = samples.transpose("sample", ...)
        self.history = None if history is None else history.isel(time=slice(-HISTORY_KEPT, None))

    def __repr__(self) -> str:
        sizes = ", ".join(f"{dim}: {size}" for dim, size in self.samples.sizes.items())
        times = self.samples.indexes.get("time", ())
        return f"<Forecast ({sizes})" + (f" from {times[0]} to {times[-1]}>" if len(times) else ">")

    def mean(self) -> xr.DataArray:
        return self._answer(self.samples.to_numpy().mean(0, dtype=float))

    def median(self) -> xr.DataArray:
        return self.quantile(0.5)

    def quantile(self, levels: float | Sequence[float]) -> xr.DataArray:
        """The quantiles at `levels`. Several levels lie along a first dimension, `quantile`."""
        found = quantiles_of(self.samples.to_numpy(), levels)
        if np.ndim(levels) == 0:
            return self._answer(found)
        shaped = self._answer(found[0]).expand_dims(quantile=np.asarray(levels, float))
        return shaped.copy(data=found)

    def exceedance(self, threshold: Any = "capacity") -> xr.DataArray:
        """The probability of lying above `threshold`.

        That is a number, the name of a coordinate, a mapping, Series or DataArray by label,
        or an array in the order of the sites. A NaN threshold gives a NaN probability.
        """
        paths = self.samples.to_numpy()
        limit = threshold_for(threshold, self._frame()).astype(np.result_type(paths, np.float32))
        unknown = np.isnan(paths).any(0) | np.isnan(limit)
        chance = self._answer(np.where(unknown, np.nan, (paths > limit).mean(0)))
        return chance.drop_attrs(deep=False).rename("probability")

    def sum(self, over: str | Sequence[str] | Mapping[Any, Any] | pd.Series = "site") -> Forecast:
        """Add up path by path: over dimensions, by a coordinate such as `"district"`, or by a mapping.

        `"site"` also means every cell of a grid. A mapping is `{group: sites}` or `{site: group}`.
        A total's `capacity` is that of the sites that it counts. Sites with no forecast are left out of
        both, with a warning, and the coordinate `left_out` says how many.
        """
        if isinstance(over, Mapping | pd.Series):
            return self._totals(over)
        names = [over] if isinstance(over, str) else list(over)
        places = [name for name in names if name not in ("time", "variable")]
        result = self
        if places and (set(places) <= {"site", *place_dims(self.samples)}):
            result = result._totals(places)
        else:
            for name in places:
                result = result._totals(name)
        for dim in (name for name in names if name not in places):
            # A capacity limits one variable at one step: it says nothing of their sum.
            result = result._reduced("sum", dim)
            result.samples = result.samples.drop_vars(capacities(result.samples))
        return result

    def max(self, over: str = "time") -> Forecast:
        """Each path's peak. `max("time").exceedance(c)` is the chance of passing `c` at any step."""
        return self._reduced("max", over)

    def min(self, over: str = "time") -> Forecast:
        return self._reduced("min", over)

    def sel(self, **labels: Any) -> Forecast:
        """Select by label, as xarray does, or by a coordinate such as `district="North"`."""
        static = {name: label for name, label in labels.items() if name not in ("time", "sample")}
        history = None if self.history is None else selected(self.history, static)
        return Forecast(selected(self.samples, labels), history)

    def isel(self, **positions: Any) -> Forecast:
        """Select by position, as xarray does. Time stays a dimension, as it does in `sel`."""
        static = {name: at for name, at in positions.items() if name not in ("time", "sample")}
        history = None if self.history is None else self.history.isel(static)
        if isinstance(positions.get("time"), int | np.integer):
            positions["time"] = [positions["time"]]  # xarray drops the zone of a lone stamp.
        return Forecast(self.samples.isel(positions), history)

    def to_dataframe(
        self, quantiles: Sequence[float] = (0.05, 0.5, 0.95), threshold: Any = None
    ) -> pd.DataFrame:
        """A row for each step and series: its labels, `mean`, `q05`, ..., and with a threshold `p_exceed`."""
        frame = self._frame()
        found = quantiles_of(self.samples.to_numpy(), list(quantiles))
        columns = {"mean": self.mean().to_numpy().astype(found.dtype)}
        columns |= {f"q{100 * level:02g}": values for level, values in zip(quantiles, found, strict=True)}
        if threshold is not None:
            columns["threshold"] = threshold_for(threshold, frame).astype(found.dtype)
            columns["p_exceed"] = self.exceedance(threshold).to_numpy()
        if LEFT_OUT in frame.coords:
            columns[LEFT_OUT] = frame[LEFT_OUT].variable.set_dims(frame.sizes).to_numpy()
        table = pd.DataFrame({name: np.ravel(values) for name, values in columns.items()})
        if frame.dims:
            table.index = pd.MultiIndex.from_product([frame.get_index(dim) for dim in frame.dims])
            table = table.rename_axis(frame.dims).reset_index()
        for name in ("variable", "site", "group", "district"):
            if name in frame.coords and frame[name].ndim == 0:
                table.insert(int("time" in table), name, frame[name].item())
        return table

    def plot(self, path: PathLike | None = None, *, threshold: Any = None, most: int = 6) -> Figure:
        """Fan charts of the `most` busiest series with their recent history, saved where `path` is given.

        Choose others with `sel`. A `capacity` coordinate is drawn unless another `threshold` is given.
        """
        from tfstvae import plots

        if "time" not in self.samples.dims:
            raise ValueError("A fan chart needs time steps, and this forecast has none left: use map().")
        if threshold is None and "capacity" in self.samples.coords:
            threshold = "capacity"
        limits = None
        if threshold is not None:
            name = threshold if isinstance(threshold, str) else "threshold"
            limits = self._answer(threshold_for(threshold, self._frame())).rename(name)
        return plots.finish(plots.fan_charts(self.quantile(plots.FAN), self.history, limits, most), path)

    def map(self, path: PathLike | None = None, *, threshold: Any = None) -> Figure:
        """A map of each site's median peak, or of its chance of passing `threshold` at any step."""
        from tfstvae import plots

        frame, paths = self._frame(), self.samples
        if threshold is not None:
            paths = paths.copy(data=paths.to_numpy() - threshold_for(threshold, frame).astype("float32"))
        peak = Forecast(paths).max("time") if "time" in paths.dims else Forecast(paths)
        several = frame.sizes.get("time", 1) > 1
        if threshold is None:
            values, title = peak.median(), "Median forecast" + " of the peak" * several
        else:
            name = threshold if isinstance(threshold, str | int | float) else "the threshold"
            values, title = peak.exceedance(0), f"Chance of exceeding {name}" + " at any step" * several
        if "time" in frame.dims:
            title += f"\n{plots.span_label(frame.indexes['time'])}"
        figure = plots.maps(values.assign_attrs(frame.attrs), title, chance=threshold is not None)
        return plots.finish(figure, path)

    def _frame(self) -> xr.DataArray:
        return self.samples.isel(sample=0, drop=True)

    def _answer(self, values: np.ndarray) -> xr.DataArray:
        return self._frame().copy(deep=False, data=values)

    def _reduced(self, how: str, dim: str) -> Forecast:
        if dim == "sample" or dim not in self.samples.dims:
            raise ValueError(
                f"The forecast has no {dim!r} to reduce: it has {listed(self.samples.dims[1:])}."
            )
        samples, history = (
            None if array is None else getattr(array, how)(dim, skipna=False, keep_attrs=True)
            for array in (self.samples, None if dim == "time" else self.history)
        )
        return Forecast(samples, history)  # type: ignore[arg-type]

    def _totals(self, by: Any) -> Forecast:
        return Forecast(*totals(self.samples, self.history, groups_of(self.samples, by)))
