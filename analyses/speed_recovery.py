"""Recovering an automaton: ours, and AALpy's L* with the same model as its oracle.

Run alone, this compares how often the two are right, on models that it trains.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from aalpy import SUL, Oracle, run_Lstar
from speed_race import Race

import wmprobe
from wmprobe.graphs.equivalence import refinements
from wmprobe.moves.recovery import oracle as ours
from wmprobe.moves.recovery.measure import find_automaton
from wmprobe.paths.recovery.result import MAX_STATES
from wmprobe.tasks.rollouts.moves import automaton_of

_WALKS, _SECONDS = 600, 60.0
_STEPS = 6
"""Longer test walks give L* suffixes that soon pass the model's window."""
_BEGIN, _DEAD = "begin", "dead"
Word = tuple[tuple[str, int], ...]
"""Letters such as ``("start", 3)`` and ``("move", 0)``."""


class Teacher(SUL):
    """Says which moves the model allows after a word, by wmprobe's own threshold. A word that
    has gone wrong needs no forward pass, and no prefix needs a second."""

    def __init__(self, subject: wmprobe.Subject) -> None:
        super().__init__()
        self.model = ours.Oracle(subject, seconds=_SECONDS)
        self.model.calibrate(None, np.random.default_rng(0))
        self._known: dict[Word, tuple[int, ...]] = {}

    def learn(self, words: Sequence[Word]) -> None:
        if max(map(len, words)) > self.model.horizon + 1:
            raise ours.NoAutomatonError("L* asked about more than the model's window holds.")
        margins = self.model.read([tuple(number for _, number in word) for word in words])
        for word, own in zip(words, margins[..., :-1] > 0, strict=True):
            for step in range(len(word)):
                self._known[word[: step + 1]] = tuple(np.flatnonzero(own[step]).tolist())

    def query(self, word: Word) -> list[Any]:
        word, outputs = tuple(word), list[Any]()
        kinds = [kind == ("move" if place else "start") for place, (kind, _) in enumerate(word)]
        shaped = word[: [*kinds, False].index(False)]
        for step in range(len(shaped)):
            if step and word[step][1] not in outputs[-1]:
                break
            if word[: step + 1] not in self._known:
                self.learn([shaped[: max(step, self.model.horizon) + 1]])
            outputs.append(self._known[word[: step + 1]])
        return outputs + [_DEAD] * (len(word) - len(outputs)) or [_BEGIN]

    def pre(self) -> None:
        """Whole words are answered at once."""

    def post(self) -> None:
        """Nothing is kept between words."""

    def step(self, letter: Any) -> str:
        return _BEGIN


class LegalWalks(Oracle):
    """Tests a hypothesis as we do, on a batch of its own legal walks."""

    def find_cex(self, hypothesis: Any) -> Word | None:
        rng, teacher, walks = np.random.default_rng(len(hypothesis.states)), self.sul, []
        for start in rng.integers(len(teacher.model.starts), size=_WALKS).tolist():
            word: Word = (("start", start),)
            state = hypothesis.initial_state.transitions[word[0]]
            while len(word) <= _STEPS and isinstance(state.output, tuple) and state.output:
                word = (*word, ("move", int(rng.choice(state.output))))
                state = state.transitions[word[-1]]
            walks.append(word)
        teacher.learn(walks)
        failures = []
        for word in walks:
            expected = hypothesis.execute_sequence(hypothesis.initial_state, word)
            wrong = [a != b for a, b in zip(expected, teacher.query(word), strict=True)]
            failures += [word[: wrong.index(True) + 1]] if any(wrong) else []
        return min(failures, key=len, default=None)


def by_l_star(subject: wmprobe.Subject) -> tuple[int, int]:
    """The states and transitions; none if it runs out of time, or of the model's window."""
    teacher = Teacher(subject)
    letters = [("start", n) for n in range(len(teacher.model.starts))]
    letters += [("move", n) for n in range(len(teacher.model.labels))]
    options = {"cache_and_non_det_check": False, "print_level": 0}
    try:
        found = run_Lstar(letters, teacher, LegalWalks(letters, teacher), "moore", **options)
    except ours.NoAutomatonError:
        return 0, 0
    live = [state.output for state in found.states if isinstance(state.output, tuple)]
    return len(live), sum(map(len, live))


def by_search(subject: wmprobe.Subject) -> tuple[int, int]:
    """The search of ``recover``, without its measures of fidelity, which L* lacks."""
    model, rng = ours.Oracle(subject, seconds=_SECONDS), np.random.default_rng([0, 8])
    model.calibrate(None, rng)
    table = find_automaton(model, MAX_STATES, rng).table
    return len(table), int((table >= 0).sum())


def by_recover(subject: wmprobe.Subject) -> tuple[int, int]:
    """All of ``recover``. It counts as none unless every edge is right."""
    row = wmprobe.recover(subject).summary.iloc[0]
    right = row.states and not row.missing + row.invented
    return (row.states, row.transitions) if right else (0, 0)


def true_size(subject: wmprobe.Subject) -> tuple[int, int]:
    table = automaton_of(subject.source).table
    firsts = np.unique(refinements(table)[-1], return_index=True)[1]
    return len(firsts), int((table[firsts] >= 0).sum())


def trained(graph: str, seed: int, out: Path | None = None) -> wmprobe.Subject:
    return wmprobe.train(graph, seed=seed, config={"task": "moves"}, out=out, progress=False)


def recovery_race(scale: float, *, subject: wmprobe.Subject | None = None) -> Race:
    model = subject or trained("maze:7x7", 0)

    def check(*sizes: Any) -> None:
        np.testing.assert_array_equal(sizes, [true_size(model)] * 2)

    work = f"The automaton of a model of moves on {model.source.name}"
    return Race(work, lambda: by_search(model), lambda: by_l_star(model), check)


RACES: dict[str, Callable[[float], Race]] = {"recover": recovery_race}


def main(
    graph: str,
    folder: Annotated[Path, typer.Argument(help="Keeps each seed's model, as FOLDER-SEED.")],
    seeds: Annotated[str, typer.Option(help="With commas between.")] = "0,1,2,3,4,5,6,7,8,9",
) -> None:
    """For each seed: whether each side finds the true automaton, and its CPU time."""
    rows = []
    for seed in map(int, seeds.split(",")):
        out = folder.with_name(f"{folder.name}-{seed}")
        model = wmprobe.load(out) if out.exists() else trained(graph, seed, out)
        row: dict[str, Any] = {"seed": seed}
        for name, learn in (("recover", by_recover), ("search", by_search), ("l_star", by_l_star)):
            start = time.process_time()
            row |= {
                name: learn(model) == true_size(model),
                f"{name}_s": time.process_time() - start,
            }
        rows.append(row)
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    typer.run(main)
