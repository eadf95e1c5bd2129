"""``wmprobe reconstruct``."""

from typing import Annotated, Any

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.cli.analysis_options import (
    Align,
    OtherGraph,
    asked_about,
)
from wmprobe.cli.graph_options import with_graph_options
from wmprobe.cli.signatures import as_choice
from wmprobe.errors import UserError

_SHOWN = [
    "length",
    "queries",
    "accuracy",
    "ci_low",
    "ci_high",
    "no_path_accuracy",
    "missing_edges",
    "oracle_missing_edges",
    "invented_edges",
]


@with_graph_options
@analysis
def reconstruct(
    shared: Shared,
    graph_options: dict[str, Any],
    graph: OtherGraph = None,
    align: Align = "auto",
    split: Annotated[str, typer.Option(help="test, validation or train.")] = "test",
    temperature: Annotated[float, typer.Option(min=0, help="0 is greedy.")] = 0.0,
    walks: Annotated[
        int | None, typer.Option(min=1, help="For walk and moves. Default: by the model's size.")
    ] = None,
    length: Annotated[
        int | None, typer.Option(min=1, help="For walk and moves: the steps of a sequence.")
    ] = None,
    implied: Annotated[
        bool, typer.Option("--map", help="For moves: the map that the model's own sequences imply.")
    ] = False,
    balanced: Annotated[
        bool,
        typer.Option("--balanced", help="Accuracy by lookahead, on contexts that balance it."),
    ] = False,
) -> Found:
    """Path accuracy, and the edges that the answers miss or invent, by length."""
    if implied and (temperature or balanced or split != "test"):
        raise UserError("The map is sampled at a temperature of 1, from no split or context.")
    model = asked_about(shared.load(), graph, align, shared.seed, graph_options)
    if implied:
        from wmprobe.moves.implied_map.measure import implied_map

        found = implied_map(model, walks=walks, length=length, seed=shared.seed)
        return Found(found.summary, drawn=found)
    from wmprobe.paths.reconstruction import measure as reconstruction

    table = reconstruction.reconstruct(
        model,
        split=as_choice(split),
        temperature=temperature,
        seed=shared.seed,
        walks=walks,
        length=length,
        balanced=balanced,
    )
    shown = _SHOWN + ["blind_walker", "dead_end_walker"] * model.in_context
    return Found(table, shown if model.data.asks_paths and not balanced else None)
