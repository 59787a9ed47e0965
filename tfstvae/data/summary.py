"""How data was understood and what looks wrong in it, in words and as a drawing."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae.data.schema import listed, times_of
from tfstvae.data.timeline import Step
from tfstvae.files import PathLike, replacing

SPIKE = 20  # Times a series' usual size.
CODES = (-1, -99, -999, -9999, 999, 9999, 99999, 65535)
DRAWN = 1000  # The most rows and columns in the picture.


def _matrix(data: xr.DataArray) -> tuple[np.ndarray, pd.Index]:
    """(time, series) values, and a name for each series."""
    data = data.transpose("time", ...)
    dims = [dim for dim in data.dims[1:] if dim != "variable" or data.sizes[dim] > 1]
    labels = [[f"{dim}={i}" if dim in ("y", "x") else str(i) for i in data[dim].to_numpy()] for dim in dims]
    return data.to_numpy().reshape(len(data), -1), pd.MultiIndex.from_product(labels).map(" ".join)


def _longest_run(mask: np.ndarray) -> tuple[int, int, int]:
    """The length, last row and column of the longest vertical run of True."""
    count = mask.cumsum(0, dtype="int32")
    runs = count - np.maximum.accumulate(np.where(mask, 0, count), 0)
    row, column = np.unravel_index(runs.argmax(), runs.shape)
    return int(runs[row, column]), int(row), int(column)


def _suspects(values: np.ndarray, series: pd.Index, times: pd.DatetimeIndex) -> Iterator[str]:
    seen = ~np.isnan(values)
    ever = seen.any(0)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    edge = max(1, len(values) // 20)
    for fault, which in (
        ("never observed", ~ever),
        ("always zero", (low == 0) & (high == 0)),
        ("constant", (low == high) & (high != 0)),
        ("starts late", ever & ~seen[:edge].any(0)),
        ("stops early", ever & ~seen[-edge:].any(0)),
    ):
        if which.any():
            yield f"{fault}: {listed(series[which])}"
    if not ever.any():
        return
    if empty := int(seen.any(1)[::-1].argmax()):
        yield f"the last {empty:,} rows are empty"
    values, series, low, high = values[:, ever], series[ever], low[ever], high[ever]

    def largest(mask: np.ndarray) -> str:
        row, column = np.unravel_index(np.where(mask, np.abs(values), 0).argmax(), mask.shape)
        return f"{mask.sum():,}, the largest {values[row, column]:g} at {times[row]}, {series[column]!r}"

    usual = np.nanquantile(np.abs(values), 0.95, axis=0, method="lower")
    if (spikes := (np.abs(values) > SPIKE * usual) & (usual > 0)).any():
        yield f"spikes over {SPIKE} times the usual: {largest(spikes)}"
    if 0 < (negative := values < 0).sum() < 0.05 * seen.sum():
        yield f"negative values among positive ones: {largest(negative)}"
    for code in {np.min(low), np.max(high)} & set(CODES):
        if (values == code).sum() > 1:
            yield f"{code:g} may be a code for no value: if so, pass missing={code:g}"
    busy = np.nanmedian(values, axis=0) > 0
    length, row, column = _longest_run((values == 0) & busy)
    if length >= 24:
        yield f"{series[column]!r} is zero for {length:,} steps up to {times[row]}, which may be an outage"


def describe(data: xr.DataArray) -> str:
    """The layout, sites, span, step, zone, gaps and suspect values of `data`, a line each."""
    times = times_of(data)
    values, series = _matrix(data)
    missing = np.isnan(values)
    notes = data.encoding.get("notes", [])
    lines = [("Layout", note) for note in notes[:1]]
    if "site" in data.dims:
        lines.append(("Sites", f"{data.sizes['site']:,}: {listed(data.indexes['site'])}"))
        known = [name for name, coord in data.coords.items() if coord.dims == ("site",) and name != "site"]
        lines.append(("By site", ", ".join(map(str, known)) or "no positions or other columns"))
    else:
        lines.append(("Grid", f"{data.sizes['y']} x {data.sizes['x']} cells"))
    lines += [
        ("Variables", listed(data["variable"].to_numpy(), 12)),
        ("Span", f"{times[0]} to {times[-1]}, {len(times):,} steps"),
        ("Step", str(Step.infer(times.as_unit("us"))) if len(times) > 1 else "unknown"),
        ("Zone", str(times.tz or "none")),
    ]
    if not missing.all():
        lines.append(
            ("Values", f"{np.nanmin(values):g} to {np.nanmax(values):g}, mean {np.nanmean(values):g}")
        )
    length, row, column = _longest_run(missing)
    gaps = (
        f"{missing.sum():,} values ({missing.mean():.2%}) are missing; the longest gap is {length:,} steps "
        f"up to {times[row]}, at {series[column]!r}"
    )
    lines.append(("Gaps", gaps if length else "none"))
    lines += [("Suspect", line) for line in list(_suspects(values, series, times)) or ["nothing"]]
    lines += [("Note", note) for note in notes[1:]]
    return "\n".join(f"{title:<10} {text}" for title, text in lines)


def _coarse(values: np.ndarray) -> np.ndarray:
    """At most `DRAWN` rows, each the mean of a block."""
    return pd.DataFrame(values).groupby(np.arange(len(values)) * DRAWN // len(values)).mean().to_numpy()


def draw(data: xr.DataArray, path: PathLike) -> None:
    """Save a picture of every series over time, under their mean and the share that is missing."""
    import matplotlib as mpl
    from matplotlib.dates import ConciseDateFormatter, date2num
    from matplotlib.figure import Figure

    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
        raise ValueError(f"Cannot draw to {path}: its name must end in .png, .svg, .pdf or .jpg.")
    times = times_of(data)
    wall = date2num(times.tz_localize(None))
    values, series = _matrix(data)
    figure = Figure(figsize=(11, 7), layout="constrained")
    layout: Any = [["mean", "."], ["missing", "."], ["series", "scale"]]
    axes = figure.subplot_mosaic(layout, height_ratios=[2, 1, 6], width_ratios=[50, 1])
    means = data.mean([dim for dim in data.dims if dim not in ("time", "variable")]).transpose(
        "variable", "time"
    )
    curves = [axes["mean"].plot(wall, curve, linewidth=0.7)[0] for curve in means.to_numpy()[:8]]
    legend = axes["mean"].legend(
        curves, map(str, means["variable"].to_numpy()[:8]), loc="upper left", ncols=8
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes["mean"].set(ylabel="Mean of sites")
    axes["missing"].fill_between(wall, 100 * np.isnan(values).mean(1), step="mid", color="tab:red")
    axes["missing"].set(ylabel="Missing, %", ylim=(0, None))

    picture = _coarse(_coarse(values).T) if len(series) > DRAWN else _coarse(values).T
    low, high = np.nanquantile(
        np.where(np.isnan(picture).all(1, keepdims=True), 0, picture), [0, 0.99], axis=1
    )
    image = axes["series"].imshow(
        (picture - low[:, None]) / np.where(high > low, high - low, 1)[:, None],
        cmap=mpl.colormaps["viridis"].with_extremes(bad="tab:red"),
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
        extent=(wall[0], max(wall[-1], wall[0] + 1e-5), len(series) - 0.5, -0.5),
    )
    ticks = np.arange(0, len(series), -(-len(series) // 28))
    axes["series"].set_yticks(ticks, series[ticks].str[:24], fontsize=8, parse_math=False)
    axes["series"].set(xlabel=f"Time ({times.tz})" if times.tz else "Time")
    axes["series"].xaxis_date()
    axes["series"].xaxis.set_major_formatter(ConciseDateFormatter(axes["series"].xaxis.get_major_locator()))
    for name in ("mean", "missing"):
        axes[name].sharex(axes["series"])
        axes[name].tick_params(labelbottom=False)
    figure.colorbar(image, axes["scale"], label="From each series' lowest to its highest; red is missing")
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=120)
