"""``wmprobe readout``."""

from typing import Annotated

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.cli.analysis_options import listed
from wmprobe.cli.signatures import as_choice
from wmprobe.errors import UserError

_SHOWN = ["readout", "layer", "auroc", "ci_low", "ci_high", "untrained", "shuffled", "degree"]
_SHOWN += ["link_prediction", "direct", "bigram", "near_auroc", "precision", "recall"]


@analysis
def readout(
    shared: Shared,
    readouts: Annotated[
        str, typer.Option(help="Which to take.")
    ] = "generations,probe,weights,lens,logits",
    layers: Annotated[
        str | None, typer.Option(help="all, 0,2 or 1-3. Default: all but the last.")
    ] = None,
    nodes: Annotated[int, typer.Option(help="Read a connected sample of a larger graph.")] = 1000,
    edges: Annotated[
        bool, typer.Option("--edges", help="List the recovered, missing and invented edges.")
    ] = False,
    beyond_table: Annotated[
        bool, typer.Option("--beyond-table", help="Test held-out edges and unjoined pairs instead.")
    ] = False,
    whole_graph: Annotated[
        str | None, typer.Option(help="For that: the graph before edges were withheld from it.")
    ] = None,
) -> Found:
    """Read the adjacency matrix from generations, activations and weights."""
    if beyond_table or whole_graph:
        if edges:
            raise UserError("--beyond-table gives one table: it takes no --edges.")
        from wmprobe.paths.readouts.beyond_table import beyond_table as test

        return Found(test(shared.load(), whole_graph=whole_graph, nodes=nodes, seed=shared.seed))
    from wmprobe.paths.readouts.measure import readout

    found = readout(
        shared.load(),
        readouts=as_choice(listed(readouts)),
        layers=layers,
        nodes=nodes,
        seed=shared.seed,
    )
    return Found(found.edges if edges else found.table, None if edges else _SHOWN, drawn=found)
