"""Recover the automaton of a model of moves, and judge it."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.attributes import add_labelled_edges
from wmprobe.graphs.source import Node, WorldSource
from wmprobe.models.subject import Subject
from wmprobe.moves.features.examples import on_listed_states
from wmprobe.moves.recovery.automaton import Automaton, Sample
from wmprobe.moves.recovery.fidelity import by_length, departures, fresh_sample
from wmprobe.moves.recovery.oracle import EARLY, NoAutomatonError, Oracle, Prefix
from wmprobe.moves.recovery.repair import learn
from wmprobe.moves.recovery.states import DEPTH, States
from wmprobe.paths.recovery.measure import require_search
from wmprobe.paths.recovery.result import (
    MAX_STATES,
    SECONDS,
    Recovery,
    compared,
    edge_table,
    nothing_recovered,
)
from wmprobe.tasks.rollouts.moves import automaton_of
from wmprobe.tasks.sequences import routes
from wmprobe.tasks.topology import NONE

_UNDECIDED, _FAITHFUL, _ENDS_BY_STATE, _DEPARTURES_KEPT = 0.5, 0.9, 0.95, 20


def recover_automaton(
    subject: Subject,
    *,
    threshold: float | None = None,
    max_states: int = MAX_STATES,
    seconds: float = SECONDS,
    seed: int = 0,
) -> Recovery:
    """``wmprobe.recover``, in the task ``moves``."""
    require_search(threshold, max_states, seconds)
    oracle, rng = Oracle(subject, seconds=seconds), np.random.default_rng([seed, 8])
    try:
        oracle.calibrate(threshold, rng)
        automaton = find_automaton(oracle, max_states, rng)
    except NoAutomatonError as reason:
        return nothing_recovered(f"It behaves as no small automaton. {reason}")
    oracle.stop_the_clock()
    sample, others = (fresh_sample(automaton, oracle, rng) for _ in range(2))
    departed = _departure_table(automaton, oracle, departures(automaton, oracle, sample))
    names = _names(automaton, oracle)
    graph = nx.DiGraph(name="the recovered automaton")
    for state, prefix in automaton.shortest.items():
        graph.add_node(names[state], prefix=_in_words(prefix, oracle))
        if automaton.ends is not None:
            graph.nodes[names[state]]["may_end"] = bool(automaton.ends[state])
    moves = zip(*np.nonzero(automaton.table >= 0), strict=True)
    add_labelled_edges(
        graph, ((names[u], names[automaton.table[u, a]], oracle.labels[a]) for u, a in moves)
    )
    level = np.exp(oracle.threshold)
    return compared(
        by_length(automaton, sample, others, seed),
        graph,
        departed,
        _against_truth(automaton, oracle, subject),
        start=None if oracle.names_starts else names[automaton.starts[0]],
        threshold=level / (1 + level) if subject.outputs == "sigmoid" else level,
    )


def find_automaton(oracle: Oracle, most: int, rng: np.random.Generator) -> Automaton:
    """By the moves alone first. Where sequences may end tells states apart only if it is no matter
    of their length, as it is when training cut them off at random."""
    prefers, allows = oracle.other_tokens(rng)
    if prefers > _UNDECIDED:
        raise NoAutomatonError(f"At {prefers:.0%} of its first steps its top token is no move.")
    if (unclear := oracle.unclear[:EARLY].mean()) > _UNDECIDED:
        raise NoAutomatonError(
            f"At {unclear:.0%} of its first steps it does not clearly allow or refuse every move."
        )
    automaton, sample = _learned(States(oracle, with_ends=False, most=most, rng=rng), rng)
    if automaton.table.max() < 0:
        raise NoAutomatonError("It allows no move at all.")
    if len(automaton.table) == 1 and automaton.allowed.all() and allows > _UNDECIDED:
        raise NoAutomatonError("It allows every move everywhere, and tokens that are no moves.")
    if not _ends_follow_states(sample):
        try:
            finer, _ = _learned(States(oracle, with_ends=True, most=most, rng=rng), rng)
        except NoAutomatonError:
            return automaton
        return finer if len(finer.table) > len(automaton.table) else automaton
    return automaton


def _learned(states: States, rng: np.random.Generator) -> tuple[Automaton, Sample]:
    automaton, sample = learn(states, rng)
    depths = np.array([len(prefix) - 1 for prefix in automaton.shortest.values()])
    early = sample.asked & (np.arange(sample.asked.shape[1]) < depths.max() + DEPTH)
    if (fidelity := sample.agrees[early].mean()) < _FAITHFUL:
        raise NoAutomatonError(
            f"The best that was found has {len(automaton.table):,} states, and agrees with it on "
            f"{fidelity:.0%} of the steps of short sequences."
        )
    return automaton, sample


def _ends_follow_states(sample: Sample) -> bool:
    """From the first length at which any sequence may end."""
    ends = (sample.margins[..., -1] > 0) & sample.on_track
    counted = sample.on_track & np.logical_or.accumulate(ends.any(axis=0))
    if not counted.any():
        return True
    states = sample.states[counted]
    visits, ended = np.bincount(states), np.bincount(states, ends[counted])
    return np.maximum(ended, visits - ended).sum() >= _ENDS_BY_STATE * visits.sum()


def _names(automaton: Automaton, oracle: Oracle) -> list[Node]:
    """A state that a start token stands for has that node's name. Others are s0, s1 and so on."""
    named = {
        state: oracle.starts[prefix[0]]
        for state, prefix in automaton.shortest.items()
        if oracle.names_starts and len(prefix) == 1
    }
    taken, states = set(map(str, named.values())), range(len(automaton.table))
    free = (f"s{n}" for n in range(2 * len(states)) if f"s{n}" not in taken)
    return [named[state] if state in named else next(free) for state in states]


