"""``wmprobe circuit``: the connections that take a step, what they carry, and how they search."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.cli.analysis_options import listed
from wmprobe.errors import UserError, require_choice

if TYPE_CHECKING:
    import pandas as pd

    from wmprobe.models.subject import Subject

_Outcome = tuple["pd.DataFrame", Any, list[str]]
"""The table, what to draw in its place, and the notes."""
_TAKES = {
    "the circuit": {"pairs", "rewire", "steps", "keep", "sizes", "graph_file", "table"},
    "--subspaces": {"pairs", "steps", "variables", "layers", "at", "dimensions"},
    "--search": {"pairs", "length"},
}
_TABLES = ("sizes", "connections", "nodes", "scores")
_SHOWN = [
    "connections",
    "share",
    "faithfulness",
    "ci_low",
    "ci_high",
    "without",
    "random",
    "chosen",
]


def _option(text: str, **more: Any) -> Any:
    return typer.Option(help=text, show_default=False, **more)


@analysis
def circuit(
    shared: Shared,
    pairs: Annotated[
        int | None,
        _option("Pairs that choose, and as many that check (64); for subspaces, 512.", min=1),
    ] = None,
    rewire: Annotated[str | None, _option("both (the default), target or source.")] = None,
    steps: Annotated[
        int | None, _option("Steps of integration (5), or of a subspace's search (60).", min=1)
    ] = None,
    keep: Annotated[float | None, _option("The share of the gap to keep (0.9).")] = None,
    sizes: Annotated[str | None, _option("Check circuits of these sizes, as 10,100.")] = None,
    table: Annotated[
        str | None, _option("What to print: sizes (the default), connections, nodes or scores.")
    ] = None,
    graph_file: Annotated[Path | None, _option("Save the circuit as .graphml.")] = None,
    subspaces: Annotated[
        bool, typer.Option("--subspaces", help="Test what a subspace carries instead.")
    ] = False,
    variables: Annotated[
        str | None, _option("Of next_node,destination,steps_left. By default all.")
    ] = None,
    layers: Annotated[str | None, _option("all (the default), 0,2 or 1-3.")] = None,
    at: Annotated[str | None, _option("Swap at current_node (the default), or query.")] = None,
    dimensions: Annotated[
        int | None, _option("Of the subspace; by default a fifth of the stream's.", min=1)
    ] = None,
    search: Annotated[
        bool, typer.Option("--search", help="Find the layer that reads each hop instead.")
    ] = False,
    length: Annotated[int | None, _option("The edges of the path searched (4).", min=2)] = None,
) -> Found:
    """Find the connections by which a model takes a step, and check them by exact patching."""
    tool, options = _chosen(dict(locals()))

    run = {"the circuit": _circuit, "--subspaces": _subspaces, "--search": _search}[tool]
    table, drawn, notes = run(shared.load(), options | {"seed": shared.seed})
    shown = _SHOWN if "faithfulness" in table else [name for name in table if name != "note"]
    return Found(table, shown, drawn, notes)


def _chosen(given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The one tool asked for, and its options, checked before any work is done."""
    from wmprobe.storage import output_file

    if given["subspaces"] and given["search"]:
        raise UserError("Choose one of --subspaces and --search.")
    tool = next((f"--{name}" for name in ("subspaces", "search") if given[name]), "the circuit")
    options = {n: given[n] for n in set().union(*_TAKES.values()) if given[n] is not None}
    for name in sorted(options.keys() - _TAKES[tool]):
        raise UserError(f"--{name.replace('_', '-')} does not apply to {tool}. Leave it out.")
    if path := options.get("graph_file"):
        if path.suffix.lower() != ".graphml":
            raise UserError(f"{path}: end the name in .graphml.")
        options["graph_file"] = output_file(path, overwrite=given["shared"].overwrite)
    require_choice("table", options.get("table", "sizes"), _TABLES)
    if "variables" in options:
        options["variables"] = listed(options["variables"])
    if "sizes" in options:
        if not all(part.isdecimal() for part in listed(options["sizes"])):
            raise UserError(f"--sizes takes counts, as in 10,100, not {options['sizes']!r}.")
        options["sizes"] = list(map(int, listed(options["sizes"])))
    return tool, options


def _circuit(subject: "Subject", options: dict[str, Any]) -> _Outcome:
    import networkx as nx

    from wmprobe.paths.circuits import connections
    from wmprobe.paths.circuits.report import connections_sentence, heads_sentence
    from wmprobe.paths.patching.counterfactuals import edge_place
    from wmprobe.paths.patching.edge_keeping import keeping_sentence
    from wmprobe.storage import write_atomic

    graph_file, table = options.pop("graph_file", None), options.pop("table", "sizes")
    found = connections.circuit(subject, **options)
    notes = [
        keeping_sentence(edge_place(subject)),
        connections_sentence(found.sizes),
        heads_sentence(found.nodes, found.links),
    ]
    if graph_file:
        write_atomic(graph_file, "\n".join(nx.generate_graphml(found.to_networkx())))
        notes.append(f"Graph: {graph_file}")
    return getattr(found, table), found, notes


def _subspaces(subject: "Subject", options: dict[str, Any]) -> _Outcome:
    from wmprobe.paths.circuits.variables import align_variables

    note = "An accuracy shows something only above the untrained, random and nothing columns."
    return align_variables(subject, **options), None, [note]


def _search(subject: "Subject", options: dict[str, Any]) -> _Outcome:
    from wmprobe.paths.circuits.search_order import search_order

    order = search_order(subject, **options)
    return order.hops.assign(direction=order.direction), None, [order.sentence]
