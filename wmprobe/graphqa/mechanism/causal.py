"""What a pretrained model does with edges and demonstrations, by attention and by patching."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import pandas as pd
import torch

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_positive
from wmprobe.graphqa.ask import Trial
from wmprobe.graphqa.demonstrations import Encoder
from wmprobe.graphqa.mechanism.association import mean_over_graphs
from wmprobe.graphqa.mechanism.counterfactuals import Variants, vary
from wmprobe.graphqa.mechanism.token_spans import Positions
from wmprobe.graphqa.mechanism.update import relevance
from wmprobe.interp.activations import Layers
from wmprobe.interp.span_attention import attention_by_span
from wmprobe.interp.span_patching import patch_model
from wmprobe.interp.tracing import logit_differences
from wmprobe.models import adapter

_Roles = dict[str, Positions]


@dataclass(frozen=True)
class Traces:
    """``patching`` has a row a ``change`` (edge or demonstration), layer and role; ``attention`` a
    row a layer and role; ``heads`` the same for each head.

    ``demonstrations`` has a row for each one: its ``relevance``, its ``attention`` as a multiple
    of an even spread, and its ``pull``, the logits by which stating its answer, and not the
    opposite, draws the model towards that answer. The paper's account makes pull grow with
    relevance.
    """

    patching: pd.DataFrame
    attention: pd.DataFrame
    heads: pd.DataFrame
    demonstrations: pd.DataFrame


@checked
def trace_questions(
    model: adapter.TransformerModel,
    trials: Iterable[Trial],
    *,
    encoder: Encoder,
    limit: int | None = None,
    layers: Layers = "all",
    method: Literal["exact", "attribution"] = "exact",
    tokenizer: Any = None,
    seed: int = 0,
) -> Traces:
    """Trace the first ``limit`` yes-or-no trials whose answer one edge decides.

    The model's reply is begun with ``###``, and the logits of Yes and No are read there, so this
    is the answer that it would give without reasoning first. The method is activation patching
    of the residual stream, set against the change that merely reordering the edges makes.

    Args:
        model: A TransformerLens model, as ``load_pretrained`` gives.
        trials: From ``build_trials``, each with the same number of demonstrations.
        encoder: From texts to unit vectors, for the demonstrations' relevance.
        limit: The most trials to trace; by default all.
        layers: Those to patch.
        method: ``exact``, or ``attribution`` for its first-order estimate.
        tokenizer: By default the model's own.
        seed: Of the changed edges and of the intervals.

    Returns:
        The four tables that :class:`Traces` describes.
    """
    if limit is not None:
        require_positive(limit=limit)
    varied = (vary(trial, tokenizer or model.tokenizer, seed=seed) for trial in trials)
    found = list(islice(filter(None, varied), limit))
    if not found:
        raise UserError("No question's answer turns on one edge. Give more, or sparser, graphs.")
    if len({len(v.demonstrations) for v in found}) > 1:
        raise UserError("Every trial needs the same number of demonstrations.")
    changes = ("edge", "demonstration") if found[0].demonstrations else ("edge",)
    patching = pd.concat([_patch(model, found, c, layers, method, seed) for c in changes])
    spans = _by_role([_attended(variants) for variants in found])
    looks = attention_by_span(model, [v.clean.ids for v in found], spans)
    looks["graph"] = [found[prompt].query.graph_id for prompt in looks.prompt]
    whole = looks.role.str.isdigit()
    heads = looks[~whole].groupby(["layer", "head", "role"], sort=False)[["attention", "uniform"]]
    return Traces(
        patching.reset_index(drop=True),
        _by_layer(looks[~whole]),
        heads.mean().reset_index(),
        _demonstrations(model, found, looks[whole], encoder),
    )


def _query_roles(variants: Variants) -> _Roles:
    query = variants.clean.query
    others = [p for i, edge in enumerate(query.edges) if i != variants.edge for p in edge]
    return {
        "changed_edge": query.edges[variants.edge],
        "other_edge": others,
        "query": query.wording,
    }


def _attended(variants: Variants) -> _Roles:
    """The roles, and each whole demonstration under its number."""
    shown = variants.clean.demonstrations
    roles = _query_roles(variants)
    if shown:
        roles["demonstration_question"] = [p for part in shown for p in part.question]
        roles["demonstration_answer"] = [p for part in shown for p in part.answer]
    return roles | {str(i): part.question + part.answer for i, part in enumerate(shown)}


def _by_role(roles: Sequence[_Roles]) -> dict[str, list[Positions]]:
    return {name: [own[name] for own in roles] for name in roles[0]}


def _patch(
    model: adapter.TransformerModel,
    found: list[Variants],
    change: str,
    layers: Layers,
    method: Literal["exact", "attribution"],
    seed: int,
) -> pd.DataFrame:
    """The flipped demonstration takes each place in turn."""
    corrupted, answers, roles = [], [], []
    for index, variants in enumerate(found):
        if change == "edge":
            corrupted.append(variants.rewired)
            answers.append(variants.answers(variants.query.truth))
            own = _query_roles(variants)
        else:
            place = index % len(variants.flipped)
            corrupted.append(variants.flipped[place])
            answers.append(variants.answers(variants.demonstrations[place].truth))
            stated = variants.clean.demonstrations[place].answer
            own = {"changed_answer": stated, "query": variants.clean.query.question}
        roles.append(own | {"last": [-1]})
    table = patch_model(
        model,
        [variants.clean.ids for variants in found],
        corrupted,
        answers,
        spans=_by_role(roles),
        layers=layers,
        method=method,
        reshuffled=[variants.reshuffled for variants in found],
        groups=[variants.query.graph_id for variants in found],
        seed=seed,
    )
    return table.assign(change=change)[["change", *table.columns.drop("head")]]


def _by_layer(looks: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (*key, *mean_over_graphs(part.attention, part.graph), part.uniform.mean())
        for key, part in looks.groupby(["layer", "role"], sort=False)
    ]
    return pd.DataFrame(
        rows, columns=["layer", "role", "attention", "ci_low", "ci_high", "uniform"]
    )


def _demonstrations(
    model: adapter.TransformerModel, found: list[Variants], looks: pd.DataFrame, encoder: Encoder
) -> pd.DataFrame:
    table = relevance([Trial(v.query, tuple(v.demonstrations), "") for v in found], encoder=encoder)
    if table.empty:
        return table.assign(graph="", attention=0.0, pull=0.0)
    sums = looks.groupby(["prompt", "role"], sort=False)[["attention", "uniform"]].sum()
    pulls = []
    for variants in found:
        prompts = [variants.clean.ids, *variants.flipped]
        rivals = torch.tensor([variants.answers(True)] * len(prompts))
        clean, *flipped = logit_differences(model, prompts, rivals).tolist()
        for shown, other in zip(variants.demonstrations, flipped, strict=True):
            pulls.append(clean - other if shown.truth else other - clean)
    return table.assign(
        graph=[v.query.graph_id for v in found for _ in v.demonstrations],
        attention=(sums.attention / sums.uniform).to_numpy(),
        pull=pulls,
    )
