"""``wmprobe patch``: which activations and heads carry a context edge to the next node."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.cli.analysis_options import typed_query
from wmprobe.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

    from wmprobe.models.subject import Subject

_DRAWING = {"layers", "pairs", "split", "rewire", "query"}
_TAKES = {
    "patching": {"sites", "roles", "direction", "method", *_DRAWING},
    "--knockout": _DRAWING,
    "--circuit": {"max_heads", "pairs", "queries", "rewire"},
    "--ablate": {"where", "queries", "split", "query"},
}
_DETAIL = {"gap", "gap_ci_low", "gap_ci_high", "noise_floor", "control_gap", "pairs", "note"}
_DETAIL |= {
    "flipped",
    "direction",
    "method",
    "agreement",
    "worst_error_logits",
    "change",
    "answered",
}


def _option(text: str, **limits: Any) -> Any:
    return typer.Option(help=text, show_default=False, **limits)


@analysis
def patch(
    shared: Shared,
    sites: Annotated[
        str | None,
        _option(
            "By default resid_pre,attn_out,mlp_out. Also resid_mid,resid_post,mlp_post, and by "
            "head z,q,k,v,pattern."
        ),
    ] = None,
    layers: Annotated[str | None, _option("all (the default), 0,2 or 1-3.")] = None,
    roles: Annotated[
        str | None, _option("The tokens to patch, as changed_edge,current_node. By default all.")
    ] = None,
    direction: Annotated[str | None, _option("denoise (the default) or noise.")] = None,
    method: Annotated[str | None, _option("exact (the default), or attribution to screen.")] = None,
    rewire: Annotated[
        str | None, _option("target (the default) tests lookup; source tests looking ahead.")
    ] = None,
    pairs: Annotated[int | None, _option("The most pairs to draw (128).", min=1)] = None,
    split: Annotated[str | None, _option("test (the default), validation or train.")] = None,
    query: Annotated[
        tuple[str, str, str] | None,
        _option(
            "Ask only this query. Some tasks need no length.", metavar="SOURCE TARGET [LENGTH]"
        ),
    ] = None,
    knockout: Annotated[
        bool, typer.Option("--knockout", help="Hide an edge from attention instead.")
    ] = False,
    circuit: Annotated[
        bool,
        typer.Option("--circuit", help="Choose heads, score them on other pairs, ablate them."),
    ] = False,
    max_heads: Annotated[int | None, _option("The most heads in a circuit (4).", min=1)] = None,
    ablate: Annotated[str | None, _option("Ablate these heads instead, as 1.2,0.3.")] = None,
    where: Annotated[
        str | None, _option("Where to ablate: inner_steps,answer (the default), or everywhere.")
    ] = None,
    queries: Annotated[
        int | None, _option("The most queries for an ablation (200).", min=1)
    ] = None,
) -> Found:
    """Rewire a context edge, and find the activations and heads that carry it."""
    given = dict(locals())
    tool, options = _chosen(given)

    table, drawn = _run(tool, shared.load(), options | {"seed": shared.seed})
    notes = [drawn] if isinstance(drawn, str) and not shared.plot else []
    return Found(table, _shown(table), drawn, [*notes, *_explained(table)])


def _chosen(given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The one tool asked for, and its options. One that it would ignore is refused."""
    tools = [f"--{name}" for name in ("knockout", "circuit") if given[name]]
    tools += ["--ablate"] * (given["ablate"] is not None)
    if len(tools) > 1:
        raise UserError(f"Choose one of {' and '.join(tools)}.")
    tool = tools[0] if tools else "patching"
    options = {
        name: given[name] for name in set().union(*_TAKES.values()) if given[name] is not None
    }
    ignored = sorted(options.keys() - _TAKES[tool])
    if ignored:
        raise UserError(f"--{ignored[0].replace('_', '-')} does not apply to {tool}. Leave it out.")
    if "query" in options and options.keys() & {"queries", "split"}:
        raise UserError("--query names the one query. Leave out --queries and --split.")
    for name in options.keys() & {"sites", "roles", "where"}:
        options[name] = [part.strip() for part in options[name].split(",")]
    return tool, options | ({"heads": given["ablate"]} if tool == "--ablate" else {})


def _run(tool: str, ckpt: "Subject", options: dict[str, Any]) -> tuple["pd.DataFrame", Any]:
    """The table, and what to draw in its place."""
    from wmprobe.paths.head_circuit import ablation
    from wmprobe.paths.head_circuit import measure as circuit
    from wmprobe.paths.patching import measure as patching

    if "query" in options:
        options["queries"] = [typed_query(ckpt, options.pop("query"))]
    if tool == "--knockout":
        return patching.knock_out(ckpt, **options), None
    if tool == "--ablate":
        return ablation.ablate_heads(ckpt, **options), None
    if tool == "patching":
        return patching.patch(ckpt, **options), None
    found = circuit.find_circuit(ckpt, **options)
    return found.table, found.note or found


def _shown(table: "pd.DataFrame") -> list[str]:
    """Logits stand in for effects that cannot be given."""
    normalised = "effect" in table and table["effect"].notna().any()
    return [
        name
        for name in table
        if name not in _DETAIL
        and table[name].notna().any()
        and not (normalised and name.startswith("logits"))
    ]


def _explained(table: "pd.DataFrame") -> Iterator[str]:
    if "gap" not in table:
        return
    row = table.iloc[0]
    control = (
        f"; rewiring another edge, by {row['control_gap']:.3g}" if "control_gap" in row else ""
    )
    yield (
        f"Over {row['pairs']:.0f} pairs, the rewiring moves the logit difference by "
        f"{row['gap']:.3g}; reshuffling the edges, by {row['noise_floor']:.3g}{control}. "
        f"It flips the model's choice in {row['flipped']:.0%} of the pairs."
    )
    if "change" in row and row["answered"] is not None:
        yield (
            f"The pairs stay like your lines (change: {row['change']}). The model is right on both "
            f"sides of {row['answered']:.0%} of those drawn, and only those are used."
        )
    if "agreement" in row:
        yield (
            f"On the first pairs, attribution correlates {row['agreement']:.2f} with exact "
            f"patching, and is off by at most {row['worst_error_logits']:.3g} logits."
        )
    if isinstance(row["note"], str):
        yield (row["note"])
