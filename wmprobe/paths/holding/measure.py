"""Both tests of where a model keeps its graph, in one table."""

from os import PathLike

import pandas as pd

from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.holding.in_context import in_context
from wmprobe.paths.holding.in_weights import in_weights
from wmprobe.results import drawn


@drawn
@checked
def locate_graph(ckpt: Subject | str | PathLike[str], *, seed: int = 0) -> pd.DataFrame:
    """Find the layer at which a model holds the graph's edges, and test that its answers use them.

    Each layer gets a fitted read-out, scored on edges that it was not fitted on, and an edit whose
    effect the graph predicts. The verdicts "Holds the graph?" and "Where?" rest on this table.

    Args:
        ckpt: A subject whose task asks for paths, or its folder.
        seed: For the random draws and the intervals.

    Returns:
        A row a ``source`` of edges (the prompt's ``context``, or the ``weights``) and ``layer``,
        where -1 is the embeddings and the weights' last row is the unembedding. ``chosen`` marks
        the layer that a third of the trials point to. The other trials give the figures.

        ``accuracy`` is how often the read-out puts an edge above a non-edge, with ``ci_low`` and
        ``ci_high``. Its controls are the ``untrained`` model, the context's tokens before any
        layer (``surface``), and the model's own output (``lens``).

        ``moved`` is how often the answer is the predicted one after the edit, and ``follows``
        after the same change to the prompt itself. Each has a ``_low``, a ``_high`` and a
        ``_control``, which is how often that answer comes anyway.

        For the weights, ``share`` is the share of the edges that the output knows, ``real_steps``
        the share of its answers' steps that are edges, and ``direct`` the accuracy of the
        embeddings, unembedded.
    """
    subject = as_subject(ckpt)
    if not subject.in_context:
        return _stacked({"weights": in_weights(subject, seed=seed)})
    tables, reasons = {}, []
    for source, measure in (("context", in_context), ("weights", in_weights)):
        try:
            tables[source] = measure(subject, seed=seed)
        except NotApplicableError as reason:
            reasons.append(reason)
    if not tables:
        raise reasons[0]
    return _stacked(tables)


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["source"]).reset_index(level=0).reset_index(drop=True)
