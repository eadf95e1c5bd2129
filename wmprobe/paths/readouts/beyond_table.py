"""Does a zero-shot model hold more than a table of the steps that it was shown?"""

from collections.abc import Iterator
from contextlib import suppress
from math import nan
from os import PathLike
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch

from wmprobe import stats
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import Edge, as_source
from wmprobe.models.decoding import equal_lengths
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.node_states import EMBEDDING, require_node_states
from wmprobe.paths.probing.edge_pairs import matched_pairs, sampled_edges
from wmprobe.paths.readouts.pairs import Pairs, runs_auroc
from wmprobe.paths.readouts.scores import Reader, link_scores
from wmprobe.paths.reconstruction.rivals import Rivals
from wmprobe.results import drawn
from wmprobe.tasks.prompts import numbered
from wmprobe.tasks.verdicts import CORRECT, Query

FEWEST_TRIALS = 8
COLUMNS = ["test", "score", "value", "ci_low", "ci_high", "control", "trials", "note"]
Row = dict[str, Any]


@drawn
@checked
def beyond_table(
    ckpt: Subject | str | PathLike[str],
    *,
    whole_graph: Any = None,
    nodes: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """Test a zero-shot model on what no table of its training sequences could tell it.

    Args:
        ckpt: A subject, or its folder.
        whole_graph: The graph before some edges were withheld from training, in any form that
            ``read_graph`` takes. By default, the held-out edges are those that training missed.
        nodes: The most nodes among which edges are scored.
        seed: For the matching of non-edges, and the intervals.

    Returns:
        A row a ``test`` and ``score``: ``value``, ``ci_low``, ``ci_high``, the ``control`` that
        needs no model, the number of ``trials``, and a ``note`` where there are too few.

        ``held_out_edges`` is an AUROC. It sets the edges that no training answer walked, and that
        no training query asked about, against non-edges with the same ends that were not asked
        about either. Its control is link prediction from the walked edges. ``unjoined_pairs`` is
        the accuracy on held-out queries whose ends no training answer joined. Its control is the
        best rule with no model, given the walked edges and how training answers ended.
    """
    ckpt = as_subject(ckpt)
    require_node_states(ckpt)
    if ckpt.in_context:
        raise NotApplicableError("A context can show an edge that no answer walks.")
    if not ckpt.knows_training:
        raise NotApplicableError("Nothing is known of what training showed. Give trained_on.")
    whole = ckpt.graph if whole_graph is None else as_source(whole_graph, fresh=False).graphs[0]
    rows = [*held_out_edges(ckpt, whole, nodes, seed), _unjoined_pairs(ckpt, seed)]
    return pd.DataFrame(rows, columns=COLUMNS)


def _too_few(test: str, score: str, count: int, what: str) -> Row:
    note = f"Only {count} {what}, and {FEWEST_TRIALS} are needed."
    return {"test": test, "score": score, "control": nan, "trials": count, "note": note}


def held_out_edges(ckpt: Subject, whole: nx.Graph, most: int, seed: int) -> Iterator[Row]:
    """The rows of the first test of :func:`beyond_table`."""
    pairs, rng = Pairs.of(ckpt, most, seed=seed), np.random.default_rng(seed)
    reader, nodes = Reader(ckpt, pairs, seed=seed), [ckpt.source.nodes[n] for n in pairs.numbers]
    place, walked = {node: row for row, node in enumerate(nodes)}, reader.bigram() > 0
    train = ckpt.queries("train")
    train = train[train["length"] <= 1] if ckpt.paths.states_length else train
    asked = set(zip(train["source"], train["target"], strict=True))
    asked |= set() if whole.is_directed() else {(v, u) for u, v in asked}
    hidden = type(whole)(
        (u, v)
        for u, v in whole.subgraph(nodes).edges
        if not walked[place[u], place[v]] and (u, v) not in asked
    )
    matched = matched_pairs(
        lambda u, v: whole.has_edge(u, v) or (u, v) in asked, sampled_edges(hidden, 4000, rng), rng
    )
    if (edges := len(matched) // 2) < FEWEST_TRIALS:
        what = "edges are held out (withhold some from training, and give the whole graph)"
        yield _too_few("held_out_edges", "weights", edges, what)
        return
    at = tuple(np.array([(place[u], place[v]) for u, v in matched]).T)

    def judged(scores: np.ndarray, draws: int = 400) -> stats.Estimate:
        return runs_auroc(scores.reshape(-1, 4), seed=seed, draws=draws)

    scores = {}
    with suppress(NotApplicableError):  # Whatever the model and its format, it has an answer.
        last = ckpt.runner.shape.n_layers - 1
        scores["direct"] = reader.weights(EMBEDDING)[at]
        scores["weights"] = reader.weights(max(0, last - 1))[at]
    scores["answer"] = _says_edge(ckpt, matched)
    control = judged(link_scores(walked.astype(np.float32))[at], draws=1).value
    for name, found in scores.items():
        named = {"test": "held_out_edges", "score": name}
        yield named | judged(found)._asdict() | {"control": control, "trials": edges}


@torch.no_grad()
def _says_edge(ckpt: Subject, pairs: list[Edge]) -> np.ndarray:
    """The log-probability of answering each pair with the one step that would join it."""
    prompts, runner = ckpt.prompts([Query(u, v, 1) for u, v in pairs]), ckpt.runner
    sequences = [prompt.tokens + prompt.answer_tokens(prompt.query[:2]) for prompt in prompts]
    starts, found = torch.tensor([len(prompt.tokens) for prompt in prompts]), np.empty(len(pairs))
    for rows, tokens in equal_lengths(sequences, max(1, 2**20 // runner.shape.d_vocab)):
        logs = runner(tokens[:, :-1]).float().log_softmax(dim=-1).cpu()
        answering = torch.arange(1, tokens.shape[1]) >= starts[rows, None]
        found[rows] = (logs.gather(-1, tokens[:, 1:, None])[..., 0] * answering).sum(dim=1).numpy()
    return found


def _unjoined_pairs(ckpt: Subject, seed: int) -> Row:
    held_out = pd.concat([ckpt.queries(split) for split in ("validation", "test")])
    queries = [prompt.query for prompt in ckpt.prompts(held_out.query("reachable and length > 1"))]
    ends = numbered(ckpt.task_data, queries)[:, :2]
    if len(joined := ckpt.table("joined")[:, :2]):
        known = set(map(tuple, joined.tolist()))
        known |= set() if ckpt.source.directed else {(v, u) for u, v in known}
        apart = [tuple(pair) not in known for pair in ends.tolist()]
    else:
        # With no record: only an answer to their own query can join the most distant pairs.
        apart = list(ckpt.topology.distances(*ends.T) == ckpt.data.max_length)
    queries = [query for query, unjoined in zip(queries, apart, strict=True) if unjoined]
    if len(queries) < FEWEST_TRIALS:
        what = "held-out queries have ends that no training answer joined"
        return _too_few("unjoined_pairs", "accuracy", len(queries), what)
    hits = ckpt.answer(queries)["verdict"] == CORRECT
    estimate = stats.share(hits, groups=ckpt.units(queries), seed=seed)
    named = {"test": "unjoined_pairs", "score": "accuracy", "trials": len(queries)}
    control = Rivals(ckpt, seed=seed).scores(ckpt.prompts(queries)).mean().max()
    return named | estimate._asdict() | {"control": control}
