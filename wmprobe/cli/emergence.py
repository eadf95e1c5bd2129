"""``wmprobe emergence``."""

from typing import Annotated

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.cli.analysis_options import listed
from wmprobe.cli.signatures import as_choice


@analysis
def emergence(
    shared: Shared,
    measures: Annotated[
        str | None,
        typer.Option(
            help="Any of accuracy, readout, coherence, edit, probe:TARGET. Default: the first 3."
        ),
    ] = None,
) -> Found:
    """Take measures at each snapshot of a training run."""
    from wmprobe.reporting.emergence import emergence

    chosen = None if measures is None else listed(measures)
    return Found(emergence(shared.load(), measures=as_choice(chosen), seed=shared.seed))