def _in_words(prefix: Prefix, oracle: Oracle) -> str:
    start = [str(oracle.starts[prefix[0]])] if oracle.names_starts else []
    return " ".join([*start, *(oracle.labels[move] for move in prefix[1:])])


def _departure_table(automaton: Automaton, oracle: Oracle, found: Sequence[Prefix]) -> pd.DataFrame:
    """The shortest few, and the shortest of each length."""
    firsts = {len(prefix): prefix for prefix in reversed(found)}
    kept = sorted({*found[:_DEPARTURES_KEPT], *firsts.values()}, key=lambda own: (len(own), own))
    words, rows = np.array([*oracle.labels, "(end)"]), []
    for prefix, margins in zip(kept, oracle.last(kept), strict=True):
        legal = automaton.allowed[automaton.states_along([prefix])[1][0, -1]]
        sets = (" ".join(words[np.flatnonzero(own)]) for own in (legal, margins[: len(legal)] > 0))
        rows.append((len(prefix) - 1, _in_words(prefix, oracle), *sets))
    return pd.DataFrame(rows, columns=["length", "sequence", "legal", "allowed"])


def _against_truth(automaton: Automaton, oracle: Oracle, subject: Subject) -> pd.DataFrame | None:
    """A true node stands for the state that its token, or its shortest route, leads to. Nodes that
    no sequence tells apart may share one."""
    if isinstance(subject.source, WorldSource) and subject.source.game.listed is not None:
        subject = on_listed_states(subject)
    if not subject.has_graph or subject.recovery is not None:
        return None
    true, column = automaton_of(subject.source), {a: n for n, a in enumerate(oracle.labels)}
    table = np.full((len(true.table), len(column)), NONE)
    table[:, [column[label] for label in true.labels]] = true.table
    prefixes: dict[Node, Prefix] = {start: (n,) for n, start in enumerate(oracle.starts)}
    if not oracle.names_starts:
        moves = routes(subject.source, subject.start)
        prefixes = {node: (0, *(column[m.label] for m in own)) for node, own in moves.items()}
    for u, a in zip(*np.nonzero(table >= 0), strict=True):
        prefixes.setdefault(true.nodes[table[u, a]], (*prefixes[true.nodes[u]], a))
    known = [prefixes.get(node, (0, NONE)) for node in true.nodes]
    state = automaton.states_along(known)[1][range(len(known)), [len(own) - 1 for own in known]]
    return edge_table(true.nodes, _judged_edges(table, state, automaton.table, oracle.labels))


def _judged_edges(
    true: np.ndarray, state: np.ndarray, recovered: np.ndarray, labels: Sequence[str]
) -> Iterator[tuple[Any, ...]]:
    node_of = {own: node for node, own in reversed(list(enumerate(state.tolist())))}
    theirs = np.where(state[:, None] >= 0, recovered[state], NONE)
    for u, a in zip(*np.nonzero((true >= 0) | (theirs >= 0)), strict=True):
        right = true[u, a] >= 0 and theirs[u, a] >= 0 and theirs[u, a] == state[true[u, a]]
        if true[u, a] >= 0:
            yield u, labels[a], true[u, a], "recovered" if right else "missing"
        if theirs[u, a] >= 0 and not right:
            yield u, labels[a], node_of.get(theirs[u, a], NONE), "invented"


def with_recovered_graph(subject: Subject, *, seed: int = 0) -> Subject:
    """A model that came with no graph, with its ``recovery``: on its automaton, if it has one."""
    found = subject.recovery or recover_automaton(subject, seed=seed)
    other = copy.copy(subject)
    if found.graph is not None:
        other = subject.with_graph(found.graph, start=found.start)
    other.recovery = found
    return other


def on_recovered_graph(subject: Subject, *, seed: int = 0) -> Subject:
    """For an analysis that needs a graph."""
    other = with_recovered_graph(subject, seed=seed)
    if not other.has_graph:
        raise NotApplicableError(f"No graph was given. {other.recovery.sentence}")
    return other
