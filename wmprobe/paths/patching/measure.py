"""Which activations carry a context edge to the next node? Patching and knockout, by edge."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import pandas as pd
import torch

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice
from wmprobe.interp.activations import Layers
from wmprobe.interp.span_attention import knock_out_model
from wmprobe.interp.span_patching import Direction, Method, patch_model
from wmprobe.models.loading import as_subject
from wmprobe.models.sites import Site, Sites
from wmprobe.models.subject import Subject
from wmprobe.paths.patching.counterfactuals import End, counterfactual_pairs
from wmprobe.paths.patching.pairs import LATER_ROLE, ROLES, Pair, Role
from wmprobe.results import drawn
from wmprobe.tasks.answers import objects
from wmprobe.tasks.prompts import Queries
from wmprobe.tasks.splits import SplitName

Pairs = int | Sequence[Pair]
"""How many to draw, or those from :func:`counterfactual_pairs`."""


@drawn
@checked
def patch(
    ckpt: Subject | str | PathLike[str],
    *,
    sites: Sites | None = None,
    layers: Layers = "all",
    roles: Role | Sequence[Role] = ROLES,
    direction: Direction = "denoise",
    method: Method = "exact",
    pairs: Pairs = 128,
    split: SplitName = "test",
    rewire: End = "target",
    queries: Queries | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Rewire one edge so that the right next node changes, and patch between the two runs.

    The method is that of ``patch_model``. A rewired edge at the input of layer 0 restores 1 in
    any model: a check, not a finding.

    Args:
        ckpt: A subject that is shown edges, or its folder.
        sites: By default each layer's input, attention output and MLP output.
        layers: ``"all"``, ``"0,2"``, ``"1-3"``, a number, or several.
        roles: The tokens to patch: ``changed_edge``, its parts ``changed_edge_source``,
            ``changed_edge_target`` and ``changed_edge_closer``, ``other_edge``, ``query``,
            ``earlier_node`` and ``current_node``. A model that keeps an edge past its closer
            (``edge_place``) also has ``changed_edge_later``.
        direction: ``denoise`` copies clean into corrupted, and ``noise`` the reverse.
        method: ``attribution`` estimates every cell from one backward pass.
        pairs: How many to draw, or those from ``counterfactual_pairs``.
        split: Which queries to ask.
        rewire: Which end of an edge is changed; see ``counterfactual_pairs``.
        queries: Draw the pairs from these queries, in place of the split's.
        seed: For the random draws and the intervals.

    Returns:
        A row a ``layer``, ``site``, ``head`` and ``role``, with the columns of ``patch_model``. The
        ``noise_floor`` comes from reshuffled edges. ``control_gap`` is how far the logit difference
        moves when another edge is rewired. On the user's own lines, ``change`` is how the pairs
        were made, and ``answered`` the share of them that the model is right on both sides of.
    """
    ckpt = as_subject(ckpt)
    every_role = roles is ROLES
    roles = [roles] if isinstance(roles, str) else list(roles)
    for role in roles:
        require_choice("role", role, (*ROLES, LATER_ROLE))
    if not roles:
        raise UserError("Name at least one role.")
    if sites is None:
        usual: list[Site] = ["resid_pre", "attn_out", "mlp_out"]
        sites = usual[:2] if ckpt.runner.shape.attn_only else usual
    drawn = _as_pairs(ckpt, pairs, split=split, rewire=rewire, queries=queries, seed=seed)
    clean, answers = [p.tokens(p.clean) for p in drawn], torch.tensor([p.answers for p in drawn])
    places = [pair.roles for pair in drawn]
    if every_role and drawn[0].later:
        roles.insert(roles.index("other_edge"), LATER_ROLE)
    table = patch_model(
        ckpt,
        clean,
        [p.tokens(p.corrupted) for p in drawn],
        answers,
        spans={role: [own.get(role, []) for own in places] for role in roles},
        sites=sites,
        layers=layers,
        direction=direction,
        method=method,
        reshuffled=[p.tokens(p.reshuffled) for p in drawn],
        control=[p.tokens(p.control) for p in drawn],
        groups=ckpt.units([p.clean.query for p in drawn]),
        seed=seed,
    )
    if not ckpt.own_examples:
        return table
    return table.assign(change=drawn[0].change, answered=drawn[0].answered)


