"""The whole circuit by which a model takes a step along a listed edge."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from os import PathLike
from typing import Literal, NamedTuple, get_args

import numpy as np

from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, require_choice, require_positive
from wmprobe.graphs.source import Node
from wmprobe.interp.circuits.find import circuit_model
from wmprobe.interp.circuits.naming import Look
from wmprobe.interp.circuits.result import ConnectionCircuit
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.patching.counterfactuals import ENDS, End, counterfactual_pairs, pairs_by_end
from wmprobe.paths.patching.edge_places import edge_tokens, seeing_tokens
from wmprobe.paths.patching.pairs import Pair
from wmprobe.tasks.splits import SplitName

Rewire = Literal["both", "target", "source"]
SPANS = (
    "edge_source",
    "edge_target",
    "edge_closer",
    "after_closer",
    "other_edges",
    "query_source",
    "query_target",
    "query_rest",
    "earlier_nodes",
    "current_node",
)


class Moved(NamedTuple):
    """A pair whose rewired edge has also changed places with another. Rewiring alone leaves the
    edge where it was, and so would hide the part of the circuit that finds it."""

    pair: Pair
    slot: int
    corrupted: list[int]

    @property
    def spans(self) -> dict[str, list[int]]:
        """Each token but the first has at most one. The first four cover both places."""
        pair, roles, written = self.pair, self.pair.roles, self.pair.clean.written
        both = [edge_tokens(pair.clean, at, pair.later) for at in (pair.changed_edge, self.slot)]
        places = [
            *([own[part] for own in both] for part in range(3)),
            [place for own in both for place in own[3:]],
            roles["other_edge"],
            written.source,
            written.target,
            roles["query"],
            roles["earlier_node"],
            roles["current_node"],
        ]
        owners = {p: name for name, span in [*zip(SPANS, places, strict=True)][::-1] for p in span}
        return {name: [place for place in owners if owners[place] == name] for name in SPANS}


def _moved(subject: Subject, pairs: Sequence[Pair], rng: np.random.Generator) -> Iterator[Moved]:
    for pair in pairs:
        prompt, changed = pair.corrupted, pair.changed_edge
        edges, own = list(prompt.context or ()), set(edge_tokens(prompt, changed, pair.later))
        for slot in rng.permutation(len(edges) - 1).tolist():
            if own.isdisjoint(edge_tokens(prompt, slot, pair.later)):
                listed = list(edges)
                listed[changed], listed[slot] = edges[slot], edges[changed]
                names = [prompt.names if subject.renamed else None]
                (moved,) = subject.prompts([prompt.query], contexts=[listed], names=names)
                if moved.written.edges == prompt.written.edges:
                    yield Moved(pair, slot, pair.tokens(moved))
                    break


def _draw(subject: Subject, pairs: int, split: SplitName, rewire: Rewire, seed: int) -> list[Moved]:
    ends: Sequence[End] = ENDS if rewire == "both" else [rewire]
    draw = partial(
        counterfactual_pairs, subject, pairs=-(-pairs // len(ends)), split=split, seed=seed
    )
    found = [p for some in pairs_by_end(lambda end: draw(rewire=end), ends).values() for p in some]
    if not (moved := list(_moved(subject, found[:pairs], np.random.default_rng(seed)))):
        raise NotApplicableError("The contexts are too short to move an edge within them.")
    return moved


@checked
def circuit(
    ckpt: Subject | str | PathLike[str],
    *,
    pairs: int = 64,
    rewire: Rewire = "both",
    steps: int = 5,
    keep: float = 0.9,
    sizes: Sequence[int] | None = None,
    controls: int = 3,
    seed: int = 0,
) -> ConnectionCircuit:
    """Find the connections that turn the listed edges into the next node.

    One edge is rewired as in ``counterfactual_pairs``, and moved to another place in the list. The
    method is that of ``circuit_model``.

    Args:
        ckpt: A subject that is shown edges, or its folder.
        pairs: Up to so many validation pairs choose the circuit, and as many test pairs check it.
        rewire: ``target`` tests following an edge, and ``source`` looking ahead. By default half
            the pairs are of each kind.
        steps: Of the integration. 1 is plain attribution.
        keep: The share of the gap that the circuit must keep.
        sizes: Also check the circuits of up to so many connections. By default from none to all.
        controls: How many random circuits stand beside each.
        seed: For the random draws and the intervals.

    Returns:
        The circuit, as from ``circuit_model``. Its ``sizes`` has a row a circuit: ``connections``,
        ``share``, ``faithfulness``, ``without`` and ``random``.
    """
    subject = as_subject(ckpt)
    require_choice("end to rewire", rewire, get_args(Rewire))
    require_positive(pairs=pairs)
    choosing, checking = (_draw(subject, pairs, s, rewire, seed) for s in ("validation", "test"))
    moved = choosing + checking
    drawn, places = [each.pair for each in moved], [each.spans for each in moved]
    spans = {name: [own[name] for own in places] for name in SPANS}
    return circuit_model(
        subject,
        [pair.tokens(pair.clean) for pair in drawn],
        [each.corrupted for each in moved],
        [pair.answers for pair in drawn],
        spans={name: span for name, span in spans.items() if any(span)},
        steps=steps,
        keep=keep,
        sizes=sizes,
        controls=controls,
        held_out=np.arange(len(moved)) >= len(choosing),
        looks=_looks(drawn, subject.data.max_length),
        reshuffled=[pair.tokens(pair.reshuffled) for pair in drawn],
        groups=subject.units([pair.clean.query for pair in drawn]),
        seed=seed,
    )


def _looks(pairs: Sequence[Pair], longest: int) -> dict[str, Look]:
    kinds = [
        "looks up a successor",
        "looks up a predecessor",
        "looks up the destination's predecessor",
        "moves the query",
        *(
            name
            for hops in range(2, longest + 1)
            for name in (f"looks {hops} hops ahead", f"looks {hops} hops back from the destination")
        ),
    ]
    wanted = cache(lambda row: _wanted(pairs[row], len(kinds)))
    return {kind: partial(lambda at, row: wanted(row)[at], at) for at, kind in enumerate(kinds)}


def _wanted(pair: Pair, kinds: int) -> np.ndarray:
    """``[kind, destination, source]``, for the kinds of :func:`_looks` in their order."""
    prompt, written = pair.clean, pair.clean.writing(pair.walked)
    size, edges, query = len(written.tokens), list(prompt.context or ()), prompt.query
    holding = np.zeros((len(edges), size), dtype=bool)
    for index in range(len(edges)):
        holding[index, seeing_tokens(prompt, index, pair.later)] = True

    def hops(node: Node, end: int) -> Iterator[np.ndarray]:
        """The tokens of the edges at a node's one end, then of those a hop further, and so on."""
        nodes = {node}
        while True:
            found = [edge[end] in nodes for edge in edges]
            yield holding[found].sum(axis=0) > 0
            nodes = {edge[1 - end] for edge, hit in zip(edges, found, strict=True) if hit}

    wanted = np.zeros((kinds, size, size), dtype=bool)
    for tokens, (source, target) in zip(holding, edges, strict=True):
        wanted[0, tokens], wanted[1, tokens] = next(hops(target, 0)), next(hops(source, 1))
    stands = [(written.source, query.source), (written.target, query.target)]
    stands += [
        (range(span[0], size), n) for span, n in zip(written.answer, pair.walked, strict=True)
    ]
    for span, node in stands:
        wanted[0, span], wanted[1, span] = next(hops(node, 0)), next(hops(node, 1))
    roles = pair.roles
    readers = [*roles["query"], *roles["earlier_node"], *roles["current_node"]]
    back = hops(query.target, 1)
    wanted[2, readers] = next(back)
    wanted[3][np.ix_(readers, roles["query"])] = True
    np.fill_diagonal(wanted[3], False)
    for kind in range(5, kinds, 2):
        wanted[kind, readers] = next(back)
    for span, node in [(readers, query.source), *stands[2:]]:
        ahead = hops(node, 0)
        next(ahead)
        for kind in range(4, kinds, 2):
            wanted[kind, span] = next(ahead)
    return wanted
