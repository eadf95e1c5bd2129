"""The read-outs side by side, each beside its controls."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import nan
from os import PathLike
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from wmprobe.activity import counted
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError, require_choice, require_positive
from wmprobe.interp.activations import Layers, parse_layers
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.node_states import EMBEDDING, require_node_states
from wmprobe.paths.readouts.pairs import Pairs
from wmprobe.paths.readouts.scores import Reader, degrees, link_prediction
from wmprobe.results import Result
from wmprobe.tasks.answers import objects

Readout = Literal["generations", "probe", "weights", "lens", "logits"]
READOUTS: tuple[Readout, ...] = get_args(Readout)
CONTROLS = ("untrained", "shuffled", "degree", "link_prediction", "lens")

_MOST_NODES = 5000


@dataclass(frozen=True)
class Readouts(Result):
    """What :func:`readout` finds."""

    table: pd.DataFrame
    """A row a read-out and layer."""
    edges: pd.DataFrame
    """For each of those, a row a pair that is ``recovered``, ``missing`` or ``invented``, with
    its ``row`` and ``column`` in an adjacency matrix ordered by community."""


@checked
def readout(
    ckpt: Subject | str | PathLike[str],
    *,
    readouts: Readout | Sequence[Readout] = READOUTS,
    layers: Layers | None = None,
    nodes: int = 1000,
    seed: int = 0,
) -> Readouts:
    """Read the adjacency matrix out of a model that keeps its names, in several ways.

    Any read-out of one token is a next-token table. For evidence of more than a table, see
    ``beyond_table``. The read-out ``weights`` follows ALPINE (Wang et al. 2024).

    Args:
        ckpt: A subject, or its folder.
        readouts: Which to make. Only ``probe`` is fitted, and never on the pair that it scores. A
            bare function has ``generations`` only. One that the prompt format rules out is left
            out: ``weights`` where a separator stands between nodes, and all but ``generations``
            where a name is several tokens.
        layers: ``probe``, ``weights`` and ``lens`` read after each of these, by default all but the
            last. In a model of one layer that is -1, the embedding, and ``weights`` also reads
            through the layer's MLP.
        nodes: A graph with more is read on a connected sample of this many.
        seed: For the random draws and the intervals.

    Returns:
        ``table`` has a row a ``readout`` and ``layer``. ``auroc`` sets edges against non-edges with
        the same ends, with ``ci_low`` and ``ci_high``, and ``near_auroc`` against pairs two steps
        apart. ``precision`` and ``recall`` are over all pairs. ``internal`` is false for what the
        last layer puts out: ``generations`` and ``logits`` show what the model does and not where
        it keeps it.

        ``best_control`` is the highest of ``untrained``, ``shuffled`` and ``degree``. For the probe
        it also covers ``link_prediction``, which is what its training pairs give without a model,
        and ``lens``, the same states unembedded with no fit.
        ``direct`` is the embedding unembedded with every block skipped, ``bigram`` is which nodes
        followed each other in training, and ``exact_solver`` is what right answers walk.

        ``edges`` has each read-out's pairs (``source``, ``target``) whose ``status`` is
        ``recovered``, ``missing`` or ``invented``.
    """
    ckpt = as_subject(ckpt)
    require_node_states(ckpt)
    names: list[str] = [readouts] if isinstance(readouts, str) else list(dict.fromkeys(readouts))
    require_positive(readouts=len(names))
    for name in names:
        require_choice("read-out", name, READOUTS)
    if not 4 <= nodes <= _MOST_NODES:
        raise UserError(f"nodes must be from 4 to {_MOST_NODES:,}, not {nodes}.")
    bare = not ckpt.runner.has_internals and "generations" in names
    last = 0 if bare else ckpt.runner.shape.n_layers - 1
    depths = parse_layers(layers, last + 1) if layers is not None else [*range(last)] or [EMBEDDING]
    read_at = dict.fromkeys(names, depths) | {"generations": [last], "logits": [last]}
    if layers is None and not last and not bare and not ckpt.runner.shape.attn_only:
        read_at["weights"] = [EMBEDDING, 0]
    pairs = Pairs.of(ckpt, nodes, seed=seed)
    judge = _Judge(ckpt, pairs, seed)
    rows, edges, reasons = [], [], []
    for name in counted(["generations"] if bare else names, "read-out"):
        for layer in read_at[name]:
            try:
                row, called = judge.read(name, layer)
            except NotApplicableError as error:
                reasons.append(error)
                continue
            where = {"readout": name, "layer": layer}
            internal = layer < last or (name == "weights" and not last)
            rows.append(where | {"internal": internal} | row)
            edges += [part.assign(**where) for part in _edge_tables(ckpt, pairs, called)]
    if not rows:
        raise reasons[0]
    table = pd.concat(edges, ignore_index=True)
    return Readouts(pd.DataFrame(rows), table[["readout", "layer", *table.columns[:-2]]])


class _Judge:
    def __init__(self, ckpt: Subject, pairs: Pairs, seed: int) -> None:
        self.pairs, self.seed = pairs, seed
        self.now, twin = Reader(ckpt, pairs, seed=seed), ckpt.untrained
        self.before = Reader(twin, pairs, seed=seed) if twin else None
        self.order = np.random.default_rng(seed).permutation(len(pairs.numbers))
        self.by_degree = self._baseline("degree", degrees(pairs))
        self.by_links: dict[str, float] = {}
        self.tables = {"direct": nan, "bigram": nan}
        if ckpt.runner.has_internals:
            with suppress(NotApplicableError):  # Generations can be read under names of any length.
                self.tables["direct"] = self._auroc(self.now.weights(EMBEDDING))
        if ckpt.knows_training:
            self.tables["bigram"] = self._auroc(self.now.bigram())

    def read(self, name: str, layer: int) -> tuple[dict[str, Any], np.ndarray]:
        """A read-out's figures, and the pairs that it calls edges."""
        pairs = self.pairs
        scores = _scores(self.now, name, layer)
        untrained = _scores(self.before, name, layer) if self.before else None
        called = scores > 0 if name == "generations" else pairs.predicted(scores)
        np.fill_diagonal(called, False)
        auroc, low, high = pairs.matched_auroc(scores, seed=self.seed, draws=400)
        precision, recall = pairs.precision_recall(called)
        shuffled = scores[np.ix_(self.order, self.order)]
        row: dict[str, Any] = {"auroc": auroc, "ci_low": low, "ci_high": high, "best_control": nan}
        row |= {"near_auroc": pairs.near_auroc(scores), "precision": precision, "recall": recall}
        row |= self._baseline("untrained", untrained) | self.by_degree
        row |= {"shuffled": nan, "link_prediction": nan, "lens": nan, "exact_solver": nan}
        if name == "probe":
            shuffled = self.now.probe(layer, self.order)
            self.by_links = self.by_links or {
                "link_prediction": self._auroc(link_prediction(pairs))
            }
            row |= self.by_links | {"lens": self._auroc(self.now.lens(layer))}
        elif name == "generations":
            row["exact_solver"] = self._auroc(self.now.exact_solver())
        row["shuffled"] = self._auroc(shuffled)
        row["best_control"] = np.nanmax([row[control] for control in CONTROLS])
        row |= {"nodes": len(pairs.numbers), "matched_pairs": 4 * len(pairs.runs)}
        return row | self.tables, called

    def _auroc(self, scores: np.ndarray) -> float:
        return self.pairs.matched_auroc(scores, seed=self.seed).value

    def _baseline(self, name: str, scores: np.ndarray | None) -> dict[str, float]:
        if scores is None:
            return dict.fromkeys((name, f"{name}_precision", f"{name}_recall"), nan)
        precision, recall = self.pairs.precision_recall(self.pairs.predicted(scores))
        return {name: self._auroc(scores), f"{name}_precision": precision, f"{name}_recall": recall}


def _scores(reader: Reader, name: str, layer: int) -> np.ndarray:
    if name == "generations":
        return reader.generations()
    if name == "probe":
        return reader.probe(layer)
    return reader.weights(layer) if name == "weights" else reader.lens(layer)


def _edge_tables(ckpt: Subject, pairs: Pairs, called: np.ndarray) -> Iterator[pd.DataFrame]:
    nodes, real = ckpt.source.nodes, pairs.edges
    kinds = {"recovered": real & called, "missing": real & ~called, "invented": ~real & called}
    for status, found in kinds.items():
        row, column = np.nonzero(found)
        ends = {
            end: objects(nodes[number] for number in pairs.numbers[places])
            for end, places in (("source", row), ("target", column))
        }
        yield pd.DataFrame(ends | {"row": row, "column": column}).assign(status=status)
