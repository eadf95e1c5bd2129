"""The edge probe in a report."""

from collections.abc import Sequence
from functools import partial

from wmprobe.analysis import Analysis
from wmprobe.families import PATH_TASKS
from wmprobe.paths.probing.measure import probe
from wmprobe.views.findings import Findings, by_label, having, missing
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import draw_probes, side_by_side

_EXAMPLES = 1000


def sections(found: Sequence[Findings]) -> list[Section]:
    blocks: list[Block] = [*missing(found, "probes")]
    if tables := by_label(found, "probes"):
        caption = (
            "Given the query for one step between two nodes, does a linear probe at the prompt's "
            "last token tell whether they have an edge? That is also what the query asks, so the "
            "probe shows more than the answer only above lens: the model's own answer, unembedded "
            "at that layer. It must also beat the untrained model, shuffled labels, and a guess "
            "from degrees and from which tokens the prompt holds (surface)."
        )
        if taught := [own.label for own in having(found, "probes") if "edge" in own.subject.taught]:
            caption += f" Training taught this quantity to: {', '.join(taught)}."
        blocks += [
            Picture(draw_probes(tables), caption),
            Table(side_by_side(tables), "Probes by layer"),
        ]
    return [Section("Edge probes", blocks)]


ANALYSIS = Analysis(
    name="probes",
    tasks=PATH_TASKS,
    place=30,
    measures={"probes": partial(probe, examples=_EXAMPLES)},
    method=2,
    sections=sections,
)
