"""What a model of moves says after any start and labels, legal or not."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.moves import Transitions
from wmprobe.models.subject import Subject
from wmprobe.tasks.rollouts.moves import MovesTask, automaton_of, follow
from wmprobe.tasks.rollouts.writing import transcribe
from wmprobe.walks.next_steps.measure import row_batches, step_logits

_TASK = MovesTask()


def automaton(subject: Subject) -> Transitions:
    """The moves of the subject's graph."""
    if subject.task.name != _TASK.name:
        raise NotApplicableError(
            f"This needs a model of moves, and this one has the task {subject.task.name}."
        )
    return automaton_of(subject.source)


def label_tokens(subject: Subject) -> np.ndarray:
    """The token of each column of the table of moves."""
    symbols = _TASK.symbols(subject.source)
    names = subject.format.names(symbols)
    return np.array([names[symbol] for symbol in symbols[_TASK.said(symbols)]])


def next_probabilities(subject: Subject, starts: np.ndarray, moves: np.ndarray) -> Iterator[Tensor]:
    """``[row, d_vocab]`` after ``[row, step]`` labels, some rows at a time."""
    asked = follow(automaton(subject).table, starts, np.pad(moves, ((0, 0), (0, 1))))
    transcripts = transcribe(_TASK, subject.format, _TASK.symbols(subject.source), asked, None)
    for rows in row_batches(subject.runner, transcripts):
        logits = step_logits(subject.move_runner, transcripts[rows], first=moves.shape[1])[:, 0]
        # A model with nothing to say gives no token any probability.
        yield torch.nan_to_num(logits.softmax(dim=-1)).cpu()
