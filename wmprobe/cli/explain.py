"""``wmprobe explain``: why one answer is what it is, or why the wrong ones are wrong."""

from typing import Annotated

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.cli.analysis_options import typed_query
from wmprobe.cli.signatures import as_choice
from wmprobe.errors import UserError, require_choice

_OF_ONE, _OF_ALL = ("steps", "edges", "heads", "lens"), ("causes", "answers")


@analysis
def explain(
    shared: Shared,
    query: Annotated[
        tuple[str, str, str] | None,
        typer.Option(metavar="SOURCE TARGET [LENGTH]", help="Default: all wrong answers."),
    ] = None,
    graph_number: Annotated[int, typer.Option(help="The query's graph, if there are several.")] = 0,
    table: Annotated[
        str | None,
        typer.Option(help="causes or answers; with --query: steps, edges, heads or lens."),
    ] = None,
    queries: Annotated[int, typer.Option(min=1, help="The most queries to ask.")] = 2000,
    split: Annotated[str, typer.Option(help="test, validation or train.")] = "test",
) -> Found:
    """Sort the wrong answers by cause, and test each cause by its repair; or explain one answer."""
    tables = _OF_ALL if query is None else _OF_ONE
    require_choice("table", shown := table or tables[0], tables)
    if graph_number and query is None:
        raise UserError("--graph-number says which graph --query is about. Give both.")
    from wmprobe.paths.explanation import measure, report

    model = shared.load()
    if typed := typed_query(model, query):
        one = measure.explain(
            model, (*typed, graph_number), split=as_choice(split), seed=shared.seed
        )
        return Found(getattr(one, shown), drawn=one, verdict=one.sentence)
    wrong = measure.mistakes(model, queries=queries, split=as_choice(split), seed=shared.seed)
    causes = measure.by_cause(model, wrong, shared.seed)
    found = causes if shown == "causes" else wrong
    return Found(found, drawn=causes, verdict=report.cause_sentence(causes))
