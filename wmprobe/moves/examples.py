"""Steps of random walks as examples of the hidden node, and what tells it with no model."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from wmprobe.errors import NotApplicableError
from wmprobe.interp.activations import Activations, Layers, cache_activations
from wmprobe.interp.classifiers import (
    MOST_LOGISTIC_CLASSES,
    Discriminant,
    TokenLookup,
    linear_probe,
)
from wmprobe.models.sites import Sites
from wmprobe.models.subject import Subject
from wmprobe.moves.next_moves import automaton
from wmprobe.paths.probing.examples import FEWEST_EXAMPLES
from wmprobe.tasks.rollouts.moves import labels_of
from wmprobe.tasks.rollouts.rules import last_symbols
from wmprobe.walks.next_steps.measure import Trials, draw_trials

_EXAMPLES_A_NODE, _FEWEST, _MOST = 100, 8000, 30_000
_NUMBERS_KEPT, _FEWEST_IN_A_WIDE_MODEL = 20_000_000, 2000
_FEWEST_WALKS, _WALKS_A_SCORED_ONE = 8, 4


@dataclass(frozen=True)
class Steps:
    """An example is a ``row`` and a ``step`` of the trials: the place where the model picks its
    next move, after at least one. Before that the node is the current token."""

    table: np.ndarray
    trials: Trials
    row: np.ndarray
    step: np.ndarray

    @cached_property
    def nodes(self) -> np.ndarray:
        return self.trials.rollouts.nodes[self.row, self.step]

    @cached_property
    def scored(self) -> np.ndarray:
        """Examples of the walks that no probe is fitted on."""
        return self.row % _WALKS_A_SCORED_ONE == 0

    @property
    def last_move(self) -> np.ndarray:
        return self.trials.rollouts.symbols[self.row, self.step - 1]

    def activations(self, subject: Subject, sites: Sites, layers: Layers) -> Activations:
        """``[example, width]``."""
        transcripts = self.trials.transcripts
        found = cache_activations(
            subject.runner,
            transcripts.tokens.tolist(),
            sites=sites,
            layers=layers,
            positions=transcripts.picks,
        )
        return {key: own[self.row, self.step].flatten(1) for key, own in found.items()}

    def surface(self, classes: np.ndarray) -> dict[str, np.ndarray]:
        """For the scored examples, whether ``counts`` and ``last_three`` name the right one of the
        ``classes``, which holds a class for each node. Both go by way of the node."""
        walks, fitted = self.trials.rollouts, ~self.scored
        labels = labels_of(self.table, walks.symbols)[..., None] == np.arange(self.table.shape[1])
        starts = np.unique(walks.nodes[self.row, 0], return_inverse=True)[1]
        counts = np.hstack(
            [np.eye(starts.max() + 1)[starts], labels.cumsum(axis=1)[self.row, self.step - 1]]
        )
        recent = next(islice(last_symbols(walks), 2, None))[self.row, self.step, None]

        def hits(probe: Discriminant | TokenLookup, features: np.ndarray) -> np.ndarray:
            probe.fit(features[fitted], self.nodes[fitted])
            members = classes[probe.classes_, None] == np.arange(classes.max() + 1)
            guesses = (probe.predict_proba(features[self.scored]) @ members).argmax(axis=1)
            return guesses == classes[self.nodes[self.scored]]

        linear = [hits(Discriminant(), counts)]
        if len(self.table) <= MOST_LOGISTIC_CLASSES:
            linear.append(hits(linear_probe(), counts))
        return {"counts": max(linear, key=np.mean), "last_three": hits(TokenLookup(), recent)}


def draw_steps(subject: Subject, examples: int | None, split: str, seed: int) -> Steps:
    """About so many examples; by default a hundred for each node, and fewer for a large model."""
    table, shape = automaton(subject).table, subject.runner.shape
    room = max(_FEWEST_IN_A_WIDE_MODEL, _NUMBERS_KEPT // (shape.d_model * shape.n_layers))
    examples = examples or min(room, _MOST, max(_FEWEST, _EXAMPLES_A_NODE * len(table)))
    walks = max(_FEWEST_WALKS, examples // max(1, subject.data.max_length - 1))
    trials = draw_trials(subject, walks=walks, split=split, seed=seed)
    row, step = np.nonzero(trials.rollouts.on_edge[:, 1:])
    steps = Steps(table, trials, row, step + 1)
    if steps.scored.sum() < FEWEST_EXAMPLES or len(set(steps.nodes[~steps.scored])) < 2:
        raise NotApplicableError(
            f"Walks on {subject.source.name} are too short, or too few, to have a hidden node: it "
            "takes a move, and then another, from at least two nodes."
        )
    return steps
