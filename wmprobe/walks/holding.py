"""Does a model of walks look a node's neighbours up, and by which route?

Two readings of a walk differ in the current node, at a few steps. The heads' outputs are carried
from one reading to the other. Nothing is fitted or unembedded early, so no basis of the stream is
assumed.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from torch import Tensor, from_numpy, no_grad

from wmprobe.analysis import Analysis
from wmprobe.errors import NotApplicableError
from wmprobe.models.runners import Runner
from wmprobe.models.sites import At
from wmprobe.models.subject import Subject
from wmprobe.tasks.rollouts import ROLLOUT_TASKS, Legal, Rollouts
from wmprobe.tasks.rollouts.moves import pick
from wmprobe.tasks.topology import NONE
from wmprobe.verdicts import HOLDS, WHERE, Answer
from wmprobe.views.findings import Findings, having, missing
from wmprobe.views.page import Block, Section, Table
from wmprobe.walks.diagnosis.measure import draw_laps, sources, tested
from wmprobe.walks.next_steps.measure import (
    Trials,
    as_trials,
    judged,
    row_batches,
    share_of_steps,
    step_logits,
)
from wmprobe.walks.next_steps.verdict import MARGIN, NOT_TESTED, untested
from wmprobe.walks.unshown_edges import best_ranking

WHOLE_AT = 0.75
"""Below this share of the legal steps ranked over all illegal ones, a model holds only a part."""
_NO_HEADS = "embeddings and MLPs"
_STEPS_A_SWAP, _FEWEST_WALKS, _MOST_WALKS = 8, 24, 400


def _swapped(
    subject: Subject, walks: Rollouts, legal: Legal, rng: np.random.Generator
) -> tuple[Rollouts, Legal]:
    """At a few late steps, another node that the walk has left before stands in for the current
    one. Only those steps are scored, and what is legal at both nodes is left out."""
    nodes, steps = walks.nodes.copy(), np.arange(walks.steps)
    due = (np.arange(len(walks))[:, None] + steps) % _STEPS_A_SWAP == 0
    due &= legal.scored & (steps >= max(1, walks.steps // 2))
    for row, step in np.argwhere(due):
        own = walks.nodes[row, : step + 1]
        earlier = pick(~np.isin(own[:-1], own[-2:]) & walks.on_edge[row, :step], rng)
        nodes[row, step] = own[earlier]
    other = replace(walks, nodes=nodes, symbols=nodes[:, 1:])
    there = ROLLOUT_TASKS["walk"].legal(subject.task_data, other)
    known = np.concatenate([legal.symbols, legal.left_out], axis=2)
    shared = (there.symbols[..., None] == known[:, :, None]).any(axis=3) & (there.symbols >= 0)
    kept = ~shared & (nodes != walks.nodes)[:, :-1, None]
    left_out = [there.left_out, legal.left_out, np.where(shared, there.symbols, NONE)]
    options = there.options - shared.sum(axis=2)
    return other, Legal(np.where(kept, there.symbols, NONE), np.concatenate(left_out, 2), options)


@no_grad()
def _follows(runner: Runner, tokens: Trials, heads: Trials, layers: int, rows: slice) -> np.ndarray:
    """``[row, step]``: whether the top token is legal at the other node, where the model reads
    ``tokens`` while the heads of its first ``layers`` write what they do on ``heads``."""
    own, carried, legal = tokens.transcripts[rows], heads.transcripts[rows], tokens.legal[rows]
    first, keys = tokens.rollouts.steps // 2, [("z", layer) for layer in range(layers)]
    found, stored = np.full(legal.options.shape, np.nan), dict[tuple[str, int], Tensor]()

    def keep(key: tuple[str, int], z: Tensor, at: At) -> Tensor:
        stored[key] = z.clone()
        return z

    def put(key: tuple[str, int], z: Tensor, at: At) -> Tensor:
        return stored[key]

    for batch in row_batches(runner, own):
        if keys:
            runner.watch(from_numpy(carried.tokens[batch]), {k: partial(keep, k) for k in keys})
        edited = runner.edited({key: partial(put, key) for key in keys})
        logits = step_logits(edited, own[batch], first=first)
        found[batch, first:] = judged(logits, legal[batch, first:], own.names[batch]).accuracy
    return found


def node_swaps(subject: Subject, *, seed: int = 0) -> pd.DataFrame:
    """A row for what is ``swapped``: nothing, the current node, and the route that carries over
    half of that effect on other walks, if one does. ``follows`` is how often the top token is then
    legal at the other node alone."""
    runner, rng = subject.runner, np.random.default_rng([seed, 13])
    layers = runner.shape.n_layers
    runner.edited({("z", 0): lambda z, at: z})
    walks, legal = draw_laps(subject, subject.task_data, _MOST_WALKS, "test", rng, _FEWEST_WALKS)
    swapped, there = _swapped(subject, walks, legal, rng)
    own, other = (
        as_trials(subject, each, there, np.random.default_rng([seed, 14]))
        for each in (walks, swapped)
    )
    choosing, scoring = slice(len(walks) // 3), slice(len(walks) // 3, None)
    if not (there.scored[choosing].any() and there.scored[scoring].any()):
        raise NotApplicableError("The walks pass no two nodes with different neighbours.")
    routes = {"nothing": (own, own, 0), "the current node": (other, other, 0)}

    def carried(tokens: Trials, heads: Trials, layers: int) -> float:
        return float(np.nanmean(_follows(runner, tokens, heads, layers, choosing)))

    half = sum(carried(*route) for route in routes.values()) / len(routes)
    if carried(other, own, layers) >= half:
        routes[_NO_HEADS] = other, own, layers
    else:
        last = bisect_left(range(layers), True, key=lambda n: carried(own, other, n + 1) >= half)
        routes |= {f"attention, by layer {last}": (own, other, last + 1)} if last < layers else {}
    where, rows = there.scored[scoring], []
    for name, route in routes.items():
        follows = share_of_steps(_follows(runner, *route, scoring), where, seed)
        rows.append((name, int(where.sum()), *follows, there.chance[scoring][where].mean()))
    return pd.DataFrame(
        rows, columns=["swapped", "steps", "follows", "ci_low", "ci_high", "chance"]
    )


def verdicts(own: Findings) -> dict[str, Answer]:
    if untested(own):
        return dict.fromkeys((HOLDS, WHERE), Answer(NOT_TESTED))
    if not {"node_swaps", "walk_diagnosis"} <= own.tables.keys():
        return {}
    nothing, node, *route = own.tables["node_swaps"].itertuples()
    null, shown = max(nothing.follows, nothing.chance), _sources_of_its_graph(own)

    def answer(word: str, row: pd.Series, sentence: str) -> Answer:
        figures = row.follows, row.ci_low, row.ci_high
        return Answer(word, "follows a swapped node", *figures, "blind guess", null, sentence)

    if not (shown and node.ci_low > null + MARGIN):
        why = "Nothing shows that its next step depends on the current node's edges."
        return {HOLDS: answer("not shown", node, why), WHERE: Answer("")}
    word, sentence = _held(own, shown)
    where = Answer("")
    if route and route[0].ci_low > null + MARGIN:
        said = "Changing the node there alone sends it to the other node's neighbours."
        where = answer(route[0].swapped, route[0], said)
    return {HOLDS: answer(word, node, sentence), WHERE: where}


def _sources_of_its_graph(own: Findings) -> tuple[str, ...]:
    """A language model may recall the months, which says nothing of the graph that it is asked."""
    table = own.tables["walk_diagnosis"]
    asked = (table["graph"] == own.subject.source.name) & (not own.subject.renamed)
    return sources(table[asked | (table["test"] == "reads")])


def _held(own: Findings, shown: Sequence[str]) -> tuple[str, str]:
    if "recalls" in shown:
        table = own.tables["walk_diagnosis"]
        if tested(table[table["graph"] == own.subject.source.name]).covered["recalls"] < WHOLE_AT:
            return "a part", "Its weights give some of a node's neighbours, and miss many."
        return "as a table", "Its weights give each node's neighbours, as counting steps would."
    if "unshown_edges" in own.tables:
        row = own.tables["unshown_edges"].set_index("edges").loc["never walked"]
        if row.ci_low > best_ranking(row)[1] + MARGIN:
            return "yes", "It expects edges that the walk has never shown, better than any rule."
    return "as a copy", "It repeats steps that the walk has shown, and infers no others."


def _sections(found: Sequence[Findings]) -> list[Section]:
    about = (
        "At a few steps, an earlier node of the walk stands in for the current one. A model that "
        "looks edges up then goes to that node's neighbours. The last row makes the same change by "
        "one route alone: the token, with every head writing what it did before, or else the heads "
        "up to some layer. The route is chosen on other walks than these."
    )
    blocks: list[Block] = [
        Table(own.tables["node_swaps"], f"Swaps in the {own.words}", folded=False)
        for own in having(found, "node_swaps")
    ]
    blocks = [*([about] if blocks else []), *blocks, *missing(found, "node_swaps")]
    return [Section("Where a node's neighbours are looked up", blocks)]


ANALYSIS = Analysis(
    name="node-swaps",
    tasks=("walk",),
    place=215,
    measures={"node_swaps": node_swaps},
    sections=_sections,
    verdicts=verdicts,
)
