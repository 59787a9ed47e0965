"""Fan charts and maps. Importing this module loads matplotlib."""

import math
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import dates, ticker
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tfstvae.files import PathLike, replacing
from tfstvae.places import LEFT_OUT, POSITIONS, place_dims

FAN = (0.05, 0.25, 0.5, 0.75, 0.95)
BLUE, RED, INK = "#1f6fb4", "#c0392b", "#222222"
MOST_NAMED = 24

styled = mpl.rc_context(
    {
        "text.parse_math": False,  # A "$" in a site's id is a dollar sign.
        "figure.constrained_layout.use": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 11,
        "figure.titlesize": 11.5,
        "legend.frameon": False,
        "grid.alpha": 0.3,
    }
)


def finish(figure: Figure, path: PathLike | None) -> Figure:
    """Save and release `figure` where a path is given; otherwise leave it open for `plt.show()`."""
    if path is not None:
        plt.close(figure)
        with replacing(path) as scratch:
            figure.savefig(scratch, dpi=130, format=scratch.suffix[1:] or "png")
    return figure


def panels(count: int, width: float, height: float, columns: int = 2) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = plt.figure(figsize=(width * columns, height * rows + 0.5))
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def span_label(times: pd.DatetimeIndex) -> str:
    first, last = times[0], times[-1]
    end = f" to {last:%H:%M}" if first.date() == last.date() else f" to {last:%a %d %b %Y %H:%M}"
    return (
        f"{first:%a %d %b %Y %H:%M}" + end * (first != last) + ("" if times.tz is None else f" ({times.tz})")
    )


def _provenance(array: xr.DataArray) -> str:
    return " (simulated data)" if array.attrs.get("simulated") else ""


def _quantity(array: xr.DataArray) -> str:
    variable = array.coords.get("variable")
    name = variable.item() if variable is not None and variable.size == 1 else array.name
    return str(name or "value") + (f" ({array.attrs['units']})" if "units" in array.attrs else "")


def series_label(series: xr.DataArray, dims: tuple[Any, ...]) -> str:
    names = dict.fromkeys([*dims, *(name for name in ("site", "district", "group") if name in series.coords)])
    title = ", ".join(f"{name} {series[name].item()}" for name in names if name != "variable") or "Total"
    left_out = int(series.coords.get(LEFT_OUT, 0))
    return title + f" (without {left_out} series that had no forecast)" * bool(left_out)


