"""A trained model, set before a graph that it was not trained on."""

import dataclasses
from typing import Literal, get_args

import numpy as np

from wmprobe.errors import UserError, require_choice
from wmprobe.graphs.attributes import edge_labels
from wmprobe.graphs.listing import listed
from wmprobe.graphs.relabel import relabel_by_degree
from wmprobe.graphs.sample import sample_connected
from wmprobe.graphs.source import GraphSource, UnlistedSource
from wmprobe.tasks.exposure import Exposure
from wmprobe.tasks.prompts import require_nodes
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.tasks.splits import admit_all, draw_held_out
from wmprobe.tasks.task_data import TaskData, topology_of
from wmprobe.tasks.walks import longest_walk

Alignment = Literal["auto", "names", "degree"]
ALIGNMENTS: tuple[Alignment, ...] = get_args(Alignment)


def moved(
    home: TaskData, other: GraphSource, *, align: str, most_edges: int | None
) -> tuple[TaskData, dict[str, np.ndarray]]:
    """The same task with queries about ``other``, whose edges all count as seen."""
    require_choice("alignment", align, ALIGNMENTS)
    data = home.config
    if not (other.has_graph and home.source.has_graph):
        return _in_world(home, other), {}
    if not data.asks_paths:
        other = ROLLOUT_TASKS[data.task].prepared(other)
    elif not data.in_context and len(other.graphs) > 1:
        raise UserError("A zero-shot model can be set before one graph at a time.")
    source = other if data.renamed else _in_known_names(other, home, align)
    if source.moves and (theirs := _labels(source)) != (ours := _labels(home.source)):
        raise UserError(
            f"The model knows the moves {', '.join(ours)}, and {other.name} has "
            f"{', '.join(theirs)}."
        )
    topology = topology_of(source, data.max_length)
    if longest_walk(topology).max() < data.min_length:
        raise UserError(f"{other.name} has no walk of {data.min_length} edges.")
    if data.asks_paths and data.context == "full":
        edges = int(topology.openings[0].max())
        if most_edges is not None and edges > most_edges:
            raise UserError(
                f"{other.name} does not fit: this model reads whole graphs of up to {most_edges} "
                f"directed edges, and that one has {edges}."
            )
        data = data.updated({"max_edges": edges})
    tables = Exposure(topology).tables()
    tables["arcs"] = np.column_stack([topology.arcs, np.ones(len(topology.arcs), dtype=np.int64)])
    for stream, name in enumerate(("validation", "test") if data.asks_paths else ()):
        rng = np.random.default_rng([home.seed, 4, stream])
        tables[name] = draw_held_out(topology, data, rng, admit_all)
    split = dataclasses.replace(home.split, width=topology.width, by_graph=0)
    return dataclasses.replace(home, source=source, config=data, split=split), tables


def _in_world(home: TaskData, other: GraphSource) -> TaskData:
    """Rules can stand only for rules, or for no graph at all: no token then names a state."""
    if not (isinstance(home.source, UnlistedSource) and isinstance(other, UnlistedSource)):
        raise UserError(
            f"A model of {home.source.name} cannot be set before {other.name}: one is a graph, and "
            "the other is not."
        )
    if odd := set(home.source.labels) ^ set(other.labels):
        raise UserError(f"The model and {other.name} differ in the moves {listed(sorted(odd))}.")
    return dataclasses.replace(home, source=other)


def _labels(source: GraphSource) -> list[str]:
    return edge_labels(source.graphs[0])


def _in_known_names(other: GraphSource, home: TaskData, align: str) -> GraphSource:
    """Where names are kept, the model can be asked in its own names only."""
    known = home.source
    if align == "names":
        require_nodes(known, other.nodes)
    by_degree = align == "degree" or not set(other.nodes) <= known.number.keys()
    graphs = []
    for graph in other.graphs:
        like, notes = known.graphs[0], list(graph.graph.get("notes", []))
        if by_degree and len(graph) > len(like):
            graph = sample_connected(graph, len(like), seed=home.seed)
            notes.append(f"Sampled {len(like)} connected nodes, as many as the model has names.")
        if by_degree:
            graph = relabel_by_degree(graph, like)
            notes.append(f"Renamed the nodes to those of {known.name}, by degree rank.")
        ordered = type(graph)(name=other.name, notes=notes)
        ordered.add_nodes_from(known.nodes)
        ordered.add_nodes_from(graph.nodes(data=True))
        ordered.add_edges_from(graph.edges(data=True))
        graphs.append(ordered)
    return dataclasses.replace(other, graphs=tuple(graphs))
