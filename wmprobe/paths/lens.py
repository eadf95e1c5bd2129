"""What each layer would say next, at each step of a path."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis, in_words
from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.families import PATH_TASKS
from wmprobe.graphs.source import Node
from wmprobe.interp.activations import cache_activations
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.node_states import EMBEDDING
from wmprobe.results import drawn
from wmprobe.tasks.answers import objects, truths
from wmprobe.tasks.formats.base import Context
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.verdicts import CORRECT, PathReply, Successors
from wmprobe.views.circuit_figures import worded_heatmap
from wmprobe.views.findings import Findings, for_each
from wmprobe.views.labels import distinct_labels
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.style import (
    drawing,
    draws,
    panels,
)


@drawn
@checked
def logit_lens(
    ckpt: Subject | str | PathLike[str],
    query: Sequence[Any] | None = None,
    *,
    path: Sequence[Node] | None = None,
    context: Context | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Unembed the stream after each layer, along a right answer: the logit lens (nostalgebraist,
    2020).

    Args:
        ckpt: A subject, or its folder.
        query: By default one of the longest test queries.
        path: A right answer to it. By default the model's own if that is right, and otherwise one
            drawn at random.
        context: The edges to list, as ``(u, v)``. By default the subject's own for the query.
        seed: For the query and the path, where they are drawn.

    Returns:
        A row a ``step`` and ``layer`` (-1 is the embedding), with the current ``node`` and the
        path's ``next``. ``top`` is the likeliest token. The probabilities are ``top_probability``,
        ``next_probability``, that of all ``legal`` moves and that of all ``successors`` of the
        current node, beside the ``untrained`` model's for the legal moves.
    """
    ckpt, rng = as_subject(ckpt), np.random.default_rng(seed)
    (prompt,) = ckpt.prompts(
        [_some_query(ckpt, rng) if query is None else query], contexts=[context]
    )
    (truth,) = truths([prompt], ckpt.graphs)
    walk = _right_path(ckpt, prompt, truth, path, rng)
    now, twin = _probabilities(ckpt, prompt, walk), ckpt.untrained
    before = _probabilities(twin, prompt, walk) if twin else None
    right, rows = prompt.task.right_nodes(prompt.query, truth, len(walk)), []
    for step, node in enumerate(walk[:-1]):
        onward = [prompt.names[v] for v in truth[node]]
        legal = [prompt.names[v] for v in truth[node] if v in right[step + 1]]
        for layer, probabilities in now.items():
            rows.append(
                {
                    "step": step,
                    "layer": layer,
                    "top": prompt.words([int(probabilities[step].argmax())])[0],
                    "top_probability": probabilities[step].max(),
                    "next_probability": probabilities[step, prompt.names[walk[step + 1]]],
                    "legal": probabilities[step, legal].sum(),
                    "successors": probabilities[step, onward].sum(),
                    "untrained": before[layer][step, legal].sum() if before else np.nan,
                }
            )
    table = pd.DataFrame(rows)
    table.insert(1, "node", objects(walk[step] for step in table["step"]))
    table.insert(2, "next", objects(walk[step + 1] for step in table["step"]))
    return table


def _some_query(ckpt: Subject, rng: np.random.Generator) -> Sequence[Any]:
    queries = ckpt.queries("test").query("reachable")
    longest = queries[queries["length"] == queries["length"].max()]
    if longest.empty:
        raise UserError("No test query has a path. Name a query.")
    return ckpt.prompts(longest.iloc[[rng.integers(len(longest))]])[0].query


def _right_path(
    ckpt: Subject,
    prompt: PathPrompt,
    truth: Successors,
    path: Sequence[Node] | None,
    rng: np.random.Generator,
) -> list[Node]:
    query = prompt.query
    if (drawn := prompt.task.walk(query, truth, rng)) is None or len(drawn) < 2:
        size = f" of {query.length} edges" if prompt.task.states_length else ""
        raise UserError(
            f"No walk{size} leads from {query.source!r} to {query.target!r}, so "
            "there is no path to read along. Choose another query."
        )
    if path is not None and not len(path):
        raise UserError("The path is empty. Leave it out to get the model's own.")
    reply = ckpt.replies([prompt])[0] if path is None else PathReply.of(path)
    if (verdict := prompt.task.judge(query, reply, truth)) == CORRECT:
        return reply.path or drawn
    if path is not None:
        raise UserError(f"The path {list(path)!r} does not answer the query: {verdict}.")
    return drawn


@torch.no_grad()
def _probabilities(ckpt: Subject, prompt: PathPrompt, walk: list[Node]) -> dict[int, np.ndarray]:
    """By layer, ``[step, d_vocab]``."""
    tokens, places = prompt.after(walk[:-1]), [prompt.deciding(walk[:-1])]
    found = cache_activations(ckpt, [tokens], sites=("resid_pre", "resid_post"), positions=places)
    streams = {EMBEDDING: found["resid_pre", 0]}
    streams |= {layer: rows for (site, layer), rows in found.items() if site == "resid_post"}
    runner = ckpt.runner
    return {
        layer: runner.unembed(rows[0]).softmax(dim=-1).cpu().double().numpy()
        for layer, rows in streams.items()
    }


@draws("step layer top legal")
@drawing
def draw_lens(table: pd.DataFrame) -> Figure:
    """Each layer's top token at each step, shaded by its probability on the legal moves."""
    shown = distinct_labels([*table["top"], *table["node"], *table["next"]], 12)
    words = [f"{shown[t]}\n{p:.2f}" for t, p in zip(table["top"], table["legal"], strict=True)]
    cells = table.assign(words=words).pivot(index="layer", columns="step")
    steps = table.drop_duplicates("step")
    figure, (axis,) = panels(size=(2.6 + 1.2 * len(steps), 1.3 + 0.6 * len(cells)))
    image = worded_heatmap(axis, cells["legal"], cells["words"])
    moves = zip(steps["node"], steps["next"], strict=True)
    labels = [f"{shown[u]}\n→ {shown[v]}" for u, v in moves]
    axis.set_xticks(range(len(steps)), labels, fontsize="small")
    axis.set_title("top token, and probability on legal moves", fontsize="medium")
    figure.colorbar(image, ax=axis)
    return figure


def _blocks(own: Findings) -> list[Block]:
    caption = f"What each layer of the {own.words} would say next, along one long right answer."
    table = own.tables["logit_lens"]
    return [Picture(draw_lens(table), caption), Table(table, "The logit lens by step and layer")]


def _measure(subject: Subject, *, seed: int) -> pd.DataFrame:
    return in_words(logit_lens(subject, seed=seed), "node", "next", "top")


ANALYSIS = Analysis(
    name="lens",
    tasks=PATH_TASKS,
    place=110,
    measures={"logit_lens": _measure},
    sections=lambda found: [Section("Logit lens", for_each(found, "logit_lens", _blocks))],
    in_job=False,
)
