"""What does each layer hold? A probe is fitted on some examples and scored on the others."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import nan
from numbers import Integral
from os import PathLike
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from wmprobe.activity import counted
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError, require_choice, require_positive
from wmprobe.families import by_task
from wmprobe.interp.activations import (
    Layers,
    cache_activations,
    parse_layers,
    tokens_at,
)
from wmprobe.interp.classifiers import BilinearProbe, linear_probe
from wmprobe.interp.linear_probe import group_folds, score_probes
from wmprobe.interp.probing import PROBED_SITES
from wmprobe.models.decoding import generate
from wmprobe.models.loading import as_subject
from wmprobe.models.sites import Sites
from wmprobe.models.subject import Subject
from wmprobe.paths.probing import walk_targets
from wmprobe.paths.probing.edge_pairs import edge_examples, reachability_examples
from wmprobe.paths.probing.examples import ProbeExamples, Target, check_examples
from wmprobe.paths.probing.lens_control import lens_accuracy
from wmprobe.results import drawn
from wmprobe.tasks.prompts import PathPrompt

NamedPosition = Literal["source", "target", "length", "last"]
NAMED_POSITIONS: tuple[NamedPosition, ...] = get_args(NamedPosition)
TargetName = Literal[
    "edge",
    "reachability",
    "successors",
    "next_node",
    "distance",
    "steps_left",
    "node",
    "legal_moves",
]
TARGETS: Mapping[TargetName, Target] = {
    "edge": edge_examples,
    "reachability": reachability_examples,
    "successors": walk_targets.successors,
    "next_node": walk_targets.next_node,
    "distance": walk_targets.distance,
    "steps_left": walk_targets.steps_left,
}
Kind = Literal["linear", "bilinear"]
KINDS = get_args(Kind)
_EXAMPLES = 2000
_TARGETS_OF_MOVES = ("node", "legal_moves")


@drawn
@by_task()
def probe(
    ckpt: Subject | str | PathLike[str],
    *,
    target: TargetName | Target | None = None,
    kind: Kind = "linear",
    layers: Layers = "all",
    sites: Sites = PROBED_SITES,
    position: NamedPosition | int = "last",
    protocol: Literal["controlled", "paper"] = "controlled",
    graph: Any = None,
    examples: int | None = None,
    directions: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Probe each layer for a property of the graph, beside controls.

    The method is that of ``probe_model``, on examples that are drawn so that no node gives a label
    away.

    Args:
        ckpt: A subject, or its folder.
        target: ``edge`` (the default), ``reachability``, ``successors``, ``next_node``,
            ``distance``, ``steps_left``, or a function that returns examples. A model of ``moves``
            has ``node`` (its default) and ``legal_moves``, read where it picks a move.
        kind: A ``bilinear`` probe reads the query's source and target tokens together.
        layers: ``"all"``, ``"0,2"``, ``"1-3"``, a number, or several.
        sites: Where in each layer to read, as for ``cache_activations``.
        position: The query's ``source``, ``target`` or ``length``, the ``last`` token, or a number.
        protocol: ``paper`` draws negatives uniformly and holds out a random fifth, as "Do LLMs
            Learn Graph Representations Without Context?" does.
        graph: Ask about this graph instead, as ``Subject.on`` does.
        examples: About how many: 2,000 by default, and for ``moves`` 8,000 or more. At most
            100,000.
        directions: Also return each fitted probe, as ``probe_model`` does.
        seed: For the random draws and the intervals.

    Returns:
        A row a ``layer`` and ``site``, with the columns of ``probe_model``. ``accuracy`` means
        something only above ``untrained`` (the same model at its initial weights), ``shuffled``
        (permuted labels) and ``surface`` (the best guess from degrees, token presence or the
        ``current_token`` alone). ``bits`` is the description length of a label. ``model`` is the
        accuracy of the model's own choice between a path and ``[NP]``. ``trained_pairs`` and
        ``unseen_pairs`` are accuracies on the queries that training asked, and on the rest.

        ``lens`` is how well the model's own answer, unembedded at that layer and position, gives
        the label: a probe that does no better may only be reading the answer. ``taught`` says that
        training put a loss on this quantity, so that finding it is no discovery.

        On ``moves``, each layer and site has a row for ``all`` steps, then one for each band of
        ``steps_taken``. ``surface`` is the better of ``counts``, a linear probe on the start and
        the count of each label, and ``last_three``, a table of the last three labels.
        ``hard_accuracy`` is on the ``hard_examples``, where both fail.
    """
    ckpt = as_subject(ckpt)
    require_choice("kind", kind, KINDS)
    require_choice("protocol", protocol, ("controlled", "paper"))
    check_examples(examples)
    layers = parse_layers(layers, ckpt.runner.shape.n_layers)
    ckpt = ckpt if graph is None else ckpt.on(graph, seed=seed)
    if target in _TARGETS_OF_MOVES:
        raise NotApplicableError(
            f"The target {target} is for the task moves. In {ckpt.task.name}, the current node is "
            "the current token, so a probe for it would show nothing."
        )
    target = "edge" if target is None else target
    found = _target(target, protocol)(ckpt, examples or _EXAMPLES, np.random.default_rng(seed))
    if protocol == "controlled":
        folds = group_folds(found.groups, seed=seed)
    else:
        folds = group_folds(np.arange(len(found.labels)), seed=seed)[:1]
    tokens, places = found.tokens, _places(found, kind, position)
    read = partial(cache_activations, tokens=tokens, sites=sites, layers=layers, positions=places)
    now, before = read(ckpt), (read(twin) if (twin := ckpt.untrained) else None)
    trained = _was_trained(ckpt, found.prompts)
    table = score_probes(
        now,
        found.labels,
        found.groups,
        folds,
        untrained=before,
        surface=found.surface,
        tokens=tokens_at(tokens, places),
        probe=BilinearProbe if kind == "bilinear" else linear_probe,
        subsets={"trained_pairs": trained, "unseen_pairs": ~trained},
        directions=directions,
        seed=seed,
    )
    streams = {layer: rows for (site, layer), rows in now.items() if site == "resid_post"}
    streams = streams or {
        layer: rows for (_, layer), rows in read(ckpt, sites="resid_post").items()
    }
    return table.assign(
        model=_own_choice(ckpt, found, np.concatenate(folds)),
        lens=table["layer"].map(lens_accuracy(ckpt, found, streams, folds)),
        taught=target in ckpt.taught if isinstance(target, str) else False,
    )


