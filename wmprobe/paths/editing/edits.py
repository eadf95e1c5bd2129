"""An edit of the residual stream, and the forward passes that carry one."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wmprobe.errors import NotApplicableError
from wmprobe.models import adapter
from wmprobe.models.runners import Runner
from wmprobe.models.sites import LOGITS, At
from wmprobe.models.subject import Subject
from wmprobe.paths.node_states import name_tokens
from wmprobe.tasks.verdicts import Query

ROLES = ("source", "target", "answer")
"""Where a node's token can stand in a zero-shot sequence."""
_NO_ROLE = -1


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the nodes stand in a zero-shot sequence, and how each is spelt there."""

    roles: tuple[int, ...] = (0, 1, _NO_ROLE, 2)
    """For each position of the prompt, then for all of the answer: its place in :data:`ROLES`."""
    delay: int = 0
    """The tokens between a node of the answer and the position that picks the next one."""
    spellings: Tensor | None = None
    """``[d_vocab]``: the name that each token spells. A word that opens a line may be another
    token than the same word after a space."""

    @classmethod
    def of(cls, ckpt: Subject) -> "Layout":
        spellings, shapes = torch.arange(ckpt.runner.shape.d_vocab), set()
        for node in ckpt.source.nodes:
            written = ckpt.format.write(Query(node, node, 1), None, [node], ckpt.names)
            spans = (written.source, written.target, *written.answer)
            if len(spans) < len(ROLES) or any(len(span) != 1 for span in spans):
                raise NotApplicableError(f"Editing needs one token a node, and {node!r} is not.")
            spellings[[written.tokens[span[0]] for span in spans]] = ckpt.names[node]
            shapes.add((*(span[0] for span in spans), len(written.tokens)))
        if len(shapes) > 1:
            raise NotApplicableError("Editing needs prompts that all have the same length.")
        *places, size = shapes.pop()
        # A source that stands only as the answer's first node has the answer's role.
        role_at = {place: role for role, place in enumerate(places)}
        roles = tuple(role_at.get(place, _NO_ROLE) for place in range(places[-1] + 1))
        return cls(roles, size - 1 - places[-1], spellings.to(ckpt.device))

    def read(self, at: At) -> tuple[Tensor, Tensor]:
        """For each column: the name token that it stands on, and its role."""
        table = torch.tensor(self.roles, device=at.tokens.device)
        answering = at.positions >= len(table) - 1
        places = torch.where(answering, at.positions - self.delay, at.positions).clamp(min=0)
        roles = table[places.clamp(max=len(table) - 1)]
        roles = roles.masked_fill(answering & (places < len(table) - 1), _NO_ROLE)
        tokens = at.tokens.gather(1, places.expand(len(at.tokens), -1))
        return tokens if self.spellings is None else self.spellings[tokens], roles


@dataclass(frozen=True, eq=False)
class Edit:
    """Vectors added to the stream after ``layer`` (-1: the embedding), at a few nodes' tokens.

    It depends on the token and its role alone: it knows nothing of the query or of its answer.
    """

    layer: int
    tokens: Tensor
    vectors: Tensor
    """``[token, role, d_model]``."""
    erased: Tensor | None = None
    """Like ``vectors``: unit directions that are projected out first."""
    turned_to: Tensor | None = None
    """Like ``vectors``: unit directions along which each change is laid instead of its own."""
    layout: Layout = Layout()

    def change(self, stream: Tensor, tokens: Tensor, positions: Tensor) -> Tensor:
        """What to add to ``stream``, ``[batch, pos, d_model]``, at ``positions`` of ``tokens``."""
        names, roles = self.layout.read(At(tokens, positions))
        found, row = (names[..., None] == self.tokens).max(dim=-1)
        found, index = found & (roles != _NO_ROLE), row * len(ROLES) + roles.clamp(min=0)

        def pick(table: Tensor) -> Tensor:
            return F.embedding(index, table.flatten(0, 1))

        change = pick(self.vectors)
        if self.erased is not None:
            change = change - (stream * pick(self.erased)).sum(-1, keepdim=True) * pick(self.erased)
        if self.turned_to is not None:
            change = change.norm(dim=-1, keepdim=True) * pick(self.turned_to)
        return change * found[..., None]

    def at_random(self, seed: int) -> "Edit":
        """The control: changes of the same norm at the same places, in random directions."""
        noise = torch.randn(self.vectors.shape, generator=torch.Generator().manual_seed(seed))
        return replace(self, turned_to=F.normalize(noise, dim=-1).to(self.vectors.device))

    def hooks(self, tokens: Tensor) -> list[adapter.Hook]:
        """The edit as a TransformerLens hook, for a run on ``tokens``."""
        tokens = tokens.to(self.tokens.device)
        positions = torch.arange(tokens.shape[1], device=tokens.device)[None]
        name = adapter.hook_name("resid_pre", self.layer + 1)
        return [(name, lambda stream, hook=None: stream + self.change(stream, tokens, positions))]

    def forward(self, ckpt: Subject) -> Runner:
        """Tokens to logits under the edit; ``generate`` decodes it with a key/value cache."""

        def add(stream: Tensor, at: At) -> Tensor:
            change = self.change(stream[:, :, 0].detach().float(), *at)
            return stream + change[:, :, None].to(stream.dtype)

        return ckpt.runner.edited({("resid_pre", self.layer + 1): add})


def masked(ckpt: Subject, arcs: np.ndarray, shift: float) -> Runner:
    """The baseline: the model untouched, with ``shift`` added to the logit of an arc's target
    wherever an answer stands on its source."""
    layout, ends = Layout.of(ckpt), name_tokens(ckpt, arcs.ravel()).view(-1, 2).tolist()

    def add(logits: Tensor, at: At) -> Tensor:
        (names, roles), logits = layout.read(at), logits.clone()
        for source, target in ends:
            logits[:, :, 0, target] += shift * (
                (roles == ROLES.index("answer")) & (names == source)
            )
        return logits

    return ckpt.runner.edited({LOGITS: add})
