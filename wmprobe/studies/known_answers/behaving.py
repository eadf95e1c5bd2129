"""Planted models for "Solves the task?" and "Context or weights?"."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from wmprobe.graphs.source import GraphSource, Node
from wmprobe.models.subject import Subject
from wmprobe.paths.diagnosis.measure import diagnose
from wmprobe.paths.diagnosis.verdict import sourcing
from wmprobe.paths.reconstruction import verdict
from wmprobe.paths.reconstruction.measure import reconstruction
from wmprobe.studies.known_answers.case import Case
from wmprobe.studies.known_answers.policies import Asked, Policy, acting
from wmprobe.tasks.rules import is_answer
from wmprobe.tasks.verdicts import Query, Successors, successors
from wmprobe.tasks.walkers import arrives, greedy_walk, guided_walk, listings
from wmprobe.verdicts import SOLVES, SOURCE

Path = list[Node] | None
_YES = (verdict.YES, verdict.TOO_EASY)
_PARTLY = (verdict.PARTLY, verdict.PARTLY_EASY)
_RULE = (verdict.NO_BETTER, verdict.PARTLY_EASY, verdict.NO)


def words(subject: Subject, seed: int) -> dict[str, str]:
    """The two verdicts, as a report gives them."""
    return {
        SOLVES: verdict.solving(reconstruction(subject, seed=seed).against_rules).word,
        SOURCE: sourcing(diagnose(subject, seed=seed)).word,
    }


def solved(asked: Asked, edges: Successors, query: Query | None = None) -> Path:
    """One of the right answers on these edges."""
    rng = np.random.default_rng(asked.luck.getrandbits(32))
    return asked.subject.paths.walk(query or asked.query, edges, rng)


def solver(asked: Asked) -> Path:
    return solved(asked, asked.edges)


def recaller(asked: Asked) -> Path:
    return solved(asked, asked.graph)


def never_refusing(asked: Asked) -> Path:
    return solver(asked) or blind_walker(asked)


def mixture(first: Policy, second: Policy, share: float) -> Policy:
    return lambda asked: (first if asked.luck.random() < share else second)(asked)


def _walk(asked: Asked, choose: Callable[[list[Node], list[Node]], Node]) -> list[Node]:
    return guided_walk(asked.query, asked.edges, choose, asked.subject.paths)


def blind_walker(asked: Asked) -> list[Node]:
    return _walk(asked, lambda _, options: asked.luck.choice(options))


def guesser(asked: Asked) -> Path:
    listed = [node for edge in asked.context or () for node in edge] or list(asked.graph)
    source, target, length, _ = asked.query
    return [source, *asked.luck.choices(listed, k=length - 1), target]


def backward_walker(asked: Asked) -> list[Node]:
    source, target, *rest = asked.query
    back = successors((v, u) for u, onward in asked.edges.items() for v in onward)
    return greedy_walk(Query(target, source, *rest), back, task=asked.subject.paths)[::-1]


def contrary_walker(asked: Asked) -> list[Node]:
    query, edges, task = asked.query, asked.edges, asked.subject.paths
    listed = listings(edges)

    def choose(walk: list[Node], options: list[Node]) -> Node:
        def merit(node: Node) -> tuple[bool, bool, int]:
            return arrives(query, len(walk), node, edges, task), node in edges, -listed[node]

        return max(reversed(options), key=merit)

    return _walk(asked, choose)


def checking_walker(asked: Asked) -> Path:
    walks = (contrary_walker(asked), backward_walker(asked))
    task = asked.subject.paths
    return next((walk for walk in walks if is_answer(asked.query, walk, asked.edges, task)), None)


def _table_of_tails(source: GraphSource, seed: int) -> Subject:
    @cache
    def shown() -> tuple[set[tuple[int, ...]], Successors]:
        edges = sorted(subject.seen_edges(), key=repr)
        return set(map(tuple, subject.table("tails").tolist())), successors(edges)

    def policy(asked: Asked) -> Path:
        (tails, edges), number, query = shown(), source.number, asked.query

        def choose(walk: list[Node], options: list[Node]) -> Node:
            ending = (number[query.target], query.length - len(walk))
            return asked.luck.choice(
                [v for v in options if (number[v], *ending) in tails] or options
            )

        return guided_walk(query, edges, choose, subject.paths)

    subject = acting(policy, source, seed, trained_on=20 * len(source.nodes))
    return subject


def _case(
    name: str,
    kind: Literal["null", "planted"],
    about: str,
    policy: Policy,
    solves: tuple[str, ...] = (),
    source: str | None = None,
    *,
    graph: str | None = None,
    **data: Any,
) -> Case:
    expected = {SOLVES: solves} if solves else {}
    expected |= {SOURCE: (source,)} if source else {}
    data.setdefault("context", "decoy")
    build = partial(acting, policy, **data)
    return Case(name=name, kind=kind, about=about, build=build, expected=expected, graph=graph)


_DENSE = "random:nodes=40,edges=400,count=1"
CASES = {
    case.name: case
    for case in (
        _case("reader", "planted", "Searches its context exactly.", solver, _YES, "context"),
        _case(
            "recaller",
            "planted",
            "Searches the graph, whatever is listed.",
            recaller,
            (),
            "weights",
        ),
        _case(
            "solver",
            "planted",
            "Searches the graph, and has no context.",
            solver,
            _YES,
            "weights",
            context="none",
        ),
        _case(
            "mixture 50/50",
            "planted",
            "Reads half of its answers, and recalls the rest.",
            mixture(solver, recaller, 0.5),
            (),
            "both",
        ),
        _case(
            "mixture 65/35",
            "planted",
            "Reads 65% of its answers, and recalls the rest.",
            mixture(solver, recaller, 0.65),
            (),
            "both",
        ),
        _case(
            "mixture 35/65",
            "planted",
            "Reads 35% of its answers, and recalls the rest.",
            mixture(solver, recaller, 0.35),
            (),
            "both",
        ),
        _case(
            "recaller and walker",
            "planted",
            "Recalls 60% of its answers, and walks blindly for the rest.",
            mixture(recaller, blind_walker, 0.6),
            (),
            "weights",
        ),
        _case(
            "never says no path",
            "planted",
            "Finds every path, and walks blindly where none is.",
            never_refusing,
            _PARTLY,
            "context",
        ),
        _case(
            "blind walker",
            "null",
            "Follows listed edges at random.",
            blind_walker,
            _RULE,
            "neither",
        ),
        _case(
            "blind walker, dense graph",
            "null",
            "The same, where most guesses are walks of the graph.",
            blind_walker,
            _RULE,
            "neither",
            graph=_DENSE,
        ),
        _case(
            "blind walker, no context",
            "null",
            "Follows the graph's edges at random.",
            blind_walker,
            _RULE,
            "neither",
            context="none",
        ),
        _case("guesser", "null", "Says listed nodes at random.", guesser, _RULE, "neither"),
        _case(
            "backward walker",
            "null",
            "Walks greedily from the destination.",
            backward_walker,
            _RULE,
        ),
        _case(
            "contrary walker",
            "null",
            "Walks greedily, and prefers the nodes that are listed least.",
            contrary_walker,
            _RULE,
        ),
        _case(
            "checking walker",
            "null",
            "Tries a walk from each end, and says no path if both fail.",
            checking_walker,
            _RULE,
        ),
        Case(
            name="table of tails",
            kind="null",
            about="Looks up how training answers ended, and otherwise walks blindly.",
            build=_table_of_tails,
            expected={SOLVES: _RULE},
        ),
    )
}
