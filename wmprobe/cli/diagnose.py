"""``wmprobe diagnose``: does a model take the graph from its context or from its weights?"""

from typing import Annotated

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.cli.signatures import as_choice


@analysis
def diagnose(
    shared: Shared,
    queries: Annotated[int, typer.Option(min=1, help="The most queries to ask.")] = 400,
    split: Annotated[str, typer.Option(help="test, validation or train.")] = "test",
    known: Annotated[
        str | None,
        typer.Option(help="For a language model on walks: a graph that it knows. Default: months."),
    ] = None,
) -> Found:
    """Tell context from weights: ask with the context true, emptied, renamed and rewired."""
    import wmprobe

    table = wmprobe.diagnose(
        shared.load(), queries=queries, split=as_choice(split), seed=shared.seed, known=known
    )
    notes = [
        f"No value for {', '.join(part['test'])}. {note}"
        for note, part in table.groupby("note", sort=False)
    ]
    shown = [name for name in table if name != "note"]
    return Found(table, shown, notes=notes, verdict=wmprobe.diagnosis_sentence(table))
