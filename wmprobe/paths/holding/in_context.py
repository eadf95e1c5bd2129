"""A graph in the context: do an edge's tokens hold the edge, and do answers follow them?"""

import numpy as np
import pandas as pd

from wmprobe.errors import NotApplicableError
from wmprobe.models.subject import Subject
from wmprobe.paths.holding.evidence import Evidence, Trials
from wmprobe.paths.holding.listed_edges import ListedEdges
from wmprobe.paths.holding.rewiring import picks_rival, rewiring_for
from wmprobe.paths.holding.steps import inner_steps
from wmprobe.paths.node_states import EMBEDDING

_FEWEST_TRIALS = 12
_ABOVE_SURFACE = 0.1
"""A layer can be chosen if its read-out gains this much on the tokens alone."""


def in_context(subject: Subject, *, seed: int) -> pd.DataFrame:
    """A row a layer."""
    rng = np.random.default_rng(seed)
    steps = inner_steps(subject, rng)
    rewirings = [each for step in steps if (each := rewiring_for(subject, step, rng))]
    listed = ListedEdges(subject, steps, rng)
    if min(len(rewirings), len(listed.asked)) < _FEWEST_TRIALS:
        raise NotApplicableError(
            "The contexts are too small to test the layers: too few have edges off the path, or "
            "an edge that can be rewired and leave a path."
        )
    read = listed.read(subject)
    surface, lens = read.pop(EMBEDDING).mean(), listed.answered(subject).mean()
    before = listed.read(twin) if (twin := subject.untrained) else {}
    reads = Trials(
        read, subject.units(steps[edge.row % len(steps)].prompt.query for edge in listed.asked)
    )
    unmoved = picks_rival(subject, rewirings)
    evidence = Evidence(
        reads=reads,
        controls={
            "untrained": {layer: found.mean() for layer, found in before.items()},
            "surface": dict.fromkeys(read, surface),
            "lens": dict.fromkeys(read, lens),
        },
        readable=reads.reaching(max(0.5, surface) + _ABOVE_SURFACE),
        moves=Trials(
            {layer: picks_rival(subject, rewirings, layer=layer) for layer in read},
            subject.units(each.clean.query for each in rewirings),
        ),
        unmoved=dict.fromkeys(read, unmoved),
        follows=(picks_rival(subject, rewirings, rewired=True), unmoved),
    )
    return evidence.table(seed)
