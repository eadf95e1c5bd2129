"""Open the results that ``run`` left in a folder, whichever job wrote them."""

from os import PathLike
from pathlib import Path

import pandas as pd

from wmprobe.errors import UserError
from wmprobe.reporting import pretrained
from wmprobe.reporting.stored import read_results, stacked


def load_results(folder: str | PathLike[str]) -> dict[str, pd.DataFrame]:
    """Read the tables that a job stored, exactly as they were computed.

    Args:
        folder: The ``out`` of ``run`` or of ``run_pretrained``.

    Returns:
        The tables by name, of the analyses that have finished. In each, the column ``checkpoint``
        names the model.
    """
    folder = Path(folder)
    read = pretrained.read_analyses if (folder / pretrained.JOB_FILE).exists() else read_results
    if results := read(folder):
        return stacked(results)
    if seeds := sorted(folder.glob("seed-*/results")):
        raise UserError(f"{folder} holds a job for each seed. Open one, such as {seeds[0].parent}.")
    raise UserError(f"{folder} holds no results of the main job.")
