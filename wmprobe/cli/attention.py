"""``wmprobe attention``: a standalone page of one prompt's attention."""

from pathlib import Path
from typing import Annotated

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.cli.analysis_options import Query, typed_query
from wmprobe.errors import UserError

_NO_CONTEXT = "A zero-shot model has no context, so no head scores and no attention by edge."


@analysis
def attention(
    shared: Shared,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    query: Query = None,
    graph_number: Annotated[int, typer.Option(help="The query's graph, if there are several.")] = 0,
    layers: Annotated[str, typer.Option(help="all, 0,2 or 1-3.")] = "all",
    head: Annotated[
        str | None, typer.Option(help="The head to draw on the graph, as layer.head.")
    ] = None,
    window: Annotated[int, typer.Option(help="The most tokens to draw, up to 128.")] = 64,
    start: Annotated[
        int | None, typer.Option(help="The window's first position. By default it is at the end.")
    ] = None,
    by_edge: Annotated[
        bool, typer.Option("--by-edge", help="Print attention by edge in place of the head scores.")
    ] = False,
) -> Found:
    """Write a page of attention views, and print what kind of head each one is."""
    from wmprobe.paths.attention.page import show_attention
    from wmprobe.storage import output_file

    output_file(out, overwrite=shared.overwrite)
    if graph_number and query is None:
        raise UserError("--graph-number says which graph --query is about. Give both.")
    model = shared.load()
    typed = typed_query(model, query)
    asked = typed and (*typed, graph_number)
    page = show_attention(
        model, asked, layers=layers, head=head, window=window, start=start, seed=shared.seed
    )
    page.save(out, overwrite=shared.overwrite)
    table = page.edges if by_edge else page.scores
    notes = [f"{page.summary[0]} Wrote {out}."]
    drawn = "the table is empty." if table.empty else table
    if not model.in_context:
        notes.insert(0, _NO_CONTEXT)
    elif not (shared.as_json or by_edge or table.empty):
        table = table[table["found"]].drop(columns="found")
        above = f"{len(table)} of {len(page.scores)} head scores are above one half"
        notes.insert(0, f"{above}; --json has all.")
    return Found(table, drawn=drawn, notes=notes)
