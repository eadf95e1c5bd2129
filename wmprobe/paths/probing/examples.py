"""What a probe target hands to the probe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import networkx as nx
import numpy as np

from wmprobe.errors import TooFewExamplesError, UserError, require_positive
from wmprobe.graphs.source import Node
from wmprobe.interp.linear_probe import Labels
from wmprobe.models.subject import Subject
from wmprobe.tasks.prompts import PathPrompt

FEWEST_EXAMPLES, MOST_EXAMPLES = 12, 100_000


@dataclass(frozen=True)
class ProbeExamples:
    """What a probe target returns: a row an example.

    Attributes:
        prompts: From ``Subject.prompts``.
        labels: What the probe must say.
        groups: Rows of one group never stand on both sides of a split.
        surface: ``[row, feature]``: what can be known without a model, such as degrees.
        walks: The nodes that follow each prompt, if any do. The last is the current node.
        has_path: Set where the label is whether the query has an answer. The model's own choice is
            then scored too, and a bilinear probe applies.
        label_tokens: Set where the labels' classes are tokens that the model could say: those, in
            order.
    """

    prompts: list[PathPrompt]
    labels: Labels
    groups: np.ndarray
    surface: np.ndarray
    walks: list[list[Node]] = field(default_factory=list)
    has_path: np.ndarray | None = None
    label_tokens: np.ndarray | None = None

    @property
    def tokens(self) -> list[list[int]]:
        """Each prompt, followed by its walk."""
        walks = self.walks or [[]] * len(self.prompts)
        return [prompt.after(walk) for prompt, walk in zip(self.prompts, walks, strict=True)]


Target = Callable[[Subject, int, np.random.Generator], ProbeExamples]
"""Given a checkpoint, roughly how many examples are wanted, and a random generator."""


def check_examples(examples: int | None) -> None:
    """Refuse a number of examples that is asked for, before any is drawn."""
    if examples is not None:
        require_positive(examples=examples)
        if examples > MOST_EXAMPLES:
            raise UserError(f"examples must be at most {MOST_EXAMPLES:,}, not {examples:,}.")


def require_enough(ckpt: Subject, count: int, what: str) -> None:
    if count < FEWEST_EXAMPLES:
        raise TooFewExamplesError(
            f"{ckpt.source.name} is too small or too dense to probe: {what} number "
            f"{count}, and {FEWEST_EXAMPLES} are needed."
        )


def surface_features(ckpt: Subject, prompt: PathPrompt, nodes: Sequence[Node]) -> list[float]:
    """Each node's degrees in the graph, and how often the context lists it at either end."""
    graph, features = ckpt.graphs[prompt.query.graph], list[float]()
    into = graph.pred if isinstance(graph, nx.DiGraph) else graph.adj
    for node in nodes:
        listed = [sum(edge[end] == node for edge in prompt.context or ()) for end in (0, 1)]
        features += [*np.log1p([len(graph.adj[node]), len(into[node]), *listed]), any(listed)]
    return features
