"""Rolling-origin backtests."""

import inspect
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from tqdm import tqdm

from tfstvae.data.schema import Covariates, Schema
from tfstvae.evaluation.plan import Plan, Span
from tfstvae.evaluation.result import Backtest, Example, Record
from tfstvae.evaluation.tally import Tally
from tfstvae.models.forecaster import Forecaster, check_request, whole_number
from tfstvae.places import threshold_for

BUSY = 0.9
EXAMPLES = 3


def backtest(
    models: Mapping[str, Forecaster] | Forecaster,
    data: xr.DataArray,
    *,
    test: Span | None = None,
    horizon: Span = 10,
    stride: Span | None = None,
    samples: int = 200,
    seed: int = 0,
    refit: bool | int = False,
    covariates: Covariates | None = None,
    threshold: Any = None,
    where: Any = None,
    fit_options: Mapping[str, Any] | None = None,
    verbose: int = 1,
) -> Backtest:
    """Forecast the end of `data` from rolling origins, and score every model on the same observations.

    Args:
        models: Names and models. An unfitted one stays so: a twin is fitted on the rows before the test
            span. A fitted one is used as it is, and refused if it has seen the test span.
        test: The end of the data that is forecast, in steps or as a duration such as "28D".
            By default a fifth of the rows, and at most 28 days of sub-daily data.
        stride: The steps between origins. By default the horizon, or a little more, so that the origins
            fall on every time of day.
        refit: Fit afresh, on all earlier rows, after every so many origins. True is after each.
        threshold: The event of the Brier score, as `Forecast.exceedance` takes it. By default `capacity`
            where the data has it, else each series' 90% quantile before the test span.
        where: Which sites are scored, as booleans in any form of `threshold`. Models still see them all.
        fit_options: Keywords such as `epochs`, for those models whose `fit` takes them.

    Returns:
        A DataFrame of scores, with `by_step()`, `by_site()`, `difference(a, b)` and `report(path)`.
        Its `crps` is `scores.quantile_crps` at 19 levels, and `crps_fair` is `scores.crps`.
    """
    models = _named(models)
    schema = Schema.of(data, covariates)
    data = data.transpose("time", *schema.dims)
    times, values = schema.align(data)
    plan = Plan.of(schema, times, test, horizon, stride)
    origins = plan.origins
    check_request(schema.series, plan.horizon, samples, seed)
    refit = int(refit) if isinstance(refit, bool) else whole_number("refit", refit, 0)
    schema.covariate_values(covariates, times[: origins[-1] + plan.horizon], plan.start)
    for name, model in models.items():
        _refuse_leak(name, model, plan)

    tested = data[plan.start :]
    limits, event = _thresholds(threshold, tested, values[: plan.start])
    truth = values[plan.start :]
    if where is not None:
        truth = np.where(threshold_for(where, tested).reshape(truth.shape) > 0, truth, np.nan)
    if np.isnan(truth).all():
        raise ValueError(f"The test span, from {times[plan.start]}, holds no observation to score.")

    tallies = {name: Tally(len(origins), plan.horizon, schema.series, schema.shape[-1]) for name in models}
    seconds = pd.DataFrame(0.0, pd.Index(list(models), name="model"), ["fit", "forecast"])
    record = Record(data, plan, samples, refit, event, tallies, seconds)
    shown = _example_series(truth, len(origins))
    with tqdm(total=len(origins), unit="origin", disable=not verbose, leave=False) as progress:
        streams = {
            name: _forecasts(name, model, record, seed, covariates, fit_options or {}, progress)
            for name, model in models.items()
        }
        for index, origin in enumerate(origins):
            paths = {name: next(stream) for name, stream in streams.items()}
            rows = slice(origin - plan.start, origin - plan.start + plan.horizon)
            lacking = np.any([np.isnan(draws).any(0) for draws in paths.values()], 0)
            record.unforecast += int((lacking & ~np.isnan(truth[rows])).sum())
            for name, draws in paths.items():
                tallies[name].add(index, draws, np.where(lacking, np.nan, truth[rows]), limits[rows])
            for series in shown.get(index, ()):
                kept = {name: draws[:, :, series].copy() for name, draws in paths.items()}
                record.examples.append(Example(int(origin), series, kept))
            progress.set_description("forecasting", refresh=False)
            progress.update()
    result = Backtest.of(record)
    if not result["count"].any():
        raise ValueError("Nothing could be scored: no observation has a forecast from every model.")
    return result


