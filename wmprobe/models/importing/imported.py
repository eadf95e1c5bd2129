"""The subject that importing gives."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

from wmprobe.arguments import checked
from wmprobe.errors import require_choice
from wmprobe.models.importing.checking import Check, check
from wmprobe.models.importing.networks import Network
from wmprobe.models.importing.store import Contents, read_imported, write_imported
from wmprobe.models.runners import Runner
from wmprobe.models.subject import Outputs, Subject, Tables
from wmprobe.tasks.formats.base import PromptFormat
from wmprobe.tasks.formats.routed import Routed
from wmprobe.tasks.rollouts.moves import Move
from wmprobe.tasks.sequences import routes
from wmprobe.tasks.task_data import TaskData


class Imported(Subject):
    """Someone else's model with its task: what ``wmprobe.wrap`` returns, and ``wmprobe.load`` for
    a folder that ``wmprobe import`` wrote.

    ``earlier`` holds other checkpoints of its training run, by step; step 0 is the untrained
    control. Subjects with the same ``run`` are checkpoints of one training run. ``assumed`` and
    ``doubts`` are what importing could not settle, and what looked wrong in its files.
    """

    def __init__(
        self,
        network: Network,
        format: PromptFormat,
        task_data: TaskData,
        *,
        name: str,
        tables: Tables | None = None,
        step: int | None = None,
        outputs: Outputs = "softmax",
        earlier: Mapping[int, Network] | None = None,
        run: str | None = None,
        assumed: Sequence[str] = (),
        doubts: Sequence[str] = (),
    ) -> None:
        super().__init__(network.runner, format, task_data, tables=tables, name=name)
        self.network, self.step, self.earlier, self.run = network, step, dict(earlier or {}), run
        self.assumed, self.doubts, self.outputs = list(assumed), list(doubts), outputs
        if self.start is not None or not self.has_graph:
            self.format = Routed(format, routes(self.source, self.start))

    @property
    def sequences(self) -> list[list[str]]:
        """For a model of sequences: the moves in the first lines of ``trained_on`` and ``test``."""
        names, rows = self.format.names(list(map(Move, self.moves))), self.table("sequences")
        moves = {token: str(move) for move, token in names.items()}
        return [[moves[token] for token in row if token in moves] for row in rows.tolist()]

    @property
    def runner(self) -> Runner:
        return self.network.runner

    @cached_property
    def _beginning(self) -> Network | None:
        if 0 in self.earlier:
            return self.earlier[0]
        return self.network if self.step == 0 else self.network.fresh(self.seed)

    @property
    def untrained(self) -> Self | None:
        return None if self._beginning is None else self._with(self._beginning, 0)

    @property
    def snapshots(self) -> list[int]:
        steps = {*self.earlier, *([0] if self.runner.has_internals else [])}
        return sorted(steps if self.step is None else {*steps, self.step})

    def at(self, step: int) -> Subject:
        require_choice("snapshot", step, self.snapshots)
        if step == self.step:
            return self
        return self._with(self.earlier[step], step) if step else self.untrained or self

    def _with(self, network: Network, step: int) -> Self:
        other = copy.copy(self)
        other.network, other.step, other.folder = network, step, None
        other.earlier = {own: held for own, held in self.earlier.items() if own < step}
        return other

    def check(self) -> Check:
        """One prompt with its spans, the model's answer, its accuracy on a few queries, and
        warnings where that looks like a wrong template or vocabulary. Print the result."""
        stated = self.untrained if 0 in self.earlier or self.step == 0 else None
        return check(self, assumed=self.assumed, doubts=self.doubts, control=stated)

    @checked
    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a folder that ``wmprobe.load`` and every ``--ckpt`` take."""
        tables = ["arcs", "sequences"]
        if self.data.asks_paths:
            tables += ["queries", "tails", "joined", "validation", "test"]
        contents = Contents(
            network=self.network,
            format=self.format.plain if isinstance(self.format, Routed) else self.format,
            task_data=self.task_data,
            name=self.name,
            tables={name: self.table(name) for name in tables},
            step=self.step,
            outputs=self.outputs,
            earlier=self.earlier,
            run=self.run,
            assumed=self.assumed,
            doubts=self.doubts,
        )
        write_imported(Path(folder), contents, overwrite=overwrite)

    @classmethod
    def open(cls, folder: Path, *, device: str) -> Self:
        """Read what :meth:`save` wrote."""
        subject = cls(**read_imported(folder, device=device))
        subject.folder = folder
        return subject