def _as_pairs(ckpt: Subject, pairs: Pairs, **drawing: Any) -> list[Pair]:
    if not isinstance(pairs, Sequence):
        return counterfactual_pairs(ckpt, pairs=pairs, **drawing)
    if drawing["queries"] is not None:
        raise UserError("Give either queries or a list of pairs, which have their queries.")
    if not pairs or not all(isinstance(pair, Pair) for pair in pairs):
        raise UserError("pairs is a number, or a list from counterfactual_pairs.")
    return list(pairs)


@drawn
@checked
def patch_edges(
    ckpt: Subject | str | PathLike[str],
    pair: Pair,
    *,
    site: Site = "resid_pre",
    layers: Layers = "all",
    direction: Direction = "denoise",
) -> pd.DataFrame:
    """Patch each listed edge of one pair alone.

    One pair gives no interval: this is for drawing, and :func:`patch` is for evidence.

    Args:
        ckpt: A subject, or its folder.
        pair: One of those from ``counterfactual_pairs``.
        site: Where in each layer to patch.
        layers: ``"all"``, ``"0,2"``, ``"1-3"``, a number, or several.
        direction: ``denoise`` copies clean into corrupted, and ``noise`` the reverse.

    Returns:
        A row a ``layer`` and edge (``source``, ``target``): its ``site``, ``head`` and ``role``,
        and ``effect``, ``logits``, ``gap``, ``noise_floor`` and ``note`` as in ``patch_model``. The
        current node follows each layer's edges, as a row with no ``target``.
    """
    edges = list(pair.clean.context or ())
    spans: dict[str, object] = {str(index): own for index, own in enumerate(pair.edges)}
    table = patch_model(
        as_subject(ckpt),
        [pair.tokens(pair.clean)],
        [pair.tokens(pair.corrupted)],
        pair.answers,
        spans=spans | {str(len(edges)): -1},
        sites=site,
        layers=layers,
        direction=direction,
        reshuffled=[pair.tokens(pair.reshuffled)],
    )
    places = table["role"].astype(int).tolist()
    ends = [*edges, (pair.walked[-1], None)]
    roles = {pair.changed_edge: "changed_edge", len(edges): "current_node"}
    table = table.assign(
        role=[roles.get(place, "other_edge") for place in places],
        source=objects(ends[place][0] for place in places),
        target=objects(ends[place][1] for place in places),
    )
    shown = "layer site head role source target effect logits gap noise_floor note"
    return table[shown.split()]


@drawn
@checked
def knock_out(
    ckpt: Subject | str | PathLike[str],
    *,
    layers: Layers = "all",
    pairs: Pairs = 128,
    split: SplitName = "test",
    rewire: End = "target",
    queries: Queries | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Hide one edge of each clean prompt from all later tokens, with ``knock_out_model``.

    Args:
        ckpt: A subject that is shown edges, or its folder.
        layers: ``"all"``, ``"0,2"``, ``"1-3"``, a number, or several.
        pairs: How many to draw, or those from ``counterfactual_pairs``.
        split: Which queries to ask.
        rewire: Which end of an edge is changed; see ``counterfactual_pairs``.
        queries: Draw the pairs from these queries, in place of the split's.
        seed: For the random draws and the intervals.

    Returns:
        A row a ``layer`` and ``role``, with the columns of ``knock_out_model``. The step needs the
        ``changed_edge``, and not the one ``other_edge``.
    """
    ckpt = as_subject(ckpt)
    drawn = _as_pairs(ckpt, pairs, split=split, rewire=rewire, queries=queries, seed=seed)
    return knock_out_model(
        ckpt,
        [p.tokens(p.clean) for p in drawn],
        [p.answers for p in drawn],
        spans={
            "changed_edge": [p.edges[p.changed_edge] for p in drawn],
            "other_edge": [p.edges[p.control_edge] for p in drawn],
        },
        layers=layers,
        groups=ckpt.units([p.clean.query for p in drawn]),
        seed=seed,
    )
