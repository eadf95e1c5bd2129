"""Where a run's data and scale differ from the paper's, from what the run recorded."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import networkx as nx
import pandas as pd

from wmprobe.graphs.datasets import DATA_SETS
from wmprobe.studies.cell import Cell
from wmprobe.studies.grid import with_needs
from wmprobe.studies.paths.jobs import train_model

Difference = tuple[str, str, str]
"""What differs, the paper's, ours."""

SMALL_MODEL = "2 layers, 8 heads, width 128"
LARGE_MODEL = "10 layers, 10 heads, width 500; 60,000 sequences"
_REAL = {
    "cora": "500 nodes of the Cora citations, directed",
    "dublin": "500 nodes of Dublin's streets from OpenStreetMap, directed; no area given",
    "facebook": "500 nodes of the Facebook circles, called directed",
    "amazon": "500 nodes of the Amazon co-purchases, directed",
}
_QUERIES: Difference = (
    "Queries",
    "The length counts the nodes between the ends; the number of test queries is not given",
    "The length counts edges; test queries join pairs of nodes that training never asked about",
)
_AIDS = {
    "soft_targets": "targets that are uniform over all right next nodes",
    "share_layers": "one set of weights for every layer but the first",
}


def differences(
    models: pd.DataFrame, paper_model: str, own: list[Difference], *, plan: Iterable[Cell] = ()
) -> pd.DataFrame:
    """``own`` are the study's; those of the models follow from their table and their ``plan``."""
    rows = [*own, *_models(models, paper_model), *_trainings(plan), _QUERIES]
    return pd.DataFrame(rows, columns=["aspect", "paper", "ours"])


def real_graphs(models: pd.DataFrame, wholes: Mapping[str, nx.Graph]) -> list[Difference]:
    """Each sample's size and origin, and the contexts cut from it."""
    rows: list[Difference] = []
    for name, part in models.groupby("graph", sort=False) if len(models) else ():
        ours = (
            f"{_span(part.graph_nodes)} nodes and {_span(part.graph_edges)} edges, "
            f"{'directed' if part.directed.all() else 'undirected'}. "
            f"{_origin(str(name), wholes[str(name)])}"
        )
        rows.append((f"Graph: {name}", _REAL.get(str(name), "Not in the paper"), ours))
    if len(models) and (edges := models.context_edges.max()):
        paper = "The path and 40% of the edges at its nodes; no limit is given"
        rows.append(("Contexts", paper, f"At most {edges} edges, under either protocol"))
    return rows


def _origin(name: str, whole: nx.Graph) -> str:
    edges = whole.number_of_edges()
    origin = f"Sampled breadth-first from {len(whole):,} nodes and {edges:,} edges"
    if not (known := DATA_SETS.get(name)):
        return f"{origin}."
    if known.edges and edges < known.edges:
        origin += f", a part of the {known.edges:,} published"
    return f"{origin}. {known.credit}"


def _models(models: pd.DataFrame, paper_model: str) -> Iterator[Difference]:
    paper = f"{paper_model}; Adam at 1e-4, batches of 4; the number of steps is not given"
    for (protocol, mode), part in models.groupby(["protocol", "mode"]) if len(models) else ():
        ours = (
            f"{_span(part.layers)} layers, {_span(part.heads)} heads, width {_span(part.width)}; "
            f"{' or '.join(part.optimizer.unique())}, {_span(part.steps)} steps of "
            f"{_span(part.batch_size)} rows"
        )
        if part.tie_names.any():
            ours += "; one set of weights for all names"
        yield f"Model: {mode}, {protocol} protocol", paper, ours


def _trainings(plan: Iterable[Cell]) -> Iterator[Difference]:
    found: dict[tuple[str, str], dict[str, None]] = {}
    for cell in with_needs(plan).values():
        if cell.run is train_model:
            kind = cell.labels["protocol"], cell.labels["mode"]
            found.setdefault(kind, {})[_training(cell.config)] = None
    paper = (
        "GPT-style next-word prediction; no masked loss, rotary positions or curriculum is named"
    )
    for (protocol, mode), ours in sorted(found.items()):
        yield f"Training: {mode}, {protocol} protocol", paper, ". Or: ".join(ours)


def _training(config: Mapping[str, Any]) -> str:
    """A cell's config omits the later fields that are at their defaults."""
    model, data, training = config["model"], config["data"], config["training"]
    curricula = []
    if share := training.get("curriculum"):
        curricula.append(f"a curriculum of made-up contexts for the first {share:.0%} of the steps")
    if (share := training["context_growth"]) and data["context"] not in ("full", "none"):
        curricula.append(f"a curriculum, in which contexts grow over {share:.0%} of the steps")
    if not training.get("from_scratch", True):
        curricula.append("a start from the pretrained reader, which had a curriculum")
    parts = [
        f"Loss on {'every token' if data['loss_on'] == 'everything' else 'the answer alone'}",
        f"{'rotary' if model['positional_embedding_type'] == 'rotary' else 'learned'} positions",
        *(curricula or ["no curriculum"]),
        *(words for field, words in _AIDS.items() if training.get(field)),
    ]
    return "; ".join(parts)


def _span(values: pd.Series) -> str:
    low, high = int(values.min()), int(values.max())
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"
