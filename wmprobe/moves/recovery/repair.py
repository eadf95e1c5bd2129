"""Test an automaton on fresh walks, and mend it where the model departs from it as a rule.

A model also loses its place now and then, and no state should be made of that. So a departure
counts only if the model repeats it after other prefixes of the same state. Some slips repeat too,
so at lengths where the model is ever unclear, the edge must also fail far more often than others.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from wmprobe.moves.recovery.automaton import Automaton, Sample, conflicts
from wmprobe.moves.recovery.oracle import Prefix
from wmprobe.moves.recovery.states import DEPTH, TOLERANCE, Edge, States
from wmprobe.tasks.rollouts.moves import advance
from wmprobe.tasks.topology import NONE

_ROUNDS, _FEWEST_WALKS, _WALKS_AN_EDGE, _STEPS = 60, 600, 6, 10
_IDLE_ROUNDS = 3
_VOTES_AHEAD, _FEWEST_VOTES, _MOST_VOTES = 3, 6, 64
_DEPARTURES_A_ROUND, _WITNESSES = 100, 8
_REPEATED = 1 / 3
"""The share of a state's other prefixes that must depart too. It may be a wrong merge itself."""
_SURE, _MORE, _FAR_MORE = 0.99, 0.1, 0.25


def learn(states: States, rng: np.random.Generator) -> tuple[Automaton, Sample]:
    """Close, test and mend, until a round of fresh walks changes nothing. Gives the smallest
    form of the best automaton, and the walks that tested it.

    States that only stand for slips remove few departures. So more states are kept only if they
    halve the departures, and the search ends once twice as many have failed to.
    """
    best, fewest, idle = None, np.inf, 0
    for _ in range(_ROUNDS):
        states.close()
        states.reassign()
        automaton = states.automaton()
        sample, smallest = _covering_sample(automaton, states, rng), automaton.minimal()
        trust = sample.on_track * states.trust[: sample.asked.shape[1]]
        rate, size = (sample.departs * trust).sum() / max(trust.sum(), 1), len(smallest.table)
        if best is None or rate <= (fewest if size <= len(best[0].table) else fewest / 2):
            best, fewest = (smallest, sample), rate
        elif size > 2 * len(best[0].table) + DEPTH:
            break
        changed = _vote(states, automaton, sample) or _split(states, automaton, sample, idle)
        idle = 0 if changed else idle + 1
        # If it is never unclear, its departures may be from states too mixed to repeat them.
        if idle and (not rate or states.trust.min() < _SURE or idle == _IDLE_ROUNDS):
            break
    return best or (smallest, sample)


