"""What a probe target hands to the probe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import networkx as nx
import numpy as np

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import Node
from wmprobe.interp.linear_probe import Labels
from wmprobe.models.subject import Subject
from wmprobe.tasks.prompts import PathPrompt

FEWEST_EXAMPLES = 12


@dataclass(frozen=True)
class ProbeExamples:
    """A row an example: a prompt, perhaps the start of its answer, and the label."""

    prompts: list[PathPrompt]
    labels: Labels
    groups: np.ndarray
    """Rows of one group never stand on both sides of a split."""
    surface: np.ndarray
    """``[row, feature]``: what can be known without a model, such as degrees."""
    walks: list[list[Node]] = field(default_factory=list)
    """The nodes that follow each prompt, if any do. The last is the current node."""
    has_path: np.ndarray | None = None
    """Set where the label is whether the query has an answer: the model's own choice is then
    scored too, and a bilinear probe applies."""
    label_tokens: np.ndarray | None = None
    """Set where the labels' classes are tokens that the model could say: those, in order."""

    @property
    def tokens(self) -> list[list[int]]:
        walks = self.walks or [[]] * len(self.prompts)
        return [prompt.after(walk) for prompt, walk in zip(self.prompts, walks, strict=True)]


Target = Callable[[Subject, int, np.random.Generator], ProbeExamples]
"""Given a checkpoint, roughly how many examples are wanted, and a random generator."""


def require_enough(ckpt: Subject, count: int, what: str) -> None:
    if count < FEWEST_EXAMPLES:
        raise NotApplicableError(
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