def _own_choice(ckpt: Subject, found: ProbeExamples, rows: np.ndarray) -> float:
    """How often the model's choice between a path and none is the label, where that is asked."""
    if found.has_path is None or ckpt.format.no_path is None:
        return nan
    joined = np.array([prompt.query.length > 0 for prompt in found.prompts])
    if not ckpt.paths.states_length and (joined & ~found.has_path).any():
        return nan  # Asked for any path, a model does not say whether there is an edge.
    starts = generate(ckpt.runner, found.tokens, max_new_tokens=1)
    says_path = [start != [ckpt.format.no_path] for start in starts]
    return np.equal(says_path, found.has_path)[rows].mean()


@drawn
@checked
def probe_sweep(
    ckpt: Subject | str | PathLike[str],
    *,
    positions: Sequence[NamedPosition | int] = NAMED_POSITIONS,
    sites: Sites = "resid_post",
    **options: Any,
) -> pd.DataFrame:
    """Run :func:`probe` at several positions, on the same examples.

    Args:
        ckpt: A subject, or its folder.
        positions: Each is a ``position`` of :func:`probe`.
        sites: Where in each layer to read.
        **options: The other arguments of :func:`probe`.

    Returns:
        A row a ``position``, ``layer`` and ``site``, with the columns of :func:`probe`.
    """
    ckpt = as_subject(ckpt)
    given: Any = [positions] if isinstance(positions, str) else positions
    positions = list(dict.fromkeys(given))
    require_positive(positions=len(positions))
    for position in counted(positions, "position"):
        _check_position(position)
    if options.get("kind") == "bilinear":
        raise UserError("A bilinear probe reads the source and the target: it has no sweep.")
    if positions == list(NAMED_POSITIONS) and not ckpt.paths.states_length:
        positions.remove("length")
    tables = {str(at): probe(ckpt, position=at, sites=sites, **options) for at in positions}
    return pd.concat(tables, names=["position"]).reset_index(level=0).reset_index(drop=True)


def _target(target: TargetName | Target, protocol: str) -> Target:
    if not callable(target):
        require_choice("target", target, TARGETS)
    if protocol == "controlled":
        return target if callable(target) else TARGETS[target]
    if target != "edge":
        raise UserError("The paper's protocol is for the target edge only.")
    return partial(edge_examples, matched=False)


def _check_position(position: str | int) -> None:
    if not isinstance(position, Integral) and not str(position).removeprefix("-").isdecimal():
        require_choice("position", position, NAMED_POSITIONS)


def _places(found: ProbeExamples, kind: str, position: str | int) -> np.ndarray:
    """``[example, place]``."""
    _check_position(position)
    parts = [str(position)]
    if kind == "bilinear":
        if found.has_path is None:
            raise UserError("A bilinear probe is for a pair: the target edge or reachability.")
        if position != "last":
            raise UserError("A bilinear probe reads the source and the target: give no position.")
        parts = ["source", "target"]
    elif position not in NAMED_POSITIONS[:-1]:
        return np.full((len(found.prompts), 1), -1 if position == "last" else int(position))
    return np.array([[prompt.position(part) for part in parts] for prompt in found.prompts])


def _was_trained(ckpt: Subject, prompts: list[PathPrompt]) -> np.ndarray:
    train = ckpt.queries("train")
    train = train[train["length"].isin({prompt.query.length for prompt in prompts})]
    asked = set(zip(*(train[c] for c in ("source", "target", "length", "graph")), strict=True))
    if not ckpt.source.directed:
        asked |= {(v, u, length, graph) for u, v, length, graph in asked}
    return np.array([tuple(prompt.query) in asked for prompt in prompts])
