"""Edges that a walk has not shown. Copying cannot find them; a model of the graph could."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike

import networkx as nx
import numpy as np
import pandas as pd

from wmprobe import stats
from wmprobe.analysis import Analysis
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.results import drawn
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.tasks.rollouts.walk import wander
from wmprobe.tasks.splits import SPLITS
from wmprobe.tasks.topology import Topology
from wmprobe.views.findings import Findings, having, missing
from wmprobe.views.page import Block, Section, Table
from wmprobe.walks.next_steps.measure import as_trials, row_batches, step_logits, walks_and_length
from wmprobe.walks.next_steps.report import walkers

KINDS = ("walked", "walked the other way", "never walked")
BASELINES = ("recency", "frequency", "walked_paths")
_MOST_WALKS, _MOST_NODES = 64, 2000


@drawn
@checked
def unshown_edges(
    subject: Subject | str | PathLike[str],
    *,
    withheld: float = 0.15,
    walks: int | None = None,
    length: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Does a model expect edges that its walk has not shown?

    Args:
        subject: A subject that takes its graph from a walk alone, or its folder.
        withheld: Each walk avoids this share of its graph's edges, so that some are still unshown
            when it is long.
        walks: How many walks the model reads. By default chosen for the model.
        length: The steps of each walk. By default chosen for the model.
        seed: For the random draws and the intervals.

    Returns:
        A row for the ``edges`` out of the current node that the walk has walked, has walked only
        the other way, and has never walked. ``auroc`` is how often the model ranks such an edge's
        end above a node that is no neighbour, among visited nodes other than the current and the
        previous one. It is a mean over ``steps``, with ``ci_low`` and ``ci_high`` from resampling
        walks. Three rankings need no model: by ``recency``, by ``frequency``, and by
        ``walked_paths``, the short paths that the walked edges form (the Katz index).
    """
    subject = as_subject(subject)
    if subject.task.name != "walk" or subject.format.lists_edges:
        raise NotApplicableError("This needs a model that takes its graph from a walk alone.")
    if not 0 <= withheld < 1:
        raise UserError(f"withheld is a share from 0 up to 1, not {withheld}.")
    if (size := len(subject.source.nodes)) > _MOST_NODES:
        raise NotApplicableError(f"This ranks at most {_MOST_NODES:,} nodes, not {size:,}.")
    usual, length = walks_and_length(subject, walks, length)
    walks, rng = walks or min(usual, _MOST_WALKS), np.random.default_rng([seed, 11])
    each = subject.split.by_graph
    graphs = SPLITS.index("test") * each + rng.integers(each or len(subject.graphs), size=walks)
    arcs = [
        _thinned(subject, graph, withheld, rng) + row * size for row, graph in enumerate(graphs)
    ]
    thinned = Topology(np.concatenate(arcs), width=size, graphs=walks, horizon=1)
    drawn = replace(wander(thinned, np.arange(walks), length, rng), graph=graphs)
    legal = ROLLOUT_TASKS["walk"].legal(subject.task_data, drawn)
    transcripts = as_trials(subject, drawn, legal, rng).transcripts
    records = []
    for rows in row_batches(subject.runner, transcripts):
        for row, logits in zip(rows, step_logits(subject.runner, transcripts[rows]), strict=True):
            scores = logits[:, transcripts.names[row].tolist()].cpu().numpy()
            ranked = _ranked(drawn.nodes[row], drawn.on_edge[row], legal.symbols[row], scores)
            records += [(row, *record) for record in ranked]
    steps = pd.DataFrame(records, columns=["walk", "edges", "auroc", *BASELINES])
    table = []
    for kind in KINDS:
        part = steps[steps["edges"] == kind]
        auroc = stats.mean(part["auroc"], groups=part["walk"], seed=seed).within(0, 1)
        table.append((kind, len(part), *auroc, *part[list(BASELINES)].mean()))
    return pd.DataFrame(table, columns=["edges", "steps", "auroc", "ci_low", "ci_high", *BASELINES])


