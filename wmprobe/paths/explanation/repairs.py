"""For each cause, the intervention that should put the answer right, and one of the same size
that should not."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import nan

import numpy as np
import torch
from torch import Tensor

from wmprobe.graphs.source import Edge, Node
from wmprobe.models.sites import LOGITS, At
from wmprobe.models.subject import Subject
from wmprobe.paths.explanation import causes
from wmprobe.paths.explanation.causes import Mistake, about
from wmprobe.paths.explanation.said import Said, ask
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.verdicts import CORRECT, PathReply


@dataclass(frozen=True)
class Retry:
    """A second try at a query. Its answer is its parts in a row: each a walk that is given, or a
    prompt that the model answers."""

    what: str
    parts: Sequence[Sequence[Node] | PathPrompt]
    banned: Sequence[int] = ()
    """An answer up to a token that the model may not say there."""


def tried(
    subject: Subject, mistakes: Sequence[Mistake], seed: int
) -> list[tuple[str, float, float]]:
    """For each mistake: its repair in words, whether that puts it right, and whether the control
    does. Both are NaN where no repair can be tried."""
    rng = np.random.default_rng(seed)
    plans = [_plan(subject, mistake, rng) for mistake in mistakes]
    said = [mistake.said for mistake in mistakes]
    repaired, control = (
        _outcomes(subject, said, [plan[side] for plan in plans]) for side in (0, 1)
    )
    return [
        ("", nan, nan) if repair is None else (repair.what, right, other)
        for (repair, _), right, other in zip(plans, repaired, control, strict=True)
    ]


def _plan(
    subject: Subject, mistake: Mistake, rng: np.random.Generator
) -> tuple[Retry | None, Retry | None]:
    """The repair, and the control. With no room for a control, the answer stays wrong."""
    said, cause = mistake.said, mistake.cause
    if cause == causes.UNEXPLAINED or (said.first_wrong is None and cause != causes.COUNT):
        return None, None
    if subject.own_examples:
        # Any other prompt would be unlike those that the model knows.
        return _banning(said, said.first_wrong, rng)
    if cause == causes.COUNT:
        return _recounted(subject, said, -mistake.offset), _recounted(subject, said, mistake.offset)
    if mistake.path:
        others = [edge for edge in pairwise(mistake.path) if edge not in mistake.edges]
        other = [others[at] for at in rng.permutation(len(others))[: len(mistake.edges)]]
        return _bridged(mistake, mistake.edges), _bridged(mistake, other) if other else None
    if cause == causes.EDGE:
        return _banning(said, said.place_of((said.invented or 0) + 1), rng)
    if cause == causes.FORK and said.prompt.context:
        return _hiding(mistake, rng)
    if cause in (causes.LOST, causes.NO_PATH) and said.invented:
        return _restarted(said, said.invented), _restarted(said, said.invented - 1)
    return _banning(said, said.first_wrong, rng)


def _recounted(subject: Subject, said: Said, change: int) -> Retry | None:
    source, target, length, _ = said.query
    if not 1 <= length + change <= subject.data.max_length:
        return None
    return Retry("ask for another length", [about(said, source, target, length + change)])


def _bridged(mistake: Mistake, given: Sequence[Edge]) -> Retry:
    """The model is asked for each stretch of the path between the edges that are given."""
    path, parts, start = mistake.path, list[Sequence[Node] | PathPrompt](), 0
    for place, edge in enumerate([*pairwise(path), None]):
        if edge is None or edge in given:
            if place > start:
                parts.append(about(mistake.said, path[start], path[place], place - start))
            parts += [edge] if edge else []
            start = place + 1
    return Retry("give it the edge", parts)


def _hiding(mistake: Mistake, rng: np.random.Generator) -> tuple[Retry, Retry | None]:
    prompt, needed = mistake.said.prompt, [*pairwise(mistake.said.solution or ()), *mistake.edges]
    spare = prompt.without(needed).context or ()
    others = [prompt.without([spare[at]]) for at in rng.permutation(len(spare))[:1]]
    return Retry("hide the wrong turn", [prompt.without(mistake.edges)]), (
        Retry("hide another edge", others) if others else None
    )


def _restarted(said: Said, place: int) -> Retry | None:
    _, target, length, _ = said.query
    if (left := length - place) < 1 and said.prompt.task.states_length:
        return None
    rest = about(said, said.nodes[place], target, max(left, 0))
    return Retry("ask again from there", [said.nodes[: place + 1], rest])


def _banning(
    said: Said, place: int | None, rng: np.random.Generator
) -> tuple[Retry | None, Retry | None]:
    if place is None:
        return None, None
    others = [at for at in rng.permutation(len(said.tokens)) if at != place]
    repair, *control = (
        Retry("ban the wrong token", [said.prompt], said.tokens[: at + 1])
        for at in (place, *others[:1])
    )
    return repair, next(iter(control), None)


def _outcomes(
    subject: Subject, wrong: Sequence[Said], retries: Sequence[Retry | None]
) -> list[float]:
    plain = [retry for retry in retries if retry and not retry.banned]
    prompts = [part for retry in plain for part in retry.parts if isinstance(part, PathPrompt)]
    answers = dict(zip(prompts, ask(subject, prompts), strict=True))
    banning = [(said, r.banned) for said, r in zip(wrong, retries, strict=True) if r and r.banned]
    banned = {tuple(said.prompt.tokens + list(tokens[:-1])): tokens[-1] for said, tokens in banning}

    def ban(logits: Tensor, at: At) -> Tensor:
        logits = logits.clone()
        for row, tokens in enumerate(at.tokens.tolist()):
            if (token := banned.get(tuple(tokens))) is not None:
                logits[row, -1, 0, token] = torch.finfo(logits.dtype).min
        return logits

    prompts = [said.prompt for said, _ in banning]
    runner = subject.runner.edited({LOGITS: ban})
    answers |= dict(zip(prompts, ask(subject, prompts, runner), strict=True))
    return [
        float(retry is not None and _is_right(said, retry, answers))
        for said, retry in zip(wrong, retries, strict=True)
    ]


def _is_right(said: Said, retry: Retry, answers: dict[PathPrompt, Said]) -> bool:
    replies = [
        answers[part].reply if isinstance(part, PathPrompt) else PathReply.of(part)
        for part in retry.parts
    ]
    if not all(reply.well_formed for reply in replies):
        return False
    whole: list[Node] | None = None
    if all(paths := [reply.path or [] for reply in replies]):
        if any(one[-1] != other[0] for one, other in pairwise(paths)):
            return False
        whole = [paths[0][0], *(node for path in paths for node in path[1:])]
    return said.prompt.task.judge(said.query, PathReply.of(whole), said.truth) == CORRECT
