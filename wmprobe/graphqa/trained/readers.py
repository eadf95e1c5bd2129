"""The trained model and the ideal learner as readers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from wmprobe.graphqa.episodes import Reader, Readings, Shown
from wmprobe.graphqa.question import Question
from wmprobe.graphqa.trained import skills
from wmprobe.graphqa.trained.model import QuestionModel
from wmprobe.graphqa.trained.skills import SKILLS
from wmprobe.models.sites import At

_SUREST = 0.999
"""The ideal learner is often certain, and its log-odds must be finite to be added."""


@dataclass(frozen=True)
class TrainedReader:
    """Prompts that are read together have one number of demonstrations."""

    model: QuestionModel
    named: bool

    @torch.no_grad()
    def read(self, prompts: Sequence[Shown], updates: np.ndarray | None = None) -> Readings:
        model, layers = self.model, self.model.config.n_layers
        states: list[Tensor] = []

        def meet(stream: Tensor, at: At) -> Tensor:
            if updates is not None and len(states) == layers - 1:
                stream = stream.clone()
                stream[:, -1, 0] += torch.tensor(updates).to(stream)
            states.append(stream[:, -1, 0].clone())
            return stream

        tokens = torch.tensor([model.tokens(*prompt, named=self.named) for prompt in prompts])
        runner = model.runner.edited({("resid_post", layer): meet for layer in range(layers)})
        logits = runner(tokens, start=-1)[:, 0]
        odds = logits[:, model.yes] - logits[:, model.no]
        return Readings(odds.numpy(), torch.stack(states, dim=1).numpy())


@dataclass(frozen=True)
class IdealReader:
    """Exact inference over the five tasks, as training draws its episodes.

    It has no states, so it lends those of the model that it stands ``beside``, and no update moves
    it. Demonstrations that no task explains leave it knowing nothing.
    """

    beside: Reader
    named: bool

    def read(self, prompts: Sequence[Shown], updates: np.ndarray | None = None) -> Readings:
        yes = np.array([self._yes(*prompt) for prompt in prompts]).clip(1 - _SUREST, _SUREST)
        return Readings(logit(yes).round(9), self.beside.read(prompts).states)

    def _yes(self, query: Question, shown: Sequence[Question]) -> float:
        evidence = np.zeros(len(SKILLS))
        for one in shown:
            solved = np.array(skills.NUMBERS[one.arguments]), np.array(one.truth)
            evidence += skills.log_likelihoods(skills.truths_of(one.graph), *solved)
        if self.named:
            evidence = np.where(np.array(SKILLS) == query.task, 0, -np.inf)
        elif np.isinf(evidence).all():
            evidence = np.zeros(len(SKILLS))
        pair = np.array([skills.NUMBERS[query.arguments]])
        return float(skills.ideal_yes(evidence, skills.truths_of(query.graph), pair)[0])
