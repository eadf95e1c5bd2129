"""``wmprobe probe``."""

from typing import Annotated, Any

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.cli.analysis_options import (
    Align,
    OtherGraph,
    asked_about,
    listed,
)
from wmprobe.cli.graph_options import with_graph_options
from wmprobe.cli.signatures import as_choice

_SHOWN = ["position", "layer", "site", "accuracy", "ci_low", "ci_high", "untrained", "shuffled"]
_SHOWN += [
    "surface",
    "current_token",
    "lens",
    "taught",
    "model",
    "bits",
    "untrained_bits",
    "prior_bits",
]
_SHOWN_OF_FEATURES = ["layer", "feature", "accuracy", "ci_low", "ci_high", "untrained", "surface"]
_SHOWN_OF_STATES = ["layer", "site", "steps_taken", "accuracy", "ci_low", "ci_high", "untrained"]
_SHOWN_OF_STATES += ["shuffled", "surface", "lens", "taught", "hard_examples", "hard_accuracy"]


@with_graph_options
@analysis
def probe(
    shared: Shared,
    graph_options: dict[str, Any],
    layers: Annotated[str, typer.Option(help="all, 0,2 or 1-3.")] = "all",
    target: Annotated[
        str | None,
        typer.Option(
            help="edge (the default), reachability, successors, next_node, distance or steps_left. "
            "For moves: node (the default) or legal_moves. For a world: features."
        ),
    ] = None,
    kind: Annotated[str, typer.Option(help="linear, or bilinear for a pair of nodes.")] = "linear",
    sites: Annotated[
        str,
        typer.Option(
            help="Any of resid_pre, resid_mid, resid_post, attn_out, mlp_post, mlp_out, q, k, v, z."
        ),
    ] = "resid_post,attn_out",
    position: Annotated[
        str,
        typer.Option(help="source, target, length, last or a number. Several, or all, is a sweep."),
    ] = "last",
    protocol: Annotated[
        str, typer.Option(help="controlled, or the paper's: paper.")
    ] = "controlled",
    examples: Annotated[
        int | None,
        typer.Option(min=1, max=100_000, help="About this many. Default: 2,000; for moves, more."),
    ] = None,
    graph: OtherGraph = None,
    align: Align = "auto",
) -> Found:
    """Probe each layer for edges or another target, beside the controls."""
    model = asked_about(shared.load(), graph, align, shared.seed, graph_options)
    from wmprobe.paths.probing import measure as probes

    options: dict[str, Any] = {"target": target, "kind": kind, "protocol": protocol}
    options |= {"layers": layers, "sites": listed(sites), "examples": examples, "seed": shared.seed}
    positions = probes.NAMED_POSITIONS if position == "all" else listed(position)
    if len(positions) > 1:
        table = probes.probe_sweep(model, positions=as_choice(positions), **options)
    else:
        table = probes.probe(model, position=as_choice(positions[0]), **options)
    if "feature" in table:
        return Found(table, _SHOWN_OF_FEATURES)
    if model.task.name == "moves":
        return Found(table, _SHOWN_OF_STATES, drawn={target or "node": table})
    read = "source and target" if kind == "bilinear" else positions[0]
    return Found(table, _SHOWN, drawn=table.assign(position=table.get("position", read)))
