"""Heatmaps of patching effects and head scores; bars for ablations and the diagnosis."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from wmprobe.views.style import drawing, draws, literal, panels

_WRITTEN_CELLS = 150
_PANELS_A_ROW = 5


@draws("layer site head role effect")
@draws("Lookup", "patching")
@drawing
def draw_patching(table: pd.DataFrame) -> Figure:
    """From ``patch`` or ``patch_model``: layers by roles for each stream site, and layers by heads
    for each role of a site inside attention. Without normalised effects, logits are drawn.

    A number is written where it is at least 5% of the scale and its interval excludes zero.
    """
    normalised = table["effect"].notna().any()
    value, prefix = ("effect", "") if normalised else ("logits", "logits_")
    limit = 1.0 if normalised else max(table["logits"].abs().max(), 1e-9)
    unsure = (table[f"{prefix}ci_low"].astype(float) <= 0) & (
        table[f"{prefix}ci_high"].astype(float) >= 0
    )
    table = table.assign(value=table[value], written=~unsure & (table[value].abs() >= 0.05 * limit))
    streams, heads = table[table["head"].isna()], table[table["head"].notna()]
    parts = [(str(site), part, "role") for site, part in streams.groupby("site", sort=False)]
    parts += [
        (f"{site} at {literal(role)}", part.astype({"head": int}), "head")
        for (site, role), part in heads.groupby(["site", "role"], sort=False)
    ]
    label = "share of the gap" if normalised else "logits (gap too small to normalise)"
    return _heatmaps(parts, label, cmap="RdBu", vmin=-limit, vmax=limit)


@draws("layer head kind attention")
@drawing
def draw_head_scores(table: pd.DataFrame) -> Figure:
    """From ``head_scores``: layers by heads for each kind, at the place where each scores most."""
    best = table.loc[table.groupby(["kind", "layer", "head"], sort=False)["attention"].idxmax()]
    best = best.assign(value=best["attention"], written=best["attention"] >= 2 * best["uniform"])
    kinds = best.groupby("kind", sort=False)
    parts = [(str(kind).replace("_", " "), part, "head") for kind, part in kinds]
    return _heatmaps(parts, "share of attention", cmap="Blues", vmin=0, vmax=1)


@draws("layer head role attention")
@drawing
def draw_span_attention(table: pd.DataFrame) -> Figure:
    """From ``attention_by_span``: layers by heads for each span, as the mean over prompts."""
    cells = table.groupby(["role", "layer", "head"], sort=False)[["attention", "uniform"]].mean()
    cells = cells.assign(value=cells["attention"], written=True).reset_index()
    parts = [(literal(role), part, "head") for role, part in cells.groupby("role", sort=False)]
    return _heatmaps(parts, "share of attention", cmap="Blues", vmin=0, vmax=1)


def _heatmaps(parts: list[tuple[str, pd.DataFrame, str]], label: str, **colours: Any) -> Figure:
    columns = min(len(parts), _PANELS_A_ROW)
    widest = max(part[across].nunique() for _, part, across in parts)
    layers = max(part["layer"].nunique() for _, part, _ in parts)
    by_role = any(across == "role" for *_, across in parts)
    size = (
        min(0.8 + 0.36 * max(widest, 4), 9) + 1 / columns,
        min(0.9 + 0.3 * max(layers, 4), 8) + by_role,
    )
    figure, axes = panels(columns, count=len(parts), size=size)
    images = [_heatmap(axis, *part, colours) for axis, part in zip(axes, parts, strict=True)]
    figure.colorbar(images[0], ax=list(axes)).set_label(label, fontsize="small")
    return figure


def _heatmap(axis: Axes, title: str, part: pd.DataFrame, across: str, colours: dict) -> Any:
    order = list(dict.fromkeys(part[across]))
    values, written = (
        part.pivot(index="layer", columns=across, values=name)[order]
        for name in ("value", "written")
    )
    cells = values.to_numpy(dtype=float)
    image = axis.imshow(cells, aspect="auto", origin="lower", **colours)
    for row, column in np.argwhere(written.to_numpy(dtype=bool) & (cells.size <= _WRITTEN_CELLS)):
        colour = "white" if abs(cells[row, column]) > 0.6 * colours["vmax"] else "black"
        text = f"{cells[row, column]:{'.2f' if colours['vmax'] >= 0.1 else '.0e'}}"
        axis.text(column, row, text, ha="center", va="center", fontsize="x-small", color=colour)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    names = [literal(name).replace("_", " ") for name in order]
    axis.set_xticks(
        range(len(order)), names, fontsize="small", **(slant if across == "role" else {})
    )
    axis.set_yticks(range(len(values)), values.index, fontsize="small")
    axis.set_title(title, fontsize="small")
    axis.set_xlabel("head" if across == "head" else "", fontsize="small")
    axis.set_ylabel("layer", fontsize="small")
    return image


def worded_heatmap(axis: Axes, values: pd.DataFrame, words: pd.DataFrame) -> AxesImage:
    image = axis.imshow(values, vmin=0, vmax=1, cmap="Blues", aspect="auto", origin="lower")
    for (row, column), value in np.ndenumerate(values.to_numpy()):
        colour = "white" if value > 0.6 else "black"
        axis.text(
            column,
            row,
            words.iat[row, column],
            ha="center",
            va="center",
            color=colour,
            size="small",
        )
    axis.set_xticks(range(values.shape[1]), list(map(str, values.columns)))
    axis.set_yticks(
        range(len(values)), ["embedding" if n < 0 else f"layer {n}" for n in values.index]
    )
    return image