def _covering_sample(automaton: Automaton, states: States, rng: np.random.Generator) -> Sample:
    """Short walks from every start and every state."""
    starts = [(start,) for start in range(len(automaton.starts))]
    beginnings = list(dict.fromkeys([*starts, *automaton.shortest.values()]))
    walks = max(_FEWEST_WALKS, _WALKS_AN_EDGE * int((automaton.table >= 0).sum()))
    beginnings *= -(-walks // len(beginnings))
    prefixes = automaton.walks(beginnings, _STEPS, states.oracle.horizon, rng)
    return Sample(automaton, states.oracle, prefixes)


def _vote(states: States, automaton: Automaton, sample: Sample) -> bool:
    """One prefix may mislead, so let all the visits decide where each move leads, and failing that
    which moves a state has. Says whether anything changed."""
    labels, changed = automaton.table.shape[1], False
    rows, steps = np.nonzero(sample.on_track[:, 1:])
    edges = sample.states[rows, steps] * labels + sample.numbers[rows, steps + 1]
    ahead = (steps + 1)[:, None] + np.arange(_VOTES_AHEAD + 1)
    departs, asked, moves, margins = (
        np.pad(part, [(0, 0), (0, _VOTES_AHEAD), *[(0, 0)] * (part.ndim - 2)])[rows[:, None], ahead]
        for part in (sample.departs, sample.asked, sample.numbers, sample.margins)
    )
    visits, failures = np.bincount(edges), np.bincount(edges, departs.any(axis=1))
    for edge in np.flatnonzero((visits >= _FEWEST_VOTES) & (failures > visits / 2)).tolist():
        own = np.flatnonzero(edges == edge)
        own = own[np.argsort(steps[own], kind="stable")[:_MOST_VOTES]]
        here = np.tile(np.arange(len(automaton.table))[:, None], len(own))
        fails = np.zeros(here.shape, dtype=bool)
        for step in range(_VOTES_AHEAD + 1):
            here = advance(automaton.table, here, moves[own, step]) if step else here
            wrong = conflicts(margins[own, step], automaton.allowed[here]) | (here < 0)
            fails |= wrong & asked[own, step]
        best = int(fails.sum(axis=1).argmin())
        if fails[best].mean() < departs[own].any(axis=1).mean() - 1 / 3:
            states.lead(divmod(edge, labels), best)
            changed = True
    return changed or _vote_on_moves(states, automaton, sample)


def _vote_on_moves(states: States, automaton: Automaton, sample: Sample) -> bool:
    visited, changed = sample.states[sample.on_track], False
    visits = np.bincount(visited, minlength=len(automaton.table))
    against = np.zeros(automaton.allowed.shape)
    np.add.at(against, visited, sample.said[sample.on_track] != automaton.allowed[visited])
    outvoted = (against > 2 / 3 * visits[:, None]) & (visits[:, None] >= _FEWEST_VOTES)
    for state in np.flatnonzero(outvoted.any(axis=1)):
        states.allowed[state], changed = states.allowed[state] ^ outvoted[state], True
    return changed


def _split(states: States, automaton: Automaton, sample: Sample, idle: int) -> bool:
    """Follow each departure back to the edge that leads to the wrong state, and mend that. After
    ``idle`` rounds, it need not be repeated."""
    faults = {
        edge: suffix
        for edge, suffix in dict(_faulty_edges(states, automaton, sample)).items()
        if states.trust[len(states.prefix(edge) + suffix) - 1] > _SURE
        or _excess(sample, edge, len(suffix)) > _FAR_MORE
    }
    others = _other_prefixes(sample, {state for state, _ in faults})
    horizon, columns = states.oracle.horizon, automaton.allowed.shape[1]
    trials = {
        edge: [
            states.prefix(edge) + suffix,
            *[
                (*other, edge[1], *suffix)
                for other in others[edge[0]]
                if other != states.prefixes[edge[0]] and len(other) + len(suffix) <= horizon
            ][:_WITNESSES],
        ]
        for edge, suffix in faults.items()
    }
    margins = iter(states.oracle.last([own for some in trials.values() for own in some]))
    changed = False
    for edge, some in trials.items():
        first, *witnesses = (next(margins)[:columns] > 0 for _ in some)
        if idle or sum((own == first).all() for own in witnesses) >= _REPEATED * len(witnesses):
            # A start has no other prefix to repeat its departure.
            may_add = edge[0] != NONE or _excess(sample, edge, len(faults[edge])) > _MORE
            changed |= _mend(states, edge, faults[edge], may_add=may_add)
    return changed


def _excess(sample: Sample, edge: Edge, moves: int) -> float:
    """How often the model departs within so many moves of the edge, less thrice that of others."""
    padded = np.pad(sample.departs, ((0, 0), (0, moves)))
    soon = np.lib.stride_tricks.sliding_window_view(padded, moves + 1, axis=1).max(axis=2)
    before = np.pad(sample.states[:, :-1], ((0, 0), (1, 0)), constant_values=NONE)
    own = (before == edge[0]) & (sample.numbers == edge[1]) & sample.on_track
    others = sample.on_track & ~own & own.any(axis=0)
    # The model slips more on later steps, so each visit is set against others at its step.
    usual = (soon & others).sum(axis=0) / np.maximum(others.sum(axis=0), 1)
    return soon[own].mean() - 3 * usual[np.nonzero(own)[1]].mean() if own.any() else 0.0


def _faulty_edges(
    states: States, automaton: Automaton, sample: Sample
) -> Iterator[tuple[Edge, Prefix]]:
    """After Rivest and Schapire: the last edge of a departure such that the state's own prefix,
    that edge and the rest of the moves depart too. The rest is kept short, since it has only to
    tell two states apart, and a model slips more on a long one."""
    longest = max(DEPTH, len(automaton.partitions) + 2)
    if not (prefixes := sample.first(sample.departs)):
        return
    chosen = prefixes[:: 1 + len(prefixes) // max(_DEPARTURES_A_ROUND, len(automaton.table))]
    tails = []
    for prefix, path in zip(chosen, automaton.states_along(chosen)[1].tolist(), strict=True):
        before = [NONE, *path]
        for step in range(len(prefix) - 1, max(-1, len(prefix) - 2 - longest), -1):
            edge, rest = (before[step], prefix[step]), prefix[step + 1 :]
            if len(states.prefix(edge)) + len(rest) <= states.oracle.horizon + 1:
                tails.append((prefix, edge, rest, path[len(prefix) - 1]))
    margins = states.oracle.last([states.prefix(edge) + rest for _, edge, rest, _ in tails])
    found: dict[Prefix, tuple[Edge, Prefix]] = {}
    for (prefix, edge, rest, end), own in zip(tails, margins, strict=True):
        if conflicts(own, automaton.allowed[end]):
            found.setdefault(prefix, (edge, rest))
    # Of several for one edge, the caller keeps the last.
    yield from sorted(found.values(), key=lambda fault: -len(fault[1]))


def _other_prefixes(sample: Sample, wanted: set[int]) -> dict[int, list[Prefix]]:
    """The shortest in the sample that lead to each state."""
    found: dict[int, dict[Prefix, None]] = defaultdict(dict)
    steps, rows = np.nonzero((sample.on_track & np.isin(sample.states, list(wanted))).T)
    for step, row in zip(steps.tolist(), rows.tolist(), strict=True):
        if len(own := found[sample.states[row, step]]) <= _WITNESSES:
            own[sample.prefixes[row][: step + 1]] = None
    return {state: list(found[state]) for state in wanted}


def _mend(states: States, edge: Edge, suffix: Prefix, *, may_add: bool = True) -> bool:
    """Lead an edge to a state that agrees with it on this suffix and its earlier ones, which may
    be a new state. That state's own edge on the suffix's first move is then suspect in turn."""
    prefix, old = states.prefix(edge), states.targets[edge]
    if _agreeing(states, prefix, [states.prefixes[old]], suffix)[0]:
        return False
    states.suffixes[edge].append(suffix)
    distances = states.distances(prefix)
    near = np.argsort(distances, kind="stable")[: (distances <= TOLERANCE).sum()]
    for own in states.suffixes[edge]:
        near = near[_agreeing(states, prefix, [states.prefixes[state] for state in near], own)]
    if len(near):
        states.lead(edge, int(near[0]))
        return True
    if not (may_add and states.has_room(prefix)):
        return False
    new, rivals = states.add(prefix), [e for e, target in states.targets.items() if target == old]
    moved = _agreeing(states, prefix, list(map(states.prefix, rivals)), suffix)
    for rival, goes in zip(rivals, moved, strict=True):
        states.lead(rival, new if goes else old)
    states.close()
    if suffix and (onward := (new, suffix[0])) in states.targets:
        _mend(states, onward, suffix[1:])
    return True


def _agreeing(states: States, prefix: Prefix, others: list[Prefix], suffix: Prefix) -> np.ndarray:
    """Whether the model allows the same all along a suffix after each of the others. One that
    leaves no room for the suffix cannot be told apart by it."""
    oracle, found = states.oracle, np.ones(len(others), dtype=bool)
    fit = [n for n, own in enumerate(others) if len(own + suffix) <= oracle.horizon + 1]
    asked = [prefix, *(others[n] for n in fit)]
    margins = oracle.read([own + suffix for own in asked])[..., : len(states.allowed[0])]
    first, *rest = (
        m[len(own) - 1 :][: len(suffix) + 1] for own, m in zip(asked, margins, strict=True)
    )
    found[fit] = [not conflicts(own, first > 0).any() for own in rest]
    return found
