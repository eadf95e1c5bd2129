"""``wmprobe project``."""

from typing import Annotated

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.cli.signatures import as_choice


@analysis
def project(
    shared: Shared,
    layer: Annotated[
        int | None,
        typer.Option(
            help="Read after this layer; -1 is the embedding. "
            "Default: the last but one; on walks, the best."
        ),
    ] = None,
    method: Annotated[str, typer.Option(help="pca or tsne.")] = "pca",
    nodes: Annotated[int, typer.Option(help="Take a connected sample of a larger graph.")] = 1000,
    length: Annotated[int | None, typer.Option(min=1, help="For walk: the steps read.")] = None,
    points: Annotated[bool, typer.Option("--points", help="List each node's place.")] = False,
) -> Found:
    """Lay the nodes' representations out in the plane, with the edges drawn."""
    from wmprobe.paths.projection.measure import project

    found = project(
        shared.load(),
        layer=layer,
        method=as_choice(method),
        nodes=nodes,
        length=length,
        seed=shared.seed,
    )
    return Found(found.nodes if points else found.summary, drawn=found)
