"""``wmprobe emergence``."""

from pathlib import Path
from typing import Annotated

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.cli.analysis_options import listed


@analysis
def emergence(
    shared: Shared,
    ckpt: Annotated[
        list[Path],
        typer.Option(
            metavar="DIR", help="A model's folder. Repeat it for each seed or checkpoint."
        ),
    ],
    measures: Annotated[
        str | None,
        typer.Option(
            help="Of accuracy, diagnosis, readout, coherence, edit, probe:TARGET, and a report's "
            "tables. Default: by the task."
        ),
    ] = None,
) -> Found:
    """Take measures at each snapshot of one or more training runs."""
    from wmprobe.models.loading import load
    from wmprobe.reporting.emergence import emergence

    models = [load(folder, device=shared.device) for folder in ckpt]
    chosen = None if measures is None else listed(measures)
    return Found(emergence(models, measures=chosen, seed=shared.seed))
