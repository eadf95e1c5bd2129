"""How legal a model's next step is, all along a rollout. Each rollout is read once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wmprobe import stats
from wmprobe.errors import NotApplicableError, UserError, require_choice, require_positive
from wmprobe.models.runners import Runner
from wmprobe.models.subject import Subject
from wmprobe.tasks.rollouts import ROLLOUT_TASKS, Legal, Rollouts, RolloutTask
from wmprobe.tasks.rollouts.base import renumbered
from wmprobe.tasks.rollouts.rules import all_fail, best_rule
from wmprobe.tasks.rollouts.walk import with_listed_edges
from wmprobe.tasks.rollouts.writing import Transcripts, transcribe
from wmprobe.tasks.splits import SPLITS
from wmprobe.tasks.task_data import TaskData

_TOKENS_A_BATCH, _LOGITS_A_BATCH = 4096, 2**24
_FEWEST_WALKS, _MOST_WALKS, _TOKENS_AN_EDGE = 8, 400, 4
_WORK = 2.5e11
"""Tokens times parameters, for the default number of walks: some ten seconds of one core."""


@dataclass(frozen=True)
class Trials:
    """Rollouts as a subject reads them, with what is legal at each step."""

    rollouts: Rollouts
    legal: Legal
    transcripts: Transcripts

    def __len__(self) -> int:
        return len(self.rollouts)


def rollout_task(subject: Subject) -> RolloutTask:
    if subject.task.name not in ROLLOUT_TASKS:
        raise NotApplicableError(
            f"This needs a model of whole walks, and this one has the task {subject.task.name}."
        )
    return ROLLOUT_TASKS[subject.task.name]


def walks_and_length(subject: Subject, walks: int | None, length: int | None) -> tuple[int, int]:
    """With the defaults filled in: the subject's own length, and fewer walks for a larger model."""
    length = subject.data.max_length if length is None else length
    require_positive(length=length, walks=1 if walks is None else walks)
    shape, runner = subject.runner.shape, subject.runner
    if length > shape.n_ctx:
        raise _past_the_window(length, f"over {length:,}", shape.n_ctx)
    width, layers = (shape.d_model, shape.n_layers) if runner.has_internals else (768, 0)
    tokens = length + _TOKENS_AN_EDGE * subject.data.max_edges * subject.format.lists_edges
    each = tokens * width * (12 * layers * width + shape.d_vocab)
    return walks or int(np.clip(_WORK // each, _FEWEST_WALKS, _MOST_WALKS)), length


def _past_the_window(steps: int, tokens: str, window: int) -> UserError:
    return UserError(
        f"A walk of {steps:,} steps takes {tokens} tokens, and the model's window holds "
        f"{window:,}. Ask for a shorter length."
    )


def draw_rollouts(
    subject: Subject,
    walks: int,
    length: int,
    rng: np.random.Generator,
    *,
    split: str = "test",
    task_data: TaskData | None = None,
) -> tuple[Rollouts, Legal]:
    """On the graphs of the subject, or of ``task_data``; with edges listed if its format does."""
    require_choice("split", split, SPLITS)
    task, task_data = rollout_task(subject), task_data or subject.task_data
    if split == "train" and task_data.source.generator:
        raise NotApplicableError("Fresh training graphs are not kept. Use the split test.")
    rollouts = task.draw(task_data, split, walks, length, rng)
    if subject.format.lists_edges:
        rollouts = with_listed_edges(task_data, rollouts, subject.data.max_edges, rng)
    return rollouts, task.legal(task_data, rollouts)


def as_trials(
    subject: Subject,
    rollouts: Rollouts,
    legal: Legal,
    rng: np.random.Generator,
    *,
    known: TaskData | None = None,
) -> Trials:
    """Name the rollouts' symbols, and write them. Those of a ``known`` task keep their names."""
    task = rollout_task(subject)
    symbols = task.symbols((known or subject.task_data).source)
    dealer = rng if subject.renamed and known is None else None
    transcripts = transcribe(task, subject.format, symbols, rollouts, dealer)
    if (width := transcripts.tokens.shape[1]) > subject.runner.shape.n_ctx:
        raise _past_the_window(rollouts.steps, f"{width:,}", subject.runner.shape.n_ctx)
    return Trials(rollouts, legal, transcripts)


def draw_trials(
    subject: Subject,
    *,
    walks: int | None = None,
    length: int | None = None,
    split: str = "test",
    seed: int = 0,
) -> Trials:
    """Random rollouts on the subject's graphs, ready to read."""
    walks, length = walks_and_length(subject, walks, length)
    rng = np.random.default_rng([seed, 5, *split.encode()])
    return as_trials(subject, *draw_rollouts(subject, walks, length, rng, split=split), rng)


def row_batches(runner: Runner, transcripts: Transcripts) -> Iterator[np.ndarray]:
    """Rows that are read together."""
    room = min(_TOKENS_A_BATCH, _LOGITS_A_BATCH // runner.shape.d_vocab)
    size = max(1, room // transcripts.tokens.shape[1])
    yield from np.split(np.arange(len(transcripts)), range(size, len(transcripts), size))


@torch.no_grad()
def step_logits(runner: Runner, transcripts: Transcripts, *, first: int = 0) -> Tensor:
    """``[row, step - first, d_vocab]`` for one batch. Earlier steps are not unembedded."""
    picks = torch.from_numpy(transcripts.picks[:, first:]).to(runner.device)
    start = int(picks.min())
    logits = runner(torch.from_numpy(transcripts.tokens), start=start)
    found = logits[torch.arange(len(picks))[:, None], picks - start].float()
    if found.amax(dim=-1).isnan().any():
        raise UserError("The model's logits hold NaN, so its next step cannot be scored.")
    return found


@dataclass(frozen=True)
class StepScores:
    """``[row, step]``, and NaN where a step is not scored."""

    accuracy: np.ndarray
    """Whether the top token is legal. Where tokens tie, the share of them that is."""
    legal_mass: np.ndarray
    covered: np.ndarray
    """The share of the legal symbols that it ranks above every illegal one."""
    named: np.ndarray
    """Whether the top token is any symbol at all."""

    @classmethod
    def joined(cls, parts: Sequence["StepScores"]) -> "StepScores":
        return cls(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))


def judged(logits: Tensor, legal: Legal, names: np.ndarray) -> StepScores:
    """Scores of ``[row, step, d_vocab]`` logits, from which the left-out symbols are removed in
    place. ``names`` is ``[row, symbol]``."""
    left_out, tokens = (
        torch.from_numpy(renumbered(part, names)).to(logits.device)
        for part in (legal.left_out, legal.symbols)
    )
    symbols = torch.from_numpy(names[:, None, names[0] >= 0]).to(logits.device)
    symbols = symbols.expand(-1, logits.shape[1], -1)
    named = logits.gather(-1, symbols).amax(dim=-1) == logits.amax(dim=-1)
    logits[*torch.where(left_out >= 0)[:2], left_out[left_out >= 0]] = -torch.inf
    # A model with nothing else to say guesses.
    logits.clamp_(min=torch.finfo(logits.dtype).min)
    top = logits.amax(dim=-1, keepdim=True)
    own = (logits.gather(-1, tokens.clamp(min=0)) - top).masked_fill(tokens < 0, -torch.inf)
    accuracy = (own == 0).sum(dim=-1) / (logits == top).sum(dim=-1)
    lowered = logits - top
    mass = own.exp().sum(dim=-1) / lowered.exp().sum(dim=-1)
    lowered[*torch.where(tokens >= 0)[:2], tokens[tokens >= 0]] = -torch.inf
    rival = lowered.gather(-1, symbols).amax(dim=-1, keepdim=True)
    covered = (own > rival).sum(dim=-1) / (tokens >= 0).sum(dim=-1)
    scores = accuracy, mass, covered, named
    return StepScores(*(np.where(legal.scored, x.cpu().numpy(), np.nan) for x in scores))


def score_steps(runner: Runner, trials: Trials, *, first: int = 0) -> StepScores:
    """Every step from ``first`` on."""
    return score_against(runner, trials, {"": trials.legal}, first=first)[""]


def score_against(
    runner: Runner, trials: Trials, truths: Mapping[str, Legal], *, first: int = 0
) -> dict[str, StepScores]:
    """One reading, scored against several accounts of what is legal."""
    found = {name: np.full((4, *trials.legal.options.shape), np.nan) for name in truths}
    for rows in row_batches(runner, trials.transcripts):
        part = trials.transcripts[rows]
        logits = step_logits(runner, part, first=first)
        for name, legal in truths.items():
            found[name][:, rows, first:] = astuple(judged(logits, legal[rows, first:], part.names))
    return {name: StepScores(*scores) for name, scores in found.items()}


def share_of_steps(hits: np.ndarray, where: np.ndarray, seed: int) -> stats.Estimate:
    """The mean of ``[row, step]`` hits over some steps. The interval resamples whole rollouts."""
    return stats.share(hits[where], groups=np.nonzero(where)[0], seed=seed)


def length_bands(steps: int) -> list[range]:
    """0, 1, 2 to 3, 4 to 7 and so on."""
    starts = [0, *(2**power for power in range((steps - 1).bit_length()))]
    return list(map(range, starts, [*starts[1:], steps]))


def _bands(
    legal: Legal, scores: StepScores, baselines: Mapping[str, np.ndarray], seed: int
) -> Iterator[dict[str, Any]]:
    steps = legal.options.shape[1]
    for band in length_bands(steps):
        if not (where := legal.scored & np.isin(np.arange(steps), band)).any():
            continue
        accuracy = share_of_steps(scores.accuracy, where, seed)
        mass = stats.mean(scores.legal_mass[where], groups=np.nonzero(where)[0], seed=seed)
        row: dict[str, Any] = {"length": band[0], "length_to": band[-1], "steps": int(where.sum())}
        row |= columns("accuracy", accuracy) | columns("legal_mass", mass.within(0, 1), "mass_")
        yield row | {name: values[where].mean() for name, values in baselines.items()}


def columns(name: str, estimate: stats.Estimate, prefix: str = "") -> dict[str, float]:
    """An estimate as a table's columns."""
    return dict(zip((name, f"{prefix}ci_low", f"{prefix}ci_high"), estimate, strict=True))


def mean_at(values: np.ndarray, where: np.ndarray) -> float:
    """NaN where there is no step."""
    return float(values[where].mean()) if where.any() else np.nan


def next_steps(
    subject: Subject,
    *,
    walks: int | None = None,
    length: int | None = None,
    split: str = "test",
    seed: int = 0,
) -> dict[str, pd.DataFrame]:
    """Two tables, from random rollouts. By default a rollout has the subject's own ``length``, and
    a larger model gets fewer of them. Intervals resample the ``walks``.

    ``next_steps`` has a row a band of steps so far, from ``length`` to ``length_to``. ``accuracy``
    is how often the top token is legal, and ``legal_mass`` the probability on legal tokens.
    ``chance`` is a blind guess among the symbols, and ``best_rule`` the best guess with no model.

    ``against_rules`` is one row for all steps. It adds the paired ``lead`` over the best rule, the
    ``hard_accuracy`` where every rule fails, and ``covered`` and ``named`` of :class:`StepScores`.
    """
    trials = draw_trials(subject, walks=walks, length=length, split=split, seed=seed)
    task, legal, scored = rollout_task(subject), trials.legal, trials.legal.scored
    if not scored.any():
        raise NotApplicableError("No step can be scored: the only way on is always the way back.")
    scores = score_steps(subject.move_runner, trials)
    rules = task.rules(subject.task_data, trials.rollouts, legal)
    best, hard, plain = best_rule(rules, legal, scored), all_fail(rules, legal), task.plain_rule
    baselines = {plain: np.where(np.isnan(rules[plain]), legal.chance, rules[plain])}
    baselines |= {"best_rule": best, "chance": legal.chance}
    walk = np.nonzero(scored)[0]
    lead = stats.difference(scores.accuracy[scored], best[scored], groups=walk, seed=seed)
    row = columns("accuracy", share_of_steps(scores.accuracy, scored, seed))
    row |= {name: mean_at(baselines[name], scored) for name in ("best_rule", "chance")}
    row |= columns("lead", lead, "lead_") | {"steps": scored.sum(), "hard_steps": hard.sum()}
    row |= columns("hard_accuracy", share_of_steps(scores.accuracy, hard, seed), "hard_")
    row |= {"hard_chance": mean_at(legal.chance, hard)}
    row |= {"covered": mean_at(scores.covered, scored), "named": mean_at(scores.named, scored)}
    bands = pd.DataFrame(_bands(legal, scores, baselines, seed))
    return {"next_steps": bands, "against_rules": pd.DataFrame([row])}


def reconstruct_steps(
    subject: Subject, *, graph: Any, split: str, seed: int, walks: int | None, length: int | None
) -> pd.DataFrame:
    """``wmprobe.reconstruct``, in the tasks ``walk`` and ``moves``."""
    subject = subject if graph is None else subject.on(graph, seed=seed)
    return next_steps(subject, walks=walks, length=length, split=split, seed=seed)["next_steps"]