def _thinned(subject: Subject, index: int, share: float, rng: np.random.Generator) -> np.ndarray:
    """The arcs of a graph without some edges, each of whose ends the rest still joins."""
    graph, number = subject.graphs[index].copy(), subject.source.number
    edges = list(graph.edges)
    left = round(share * len(edges))
    for u, v in map(edges.__getitem__, rng.permutation(len(edges))):
        if not left:
            break
        graph.remove_edge(u, v)
        if u != v and nx.has_path(graph, u, v):
            left -= 1
        else:
            graph.add_edge(u, v)
    return np.array([(number[u], number[v]) for u, near in graph.adjacency() for v in near])


def _ranked(
    nodes: np.ndarray, on_edge: np.ndarray, legal: np.ndarray, scores: np.ndarray
) -> Iterator[tuple]:
    """For each step and kind of edge there: the AUROC of the model, and of each baseline."""
    size = scores.shape[1]
    walked, joined = np.zeros((size, size), dtype=bool), np.zeros((size, size), dtype=np.float32)
    last, visits = np.full(size, -1), np.zeros(size)
    for step, here in enumerate(nodes[:-1]):
        candidates, is_edge = visits > 0, np.isin(np.arange(size), legal[step])
        candidates[nodes[max(0, step - 1) : step + 1]] = False
        two = joined[here] @ joined
        rankings = np.stack(
            [scores[step], last, visits, joined[here] + 0.1 * two + 0.01 * two @ joined]
        )
        others = rankings[:, None, candidates & ~is_edge]
        kinds = (walked[here], walked[:, here] & ~walked[here], joined[here] == 0)
        for kind, members in zip(KINDS, kinds, strict=True):
            ends = rankings[:, candidates & is_edge & members, None]
            if ends.size and others.size:
                yield kind, *((ends > others) + 0.5 * (ends == others)).mean(axis=(1, 2))
        last[here] = step
        visits[here] += 1
        if on_edge[step]:
            there = nodes[step + 1]
            walked[here, there] = joined[here, there] = joined[there, here] = 1


def best_ranking(row: pd.Series) -> tuple[str, float]:
    """The ends of an avoided edge are visited less, so a ranking may do well upside down."""
    rivals = {name: max(row[name], 1 - row[name]) for name in BASELINES}
    return max(rivals.items(), key=lambda item: item[1])


def _unshown(own: Findings) -> str | None:
    row = own.tables["unshown_edges"].set_index("edges").loc["never walked"]
    if not row.steps:
        return None
    rule, rival = best_ranking(row)
    return (
        f"It ranks edges that the walk has never shown over non-edges at AUROC {row.auroc:.2f} "
        f"({row.ci_low:.2f} to {row.ci_high:.2f}). Chance is 0.50, and the best ranking with no "
        f"model, by {rule.replace('_', ' ')} or its reverse, gives {rival:.2f}."
    )


def _unshown_blocks(found: Sequence[Findings]) -> list[Block]:
    blocks: list[Block] = [
        Table(own.tables["unshown_edges"], f"AUROC of the {own.words}", folded=False)
        for own in having(found, "unshown_edges")
    ]
    about = (
        "Each walk avoids some edges. Copying cannot rank those above non-edges; a model of the "
        "graph could. The last three columns rank with no model: by the latest visit, by the count "
        "of visits, and by the short paths that the walked edges form. Under 0.5, such a "
        "ranking does well upside down."
    )
    return [*([about] if blocks else []), *blocks, *missing(found, "unshown_edges")]


def sentences(found: Sequence[Findings]) -> list[str]:
    return list(filter(None, (_unshown(own) for own in having(walkers(found), "unshown_edges"))))


ANALYSIS = Analysis(
    name="unshown-edges",
    tasks=("walk",),
    place=240,
    method=2,
    measures={"unshown_edges": unshown_edges},
    sentences=sentences,
    sections=lambda found: [Section("Edges not yet shown", _unshown_blocks(walkers(found)))],
)
