"""A model that wmprobe trained, as a subject."""

import dataclasses
import warnings
from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice
from wmprobe.graphs.source import WorldSource
from wmprobe.models import adapter
from wmprobe.models.devices import choose_device
from wmprobe.models.runners import Runner, checkpoint_runner
from wmprobe.models.store import State, read_state, write_state
from wmprobe.models.subject import Subject, Tables
from wmprobe.models.weights import Weights, check_weights
from wmprobe.storage import OutputFolder, as_path
from wmprobe.tasks.curriculum import OUTCOMES
from wmprobe.tasks.formats.token_format import TokenFormat
from wmprobe.tasks.formats.vocabulary import PAD
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.tasks.rollouts.format import RolloutFormat
from wmprobe.tasks.rollouts.world import WorldFormat
from wmprobe.tasks.task_data import TaskData

_HINTED_TARGETS = frozenset({"edge", "reachability", "successors", "next_node", "distance"})
"""Hints are the sets of nodes that lie some steps from the query's ends, which decide all these."""


class Checkpoint(Subject):
    """A model that wmprobe trained: a :class:`Subject` that also has its recipe (``config``), its
    weights and the course of its training. Get one from ``train`` or ``load``.

    Args:
        state: The config, the graphs and the weights, as a checkpoint's folder holds them.
        device: ``"cpu"``, ``"cuda"``, ``"mps"`` and the like, or ``"auto"`` for the best there is.
        folder: The folder that it came from, if any.
    """

    step: int

    def __init__(self, state: State, *, device: str = "cpu", folder: Path | None = None) -> None:
        self._state, self.config, self.step, self.folder = state, state.config, state.step, folder
        self._device = choose_device(device)
        self._weights = {k: v.detach().to(self._device) for k, v in state.weights.items()}
        hinted = self.config.training.hint_weight and state.step
        self.taught = _HINTED_TARGETS if hinted else frozenset()
        data = state.task_data.config
        format = TokenFormat(
            state.task_data.vocabulary,
            lists_edges=data.in_context,
            renamed=data.renamed,
            lead=data.lead,
        )
        if isinstance(source := state.task_data.source, WorldSource):
            format = WorldFormat(state.task_data.vocabulary, source.labels)
        elif not data.asks_paths:
            symbols = ROLLOUT_TASKS[data.task].symbols(source)
            format = RolloutFormat(
                state.task_data.vocabulary, renamed=data.renamed, symbols=symbols
            )
        super().__init__(self.runner, format, state.task_data, tables=state.tables)

    @classmethod
    def open(cls, folder: str | PathLike[str], *, device: str = "cpu") -> Self:
        """Read a checkpoint, as ``load`` does. An unfinished one gets a warning.

        Args:
            folder: A folder that ``train`` or :meth:`save` wrote.
            device: ``"cpu"``, ``"cuda"``, ``"mps"`` and the like, or ``"auto"`` for the best there
                is.
        """
        folder = as_path(folder, "folder")
        state = read_state(folder)
        if state.resume:
            warnings.warn(
                f"{folder} is unfinished: it stopped at step {state.step} of "
                f"{state.config.training.steps}. Train again with --resume to finish it.",
                stacklevel=3,
            )
        return cls(state, device=device, folder=folder)

    def __repr__(self) -> str:
        return f"<Checkpoint: {self.kind} on {self.source.name}, step {self.step}>"

    @property
    def device(self) -> torch.device:
        return self._device

    @property
    def finished(self) -> bool:
        """False for an earlier snapshot, and for the last saved state of an interrupted run."""
        return self._state.finished

    @cached_property
    def model(self) -> adapter.TransformerModel:
        """The TransformerLens model, in eval mode. Answers follow edits to it, and hooks on it."""
        return adapter.build_model(self._weights, self.config.model, self.new_tokenizer())

    @checked
    def new_tokenizer(self, *, portable: bool = False) -> Any:
        """A tokenizer like that of :attr:`model`: a word a token, with the nodes' own names where
        they are kept.

        Args:
            portable: Make it of Hugging Face's own class, which loads without wmprobe.
        """
        from wmprobe.models.word_tokenizer import word_tokenizer

        shape = self.runner.shape
        names = self.names if self.has_graph and not self.renamed else {}
        nodes = {token: str(node) for node, token in names.items()}
        words = [nodes.get(token, self.format.word(token)) for token in range(shape.d_vocab)]
        return word_tokenizer(
            words, pad=PAD, end=self.format.end, n_ctx=shape.n_ctx, portable=portable
        )

    @property
    def runner(self) -> Runner:
        """The fused forward, unless only :attr:`model` can follow what was done to that."""
        return checkpoint_runner(
            self._weights,
            self.config.model,
            built=vars(self).get("model"),
            build=lambda: self.model,
        )

    @property
    def weights(self) -> Weights:
        """The parameters, in ``HookedTransformer``'s names and shapes."""
        built = "model" in vars(self)
        return adapter.weights_of(self.model, self.config.model) if built else self._weights

    @property
    def losses(self) -> pd.DataFrame:
        """The mean loss of an answer token: ``step``, ``train``, ``validation``."""
        return pd.DataFrame(
            self._state.losses, columns=["step", "train", "validation"], dtype=float
        ).astype({"step": int})

    @property
    def gates(self) -> pd.DataFrame:
        """A row for each test of the curriculum that is over: the ``length`` tested, the ``step``,
        and the ``outcome``: ``passed``, ``restarted`` from new weights, or ``late``, where the
        next length opened anyway. Empty without a curriculum."""
        rows = pd.DataFrame(self._state.tables.get("gates"), columns=["length", "step", "outcome"])
        return rows.assign(outcome=[OUTCOMES[number] for number in rows.outcome])

    @property
    def untrained(self) -> "Checkpoint":
        return self.at(0)

    @property
    def before_graph(self) -> "Checkpoint | None":
        """The model as it was before training showed it the graph, if it had learnt from made-up
        contexts by then: the pretrained reader, or the end of its own curriculum."""
        learnt = self._state.before_graph and self.step > self.config.training.curriculum_steps
        return self.with_weights(self._state.before_graph) if learnt else None

    @property
    def snapshots(self) -> list[int]:
        """The steps that :meth:`at` can go back to."""
        return sorted({*self._state.snapshots, self.step})

    @checked
    def at(self, step: int) -> "Checkpoint":
        """The same task with the weights of an earlier step.

        Args:
            step: One of :attr:`snapshots`. Step 0 is the untrained model.
        """
        require_choice("snapshot", step, self.snapshots)
        if step not in self._state.snapshots:
            return self
        state = dataclasses.replace(
            self._state,
            step=int(step),
            weights=self._state.snapshots[step],
            losses=[row for row in self._state.losses if row["step"] <= step],
            snapshots={own: held for own, held in self._state.snapshots.items() if own <= step},
            resume={},
        )
        return Checkpoint(state, device=str(self.device))

    def with_weights(self, weights: Weights) -> "Checkpoint":
        """The same task with other weights.

        Args:
            weights: Every parameter, named and shaped as in :attr:`weights`.
        """
        if not isinstance(weights, Mapping) or not all(map(torch.is_tensor, weights.values())):
            raise UserError("weights must map the parameters' names to tensors, as .weights does.")
        check_weights(weights, self.config.model)
        return Checkpoint(
            dataclasses.replace(self._state, weights=weights), device=str(self.device)
        )

    @property
    def _room_for_edges(self) -> int:
        return ((self.config.model.n_ctx or 0) - 7 - self.data.max_length) // 3

    def asked(self, task_data: TaskData, tables: Tables) -> Self:
        other = super().asked(task_data, tables)
        changes: dict[str, Any] = {"data": task_data.config}
        model, needed = self.config.model, task_data.longest_sequence
        if task_data.config.lists_part and model.rotary_width and needed > (model.n_ctx or 0):
            # No weight of a rotary model depends on its window.
            changes["model"], other._weights = {"n_ctx": needed}, self.weights
            vars(other).pop("model", None)
        other.config = self.config.updated(changes)
        other._state = dataclasses.replace(
            self._state, config=other.config, task_data=task_data, tables=dict(tables)
        )
        return other

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the checkpoint, with any changes to its weights.

        Args:
            folder: A new folder.
            overwrite: Replace a checkpoint in it.
        """
        with OutputFolder(folder, "checkpoint", overwrite=overwrite).held() as own:
            write_state(own.folder, dataclasses.replace(self._state, weights=self.weights))
