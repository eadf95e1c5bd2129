"""How far a renamed model searches: its accuracy by the edges listed, and by lookahead.

Usage: python analyses/search_curve.py CHECKPOINT FIGURE.png. The table is printed as CSV. The curve
follows Saparov et al. (2025), "Transformers Struggle to Learn to Search".
"""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import wmprobe
from wmprobe.views.style import drawing, legend, panels

SIZES = (8, 12, 24, 36, 48)
_SHOWN = ["accuracy", "ci_low", "ci_high"]
_TITLES = {"hard": "Queries that every rule fails", "balanced": "By lookahead"}


def measure(model: wmprobe.Subject, sizes: Sequence[int] = SIZES) -> pd.DataFrame:
    """A row a size and series. ``control`` is what a walker with no model scores there."""
    return pd.DataFrame(row for edges in sizes for row in _rows(model.with_max_edges(edges), edges))


def _rows(model: wmprobe.Subject, edges: int) -> Iterator[dict[str, Any]]:
    paired = wmprobe.reconstruction(model).against_rules.set_index("queries")
    hard = paired.loc["hard", ["trials", *_SHOWN, "control"]]
    yield {"edges": edges, "contexts": "hard", "series": "hard queries", **hard}
    for row in wmprobe.reconstruct(model, balanced=True).itertuples():
        if row.lookahead:
            about = {"edges": edges, "contexts": "balanced", "series": f"lookahead {row.lookahead}"}
            found = {name: getattr(row, name) for name in _SHOWN}
            yield about | {"trials": row.queries, **found, "control": row.best_walker}


@drawing
def draw(table: pd.DataFrame) -> Figure:
    figure, axes = panels(2, sharey=True)
    for axis, (contexts, title) in zip(axes, _TITLES.items(), strict=True):
        for series, rows in table[table.contexts == contexts].groupby("series"):
            colour = {"color": "black"} if contexts == "hard" else {}
            (line,) = axis.plot(rows.edges, rows.accuracy, "o-", label=series, **colour)
            shade = {"color": line.get_color(), "alpha": 0.15, "linewidth": 0}
            axis.fill_between(rows.edges, rows.ci_low, rows.ci_high, **shade)
            if contexts == "hard":
                axis.plot(rows.edges, rows.control, ":", label="another walker", **colour)
        axis.set(title=title, xlabel="edges listed", xticks=table.edges.unique(), ylim=(0, 1.03))
    axes[0].set_ylabel("accuracy")
    legend(axes)
    return figure


if __name__ == "__main__":
    curve = measure(wmprobe.load(sys.argv[1]))
    draw(curve).savefig(sys.argv[2], dpi=120)
    print(curve.round(3).to_csv(index=False), end="")
