"""A circuit as tables and as a graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd

from wmprobe.interp.circuits.choosing import STABLE, Choice
from wmprobe.interp.circuits.contrast import Contrast
from wmprobe.interp.circuits.naming import Look, attention_shares, name_of
from wmprobe.interp.circuits.wiring import EMBED, LOGITS, Wiring
from wmprobe.results import Result

_NODE_COLUMNS = ["component", "span", "layer", "head", "does", "nearest", "attention", "uniform"]
_LINK_COLUMNS = ["writer", "span", "component", "component_span", "into", "score", "stability"]


@dataclass(frozen=True, eq=False)
class ConnectionCircuit(Result):
    """Connections chosen on some pairs, and what they keep on others."""

    sizes: pd.DataFrame
    """A row a circuit size. ``chosen`` marks the one that the other tables describe."""
    connections: pd.DataFrame
    """``writer``, ``reader``, ``span``, ``score`` and ``stability``, the largest score first."""
    nodes: pd.DataFrame
    """A row a ``component`` and ``span``, in the spans' order. The embedding's ``layer`` is -1.
    A head ``does`` what its ``attention`` shows, beside ``uniform`` attention."""
    links: pd.DataFrame
    """The connections between those nodes. One ``into`` a key or value leads to the head at each
    span that can attend to it, and its ``score`` is divided among them by that attention."""
    wiring: Wiring
    grid: np.ndarray
    """Every score, ``[span, reader, writer]``."""

    @cached_property
    def scores(self) -> pd.DataFrame:
        """As ``connections``, for all that can carry a difference between the prompts."""
        return self.wiring.table(self.wiring.live, self.grid)

    @property
    def heads(self) -> list[tuple[int, int]]:
        """The circuit's heads as ``(layer, head)``."""
        found = self.nodes.dropna(subset="head")[["layer", "head"]].to_numpy(dtype=int)
        return sorted(set(map(tuple, found.tolist())))

    def to_networkx(self) -> nx.MultiDiGraph:
        """Nodes are named as in ``"L9H6 at end"``. Every attribute is one that GraphML holds."""
        graph = nx.MultiDiGraph()
        for node in self.nodes.to_dict("records"):
            known = {name: value for name, value in node.items() if pd.notna(value)}
            graph.add_node(f"{node['component']} at {node['span']}", **known)
        for link in self.links.itertuples():
            ends = f"{link.writer} at {link.span}", f"{link.component} at {link.component_span}"
            graph.add_edge(*ends, into=link.into, score=link.score, stability=link.stability)
        return graph


def stable_links(links: pd.DataFrame) -> pd.DataFrame:
    """Those that other pairs would choose too."""
    return links[links["stability"] >= STABLE]


def describe(
    contrast: Contrast, rows: np.ndarray, choice: Choice, looks: Mapping[str, Look]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The nodes and links of pruned connections, with heads named on the pairs ``rows``."""
    wiring, chosen, stability = contrast.wiring, choice.chosen, choice.stability
    kinds, shares, uniform = attention_shares(contrast, rows, looks)
    to_spans = np.nan_to_num(shares[..., -len(wiring.spans) :]) + 1e-9
    per_layer = wiring.n_heads + wiring.mlps
    nodes: list[dict] = []
    targets: dict[tuple[int, int], list[tuple[str, str, float]]] = {}
    for span, name in enumerate(wiring.spans):
        for writer in np.flatnonzero(chosen[span].any(axis=0)).tolist():
            layer, head = divmod(writer - 1, per_layer)
            node = {"component": wiring.writers[writer], "span": name, "layer": layer}
            is_head = node["component"] != EMBED and head < wiring.n_heads
            if is_head:
                at = layer, head, span
                node |= {"head": head, **name_of(kinds, shares[at], uniform[at])}
            nodes.append(node)
            for source, reader in np.argwhere(wiring.inputs(span, writer)).tolist():
                weight = to_spans[layer, head, span, source] if is_head else 1.0
                targets.setdefault((source, reader), []).append(
                    (wiring.writers[writer], name, weight)
                )
        if chosen[span, -1].any():
            nodes.append({"component": LOGITS, "span": name, "layer": wiring.n_layers})
            targets[span, len(wiring.readers) - 1] = [(LOGITS, name, 1.0)]
    links = []
    for span, reader, writer in np.argwhere(chosen).tolist():
        into = wiring.readers[reader].partition(".")[2] or "stream"
        total = sum(weight for *_, weight in targets[span, reader])
        for *target, weight in targets[span, reader]:
            score = float(choice.scores[span, reader, writer] * weight / total)
            start = wiring.writers[writer], wiring.spans[span]
            links.append((*start, *target, into, score, float(stability[span, reader, writer])))
    return (
        pd.DataFrame(nodes, columns=_NODE_COLUMNS).astype({"head": "Int64"}),
        pd.DataFrame(links, columns=_LINK_COLUMNS),
    )
