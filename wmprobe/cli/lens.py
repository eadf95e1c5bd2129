"""``wmprobe lens``."""

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.cli.analysis_options import (
    Query,
    typed_query,
)


@analysis
def lens(
    shared: Shared,
    query: Query = None,
) -> Found:
    """The logit lens: what each layer would say next, along a path."""
    from wmprobe.paths.lens import logit_lens

    model = shared.load()
    return Found(logit_lens(model, typed_query(model, query), seed=shared.seed))
