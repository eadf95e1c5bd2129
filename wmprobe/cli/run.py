"""``wmprobe run``."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wmprobe.cli.graph_options import with_graph_options
from wmprobe.cli.model_options import (
    ConfigFile,
    Device,
    FromScratch,
    Out,
    Overwrite,
    Resume,
    SampleSeed,
    SplitSeed,
    Steps,
    TaskName,
    TrainingSeed,
    WeightsSeed,
    with_flags,
)
from wmprobe.cli.output import Json, emit, say, show, stdout_reserved
from wmprobe.errors import UserError

if TYPE_CHECKING:
    from wmprobe.reporting.driver import JobResult


@with_graph_options
def run(
    out: Out,
    graph_options: dict[str, Any],
    graph: Annotated[
        str | None,
        typer.Argument(
            help="A file, a data set or a generator. "
            "Default: les-miserables; with --model, grid:4x4."
        ),
    ] = None,
    seed: TrainingSeed = None,
    steps: Steps = None,
    config: ConfigFile = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    device: Device = "auto",
    workers: Annotated[
        int | None, typer.Option(min=1, help="Models trained at once. Default: all, on a CPU.")
    ] = None,
    as_json: Json = False,
    task: TaskName = None,
    from_scratch: FromScratch = False,
    sample_seed: SampleSeed = None,
    split_seed: SplitSeed = None,
    weights_seed: WeightsSeed = None,
    model: Annotated[
        str | None,
        typer.Option(help="Train nothing, and ask this Hugging Face language model or folder."),
    ] = None,
    names: Annotated[
        str | None, typer.Option(help="With --model: renamed (the default) or kept.")
    ] = None,
    length: Annotated[
        int | None, typer.Option(min=1, help="With --model: the steps of a walk. Default: 256.")
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(min=2, help="Train this many seeds on one graph and split, for the spread."),
    ] = None,
) -> None:
    """Train models on a graph, or take a language model; analyse, and write a report."""
    if model is not None:
        _refuse(
            "is for training, and --model trains nothing",
            steps=steps,
            config=config,
            workers=workers,
            seeds=seeds,
            task=None if task == "walk" else task,
            from_scratch=from_scratch or None,
            sample_seed=sample_seed,
            split_seed=split_seed,
            weights_seed=weights_seed,
        )
        options: dict[str, Any] = {"names": names or "renamed", "length": length, "seed": seed or 0}
        options |= {"resume": resume, "overwrite": overwrite, "device": device}
        with stdout_reserved():
            from wmprobe.reporting.pretrained import run_pretrained

            result = run_pretrained(graph, model=model, out=out, **options, **graph_options)
        return _print(result, as_json)
    _refuse("needs --model", names=names, length=length)
    with stdout_reserved():
        from wmprobe.reporting import job as main_job
        from wmprobe.reporting.seeds import run_seeds

        job: Any = main_job.run if seeds is None else partial(run_seeds, seeds=seeds)
        result = job(
            graph,
            out=out,
            seed=seed,
            steps=steps,
            config=with_flags(
                config,
                task=task,
                from_scratch=from_scratch or None,
                sample_seed=sample_seed,
                split_seed=split_seed,
                weights_seed=weights_seed,
            ),
            resume=resume,
            overwrite=overwrite,
            device=device,
            workers=workers,
            **graph_options,
        )
    return _print(result, as_json)


def _refuse(why: str, **flags: Any) -> None:
    for name, value in flags.items():
        if value is not None:
            raise UserError(f"--{name.replace('_', '-')} {why}.")


def _print(result: "JobResult", as_json: bool) -> None:
    """People get the verdicts, where there are any, and programs the job's main table."""
    from wmprobe.reporting.answers import in_words

    tables = result.tables
    if as_json or "answers" not in tables:
        names = ("spread", "overall", "next_steps", "next_steps_skipped")
        emit(next(tables[name] for name in names if name in tables), as_json=as_json)
    if "answers" in tables:
        (say if as_json else show)(in_words(tables["answers"]))
    say(f"\nThe report is {result.report}")
