"""``wmprobe edit``."""

from typing import Annotated, Any

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.cli.analysis_options import (
    listed,
    named_nodes,
)
from wmprobe.cli.signatures import as_choice
from wmprobe.errors import UserError

_SHOWN = ["source", "target", "method", "direction", "queries", "success", "ci_low", "ci_high"]
_SHOWN += ["refused", "neighbours_change", "direct_change", "out_of_source_change"]
_SHOWN += ["no_path_change", "unrelated_change"]
_SHOWN_OF_FEATURES = ["layer", "direction", "strength", "cases", "success", "ci_low", "ci_high"]
_SHOWN_OF_FEATURES += ["errors", "legal_mass", "chosen_layer"]
_SHOWN_OF_STATES = ["layer", "method", "direction", "cases", "success", "ci_low", "ci_high"]
_SHOWN_OF_STATES += ["chance", "legal_mass", "probe_reads", "later_success"]


@analysis
def edit(
    shared: Shared,
    edges: Annotated[
        int | None, typer.Option(min=1, help="How many random edges. Default: 50.")
    ] = None,
    edge: Annotated[
        tuple[str, str] | None, typer.Option(metavar="SOURCE TARGET", help="This one edge.")
    ] = None,
    add: Annotated[bool, typer.Option("--add", help="Add edges instead of dropping them.")] = False,
    methods: Annotated[
        str | None,
        typer.Option(
            help="Any of fitted, steer, erase, mask; for moves, means and probe. "
            "Default: all that apply."
        ),
    ] = None,
    layer: Annotated[
        int | None,
        typer.Option(
            help="Edit after this layer; -1 is the embedding. Default: the last but one; "
            "for moves, each in turn."
        ),
    ] = None,
    strength: Annotated[float, typer.Option(help="Of steer, means and probe.")] = 1.0,
    steps: Annotated[int, typer.Option(min=1, help="Of gradient descent, for fitted.")] = 40,
    refusals: Annotated[
        bool, typer.Option("--refusals", help="Fit [NP] too, where no other way is left.")
    ] = False,
    split: Annotated[str, typer.Option(help="test, or validation for tuning.")] = "test",
    by_edge: Annotated[bool, typer.Option("--by-edge", help="A row for each edge.")] = False,
    walks: Annotated[
        int | None, typer.Option(min=1, help="For moves. Default: by the model's size.")
    ] = None,
) -> Found:
    """Make a zero-shot model drop an edge or take a new one, and measure the damage.

    In a model of moves, move its state to another node, and check the moves that it then makes.
    In a world, change one feature of the state.
    """
    if edge is not None and edges is not None:
        raise UserError("Give either --edge or --edges.")
    from wmprobe.paths.editing.measure import edit

    model = shared.load()
    if by_edge and model.task.name == "moves":
        raise UserError("In a model of moves the node is edited, not an edge: drop --by-edge.")
    chosen: Any = (edges or 50) if edge is None else [tuple(named_nodes(model, edge))]
    found = edit(
        model,
        chosen,
        add=add,
        methods=as_choice(None if methods is None else listed(methods)),
        layer=layer,
        strength=strength,
        steps=steps,
        refusals=refusals,
        split=as_choice(split),
        seed=shared.seed,
        walks=walks,
    )
    if "features_changed" in found.summary:
        return Found(found.summary, _SHOWN_OF_FEATURES)
    if model.task.name == "moves":
        return Found(found.summary, _SHOWN_OF_STATES)
    first = found.summary.iloc[0]
    note = f"Edges edited: {first.edges}. Passed over, with no {split} query: {first.passed_over}."
    return Found(found.edges if by_edge else found.summary, _SHOWN, drawn=found, notes=[note])
