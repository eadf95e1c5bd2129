"""``wmprobe qa``: generate, audit and grade graph questions."""

from pathlib import Path
from typing import Annotated

import typer

from wmprobe.cli.groups import GroupedCommands
from wmprobe.cli.output import Json, Seed, emit, say
from wmprobe.cli.signatures import as_choice

app = typer.Typer(
    cls=GroupedCommands,
    help="Graph questions in words, for pretrained language models.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Seconds = Annotated[
    float,
    typer.Option(help="Processor time for the solver on one question; after it, undecided."),
]


def _names(given: list[str] | None) -> list[str]:
    return [name.strip() for names in given or () for name in names.split(",")]


@app.command()
def generate(
    benchmark: Annotated[str, typer.Argument(help="graphinstruct, scb, trb or easy.")],
    out: Annotated[Path, typer.Option(help="The file of JSON lines to write.")],
    scale: Annotated[float, typer.Option(help="Share of the paper's number of graphs.")] = 1.0,
    task: Annotated[list[str] | None, typer.Option(help="Keep this task; repeatable.")] = None,
    band: Annotated[
        list[str] | None, typer.Option(help="Keep small, medium or large graphs; repeatable.")
    ] = None,
    max_nodes: Annotated[int | None, typer.Option(help="Draw no larger graphs.")] = None,
    seed: Seed = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
    as_json: Json = False,
) -> None:
    """Write a benchmark with computed answers, and print its balance task by task."""
    from wmprobe.graphqa.benchmarks import describe, generate_benchmark
    from wmprobe.graphqa.files import write_questions
    from wmprobe.storage import output_file

    output_file(out, overwrite=overwrite)
    questions = generate_benchmark(
        as_choice(benchmark),
        seed=seed,
        scale=scale,
        tasks=_names(task),
        bands=_names(band),
        max_nodes=max_nodes,
    )
    write_questions(out, questions, overwrite=overwrite, about={"seed": seed})
    emit(describe(questions), as_json=as_json)
    say(f"Wrote {len(questions):,} questions to {out}.")


@app.command()
def audit(
    file: Annotated[Path, typer.Argument(help="A GraphInstruct, NLGraph or wmprobe file.")],
    seconds: Seconds = 10.0,
    as_json: Json = False,
) -> None:
    """Check a file's labels against computed truths. The table shows those that do not agree."""
    from wmprobe.graphqa import audit as audit_file

    table = audit_file(file, seconds=seconds)
    shown = table if as_json else table[~table.agrees.fillna(False)]
    emit(shown, as_json=as_json, columns=["id", "task", "published", "truth", "agrees"])
    undecided = (table.agrees.isna() & (table.truth == "undecided")).sum()
    say(
        f"{len(table):,} labels: {table.agrees.sum():,} agree, {(~table.agrees).sum():,} wrong, "
        f"{undecided:,} undecided, {table.agrees.isna().sum() - undecided:,} unreadable."
    )


@app.command()
def grade(
    file: Annotated[Path, typer.Argument(help="JSON lines of question and response.")],
    seconds: Seconds = 10.0,
    summary: Annotated[
        bool, typer.Option("--summary", help="A row a task: accuracy, interval and baseline.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Find each reply's final answer and check it against the computed truth."""
    from wmprobe.graphqa.grading import grade_file, summarise_grades

    table = grade_file(file, seconds=seconds)
    if summary:
        emit(summarise_grades(table), as_json=as_json)
    else:
        emit(table, as_json=as_json, columns=["id", "task", "verdict", "answer", "truth"])
    counts = ", ".join(f"{n:,} {verdict}" for verdict, n in table.verdict.value_counts().items())
    say(f"{len(table):,} replies: {counts}.")
