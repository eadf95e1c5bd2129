"""Lookup in a listed graph: which edge the next node is taken from, and by which heads."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

import numpy as np
import pandas as pd
import torch

from wmprobe import stats
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError, require_positive
from wmprobe.interp.span_attention import attention_by_span
from wmprobe.interp.span_patching import patch_model
from wmprobe.models.decoding import equal_lengths
from wmprobe.models.loading import as_subject
from wmprobe.models.runners import Runner
from wmprobe.models.subject import Subject
from wmprobe.results import Result
from wmprobe.tasks.formats.base import Written
from wmprobe.tasks.rollouts.writing import dealt_names

_MOST_LAYERS = 6


@dataclass(frozen=True)
class Lookup(Result):
    """What :func:`lookup` finds."""

    accuracy: pd.DataFrame
    """One row: how often the top token is the listed successor, and as ``chance`` a guess among the
    listed targets."""
    patching: pd.DataFrame
    """As from ``patch_model``, for the two edges that traded targets and for the question."""
    attention: pd.DataFrame
    """A row a head: the ``attention`` from the question's end to the asked edge's target, with its
    interval, and to the target of one of the ``other_edges``."""


def draw_list(subject: Subject, rng: np.random.Generator) -> np.ndarray:
    """``[edge, 2]`` node numbers: up to ``max_edges`` edges of one graph, no two of which share a
    source or a target. Each source then has one right answer, and no target is commoner."""
    edges: dict[int, int] = {}
    for u, v in rng.permutation(
        subject.source.arcs(int(rng.integers(len(subject.graphs))))
    ).tolist():
        if u not in edges and v not in edges.values():
            edges[u] = v
            if len(edges) == subject.data.max_edges:
                break
    if len(edges) < 2:
        raise NotApplicableError("A lookup needs two edges that share no source and no target.")
    return rng.permutation(list(edges.items()))


@torch.no_grad()
def answer_scores(
    runner: Runner, prompts: Sequence[list[int]], answers: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """After each prompt: whether its answer is the one top token, and the answer's probability."""
    right, probability = np.empty(len(prompts), dtype=bool), np.empty(len(prompts))
    size = max(1, 2048 // max(map(len, prompts)))
    for rows, tokens in equal_lengths(prompts, size):
        found = runner(tokens, start=-1)[:, 0].float().softmax(dim=-1).cpu()
        own = found[range(len(rows)), [answers[row] for row in rows]]
        right[rows], probability[rows] = (
            ((found >= own[:, None]).sum(dim=1) == 1).numpy(),
            own.numpy(),
        )
    return right, probability


@checked
def lookup(
    subject: Subject | str | PathLike[str], *, questions: int = 96, pairs: int = 16, seed: int = 0
) -> Lookup:
    """List some edges, give one's source, and see whether and how the model finds its target.

    The residual stream is patched before six evenly spaced layers, with ``patch_model``. Listing
    the edges in another order gives the noise floor.

    Args:
        subject: A subject of the task ``walk`` whose prompt lists edges, or its folder.
        questions: How many to ask.
        pairs: How many of those are patched. The asked edge and a rival trade targets, so that both
            answers stand in both prompts.
        seed: For the random draws and the intervals.

    Returns:
        ``accuracy``, one row: how often the top token is the listed successor, with ``ci_low`` and
        ``ci_high``, beside ``chance``, and that successor's mean ``probability``. ``patching`` is
        as from ``patch_model``, for the two edges that traded targets and for the question.
        ``attention`` has a row a head: the ``attention`` from the question's end to the asked
        edge's target, and to the target of one of the ``other_edges``. A third of the questions
        give each head its ``rank``, and the rest its figures. A bare function has the first table
        only.
    """
    subject = as_subject(subject)
    require_positive(questions=questions, pairs=pairs)
    if subject.task.name != "walk" or not subject.format.lists_edges:
        raise NotApplicableError("A lookup needs the task walk, and a prompt that lists edges.")
    if pairs > questions:
        raise UserError(f"pairs ({pairs}) cannot exceed questions ({questions}).")
    rng, runner = np.random.default_rng([seed, 10]), subject.runner
    cases = [_Case(subject, rng) for _ in range(questions)]
    prompts = [case.clean.tokens for case in cases]
    right, probability = answer_scores(runner, prompts, [case.answers[0] for case in cases])
    edges = np.array([len(case.clean.edges) for case in cases])
    summary = {"questions": questions, "edges": edges.mean()}
    summary |= dict(zip(("accuracy", "ci_low", "ci_high"), stats.proportion(right), strict=True))
    summary |= {"chance": (1 / edges).mean(), "probability": probability.mean()}
    if not runner.has_internals:
        return Lookup(pd.DataFrame([summary]), pd.DataFrame(), pd.DataFrame())
    layers = np.linspace(0, runner.shape.n_layers - 1, _MOST_LAYERS).round().astype(int).tolist()
    patching = patch_model(
        runner,
        prompts[:pairs],
        [case.corrupted.tokens for case in cases[:pairs]],
        [case.answers for case in cases[:pairs]],
        spans={role: [case.spans[role] for case in cases[:pairs]] for role in cases[0].spans},
        layers=layers,
        reshuffled=[case.reshuffled.tokens for case in cases[:pairs]],
        seed=seed,
    )
    return Lookup(pd.DataFrame([summary]), patching, _attention(runner, cases, seed))


class _Case:
    """One question, as asked, with two targets traded, and with its edges in another order."""

    def __init__(self, subject: Subject, rng: np.random.Generator) -> None:
        numbers, format = draw_list(subject, rng), subject.format
        edges = [(subject.source.nodes[u], subject.source.nodes[v]) for u, v in numbers]
        nodes = list(dict.fromkeys(node for edge in edges for node in edge))
        names = dealt_names(format, nodes, rng) if subject.renamed else subject.names
        self.asked, self.rival = rng.choice(len(edges), 2, replace=False).tolist()
        (u, v), (other_u, other_v) = edges[self.asked], edges[self.rival]
        traded = list(edges)
        traded[self.asked], traded[self.rival] = (u, other_v), (other_u, v)
        shuffled = [edges[place] for place in rng.permutation(len(edges))]
        written: list[Written] = [
            format.write(None, e, [u], names) for e in (edges, traded, shuffled)
        ]
        self.clean, self.corrupted, self.reshuffled = written
        self.answers = [names[v], names[other_v]]

    @property
    def spans(self) -> dict[str, list[int]]:
        edges, asked = self.clean.edges, self.clean.answer[0][0]
        return {
            "asked_edge": [*edges[self.asked][0], *edges[self.asked][1]],
            "rival_edge": [*edges[self.rival][0], *edges[self.rival][1]],
            "question": list(range(asked, len(self.clean.tokens))),
        }


def _attention(runner: Runner, cases: list[_Case], seed: int) -> pd.DataFrame:
    targets = [[list(v) for _, v in case.clean.edges] for case in cases]
    asked = [own.pop(case.asked) for own, case in zip(targets, cases, strict=True)]
    spans = {"asked": asked, "others": [[place for v in own for place in v] for own in targets]}
    each = attention_by_span(runner, [case.clean.tokens for case in cases], spans)
    table = each.pivot(index=["layer", "head"], columns=["role", "prompt"], values="attention")
    third = len(cases) // 3
    others = (table["others"] / [len(own) for own in targets]).iloc[:, third:].mean(axis=1)
    ranks = table["asked"].iloc[:, : third or 1].mean(axis=1).rank(ascending=False, method="first")
    found = pd.DataFrame(
        stats.means(table["asked"].to_numpy()[:, third:], None, seed).T.clip(0, 1),
        index=table.index,
        columns=["attention", "ci_low", "ci_high"],
    )
    return found.assign(other_edges=others, rank=ranks.astype(int)).reset_index()
