"""A graph as arrays, which is what every reader returns.

Direction, repeats and sampling are settled on the arrays, so that only the graph which the user
asked for is ever built in networkx.
"""

from array import array
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wmprobe.errors import UserError
from wmprobe.graphs import limits
from wmprobe.graphs.attributes import LOCATION, POSITION, add_labelled_edges

Indices = NDArray[np.integer]


@dataclass
class Listing:
    """Edges as indices into ``names``. ``directed`` is None where the input does not say.

    ``labels`` has an entry an edge, missing where it has none; edges of different labels may join
    the same nodes. ``places`` has a row a node: x and y, or if ``on_earth`` longitude and latitude.
    """

    names: "Sequence[Hashable] | Numbered"
    sources: Indices
    targets: Indices
    directed: bool | None
    notes: list[str] = field(default_factory=list)
    format: str = ""
    name: str = "graph"
    labels: pd.Categorical | None = None
    places: np.ndarray | None = None
    on_earth: bool = False

    @property
    def edge_count(self) -> int:
        """Once repeats are merged: the edges of the graph, each of which may have many labels."""
        if self.labels is None:
            return len(self.sources)
        return len(pd.unique(self.pair_codes(directed=bool(self.directed))))

    @property
    def label_names(self) -> list[str]:
        return [] if self.labels is None else sorted(self.labels.dropna().unique())

    def pair_codes(self, *, directed: bool) -> Indices:
        """A number for each edge, equal for edges that join the same nodes."""
        u, v = self.sources, self.targets
        low, high = (u, v) if directed else (np.minimum(u, v), np.maximum(u, v))
        return low.astype(np.int64) * len(self.names) + high

    def only(self, edges: np.ndarray) -> "Listing":
        """The same nodes with the edges that an index or a mask picks."""
        labels = None if self.labels is None else self.labels[edges]
        return replace(
            self, sources=self.sources[edges], targets=self.targets[edges], labels=labels
        )

    def both_ways(self, edges: Indices) -> "Listing":
        """With the reverse of these edges added at the end."""
        back, count = edges[self.sources[edges] != self.targets[edges]], len(self.sources)
        longer = self.only(np.r_[:count, back])
        longer.sources[count:], longer.targets[count:] = self.targets[back], self.sources[back]
        return longer

    def respelt(self, spell: Callable[[str], str]) -> "Listing":
        """With another spelling of its names and labels. Those that become equal are merged."""
        index: dict[Hashable, int] = {}
        names = (self.names[i] for i in range(len(self.names)))
        spelt = (spell(name) if isinstance(name, str) else name for name in names)
        number = np.array([index.setdefault(name, len(index)) for name in spelt], np.int32)
        labels, places = self.labels, self.places
        return replace(
            self,
            names=list(index),
            sources=number[self.sources],
            targets=number[self.targets],
            labels=None if labels is None else pd.Categorical(labels.map(spell, "ignore")),
            places=None if places is None else places[np.unique(number, return_index=True)[1]],
        )

    def to_networkx(self) -> nx.Graph:
        """The graph itself, with its nodes and edges in the order of the listing."""
        if len(self.names) > limits.WHOLE_NODES or len(self.sources) > limits.WHOLE_EDGES:
            raise UserError(
                f"{self.name} has {len(self.names):,} nodes and {len(self.sources):,} edges; the "
                f"limit for a whole graph is {limits.WHOLE_NODES:,} and {limits.WHOLE_EDGES:,}. "
                "Pass --nodes to take a sample."
            )
        graph = nx.DiGraph() if self.directed else nx.Graph()
        graph.graph.update(name=self.name, format=self.format, notes=list(self.notes))
        names = [self.names[i] for i in range(len(self.names))]
        graph.add_nodes_from((name, {}) for name in names)
        pairs = zip(self.sources, self.targets, strict=True)
        graph.add_edges_from((names[u], names[v]) for u, v in pairs)
        if self.labels is not None:
            known = self.only(~self.labels.isna())
            triples = zip(known.sources, known.targets, self.labels.dropna(), strict=True)
            add_labelled_edges(graph, ((names[u], names[v], label) for u, v, label in triples))
        if self.places is not None:
            places = dict(zip(names, map(tuple, self.places.tolist()), strict=True))
            nx.set_node_attributes(graph, places, LOCATION if self.on_earth else POSITION)
        return graph


@dataclass(frozen=True)
class Numbered:
    """The names "1", "2", ... made on demand; with ``split``, those of a bipartite graph."""

    count: int
    split: int | None = None
    sides: tuple[str, str] = ("left", "right")

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> str:
        if self.split is None:
            return str(index + 1)
        if index < self.split:
            return f"{self.sides[0]} {index + 1}"
        return f"{self.sides[1]} {index - self.split + 1}"


class Edges:
    """Edges between numbered nodes, collected one at a time, each with its own direction."""

    def __init__(self) -> None:
        self.sources = array("i")
        self.targets = array("i")
        self._two_way = array("q")
        self._labelled, self._codes = array("q"), array("i")
        self._labels: dict[str, int] = {}

    def link(self, source: int, target: int, *, two_way: bool = False) -> None:
        if two_way:
            self._two_way.append(len(self.sources))
        self.sources.append(source)
        self.targets.append(target)

    def label(self, edge: int, label: str) -> None:
        self._labelled.append(edge)
        self._codes.append(self._labels.setdefault(label, len(self._labels)))

    def listing(
        self, names: Sequence[Hashable] | Numbered, directed: bool | None, notes: list[str]
    ) -> Listing:
        """``directed`` describes the edges that were not added as two-way."""
        listing = Listing(names, np.array(self.sources), np.array(self.targets), directed, notes)
        if self._labels:
            codes = np.full(len(self.sources), -1, np.int32)
            codes[np.array(self._labelled)] = self._codes
            listing.labels = pd.Categorical.from_codes(codes, pd.Index(self._labels, dtype=object))
        return settle_mixed(listing, np.array(self._two_way))


def settle_mixed(listing: Listing, two_way: Indices) -> Listing:
    """Undirected if every edge is among ``two_way``; otherwise those become an edge each way."""
    if len(two_way) in (0, len(listing.sources)):
        return replace(listing, directed=False) if len(two_way) else listing
    note = f"Direction is mixed: kept {counted(len(two_way), 'undirected edge')} as one each way."
    return replace(listing.both_ways(two_way), directed=True, notes=[*listing.notes, note])


class NamedEdges(Edges):
    """Edges between named nodes, which are numbered as they first appear."""

    def __init__(self, where: str) -> None:
        super().__init__()
        self.index = _Index(where)

    def add(self, source: Hashable, target: Hashable, *, two_way: bool = False) -> None:
        self.link(self.index[source], self.index[target], two_way=two_way)

    def add_node(self, name: Hashable) -> int:
        return self.index[name]

    def finish(self, directed: bool | None, notes: list[str]) -> Listing:
        return self.listing(list(self.index), directed, notes)


class _Index(dict[Any, int]):
    def __init__(self, where: str) -> None:
        self._where = where

    def __missing__(self, name: Hashable) -> int:
        number = self[name] = len(self)
        if number >= limits.NODES:
            limits.check_nodes(number + 1, self._where)
        return number


def counted(count: int, noun: str) -> str:
    """Such as "1 edge" or "1,200 edges"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shown(value: object) -> str:
    """A piece of the input, quoted and cut to fit a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Sequence[object], most: int = 6) -> str:
    """The first few of some pieces of the input."""
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + rest
