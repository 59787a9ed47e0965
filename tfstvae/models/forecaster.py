"""What every model of the zoo, neural or classical, has in common."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.data.schema import Covariates, Schema, times_of
from tfstvae.files import PathLike
from tfstvae.forecast import Forecast

MAX_FORECAST_BYTES = 4 * 2**30


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """`value` as an int, or a `ValueError` that names the argument."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    return int(value)


def check_request(series: int, horizon: int, samples: int, seed: int = 0) -> None:
    """Refuse a forecast that makes no sense or cannot fit in memory."""
    size = 4 * series * whole_number("horizon", horizon) * whole_number("samples", samples)
    if whole_number("seed", seed, 0) >= 2**31:
        raise ValueError(f"seed must be below 2**31, got {seed}.")
    if size > MAX_FORECAST_BYTES:
        raise ValueError(
            f"{samples:,} paths of {horizon:,} steps for {series:,} series take {size / 2**30:,.1f} GiB, "
            f"over the limit of {MAX_FORECAST_BYTES // 2**30} GiB. Ask for fewer paths, with several seeds."
        )


def last_rows(values: np.ndarray, count: int) -> np.ndarray:
    """The last `count` rows, with NaN rows in front where there are fewer."""
    lacking = np.full((max(0, count - len(values)), *values.shape[1:]), np.nan, values.dtype)
    return np.concatenate([lacking, values[max(0, len(values) - count) :]])


class Forecaster:
    """A model that turns a history into joint sample paths.

    A subclass writes `fit`, `save`, `history_needed` and `paths`. It works on (time, series)
    matrices; labels, checks and the `Forecast` are handled here.
    """

    schema: Schema | None = None
    fitted_span: tuple[str, str] | None = None
    """The first and last stamps, in ISO form, of all that any `fit` has seen."""

    @property
    def history_needed(self) -> int:
        """The rows that a forecast reads. A shorter history is padded with missing rows."""
        raise NotImplementedError

    @property
    def shortest_history(self) -> int:
        """The fewest rows that a forecast accepts."""
        return 2

    def fit(self, data: xr.DataArray, *, covariates: Covariates | None = None, verbose: int = 1) -> Any:
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """The keywords with which `type(self)` builds an unfitted twin, as plain data."""
        raise NotImplementedError

    def paths(
        self, history: np.ndarray, times: pd.DatetimeIndex, covariates: np.ndarray, samples: int, seed: int
    ) -> np.ndarray:
        """Sample (sample, step, series) paths after a history of `history_needed` rows.

        `times` and `covariates` cover the history and then the horizon.
        """
        raise NotImplementedError

    def fitted_schema(self) -> Schema:
        if self.schema is None:
            raise ValueError("The model is not fitted: call fit(data) first, or load a saved model.")
        return self.schema

    def note_fitted(self, times: pd.DatetimeIndex) -> None:
        """Record that the model has learned from `times`, so that a backtest on them is refused."""
        stamps = [times[0], times[-1], *map(pd.Timestamp, self.fitted_span or ())]
        self.fitted_span = (min(stamps).isoformat(), max(stamps).isoformat())

    def forecast(
        self,
        data: xr.DataArray,
        horizon: int = 10,
        samples: int = 200,
        seed: int = 0,
        *,
        covariates: Covariates | None = None,
    ) -> Forecast:
        """Joint sample paths for the `horizon` steps after the last row of `data`."""
        schema = self.fitted_schema()
        times_of(data)
        recent = data.isel(time=slice(-max(self.history_needed, self.shortest_history), None))
        origins = [recent.sizes["time"]]
        paths = next(self.paths_from(recent, origins, horizon, samples, [seed], covariates=covariates))
        return Forecast(schema.label(paths, recent), history=data)

    def paths_from(
        self,
        data: xr.DataArray,
        origins: Sequence[int],
        horizon: int,
        samples: int,
        seeds: Sequence[int],
        *,
        covariates: Covariates | None = None,
    ) -> Iterator[np.ndarray]:
        """For each origin, the paths of that row and those after it, from the rows before it alone.

        The data is checked and aligned once. Series come in the fitted order.
        """
        schema = self.fitted_schema()
        times, values = schema.align(data)
        for origin, seed in zip(origins, seeds, strict=True):
            check_request(schema.series, horizon, samples, seed)
            if origin < self.shortest_history:
                raise ValueError(
                    f"The history is too short: {origin} rows, and the model needs {self.shortest_history}."
                )
            history, stamps, known = request_arrays(
                schema, times[:origin], values[:origin], covariates, self.history_needed, horizon
            )
            yield self.paths(history, stamps, known, int(samples), int(seed))


def request_arrays(
    schema: Schema,
    times: pd.DatetimeIndex,
    values: np.ndarray,
    covariates: Covariates | None,
    rows: int,
    horizon: int,
) -> tuple[np.ndarray, pd.DatetimeIndex, np.ndarray]:
    """The last `rows` rows of an aligned history, then the stamps and covariates through the horizon."""
    past = pd.date_range(end=times[-1], periods=rows, freq=schema.step)
    stamps = past.append(schema.stamps(times[-1], horizon + 1)[1:])
    return last_rows(values, rows), stamps, schema.covariate_values(covariates, stamps, rows)
