"""The figure of a probe sweep."""

import pandas as pd
from matplotlib.figure import Figure

from wmprobe.views.circuit_figures import worded_heatmap
from wmprobe.views.style import (
    drawing,
    draws,
    panels,
)

_PROBE_CONTROLS = ["untrained", "shuffled", "surface", "lens"]


@draws("position layer site accuracy shuffled")
@drawing
def draw_sweep(table: pd.DataFrame) -> Figure:
    """Probe accuracy by position and layer, a panel a site, with the best control in brackets."""
    control = table.filter(_PROBE_CONTROLS).max(axis=1)
    words = [f"{a:.2f}\n({c:.2f})" for a, c in zip(table["accuracy"], control, strict=True)]
    sites = list(table.assign(words=words).groupby("site", sort=False))
    order = list(table["position"].unique())
    size = (2.2 + 0.9 * len(order), 1.2 + 0.6 * table["layer"].nunique())
    figure, axes = panels(len(sites), size=size, sharey=True)
    for axis, (site, part) in zip(axes, sites, strict=True):
        cells = part.pivot(index="layer", columns="position")
        image = worded_heatmap(axis, cells["accuracy"][order], cells["words"][order])
        axis.set_title(f"{site}: accuracy (best control)", fontsize="medium")
        axis.set_xlabel("position")
    figure.colorbar(image, ax=axes)
    return figure
