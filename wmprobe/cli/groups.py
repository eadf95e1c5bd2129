"""The list of commands in ``--help``: by purpose, with each summary whole."""

import inspect
from typing import Any

from typer.core import TyperGroup

GROUPS = {
    "Start here": ("run", "report", "analyse"),
    "Graphs and models": ("graph", "train", "import"),
    "What a model does": ("reconstruct", "recover", "diagnose", "explain", "coherence"),
    "What it holds": ("probe", "readout", "lens", "project", "edit", "emergence"),
    "How it computes": ("attention", "patch", "circuit"),
    "Experiments and language models": ("study", "qa"),
}


class GroupedCommands(TyperGroup):
    """Lists its commands under :data:`GROUPS`, and any others last."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        left = {name: command for name, command in self.commands.items() if not command.hidden}
        widest, groups = max(map(len, left)), GROUPS if ctx.parent is None else {}
        for title, names in (groups | {"Other" if groups else "Commands": tuple(left)}).items():
            rows = [(n.ljust(widest), _summary(left.pop(n))) for n in names if n in left]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _summary(command: Any) -> str:
    return " ".join(inspect.cleandoc(command.help or "").split("\n\n")[0].split())
