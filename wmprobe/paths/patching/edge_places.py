"""Which tokens belong to a listed edge. A model may keep an edge past the tokens that write it."""

from collections.abc import Sequence

from wmprobe.tasks.prompts import PathPrompt

Later = Sequence[int]
"""Where a model keeps an edge beyond its closer, in tokens after the edge's last node."""


def edge_tokens(prompt: PathPrompt, index: int, later: Later = ()) -> tuple[int, ...]:
    """The positions of an edge's source, its target and its closer, the token that follows them,
    such as ``||``; then those of its ``later`` tokens."""
    source, target = prompt.edge_positions(index)
    end = max(source, target)
    return source, target, end + 1, *(end + n for n in later if end + n < len(prompt.tokens))


def tokens_by_edge(prompt: PathPrompt, later: Later, first: int | None = None) -> list[list[int]]:
    """Each edge's tokens, with none shared. A token on which one edge is kept and the next is
    written goes to the one that is kept, unless the other is ``first``."""
    edges = range(len(prompt.context or ()))
    order = [*reversed(edges), *([] if first is None else [first])]
    owners = {place: edge for edge in order for place in edge_tokens(prompt, edge, later)}
    return [sorted(place for place in owners if owners[place] == edge) for edge in edges]


def seeing_tokens(prompt: PathPrompt, index: int, later: Later) -> list[int]:
    """Those of an edge's tokens that can know both its ends."""
    return sorted(edge_tokens(prompt, index, later))[1:]


def context_tokens(prompt: PathPrompt) -> range:
    """From the first edge's first node to the last edge's last."""
    nodes = [place for edge in prompt.written.edges for span in edge for place in span]
    return range(min(nodes), max(nodes) + 1)
