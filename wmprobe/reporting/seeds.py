"""The main job on several seeds, with one graph and one split, and the spread of its figures."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_positive
from wmprobe.models.config import seeds_in
from wmprobe.reporting.driver import REPORT, JobResult, publish
from wmprobe.reporting.job import JOB_FILE, Job, Plans, require_room
from wmprobe.stats import mean
from wmprobe.storage import OutputFolder, OwnFiles, as_damage, read_versioned, write_versioned
from wmprobe.training.recipes import chosen_settings
from wmprobe.views.page import Section, Table, render_page

_RECORD, _VERSION, _MOST_SEEDS = "seeds.json", 1, 1000
_OVERALL = ("hard_accuracy", "no_path_accuracy", "best_walker")


@checked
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
        seeds: How many, from 2 to 1,000.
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
    output = OutputFolder(out, "seeds", resume=resume, overwrite=overwrite, inputs=(graph, config))
    require_positive(seeds=seeds)
    if not 2 <= seeds <= _MOST_SEEDS:
        raise UserError(
            f"A spread needs at least 2 seeds and at most {_MOST_SEEDS:,}, not {seeds}."
        )
    chosen = chosen_settings(config)
    first = seeds_in(chosen | ({} if seed is None else {"seed": seed}))
    chosen |= {"sample_seed": first.seed_of("sample"), "split_seed": first.seed_of("split")}
    numbers = range(first.seed, first.seed + seeds)
    jobs = {f"seed-{n}": Job(graph, seed=n, config=chosen, **options) for n in numbers}

    def planned(folder: Path) -> Plans:
        if (earlier := min(_recorded(folder), default=first.seed)) != first.seed:
            raise UserError(f"Cannot resume {folder}: its first seed was {earlier}.")
        begun = [
            job.plans(folder / n) for n, job in jobs.items() if (folder / n / JOB_FILE).exists()
        ]
        return begun[0] if begun else jobs[f"seed-{first.seed}"].plans()

    plans = output.begun(planned) or jobs[f"seed-{first.seed}"].plans()
    output.require_room([REPORT, "seeds.csv", "spread.csv"], parts=jobs)
    for name in jobs:
        require_room(OwnFiles(output.path / name, inputs=output.inputs), plans)
    with output.held(planned) as own:
        record = {"seeds": sorted({*numbers, *_recorded(own.folder)})}
        write_versioned(own.folder / _RECORD, "seeds", _VERSION, record)
        tables = [
            _figures(job.run(OutputFolder(own.folder / name, "job", resume=True))).assign(seed=n)
            for n, (name, job) in zip(numbers, jobs.items(), strict=True)
        ]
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
        return publish(output, own, page, summary, {"seeds": each, "spread": spread})


def _recorded(folder: Path) -> list[int]:
    """The seeds that have been begun in a folder."""
    if not (folder / _RECORD).exists():
        return []
    record = read_versioned(folder / _RECORD, "seeds", _VERSION)
    with as_damage(str(folder / _RECORD), "Delete it, and run again."):
        return [int(seed) for seed in record["seeds"]]


def _figures(job: JobResult) -> pd.DataFrame:
    if "overall" in job.tables:
        figures = job.tables["overall"].melt("checkpoint", list(_OVERALL), "measure", "value")
    else:
        figures = _figures_of_sequences(job.tables)
    if (answers := job.tables.get("answers")) is not None:
        asked = answers.assign(measure=answers["question"] + " " + answers["measure"])
        figures = pd.concat([asked[["checkpoint", "measure", "value", "word"]], figures])
    return figures.dropna(subset="value")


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
