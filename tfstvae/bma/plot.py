"""The plot of a mixture over its components."""

from typing import Any

import numpy as np

from tfstvae import plots

NAMED_MEMBERS = 5


@plots.styled
def plot_mixture(mixture: Any, observed: float | None, title: str, ax: Any) -> Any:
    """Draw a `Mixture` of one row."""
    if ax is None:
        ax = plots.panels(1, 8, 4)[1][0]
    lowest, low, high, highest = mixture.quantile([0.0005, 0.05, 0.95, 0.9995])[:, 0]
    grid = np.linspace(lowest, highest, 600)
    weights, density = mixture.weights[0], mixture.density(grid)
    components = weights * np.exp(mixture.member_log_density(grid))
    ax.plot(grid, density, color="black", linewidth=3, label="average")
    ax.fill_between(grid, density, where=(grid >= low) & (grid <= high), color="0.92", label="90% interval")
    for rank, member in enumerate(np.argsort(-weights, kind="stable")):
        if rank < NAMED_MEMBERS and weights[member] >= 0.005:
            # The weight comes first because Matplotlib hides a label that starts with an underscore.
            label = f"{weights[member]:.2f}  {mixture.members[member]}"
            ax.plot(grid, components[:, member], linewidth=1.2, label=label)
        else:
            ax.plot(grid, components[:, member], color="0.6", linewidth=0.8)
    present = mixture.means[0, weights > 0]
    ax.plot(present, np.zeros_like(present), "|", color="0.3", markersize=14, label="corrected members")
    if observed is not None and np.isfinite(observed):
        ax.axvline(observed, color="black", linestyle="--", linewidth=1, label="observed")
    ax.set(title=title, ylabel="density", ylim=(0, None))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax
