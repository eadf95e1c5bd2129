"""The map that a model's own sequences of moves imply, after Vafa et al. (2024)."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from os import PathLike

import networkx as nx
import numpy as np
import pandas as pd
import torch

from wmprobe import stats
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError
from wmprobe.graphs.attributes import positions
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.moves.next_moves import automaton, label_tokens, next_probabilities
from wmprobe.moves.recovery.measure import recover_automaton
from wmprobe.results import Result
from wmprobe.tasks.answers import objects
from wmprobe.tasks.rollouts.moves import advance, follow, random_moves, start_nodes
from wmprobe.tasks.topology import NONE
from wmprobe.walks.next_steps.measure import walks_and_length

_LONGEST = 32
_NEAREST = 24
"""The nodes that a false edge may lead to, on a map with positions."""


@dataclass(frozen=True)
class ImpliedMap(Result):
    """``summary`` has a row for each ``writer`` of sequences: the ``model``, and for comparison
    ``true walks`` and ``random labels`` from the same starts. ``valid`` is the share of sequences
    with no illegal move; the edges are counted as ``recovered``, ``missing`` and ``invented``.

    ``edges`` has a row an edge of the model's map or of the true one: ``source``, ``label``,
    ``target``, ``status``, and its ``uses``.
    """

    summary: pd.DataFrame
    edges: pd.DataFrame
    graph: nx.Graph
    """The true map."""


@checked
def implied_map(
    ckpt: Subject | str | PathLike[str],
    *,
    walks: int | None = None,
    length: int | None = None,
    seed: int = 0,
) -> ImpliedMap:
    """Sample sequences of moves from the model, and add to the true map the edges that they need.

    Where ``recover`` finds the automaton that the model behaves as, that is its map. Otherwise, a
    sequence follows true edges as far as it can. An illegal move gets a false edge, to the node
    from which the sequences that made it go on furthest, and of those the nearest. This flatters
    the model: random labels also recover most true edges, so read ``invented`` and ``valid``.

    Args:
        ckpt: A model of moves, or its folder.
        walks: How many sequences, from starts that take turns. By default, by the model's size.
        length: Their moves, at most; by default the model's own length, up to 32. A sequence
            ends early where the model samples a token that is no label.
        seed: Seed of the sampling.

    Returns:
        ``summary`` has a row for each ``writer`` of sequences: the ``model``, and for comparison
        ``true walks`` and ``random labels``. ``valid`` is the share of sequences with no illegal
        move, and edges are counted as ``recovered``, ``missing`` and ``invented``. ``edges`` has
        each one's ``source``, ``label``, ``target``, ``status`` and ``uses``. The ``method`` is
        ``automaton``, or ``guessed`` as in the map reconstruction of Vafa et al. 2024.
    """
    subject, rng = as_subject(ckpt), np.random.default_rng([seed, 7])
    if subject.recovery is not None or not subject.has_graph:
        raise NotApplicableError("This needs the true graph. Without one, use recover.")
    moves = automaton(subject)
    length = min(subject.data.max_length, _LONGEST) if length is None else length
    table, (walks, length) = moves.table, walks_and_length(subject, walks, length)
    starts = np.resize(rng.permutation(start_nodes(subject.task_data)), walks)
    written = {
        "model": _sampled(subject, starts, length, rng),
        "true walks": random_moves(table, starts, length, rng),
        "random labels": rng.integers(table.shape[1], size=(walks, length)),
    }
    rows, maps = [], {}
    for writer, said in written.items():
        edges, method = _edges(subject, *_mended(subject.graph, table, starts, said)), "guessed"
        if writer == "model" and (own := recover_automaton(subject, seed=seed).edges) is not None:
            edges, method = _with_uses(own, edges), "automaton"
        maps[writer] = edges
        valid = (follow(table, starts, said).on_edge == (said >= 0)).all(axis=1)
        counts = Counter(edges["status"])
        rows.append(
            {"writer": writer, "walks": walks, "moves": int((said >= 0).sum())}
            | dict(
                zip(
                    ("valid", "ci_low", "ci_high"),
                    stats.proportion(valid & (said[:, 0] >= 0)),
                    strict=True,
                )
            )
            | {status: counts[status] for status in ("recovered", "missing", "invented")}
            | {"method": method}
        )
    return ImpliedMap(pd.DataFrame(rows), maps["model"], subject.graph)


def _with_uses(recovered: pd.DataFrame, guessed: pd.DataFrame) -> pd.DataFrame:
    move = ["source_number", "label"]
    edges = recovered.merge(guessed[[*move, "uses"]], on=move, how="left")
    uses = edges["uses"].fillna(0).astype(int).where(edges["status"] != "missing", 0)
    return edges.assign(uses=uses)[guessed.columns]


def _sampled(
    subject: Subject, starts: np.ndarray, length: int, rng: np.random.Generator
) -> np.ndarray:
    """``[row, step]`` labels at a temperature of 1, and NONE after a sequence's end."""
    tokens, said = label_tokens(subject), np.full((len(starts), length), NONE)
    going = np.arange(len(starts))
    for step in range(length):
        parts = next_probabilities(subject, starts[going], said[going, :step])
        cumulative = torch.cat([part[:, tokens] for part in parts]).double().cumsum(dim=1).numpy()
        chosen = (cumulative <= rng.random((len(going), 1))).sum(axis=1)
        going, chosen = going[chosen < len(tokens)], chosen[chosen < len(tokens)]
        if not len(going):
            break
        said[going, step] = chosen
    return said


def _mended(
    graph: nx.Graph, true: np.ndarray, starts: np.ndarray, said: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The table with its false edges, and how often each entry was used. The illegal move at which
    most sequences wait gets its edge first."""
    table, uses, nearest = true.copy(), np.zeros_like(true), _Nearest(graph)
    padded = np.pad(said, ((0, 0), (0, said.shape[1])), constant_values=NONE)
    waiting: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)

    def go_on(row: int, step: int, here: int) -> None:
        while (label := padded[row, step]) >= 0:
            if table[here, label] < 0:
                waiting[here, label].append((row, step))
                return
            uses[here, label] += 1
            here, step = table[here, label], step + 1

    for row, start in enumerate(starts):
        go_on(row, 0, start)
    while waiting:
        move = max(waiting, key=lambda move: len(waiting[move]))
        stuck = waiting.pop(move)
        rests = np.array([padded[row, step + 1 : step + said.shape[1]] for row, step in stuck])
        table[move] = _best_target(table, nearest(move[0]), rests)
        for row, step in stuck:
            go_on(row, step, move[0])
    return table, uses


def _best_target(table: np.ndarray, candidates: np.ndarray, rests: np.ndarray) -> int:
    """The first candidate from which the ``[row, step]`` rests have most legal moves."""
    here, legal = np.tile(candidates, (len(rests), 1)), np.zeros(len(candidates))
    for labels in rests.T:
        if (here := advance(table, here, labels[:, None])).max() < 0:
            break
        legal += (here >= 0).sum(axis=0)
    return int(candidates[legal.argmax()])


class _Nearest:
    """The nodes that a false edge from a node may lead to, nearest first. Without positions that
    is all of them, by the edges between."""

    def __init__(self, graph: nx.Graph) -> None:
        places = positions(graph)
        self._points = np.array(list(places.values())) if places else None
        self._plain = nx.convert_node_labels_to_integers(nx.Graph(graph))

    def __call__(self, node: int) -> np.ndarray:
        if self._points is None:
            hops = nx.single_source_shortest_path_length(self._plain, node)
            apart = np.array([hops.get(other, len(self._plain)) for other in self._plain], float)
        else:
            apart = np.linalg.norm(self._points - self._points[node], axis=1)
        apart[node] = np.inf
        return np.argsort(apart, kind="stable")[: None if self._points is None else _NEAREST]


def _edges(subject: Subject, table: np.ndarray, uses: np.ndarray) -> pd.DataFrame:
    moves, (sources, labels) = automaton(subject), np.nonzero(table >= 0)
    targets, used = table[sources, labels], uses[sources, labels]
    status = np.where(used > 0, "recovered", "missing")
    return pd.DataFrame(
        {
            "source": objects(moves.nodes[node] for node in sources),
            "label": [moves.labels[label] for label in labels],
            "target": objects(moves.nodes[node] for node in targets),
            "status": np.where(moves.table[sources, labels] >= 0, status, "invented"),
            "uses": used,
            "source_number": sources,
            "target_number": targets,
        }
    )
