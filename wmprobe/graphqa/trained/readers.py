"""The trained model and the ideal learner as readers, on graphs that training never shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from wmprobe.graphqa.episodes import Family, Reader, Readings, Shown
from wmprobe.graphqa.question import Graph, Question
from wmprobe.graphqa.trained import skills
from wmprobe.graphqa.trained.model import QuestionModel
from wmprobe.graphqa.trained.skills import NODES, PAIRS, SKILLS
from wmprobe.models.sites import At

_SUREST = 0.999
"""The ideal learner is often certain, and its log-odds must be finite to be added."""


def _draw_graph(rng: Random) -> Graph:
    drawn = skills.draw_graphs(np.random.default_rng(rng.getrandbits(64)), 1, held_out=True)
    return Graph(NODES, tuple(map(tuple, PAIRS[drawn.edges[0]].tolist())), directed=True)


@lru_cache(maxsize=64)
def _truths(graph: Graph) -> np.ndarray:
    return skills.solve_all(np.array([[skills.NUMBERS[edge] for edge in graph.edges]]))[0]


def _questions(graph: Graph, task: str) -> list[Question]:
    answers = _truths(graph)[SKILLS.index(task)].tolist()
    return [
        Question(task, graph, pair, id="", instruction="", text="", edge_spans=(), truth=truth)
        for pair, truth in zip(skills.NUMBERS, answers, strict=True)
    ]


HELD_OUT = Family(SKILLS, _draw_graph, _questions, fewest=2)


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
            evidence += skills.log_likelihoods(_truths(one.graph), *solved)
        if self.named:
            evidence = np.where(np.array(SKILLS) == query.task, 0, -np.inf)
        elif np.isinf(evidence).all():
            evidence = np.zeros(len(SKILLS))
        pair = np.array([skills.NUMBERS[query.arguments]])
        return float(skills.ideal_yes(evidence, _truths(query.graph), pair)[0])
