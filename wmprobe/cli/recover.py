"""``wmprobe recover``: the automaton that a model behaves as."""

from pathlib import Path
from typing import Annotated

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.errors import require_choice

_SHOWN = ["length", "length_to", "states", "transitions", "missing", "invented", "fidelity"]
_SHOWN += ["ci_low", "ci_high", "ngram"]
_WRONG_EDGES_SAID = 20


@analysis
def recover(
    shared: Shared,
    save_graph: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it: .csv, .graphml or .dot.")
    ] = None,
    table: Annotated[
        str, typer.Option(help="summary, departures, or edges against the true graph.")
    ] = "summary",
    threshold: Annotated[
        float | None,
        typer.Option(help="The least probability of an allowed move. Default: from the model."),
    ] = None,
    max_states: Annotated[int, typer.Option(min=1, help="Give up beyond so many states.")] = 1000,
    seconds: Annotated[float, typer.Option(help="Give up after so long.")] = 60.0,
) -> Found:
    """From a model's outputs alone, find the smallest automaton that it behaves as."""
    require_choice("table", table, ("summary", "departures", "edges"))
    from wmprobe.errors import NotApplicableError
    from wmprobe.graphs.write import graph_writer, write_graph
    from wmprobe.paths.recovery.measure import recover
    from wmprobe.storage import output_file

    if save_graph:
        graph_writer(save_graph)
        others = [shared.ckpt, shared.out, shared.plot]
        target = output_file(save_graph, overwrite=shared.overwrite, inputs=others)
    found = recover(
        shared.load(), threshold=threshold, max_states=max_states, seconds=seconds, seed=shared.seed
    )
    if found.graph is None:
        unsaved = [f"There is no graph to write to {save_graph}."] if save_graph else []
        return Found(found.summary, _SHOWN, "no automaton was found.", unsaved, found.sentence)
    if (shown := getattr(found, table)) is None:
        raise NotApplicableError("This model has no true graph to compare edges with.")
    notes = []
    if found.edges is not None and table == "summary":
        wrong = found.edges[found.edges["status"] != "recovered"]
        notes = [
            f"{edge.status}: {edge.source} -{edge.label or ''}-> {edge.target}"
            for edge in wrong.head(_WRONG_EDGES_SAID).itertuples()
        ] + ["For all of them, pass --table edges."] * (len(wrong) > _WRONG_EDGES_SAID)
    for first in found.departures.head(int(table == "summary")).itertuples():
        sets = (
            f"it allows [{first.allowed}], not [{first.legal}]" if "legal" in first._fields else ""
        )
        notes.append(f"Shortest counterexample: {first.sequence}" + (sets and f". There {sets}."))
    if save_graph:
        write_graph(found.graph, target)
        notes.append(f"Graph: {save_graph}")
    return Found(shown, _SHOWN if table == "summary" else None, found, notes, found.sentence)
