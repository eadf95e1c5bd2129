"""The main job on several seeds, with one graph and one split, and the spread of its figures."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from wmprobe.errors import UserError
from wmprobe.models.config import seeds_in
from wmprobe.reporting import job as main_job
from wmprobe.reporting.job import JobResult
from wmprobe.stats import mean
from wmprobe.storage import OwnFiles, csv_text, own_folder
from wmprobe.training.recipes import chosen_settings
from wmprobe.views.page import Section, Table, render_page

_FILES = ("report.html", "seeds.csv", "spread.csv")
_OVERALL = ("hard_accuracy", "no_path_accuracy", "best_walker")


def run_seeds(
    graph: Any = None,
    *,
    seeds: int,
    out: str | PathLike[str],
    seed: int | None = None,
    config: Any = None,
    resume: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> JobResult:
    """Run the main job under several seeds, to see how far its findings vary.

    The sample and the split stay those of the first seed, so the runs differ in their initial
    weights and their batches alone.

    Args:
        graph: As in ``run``.
        seeds: How many, at least 2.
        out: The folder for the report on the spread. Each run goes into ``out/seed-N``.
        seed: The first seed. The others count up from it.
        config: As in ``run``.
        resume: Keep every finished stage in ``out``.
        overwrite: Replace earlier runs in ``out``.
        **options: The other arguments of ``run``.

    Returns:
        As from ``run``, with two tables. ``seeds`` has a row a ``seed``, ``checkpoint`` and
        ``measure``, with its ``value`` and the ``word`` that the seed's own report gave. ``spread``
        has their ``mean`` with a t interval, ``lowest``, ``highest``, and the ``words``.
    """
    if seeds < 2:
        raise UserError(f"A spread needs at least 2 seeds, not {seeds}.")
    chosen = chosen_settings(config)
    first = seeds_in(chosen | ({} if seed is None else {"seed": seed}))
    chosen |= {"sample_seed": first.seed_of("sample"), "split_seed": first.seed_of("split")}
    way_out = ", or pass --resume or --overwrite"
    with own_folder(Path(out), reuse=resume or overwrite, way_out=way_out) as folder:
        own = OwnFiles(folder, inputs=(graph, config))
        own.require_room(_FILES)
        # An earlier spread must not outlive the runs that it describes.
        own.remove(own.listed())
        tables = []
        for number in range(first.seed, first.seed + seeds):
            job = main_job.run(
                graph,
                out=folder / f"seed-{number}",
                seed=number,
                config=chosen,
                resume=resume,
                overwrite=overwrite,
                **options,
            )
            tables.append(_figures(job).assign(seed=number))
        each = pd.concat(tables, ignore_index=True)
        spread = _spread(each)
        summary = [
            f"{seeds} seeds were trained on one graph and one split. Intervals are over the seeds. "
            "Each seed's own report is in its folder."
        ]
        sections = [
            Section("The spread", [Table(spread, "Over seeds", folded=False)]),
            Section("Each seed", [Table(each, "By seed")]),
        ]
        page = render_page("How far do seeds differ?", summary, sections)
        own.write(dict(zip(_FILES, (page, csv_text(each), csv_text(spread)), strict=True)))
    return JobResult(folder / _FILES[0], summary, {"seeds": each, "spread": spread})


def _figures(job: JobResult) -> pd.DataFrame:
    if "answers" not in job.tables:
        return _figures_of_sequences(job.tables)
    overall = job.tables["overall"].melt("checkpoint", list(_OVERALL), "measure", "value")
    answers = job.tables["answers"]
    asked = answers.assign(measure=answers["question"] + " " + answers["measure"])
    return pd.concat([asked[["checkpoint", "measure", "value", "word"]], overall]).dropna(
        subset="value"
    )


def _figures_of_sequences(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """For ``walk`` and ``moves``: the longest band of steps, each test, and the best probe."""
    if "next_steps" not in tables:
        raise UserError(tables["next_steps_skipped"]["reason"].iloc[0])
    last = tables["next_steps"].iloc[-1]
    figures = {name: last[name] for name in ("accuracy", "legal_mass")}
    for name in ("walk_diagnosis", "move_coherence"):
        if name in tables:
            figures |= (
                tables[name]
                .drop_duplicates("test", keep=False)
                .set_index("test")["value"]
                .dropna()
                .to_dict()
            )
    if "node_probes" in tables:
        figures["node probe"] = tables["node_probes"].query("steps_taken == 'all'").accuracy.max()
    table = pd.DataFrame({"measure": list(figures), "value": list(figures.values())})
    return table.assign(checkpoint=last["checkpoint"], word=None)


def _spread(each: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (
            *key,
            *mean(part["value"].dropna()),
            part["value"].min(),
            part["value"].max(),
            len(part),
            _counted(part["word"].dropna().tolist()),
        )
        for key, part in each.groupby(["checkpoint", "measure"], sort=False)
    ]
    columns = ["mean", "ci_low", "ci_high", "lowest", "highest", "seeds", "words"]
    return pd.DataFrame(rows, columns=["checkpoint", "measure", *columns])


def _counted(words: Sequence[str]) -> str:
    return ", ".join(f"{word} ({words.count(word)})" for word in dict.fromkeys(words))
