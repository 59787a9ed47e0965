"""A backtest as one HTML page that needs no other file and runs no script."""

from __future__ import annotations  # `inspect` would evaluate names that only type checkers import.

import base64
import io
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib import ticker
from matplotlib.figure import Figure

from tfstvae import __version__, plots
from tfstvae.files import PathLike, replacing
from tfstvae.forecast import Forecast

if TYPE_CHECKING:
    from tfstvae.evaluation.result import Backtest

MOST_DRAWN = 10
WORST_SITES = 10
MARKERS = "osD^vP*X<>"


def _image(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    plt.close(figure)
    return base64.b64encode(buffer.getvalue()).decode()


def _number(value: float) -> str:
    if not np.isfinite(value):
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.4g}"


def _percent(value: float) -> str:
    return f"{value:.1%}" if np.isfinite(value) else "n/a"


@plots.styled
def _curves(table: pd.DataFrame, names: pd.Index, titles: dict[str, str], across: str) -> Figure:
    """A panel for each column in `titles`, with a line for each model."""
    figure, panels = plots.panels(len(titles), 5.4, 3.7)
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        for name, marker in zip(names, MARKERS, strict=False):
            line = table.loc[name, column]
            axes.plot(line, marker=marker, markersize=4, markevery=max(1, len(line) // 19), label=f" {name}")
        axes.set(title=title, xlabel=across)
        axes.grid()
    plots.shared_legend(figure)
    return figure


def _by_step(result: Backtest) -> Figure:
    titles = {"crps": "CRPS (lower is better)", "cover90": "Observations inside the 90% interval"}
    figure = _curves(result.by_step(), result.index, titles, "steps ahead")
    error, cover = figure.axes
    error.set_ylim(bottom=0)
    cover.axhline(0.9, color=plots.INK, linestyle="--", linewidth=1)
    cover.yaxis.set_major_formatter(ticker.PercentFormatter(1, 0))
    cover.set_ylim(min(0.7, cover.get_ylim()[0]), 1.005)
    for axes in figure.axes:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def _calibration(result: Backtest) -> Figure:
    titles = {"series": "Single sites", "total": "The total over all sites"}
    figure = _curves(result.calibration(), result.index, titles, "forecast quantile")
    for axes in figure.axes:
        axes.axline((0, 0), slope=1, color=plots.INK, linestyle="--", linewidth=1)
        axes.set(xlim=(0, 1), ylim=(0, 1), ylabel="observations below it")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(ticker.PercentFormatter(1))
    return figure


@plots.styled
def _fans(result: Backtest) -> Figure:
    record, names = result.record, result.index[:2]
    data, horizon = record.data, record.plan.horizon
    figure, panels = plots.panels(len(names) * len(record.examples), 10.8 / len(names), 2.6, len(names))
    for row, (origin, series, paths) in enumerate(record.examples):
        observed = data.isel(dict(zip(data.dims[1:], np.unravel_index(series, data.shape[1:]), strict=True)))
        pair = panels[row * len(names) : (row + 1) * len(names)]
        for axes, name in zip(pair, names, strict=True):
            draws = (
                observed[origin : origin + horizon].expand_dims(sample=record.samples).copy(data=paths[name])
            )
            recent = observed[max(0, origin - max(24, horizon)) : origin + horizon]
            plots.fan(axes, Forecast(draws).quantile(plots.FAN), recent)
            axes.set_title(f"{name}: {plots.series_label(observed, data.dims[1:])}")
            axes.sharey(pair[0])
    plots.shared_legend(figure)
    return figure


def _error_map(result: Backtest, by_site: pd.DataFrame) -> Figure:
    frame: xr.DataArray = result.record.data.isel(time=0, drop=True)
    errors = frame.copy(data=by_site["crps"].to_numpy().reshape(frame.shape))
    return plots.maps(errors, f"CRPS of {result.index[0]}", label="CRPS")


def write_report(result: Backtest, path: PathLike, title: str) -> None:
    record, best = result.record, result.index[0]
    by_site = result.by_site().loc[best]
    context: dict[str, Any] = {
        "title": title,
        "version": __version__,
        "record": record,
        "plan": record.plan,
        "span": plots.span_label(record.plan.times[record.plan.start :]),
        "best": best,
        "summary": result.summary(),
        "table": result.join(record.seconds).to_dict("index"),
        "gaps": {name: result.difference(name, best) for name in result.index[1:]},
        "most_drawn": MOST_DRAWN,
        "label_names": by_site.index.names,
        "worst": by_site.dropna(subset="crps").nlargest(WORST_SITES, "crps").to_dict("index"),
        "by_step": _image(_by_step(result)),
        "calibration": _image(_calibration(result)),
        "fans": _image(_fans(result)),
        "error_map": _image(_error_map(result, by_site)),
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tfstvae.evaluation", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"number": _number, "percent": _percent}
    page = templates.get_template("report.html").render(context)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
