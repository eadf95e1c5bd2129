"""The ``wmprobe`` command.

Command modules import the library inside their functions, so that ``--help`` answers at once.
"""

import sys
from typing import Annotated

import typer

from wmprobe import __version__
from wmprobe.cli import (
    analyse,
    attention,
    circuit,
    coherence,
    diagnose,
    edit,
    emergence,
    explain,
    graph,
    importing,
    lens,
    patch,
    probe,
    project,
    qa,
    qa_run,
    readout,
    reconstruct,
    recover,
    report,
    run,
    study,
    train,
)
from wmprobe.cli.checks import check_commands, message_for
from wmprobe.cli.groups import GroupedCommands
from wmprobe.cli.output import say

app = typer.Typer(
    cls=GroupedCommands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.run,
    graph.graph,
    train.train,
    report.report,
    analyse.analyse,
    reconstruct.reconstruct,
    recover.recover,
    probe.probe,
    patch.patch,
    circuit.circuit,
    attention.attention,
    diagnose.diagnose,
    explain.explain,
    readout.readout,
    lens.lens,
    project.project,
    coherence.coherence,
    edit.edit,
    emergence.emergence,
    study.study,
):
    app.command()(command)
app.command("import")(importing.import_model)
for name, command in qa_run.COMMANDS.items():
    qa.app.command(name)(command)
app.add_typer(qa.app, name="qa")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"wmprobe {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Does a transformer hold a model of a graph, and does it take it from context or weights?"""


def main(args: list[str] | None = None) -> None:
    """Run a command. Bad input exits 2 with a message and no traceback."""
    check_commands(app)
    try:
        app(args, prog_name="wmprobe")
    except Exception as error:
        if (message := message_for(error)) is None:
            raise
        say(f"Error: {message}")
        sys.exit(2)