def fan(axes: Axes, quantiles: xr.DataArray, observed: xr.DataArray | None) -> None:
    """Draw one series' (quantile, time) values at the levels `FAN`, and what was observed."""
    times = quantiles.indexes["time"]
    steps, (low, lower, median, upper, high) = dates.date2num(times.to_pydatetime()), quantiles.to_numpy()
    if observed is not None:
        seen = dates.date2num(observed.indexes["time"].to_pydatetime())
        axes.plot(
            seen, observed, color=INK, linewidth=1.1, marker=".", markersize=2.5, label="observed", zorder=3
        )
    for bottom, top, alpha, label in ((low, high, 0.2, "90% interval"), (lower, upper, 0.4, "50% interval")):
        if len(times) > 1:
            axes.fill_between(steps, bottom, top, color=BLUE, alpha=alpha, linewidth=0, label=label)
        else:
            axes.vlines(steps, bottom, top, color=BLUE, alpha=alpha, linewidth=9, label=label)
    axes.plot(steps, median, color=BLUE, marker=".", markersize=4, label="median forecast")
    if np.isnan(median).all():
        axes.text(0.5, 0.7, "No forecast: too little history", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
        return
    locator = dates.AutoDateLocator(tz=times.tz, minticks=4, maxticks=8)
    formats = ["%Y", "%b", "%a %d", "%H:%M", "%H:%M", "%M:%S"]
    zero_formats = ["", "%Y", "%d %b", "%a\n%d %b", "%H:%M", "%H:%M"]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(
        dates.ConciseDateFormatter(locator, times.tz, formats, None, zero_formats, False)
    )
    axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    axes.set_ylabel(_quantity(quantiles))
    axes.grid(axis="y")


def shared_legend(figure: Figure) -> None:
    found = {
        label: mark
        for axes in figure.axes
        for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(found.values(), found.keys(), loc="outside lower center", ncols=min(5, len(found)))


@styled
def fan_charts(
    quantiles: xr.DataArray, history: xr.DataArray | None, limits: xr.DataArray | None, most: int
) -> Figure:
    """A panel for each of the `most` series with the highest median, in their own order."""
    dims = quantiles.dims[2:]
    level = np.nan_to_num(quantiles.sel(quantile=0.5).to_numpy().mean(0), nan=-np.inf)
    chosen = np.sort(np.argsort(-level.ravel(), kind="stable")[: max(1, most)])
    figure, axes = panels(len(chosen), 9 if len(chosen) == 1 else 6.2, 3.6 if len(chosen) == 1 else 2.7)
    times = quantiles.indexes["time"]
    for panel, flat in zip(axes, chosen, strict=True):
        at = dict(zip(dims, np.unravel_index(flat, level.shape), strict=True))
        recent = (
            None if history is None else history.isel(at).isel(time=slice(-max(48, 2 * len(times)), None))
        )
        fan(panel, quantiles.isel(at), recent)
        if limits is not None and panel.axison:
            limit = limits.isel(at).to_numpy()
            style: dict[str, Any] = {"color": RED, "linestyle": "--", "linewidth": 1.2, "label": limits.name}
            if (limit == limit[0]).all():
                panel.axhline(limit[0], **style)
            else:
                panel.plot(dates.date2num(times.to_pydatetime()), limit, **style)
        panel.set_title(series_label(quantiles.isel(at), dims))
    shown = f": the {len(chosen)} busiest of {level.size:,} series" * (len(chosen) < level.size)
    figure.suptitle(f"Forecast for {span_label(times)}{shown}{_provenance(quantiles)}", wrap=True)
    shared_legend(figure)
    return figure


def _scatter(axes: Axes, values: xr.DataArray, pair: tuple[str, str], colours: dict[str, Any]) -> Any:
    east, north, value = values[pair[0]].to_numpy(), values[pair[1]].to_numpy(), values.to_numpy()
    size, known = np.clip(6000 / len(value), 6, 150), ~np.isnan(value)
    order = np.argsort(value)[: known.sum()]
    marks = axes.scatter(
        east[order], north[order], size, value[order], edgecolors="#555", linewidths=0.4, **colours
    )
    if not known.all():
        axes.scatter(east[~known], north[~known], size / 2, "grey", marker="x", label="no value")
        axes.legend()
    ids = values.get_index(values.dims[0])
    for at in order if len(value) <= MOST_NAMED else order[-5:]:
        axes.annotate(str(ids[at]), (east[at], north[at]), (6, 6), textcoords="offset points", fontsize=8)
    squeeze = math.cos(math.radians(np.nanmean(north))) if pair[1] == "latitude" else 1
    axes.set_aspect(1 / max(squeeze, 0.1), adjustable="datalim")
    axes.margins(0.1)
    axes.ticklabel_format(useOffset=False)
    axes.locator_params(nbins=5)
    axes.set(xlabel=pair[0], ylabel=pair[1])
    return marks


def _bars(axes: Axes, values: xr.DataArray, colours: dict[str, Any]) -> Any:
    """Sites with no positions are ranked instead."""
    ranked = values.to_series().sort_values(na_position="first").tail(MOST_NAMED)
    marks = mpl.cm.ScalarMappable(mpl.colors.Normalize(colours["vmin"], colours["vmax"]), colours["cmap"])
    axes.barh(
        range(len(ranked)), ranked, color=marks.to_rgba(ranked.to_numpy()), edgecolor="#555", linewidth=0.4
    )
    names = [f"{name}{' (no value)' * bool(np.isnan(value))}" for name, value in ranked.items()]
    axes.set_yticks(range(len(ranked)), names, fontsize=8)
    axes.set_ylim(-0.6, len(ranked) - 0.4)
    axes.set_ylabel(
        str(values.dims[0]) + f" (the top {len(ranked)} of {values.size:,})" * (len(ranked) < values.size)
    )
    return marks


@styled
def maps(values: xr.DataArray, title: str, *, chance: bool = False, label: str | None = None) -> Figure:
    """One value for each site or grid cell, with a panel for each variable."""
    places = place_dims(values)
    if not places:
        raise ValueError("A map needs sites or grid cells, and this forecast has none left: use plot().")
    layers = list(values.transpose("variable", ...)) if "variable" in values.dims else [values]
    figure, axes = panels(len(layers), 7 if len(layers) == 1 else 5.5, 5.2)
    pair = next((pair for pair in POSITIONS if set(pair) <= set(values.coords)), None)
    for at, (panel, layer) in enumerate(zip(axes, layers, strict=True)):
        seen = layer.to_numpy()[layer.notnull()]
        low, high = (0, 1) if chance or not seen.size else (min(0, seen.min()), seen.max())
        colours: dict[str, Any] = {"cmap": "YlOrRd", "vmin": low, "vmax": high}
        if len(places) == 2:
            panel.set_facecolor("#dddddd")
            marks = panel.imshow(layer.transpose(*places), **colours)
            panel.set(xlabel=f"{places[1]} (column)", ylabel=f"{places[0]} (row)")
            panel.locator_params(integer=True)
        elif pair is not None and layer[pair[1]].notnull().any():
            marks = _scatter(panel, layer, pair, colours)
        else:
            marks = _bars(panel, layer, colours)
        ticks = ticker.PercentFormatter(1) if chance else None
        figure.colorbar(
            marks, ax=panel, format=ticks, label=label or ("chance" if chance else _quantity(layer))
        )
        if len(layers) > 1:
            panel.set_title(str(values.get_index("variable")[at]))
    figure.suptitle(title + _provenance(values), wrap=True)
    return figure
