"""A clean and a corrupt prompt that differ in one edge."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal, get_args

from wmprobe.graphs.source import Node
from wmprobe.paths.patching.edge_places import Later, edge_tokens, tokens_by_edge
from wmprobe.tasks.prompts import PathPrompt

Role = Literal[
    "changed_edge",
    "changed_edge_source",
    "changed_edge_target",
    "changed_edge_closer",
    "other_edge",
    "query",
    "earlier_node",
    "current_node",
    "changed_edge_later",
]
ROLES: tuple[Role, ...] = get_args(Role)[:-1]
LATER_ROLE: Role = "changed_edge_later"
"""A part of the changed edge only in a model that keeps an edge past its closer."""
Change = Literal["rewired", "exchanged", "other line"]
CHANGES: tuple[Change, ...] = get_args(Change)


@dataclass(frozen=True, eq=False)
class Pair:
    """One step of one query under four contexts, aligned token for token and named alike."""

    clean: PathPrompt
    corrupted: PathPrompt
    """The edge ``changed_edge`` is rewired, so that ``rival`` is the one right next node."""
    control: PathPrompt
    """The edge ``control_edge`` is rewired, and ``right`` stays the one right next node."""
    reshuffled: PathPrompt
    """The clean edges in another order."""
    walked: Sequence[Node]
    """The answer so far, which the model is given. Its last is the current node."""
    right: Node
    rival: Node
    changed_edge: int
    control_edge: int
    later: Later = ()
    """Where the model keeps an edge beyond its closer; see :func:`edge_place`."""
    change: Change = "rewired"
    """Where a prompt must stay like the user's lines, two nodes may be ``exchanged``, or the
    corrupted prompt be an ``other line``. Other edges than ``changed_edge`` then differ too."""
    answered: float | None = None
    """Among such prompts, the share of the pairs drawn that the model is right on both sides of."""

    def tokens(self, prompt: PathPrompt) -> list[int]:
        """One of the four prompts, followed by the answer so far."""
        return prompt.after(self.walked)

    @property
    def answers(self) -> tuple[int, int]:
        return self.clean.names[self.right], self.clean.names[self.rival]

    @property
    def roles(self) -> dict[str, list[int]]:
        """Positions. Apart from the changed edge's parts, each token but the first has one role."""
        prompt, edges = self.clean, range(len(self.clean.context or ()))
        changed, size = edge_tokens(prompt, self.changed_edge, self.later), len(prompt.tokens)
        size = prompt.written.answer[0][0] if prompt.written.answer else size
        listed = {p for edge in edges for p in edge_tokens(prompt, edge)}
        last, asked = len(self.tokens(prompt)) - 1, {*prompt.written.source, *prompt.written.target}
        # The query runs from its first node to the edges, or to the answer if it follows them.
        query = takewhile(lambda p: p in asked or p not in listed, range(min(asked), size))
        current = prompt.writing(self.walked).answer[-1][0]
        places = (
            changed,
            *([place] for place in changed[:3]),
            sorted(listed.difference(changed)),
            query,
            range(size, current),
            range(current, last + 1),
        )
        roles = dict(zip(ROLES, map(list, places), strict=True))
        return roles | ({LATER_ROLE: list(changed[3:])} if self.later else {})

    @property
    def edges(self) -> list[list[int]]:
        """Each listed edge's positions, with none shared."""
        return tokens_by_edge(self.clean, self.later, first=self.changed_edge)
