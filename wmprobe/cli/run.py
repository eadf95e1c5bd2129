"""``wmprobe run``."""

from functools import partial
from typing import Annotated, Any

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
from wmprobe.cli.output import Json, emit, say, stdout_reserved
from wmprobe.errors import UserError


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
        int | None, typer.Option(min=1, help="Models trained at once. Default: one a core.")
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
        options = {"names": names or "renamed", "length": length, "seed": seed or 0}
        options |= {"resume": resume, "overwrite": overwrite, "device": device}
        return _ask(graph, as_json, model=model, out=out, **options, **graph_options)
    _refuse("needs --model", names=names, length=length)
    with stdout_reserved():
        from wmprobe.reporting import job as main_job
        from wmprobe.reporting import seeds as job_seeds
        from wmprobe.reporting.answers import in_brief

        job: Any = main_job.run if seeds is None else partial(job_seeds.run_seeds, seeds=seeds)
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
    if seeds:
        emit(result.tables["spread"], as_json=as_json)
    else:
        say("\n".join(["", *result.summary, ""]))
        if "answers" in (tables := result.tables):
            emit(tables["overall"] if as_json else in_brief(tables["answers"]), as_json=as_json)
        else:
            emit(tables.get("next_steps", tables.get("next_steps_skipped")), as_json=as_json)
    say(f"\nThe report is {result.report}")


def _refuse(why: str, **flags: Any) -> None:
    for name, value in flags.items():
        if value is not None:
            raise UserError(f"--{name.replace('_', '-')} {why}.")


def _ask(graph: str | None, as_json: bool, **options: Any) -> None:
    with stdout_reserved():
        from wmprobe.reporting.pretrained import run_pretrained

        result = run_pretrained(graph, **options)
    say("\n".join(["", *result.summary, ""]))
    shown = ["length", "length_to", "accuracy", "ci_low", "ci_high", "legal_mass", "counter"]
    emit(result.tables["next_steps"], as_json=as_json, columns=[*shown, "chance"])
    say(f"\nThe report is {result.report}")
