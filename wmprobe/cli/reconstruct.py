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
    "blind_walker",
    "best_walker",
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
    max_edges: Annotated[
        int | None,
        typer.Option(min=1, help="Edges in a context, whatever the model was trained on."),
    ] = None,
    rules: Annotated[
        bool,
        typer.Option("--rules", help="Against rules with no model: does it solve the task?"),
    ] = False,
    before_graph: Annotated[
        bool,
        typer.Option("--before-graph", help="Ask the pretrained reader that the model began as."),
    ] = False,
) -> Found:
    """Path accuracy, and the edges that the answers miss or invent, by length."""
    if implied and (temperature or balanced or max_edges or rules or split != "test"):
        raise UserError("The map is sampled at a temperature of 1, from no split or context.")
    subject = shared.load()
    if not (chosen := getattr(subject, "before_graph", None) if before_graph else subject):
        raise UserError("--before-graph is for a model that first learnt on made-up contexts.")
    model = asked_about(chosen, graph, align, shared.seed, graph_options)
    if implied:
        from wmprobe.moves.implied_map.measure import implied_map

        found = implied_map(model, walks=walks, length=length, seed=shared.seed)
        return Found(found.summary, drawn=found)
    from wmprobe.paths.reconstruction import measure as reconstruction

    if rules:
        from wmprobe.paths.reconstruction.verdict import solving

        if walks or length:
            raise UserError("--rules is for tasks that ask for paths, and has no walks or length.")
        table = reconstruction.reconstruction(
            reconstruction.with_contexts(model, balanced=balanced, max_edges=max_edges),
            split=as_choice(split),
            temperature=temperature,
            seed=shared.seed,
        ).against_rules
        answer = solving(table)
        return Found(
            table, verdict=f"Solves the task? {answer.word.capitalize()}. {answer.sentence}"
        )
    table = reconstruction.reconstruct(
        model,
        split=as_choice(split),
        temperature=temperature,
        seed=shared.seed,
        walks=walks,
        length=length,
        balanced=balanced,
        max_edges=max_edges,
    )
    shown = [name for name in _SHOWN if model.in_context or name != "blind_walker"]
    return Found(table, shown if model.data.asks_paths and not balanced else None)
