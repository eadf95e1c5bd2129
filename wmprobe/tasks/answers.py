"""Queries and judged answers as tables, with node names exactly as the user gave them."""

from collections.abc import Iterable, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from wmprobe.graphs.source import GraphSource
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.verdicts import CORRECT, PathReply, Successors


def objects(values: Iterable[Any]) -> pd.Series:
    """A column that pandas does not convert: 1 stays an int beside 2.5, and None stays None."""
    return pd.Series(list(values), dtype=object)


def query_table(source: GraphSource, rows: np.ndarray, *, tails: np.ndarray) -> pd.DataFrame:
    """From rows of source, target, length and reachable, in a topology's numbering. ``tails``
    holds rows of source and target, with the length where the task states one."""
    graph, start = np.divmod(rows[:, 0], len(source.nodes))
    seen, asked = set(map(tuple, tails.tolist())), rows[:, : tails.shape[1]].tolist()
    return pd.DataFrame(
        {
            "source": objects(source.nodes[i] for i in start),
            "target": objects(source.nodes[i] for i in rows[:, 1] % len(source.nodes)),
            "length": rows[:, 2],
            "reachable": rows[:, 3].astype(bool),
            "graph": graph,
            "tail": np.array([tuple(row) in seen for row in asked], dtype=bool),
        }
    )


def truths(prompts: Sequence[PathPrompt], graphs: Sequence[nx.Graph]) -> list[Successors]:
    """What each prompt is judged against: its context, or else its graph."""
    used = {prompt.query.graph for prompt in prompts if prompt.context is None}
    whole = {index: dict(graphs[index].adjacency()) for index in used}
    return [whole[p.query.graph] if p.context is None else p.truth for p in prompts]


def tabulate(
    prompts: Sequence[PathPrompt], replies: Sequence[PathReply], truth: Sequence[Successors]
) -> pd.DataFrame:
    """A row a prompt: the query, whether the truth has an answer, the path and the verdict."""
    queries = [prompt.query for prompt in prompts]
    reachable, verdicts = [], []
    for prompt, reply, edges in zip(prompts, replies, truth, strict=True):
        verdicts.append(prompt.task.judge(prompt.query, reply, edges))
        settled = reply.path is not None if verdicts[-1] == CORRECT else None
        reachable.append(prompt.task.solvable(prompt.query, edges) if settled is None else settled)
    return pd.DataFrame(
        {
            "source": objects(query.source for query in queries),
            "target": objects(query.target for query in queries),
            "length": np.array([query.length for query in queries], dtype=np.int64),
            "reachable": np.array(reachable, dtype=bool),
            "graph": np.array([query.graph for query in queries], dtype=np.int64),
            "path": objects(reply.path for reply in replies),
            "verdict": pd.Series(verdicts, dtype=str),
        }
    )
