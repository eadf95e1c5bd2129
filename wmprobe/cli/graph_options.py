"""The flags that say how to read a graph, shared by every command that takes one."""

import functools
from collections.abc import Callable
from typing import Annotated, Any

import typer

from wmprobe.cli.signatures import parameters, set_parameters


def _flags(
    directed: Annotated[
        bool | None,
        typer.Option(
            "--directed/--undirected",
            show_default=False,
            help="Default: what the graph states, or else directed.",
        ),
    ] = None,
    reverse: Annotated[bool, typer.Option("--reverse", help="Turn every edge round.")] = False,
    nodes: Annotated[
        int | None, typer.Option(min=2, help="Take a connected sample of this many nodes.")
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            help="Default: by content. One of edgelist, adjlist, matrix, graphml, gexf, osm, gml, "
            "pajek, matrix-market, konect, dimacs, node-link, sif, n-triples, turtle, dot, "
            "cytoscape, neo4j."
        ),
    ] = None,
    sep: Annotated[
        str | None, typer.Option(help="Separator of a table: any text, 'tab' or 'space'.")
    ] = None,
    header: Annotated[
        bool | None,
        typer.Option("--header/--no-header", help="Whether a table's first row names its columns."),
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(metavar="SOURCE,TARGET", help="Columns, by name or by number from 1."),
    ] = None,
    skip_rows: Annotated[int, typer.Option(min=0, help="Lines to skip at the top of a table.")] = 0,
    comments: Annotated[
        bool | None,
        typer.Option("--comments/--no-comments", help="Whether #, % and // start comments."),
    ] = None,
    lone_nodes: Annotated[
        bool, typer.Option("--lone-nodes", help="Read a row with one name as a node.")
    ] = False,
    encoding: Annotated[str | None, typer.Option(help="Text encoding, such as cp1251.")] = None,
    member: Annotated[
        str | None, typer.Option(help="File of an archive, or sheet of a workbook.")
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Column or attribute that labels the edges, or 'none'."
        ),
    ] = None,
    name_from: Annotated[
        str | None,
        typer.Option(metavar="ATTRIBUTE", help="Attribute that names the nodes, or 'id'."),
    ] = None,
) -> None:
    """Each parameter is a keyword of ``read_graph``, with the same default."""


def with_graph_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reading flags to a command, which gets them as one parameter, ``graph_options``.

    That holds keyword arguments for ``read_graph``: those that the user gave, and no others.
    """
    flags = parameters(_flags)
    own = [part for name, part in parameters(command).items() if name != "graph_options"]

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        values = {name: arguments.pop(name, flag.default) for name, flag in flags.items()}
        given = {name: value for name, value in values.items() if value != flags[name].default}
        command(**arguments, graph_options=given)

    set_parameters(with_flags, [*own, *flags.values()])
    return with_flags
