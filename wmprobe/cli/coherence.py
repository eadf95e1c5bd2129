"""``wmprobe coherence``."""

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


@with_graph_options
@analysis
def coherence(
    shared: Shared,
    graph_options: dict[str, Any],
    trials: Annotated[int, typer.Option(min=1, help="For each test, at most.")] = 500,
    acceptance: Annotated[
        str, typer.Option(help="relative to the top token's probability, or fixed.")
    ] = "relative",
    threshold: Annotated[float, typer.Option(help="The least probability accepted.")] = 0.01,
    width: Annotated[int, typer.Option(min=1, help="Suffixes followed at each step.")] = 8,
    split: Annotated[str, typer.Option(help="test, validation or train.")] = "test",
    solver: Annotated[
        bool, typer.Option("--solver", help="Test the exact solver in place of the model.")
    ] = False,
    graph: OtherGraph = None,
    align: Align = "auto",
) -> Found:
    """Test whether the model behaves as if it held one consistent graph."""
    model = asked_about(shared.load(), graph, align, shared.seed, graph_options)
    from wmprobe.paths.coherence.measure import coherence
    from wmprobe.paths.coherence.states import exact_solver

    table = coherence(
        model,
        split=as_choice(split),
        trials=trials,
        acceptance=as_choice(acceptance),
        threshold=threshold,
        width=width,
        predictor=exact_solver if solver else None,
        seed=shared.seed,
    )
    shown = [column for column in table if column != "note"]
    drawn = {"exact solver" if solver else model.kind: table}
    return Found(table, shown, drawn, notes=list(table["note"].unique()))