def _named(models: Any) -> dict[str, Forecaster]:
    named = dict(models) if isinstance(models, Mapping) else {type(models).__name__: models}
    if not named or not all(isinstance(model, Forecaster) for model in named.values()):
        raise ValueError('Pass the models by name, as in {"naive": tfstvae.zoo.create("seasonal_naive")}.')
    return named


def _refuse_leak(name: str, model: Forecaster, plan: Plan) -> None:
    if model.schema is None:
        return
    first = model.schema.in_zone(plan.times)[plan.start]
    if model.fitted_span is None:
        raise ValueError(f"{name} does not record what it was fitted on: pass an unfitted model.")
    if (last := pd.Timestamp(model.fitted_span[1])) >= first:
        raise ValueError(
            f"{name} was fitted on data up to {last}, and the test span starts at {first}, so its scores "
            "would flatter it. Pass an unfitted model, or test on later rows."
        )


def _thresholds(threshold: Any, tested: xr.DataArray, earlier: np.ndarray) -> tuple[np.ndarray, str]:
    shape = (len(tested), earlier.shape[1])
    if threshold is None and "capacity" not in tested.coords:
        busy = pd.DataFrame(earlier).quantile(BUSY).to_numpy()
        return np.broadcast_to(busy, shape), f"the series' {BUSY:.0%} quantile before the test span"
    threshold = "capacity" if threshold is None else threshold
    name = str(threshold) if np.isscalar(threshold) else "the given threshold"
    return threshold_for(threshold, tested).reshape(shape), name


def _example_series(truth: np.ndarray, origins: int) -> dict[int, list[int]]:
    """The busiest series at the first origin, a typical one at the last, and one between the two."""
    seen = np.flatnonzero(~np.isnan(truth).all(0))
    ranked = seen[np.argsort(-np.nanmean(truth[:, seen], 0))]
    shown: dict[int, list[int]] = {}
    for share in np.linspace(0, 1, EXAMPLES):
        shown.setdefault(int(share * (origins - 1)), []).append(int(ranked[int(share * (len(ranked) // 2))]))
    return shown


def fit_with(model: Any, data: xr.DataArray, options: Mapping[str, Any], **keywords: Any) -> None:
    """Fit with those `options` that the model knows: a classical model has no `epochs`."""
    parameters = inspect.signature(model.fit).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    model.fit(
        data, **keywords | {key: value for key, value in options.items() if takes_all or key in parameters}
    )


def _forecasts(
    name: str,
    model: Forecaster,
    record: Record,
    seed: int,
    covariates: Covariates | None,
    options: Mapping[str, Any],
    progress: tqdm,
) -> Iterator[np.ndarray]:
    """One model's paths from each origin, with the series in the data's order."""
    data, plan = record.data, record.plan
    seeds = (seed + np.arange(len(plan.origins))) % 2**31
    run = record.refit or len(seeds)
    try:
        for first in range(0, len(seeds), run):
            origins = plan.origins[first : first + run].tolist()
            began = time.perf_counter()
            if first or model.schema is None:
                progress.set_description(f"fitting {name}")
                model = type(model)(**model.settings())
                fit_with(model, data[: origins[0]], options, covariates=covariates, verbose=0)
                record.seconds.loc[name, "fit"] += time.perf_counter() - began
            record.models[name], schema = model, model.fitted_schema()
            numbered = data[:1].copy(data=np.arange(data[0].size).reshape(data[:1].shape))
            order = np.argsort(schema.align(numbered)[1][0])
            known = covariates if schema.covariates else None
            stream = model.paths_from(
                data,
                origins,
                plan.horizon,
                record.samples,
                seeds[first : first + run].tolist(),
                covariates=known,
            )
            for origin in origins:
                began = time.perf_counter()
                paths = next(stream).take(order, -1)
                record.seconds.loc[name, "forecast"] += time.perf_counter() - began
                if np.isinf(paths).any():
                    raise ValueError(f"Its forecast from {plan.times[origin]} is infinite.")
                yield paths
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
