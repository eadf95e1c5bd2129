"""Where a model keeps its graph, in a report."""

from collections.abc import Sequence

from wmprobe.analysis import Analysis
from wmprobe.families import PATH_TASKS
from wmprobe.paths.holding.figure import draw_holding
from wmprobe.paths.holding.measure import locate_graph
from wmprobe.paths.holding.verdict import verdicts
from wmprobe.views.findings import Findings, by_label, missing
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import side_by_side

_CAPTION = (
    "Blue: a read-out is a regression from a layer's activations to the edges. It is scored on "
    "edges that it was not fitted on, and chance is a half. Orange: the layer is edited to stand "
    "for other edges, and the answer should follow those. Dashed lines are the controls. The grey "
    "band marks the layer that other trials chose."
)
_HOW = {
    "context": "For the edges that a prompt lists, the read-out must name an edge's first node "
    "from the tokens of its second. It is asked only about edges that lie on no right answer, and "
    "must beat the untrained model, the tokens alone, and the model's own answer. The edit copies "
    "one layer from a prompt in which an edge is rewired, at the tokens that did not change.",
    "weights": "For the edges in the weights, the read-out must name a node's successors from its "
    "activations, after a fit on the other nodes, and must beat the untrained model. The edit "
    "gives the current node the activations that another node's successors predict.",
}


def sections(found: Sequence[Findings]) -> list[Section]:
    blocks: list[Block] = [*missing(found, "holding")]
    if tables := by_label(found, "holding"):
        rows = side_by_side(tables)
        blocks += [
            Picture(draw_holding(tables), _CAPTION),
            *(_HOW[source] for source in rows["source"].unique()),
            Table(rows, "Read-outs and edits by layer"),
        ]
    return [Section("Where the model keeps the graph", blocks)]


ANALYSIS = Analysis(
    name="holding",
    tasks=PATH_TASKS,
    place=28,
    measures={"holding": locate_graph},
    sections=sections,
    verdicts=verdicts,
)
