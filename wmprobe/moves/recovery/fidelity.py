"""How far a model keeps to an automaton on fresh sequences, and where it first departs."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
import pandas as pd

from wmprobe.moves.recovery.automaton import Automaton, Sample
from wmprobe.moves.recovery.oracle import Oracle, Prefix
from wmprobe.tasks.rollouts.moves import follow
from wmprobe.tasks.rollouts.rules import last_symbols
from wmprobe.walks.next_steps.measure import columns, length_bands, share_of_steps

_STEPS_READ, _FEWEST_WALKS, _MOST_WALKS = 24_000, 100, 1000
_LONGEST_GRAM, _LISTED, _SHRUNK, _CUTS_TRIED = 8, 1000, 8, 100


def fresh_sample(automaton: Automaton, oracle: Oracle, rng: np.random.Generator) -> Sample:
    """Random walks from the starts, as long as the model takes."""
    walks = int(np.clip(_STEPS_READ // oracle.horizon, _FEWEST_WALKS, _MOST_WALKS))
    starts = [(start,) for start in rng.integers(len(automaton.starts), size=walks).tolist()]
    return Sample(automaton, oracle, automaton.walks(starts, oracle.horizon, oracle.horizon, rng))


def by_length(automaton: Automaton, sample: Sample, others: Sample, seed: int) -> pd.DataFrame:
    """A row a band of moves so far. The tables of n-grams are made of the ``others``."""
    grams, rows, width = list(_ngram_hits(automaton, sample, others)), [], sample.asked.shape[1]
    for band in length_bands(width):
        where = sample.asked & np.isin(np.arange(width), band)
        row: dict[str, float] = {
            "length": band[0],
            "length_to": band[-1],
            "steps": int(where.sum()),
        }
        row |= columns("fidelity", share_of_steps(sample.agrees, where, seed))
        rows.append(row | {"ngram": max(hits[where].mean() for hits in grams)})
    return pd.DataFrame(rows)


def _ngram_hits(automaton: Automaton, sample: Sample, others: Sample) -> Iterator[np.ndarray]:
    """For each n: whether the model allows just what it most often did after the same last n
    symbols. Fewer symbols stand in where those never occurred."""
    width, parts = max(own.asked.shape[1] for own in (others, sample)), (others, sample)

    def wide(part: np.ndarray, fill: int, more: int = 0) -> np.ndarray:
        return np.pad(part, ((0, 0), (0, width + more - part.shape[1])), constant_values=fill)

    said = np.concatenate([own.said.reshape(-1, own.said.shape[-1]) for own in parts])
    kinds = np.unique(np.packbits(said, axis=-1), axis=0, return_inverse=True)[1].reshape(-1)
    known, truth = np.split(kinds, [others.asked.size])
    known, truth = (
        known.reshape(others.asked.shape)[others.asked],
        truth.reshape(sample.asked.shape),
    )
    walks = [
        follow(automaton.table, own.states[:, 0], wide(own.numbers[:, 1:], -1)) for own in parts
    ]
    guesses = np.full(truth.shape, np.bincount(known).argmax())
    for keys in islice(last_symbols(*walks), _LONGEST_GRAM):
        seen = keys[: len(others.asked), : others.asked.shape[1]][others.asked]
        pairs, counts = np.unique(seen * (kinds.max() + 1) + known, return_counts=True)
        key, kind = np.divmod(pairs[np.argsort(counts, kind="stable")], kinds.max() + 1)
        commonest = np.full(keys.max() + 1, -1)
        commonest[key] = kind  # The last one written, which is the commonest, stays.
        own = commonest[keys[len(others.asked) :, : sample.asked.shape[1]]]
        guesses = np.where(own >= 0, own, guesses)
        yield guesses == truth


def departures(automaton: Automaton, oracle: Oracle, sample: Sample) -> list[Prefix]:
    """Sequences after which the model first allows other moves than the automaton, shortest first.
    All short sequences are tried, and long departures have their loops cut out."""

    def first_in(sample: Sample) -> list[Prefix]:
        return sample.first(sample.asked & ~sample.agrees)

    found = first_in(Sample(automaton, oracle, _all_short(automaton, oracle.horizon)))
    longer = first_in(sample)
    shortest = longer[:_SHRUNK]
    while not found and (cuts := list(_without_a_loop(automaton, shortest))):
        shorter = first_in(Sample(automaton, oracle, cuts))[:_SHRUNK]
        if not shorter or len(shorter[0]) >= len(shortest[0]):
            break
        shortest = shorter
    return sorted({*found, *shortest, *longer}, key=lambda own: (len(own), own))


def _all_short(automaton: Automaton, horizon: int) -> list[Prefix]:
    """Every legal sequence, up to the greatest length at which they are still few."""
    level: list[tuple[Prefix, int]] = [((n,), s) for n, s in enumerate(automaton.starts.tolist())]
    onward, ended = [list(enumerate(row)) for row in automaton.table.tolist()], list[Prefix]()
    for _ in range(horizon):
        longer = [((*own, a), to) for own, state in level for a, to in onward[state] if to >= 0]
        if len(longer) + len(ended) > _LISTED:
            break
        ended += [own for own, state in level if automaton.table[state].max() < 0]
        level = longer
    return [*ended, *(own for own, _ in level)]


def _without_a_loop(automaton: Automaton, prefixes: list[Prefix]) -> Iterator[Prefix]:
    if not prefixes:
        return
    for prefix, path in zip(prefixes, automaton.states_along(prefixes)[1].tolist(), strict=True):
        loops = [(i, j) for i, j in combinations(range(len(prefix)), 2) if path[i] == path[j]]
        cuts = list(dict.fromkeys(prefix[: i + 1] + prefix[j + 1 :] for i, j in loops))
        yield from cuts[:: 1 + len(cuts) // _CUTS_TRIED]
