"""Each model's accuracy beside its control, told as soon as the main job has stored both."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from wmprobe.reporting.stored import read_analysis
from wmprobe.views.wording import percent


class News:
    """Calling it says on stderr what has become known of the ``models`` since the last call."""

    def __init__(self, folder: Path, models: Iterable[str]) -> None:
        self._folder, self._untold = folder, list(models)

    def __call__(self) -> None:
        for model in list(self._untold):
            tables = read_analysis(self._folder, model, "reconstruction")
            if line := _accuracy(tables):
                print(f"{model}: {line}", file=sys.stderr, flush=True)
                self._untold.remove(model)


def _accuracy(tables: Mapping[str, pd.DataFrame]) -> str | None:
    if "overall" not in tables:
        return None
    row = tables["overall"].iloc[0]
    if pd.isna(rule := row["best_walker"]):
        return None
    found = percent(row["accuracy"], row["ci_low"], row["ci_high"])
    return f"finds {found} of the test paths; the best rule with no model finds {percent(rule)}"
