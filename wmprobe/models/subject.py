"""What every analysis sees: a way to run a model, its prompt format, and its task."""

import copy
import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import networkx as nx
import numpy as np
import pandas as pd
import torch
from jaxtyping import Int
from torch import Tensor
from torch.nn.functional import logsigmoid

from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError, require_choice
from wmprobe.graphs.source import Edge, GraphSource, Node, as_source
from wmprobe.models import adapter
from wmprobe.models.decoding import generate
from wmprobe.models.runners import Runner
from wmprobe.models.sites import LOGITS, At
from wmprobe.models.transfer import Alignment, moved
from wmprobe.tasks.answers import query_table, tabulate, truths
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.definitions import TASKS, PathTask, Task
from wmprobe.tasks.formats.base import Context, Names, PromptFormat, arcs_of
from wmprobe.tasks.formats.routed import Routed
from wmprobe.tasks.prompts import PathPrompt, Prompter, Queries, as_context, named_edges
from wmprobe.tasks.sequences import moves_of, reached_from, routes, sequence_data
from wmprobe.tasks.splits import SPLITS, Split, SplitName
from wmprobe.tasks.task_data import TaskData
from wmprobe.tasks.topology import Topology
from wmprobe.tasks.verdicts import PathReply, Query, Successors

Outputs = Literal["softmax", "sigmoid"]
Tables = Mapping[str, np.ndarray]
"""Rows in a topology's numbering. ``validation`` and ``test`` hold source, target, length and
reachable. What training showed is in the tables of an ``Exposure``, which are empty if unknown."""


def choosing_moves(runner: Runner, outputs: Outputs, endings: Collection[int]) -> Runner:
    """A runner whose softmax is the distribution of the next token, given that it is no ending."""

    def of_moves(logits: Tensor, at: At) -> Tensor:
        logits = logits.clone() if outputs == "softmax" else logsigmoid(logits)
        logits[..., list(endings)] = torch.finfo(logits.dtype).min
        return logits

    return runner.edited({LOGITS: of_moves})


class Subject:
    """A model, how it is asked, and the graphs that it is asked about. Every analysis takes one.

    ``train``, ``wrap`` and ``load`` return subjects. A query is ``(source, target, length)``, or
    ``(source, target)`` in the tasks ``path`` and ``shortest``; the graph's number is a fourth part
    where there are several. A table from :meth:`queries` serves as a list of them, and a row of it
    as one. A context is a list of ``(u, v)`` in the user's node names; leave it out to get the
    subject's own.

    Args:
        runner: Runs the model: tokens in, logits out.
        format: Writes queries as tokens, and reads answers back.
        task_data: The graphs, the task, and the split of its queries.
        tables: The held-out queries, which are drawn if they are left out, and the record of what
            training showed, which is otherwise unknown.
        untrained: Runs the same architecture at its initial weights.
        name: What reports call the model.
    """

    step: int | None = None
    """The steps that the model was trained for, where that is known."""
    folder: Path | None = None
    outputs: Outputs = "softmax"
    """With ``sigmoid``, each logit says by its sign whether its token may come next."""
    recovery: Any = None
    """For a model that came with no graph: what ``recover`` gave, if that serves as its graph."""
    taught: frozenset[str] = frozenset()
    """The probe targets on which training put a loss, other than that of the next token."""

    def __init__(
        self,
        runner: Runner,
        format: PromptFormat,
        task_data: TaskData,
        *,
        tables: Tables | None = None,
        untrained: Runner | None = None,
        name: str | None = None,
    ) -> None:
        self._runner, self._untrained, self._name = runner, untrained, name
        self.format, self.task_data, self._tables = format, task_data, dict(tables or {})

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.name}, task {self.task.name} on {self.source.name}>"

    @property
    def runner(self) -> Runner:
        """Runs the model: tokens in, logits out, under edits."""
        return self._runner

    @property
    def move_runner(self) -> Runner:
        """The runner whose softmax is the distribution of the next move. Where no token names
        the start, a sequence may end at any step, and ending it is no move."""
        unnamed_start = self.start is not None or not self.has_graph
        if not unnamed_start and self.outputs == "softmax":
            return self.runner
        return choosing_moves(self.runner, self.outputs, self.format.stop if unnamed_start else ())

    @property
    def device(self) -> torch.device:
        """Where the model runs."""
        return self.runner.device

    @property
    def model(self) -> adapter.TransformerModel:
        """The TransformerLens model."""
        return self.runner.model

    @property
    def untrained(self) -> "Subject | None":
        """The same task before training: the control for what a random model shows too."""
        if self._untrained is None:
            return None
        return Subject(self._untrained, self.format, self.task_data, tables=self._tables)

    @property
    def task(self) -> Task:
        """What is asked, and which answers are right."""
        return TASKS[self.data.task]

    @property
    def paths(self) -> PathTask:
        """The task, where it asks for paths between two nodes."""
        if not isinstance(task := self.task, PathTask):
            raise NotApplicableError(
                f"This needs queries about pairs of nodes, and the task {task.name} has none."
            )
        return task

    @property
    def data(self) -> DataConfig:
        """The task's lengths, contexts and names."""
        return self.task_data.config

    @property
    def source(self) -> GraphSource:
        """The graphs, with their name and the order of their nodes."""
        return self.task_data.source

    @property
    def topology(self) -> Topology:
        """The graphs' edges as arrays of node numbers."""
        return self.task_data.topology

    @property
    def split(self) -> Split:
        """Which pairs of nodes, or which graphs, are for training, validation and test."""
        return self.task_data.split

    @property
    def seed(self) -> int:
        """The seed of the split, the held-out queries and their contexts."""
        return self.task_data.seed

    @property
    def graph(self) -> nx.Graph:
        """The graph trained on; the first of :attr:`graphs`, if there are several."""
        return self.graphs[0]

    @property
    def graphs(self) -> tuple[nx.Graph, ...]:
        """The networkx graphs, under the user's node names."""
        return self.source.graphs

    @property
    def has_graph(self) -> bool:
        """False for a model of sequences that was described without its graph."""
        return self.source.has_graph

    @property
    def moves(self) -> list[str]:
        """In the task ``moves``: the labels."""
        return moves_of(self.source)

    @property
    def start(self) -> Node | None:
        """The node at which every sequence of moves begins, where no token names it."""
        return self.task_data.start

    @property
    def own_examples(self) -> bool:
        """Whether the prompts are the user's own lines, each with a graph of its own."""
        return self.task_data.examples is not None

    @property
    def fresh_graphs(self) -> bool:
        """Whether every example has another graph, so that there is none to recall."""
        return self.own_examples or self.source.generator is not None

    def truth(self, context: Context) -> Successors:
        """Where each node of a context leads. An undirected edge may lead both ways.

        Args:
            context: The edges, as they are listed.
        """
        return self.format.truth(context)

    def is_example(self, query: Query, context: Context) -> bool:
        """Whether a prompt has what all the user's own lines share, such as being a tree. Any
        prompt has, unless the subject has :attr:`own_examples`.

        Args:
            query: The query.
            context: The edges to list.
        """
        examples = self.task_data.examples
        return examples is None or examples.likeness(query, context)

    def require_any_prompt(self, doing: str) -> None:
        """Raise ``NotApplicableError`` where only prompts like the user's own may be asked.

        Args:
            doing: What the analysis would do, to follow "This would".
        """
        if self.own_examples:
            raise NotApplicableError(
                f"This would {doing}, and so show the model prompts unlike its own examples."
            )

    @property
    def in_context(self) -> bool:
        """Whether a prompt lists edges."""
        return self.data.in_context

    @property
    def renamed(self) -> bool:
        """Whether the nodes get new names in each example."""
        return self.data.renamed

    @property
    def kind(self) -> str:
        """``zero-shot``, ``in-context`` (renamed) or ``in-context-named``; or else the task."""
        if not self.data.asks_paths:
            return self.data.task
        if not self.in_context:
            return "zero-shot"
        return "in-context" if self.renamed else "in-context-named"

    @property
    def name(self) -> str:
        """What reports call the model."""
        return self._name or self.kind

    @property
    def names(self) -> Names:
        """Where names are kept: the token by which the model says each node."""
        if self.renamed:
            raise NotApplicableError("A renamed model gives a node another name in every prompt.")
        return self._kept_names

    @cached_property
    def _kept_names(self) -> Names:
        return self.format.names(self.source.nodes)

    @property
    def snapshots(self) -> list[int]:
        """The steps that :meth:`at` can go back to."""
        return sorted({0} if self._untrained else set()) + ([self.step] if self.step else [])

    @checked
    def at(self, step: int) -> "Subject":
        """The same task with the weights of an earlier step.

        Args:
            step: One of :attr:`snapshots`. Step 0 is the untrained model.
        """
        require_choice("snapshot", step, self.snapshots)
        return (step == 0 and self.untrained) or self

    @checked
    def on(self, graph: Any, *, align: Alignment = "auto", seed: int = 0, **reading: Any) -> Self:
        """The same model with queries about another graph.

        Args:
            graph: Whatever ``read_graph`` takes.
            align: A model that keeps names knows only its own. The other graph is matched to them
                by ``names`` or by ``degree`` rank; ``auto`` takes names if it knows them all.
            seed: For a sampled or generated graph.
            **reading: The options of ``read_graph``.
        """
        self.require_any_prompt("list another graph")
        if self.start is not None:
            raise NotApplicableError("No token names a node, so no other graph can be asked about.")
        other = as_source(graph, seed=seed, fresh=False, **reading)
        return self.asked(
            *moved(self.task_data, other, align=align, most_edges=self._room_for_edges)
        )

    @checked
    def with_graph(self, graph: Any, *, start: Node, **reading: Any) -> Self:
        """The same model of sequences, with a graph for the analyses that need one.

        Args:
            graph: Whatever ``read_graph`` takes, with the model's moves as its labels.
            start: The node at which every sequence begins. What it does not lead to is left out.
            **reading: The options of ``read_graph``.
        """
        if self.has_graph and self.start is None:
            raise NotApplicableError("This model's tokens name the nodes of its own graph.")
        source = as_source(graph, seed=self.seed, fresh=False, **reading)
        source = reached_from(source if source.moves else source.with_moves(), start)
        if unknown := set(moves_of(source)).difference(self.moves):
            raise UserError(f"The graph has the label {unknown.pop()!r}, which is no move.")
        task_data = sequence_data(source, self.data, self.seed, start)
        other = self.asked(task_data, {"sequences": self.table("sequences")})
        other.format = Routed(self.format, routes(source, start))
        return other

    def with_balanced_contexts(self) -> Self:
        """The same model and queries, with the context ``balanced``: a walk and a made-up wrong
        branch, so that every lookahead that a length allows is equally common."""
        if not (self.data.asks_paths and self.data.in_context):
            raise NotApplicableError("Only a model that is shown a list of edges has contexts.")
        self.require_any_prompt("make up a wrong branch")
        data = self.data.updated({"context": "balanced"})
        return self.asked(dataclasses.replace(self.task_data, config=data), self._tables)

    def with_max_edges(self, edges: int) -> Self:
        """The same model and queries, with contexts of another size than it was trained on.

        Args:
            edges: The most that a context lists.
        """
        self.require_any_prompt("list another number of edges")
        if not (self.data.asks_paths and self.data.lists_part):
            raise NotApplicableError(
                "Only a model that is shown part of a graph has contexts of a size to choose."
            )
        data = self.data.updated({"max_edges": edges})
        return self.asked(dataclasses.replace(self.task_data, config=data), self._tables)

    @property
    def _room_for_edges(self) -> int | None:
        """The edges that a prompt can list, if that is known before it is written."""
        return None

    def asked(self, task_data: TaskData, tables: Tables) -> Self:
        """The same model with other graphs or queries, over the same names.

        Args:
            task_data: The new graphs, task and split.
            tables: Their held-out queries, and what training showed of them.
        """
        other = copy.copy(self)
        other.task_data, other._tables, other.folder = task_data, dict(tables), None
        for cached in ("_prompter", "_kept_names"):
            vars(other).pop(cached, None)
        return other

    def table(self, name: str) -> np.ndarray:
        """One of the subject's tables of node numbers, which is empty where nothing is known.

        Args:
            name: ``validation`` or ``test``; or, of what training showed, ``queries``, ``arcs``,
                ``tails`` or ``joined``.
        """
        if name not in self._tables:
            unknown = np.zeros((0, 3), dtype=np.int64)
            self._tables[name] = self.task_data.held_out(name) if name in SPLITS else unknown
        return self._tables[name]

    @checked
    def queries(self, split: SplitName = "test") -> pd.DataFrame:
        """The queries of one split.

        Args:
            split: ``train`` lists the distinct queries that were really trained on.

        Returns:
            A row a query: ``source``, ``target``, ``length``, ``reachable``, the number of its
            ``graph``, and ``tail``: whether it occurred as the end of a training walk.
        """
        require_choice("split", split, SPLITS)
        stated = self.paths.states_length
        rows, tails = self.table("queries" if split == "train" else split), self.table("tails")
        if not stated:
            pairs = rows[np.sort(np.unique(rows[:, :2], True, axis=0)[1]), :2]
            apart = self.topology.distances(*pairs.T)
            rows, tails = np.column_stack([pairs, np.maximum(apart, 0), apart >= 0]), tails[:, :2]
        elif split == "train":
            rows = np.column_stack([rows, self.topology.reaches(*rows.T)])
        return query_table(self.source, rows, tails=tails)

    def units(self, queries: Iterable[Sequence[Any]]) -> np.ndarray:
        """For each query, the unit that intervals resample: its pair of nodes, or its graph.

        Args:
            queries: Each as ``(source, target, length, graph)``.
        """
        return self.paths.units(queries, self.source, fresh=self.fresh_graphs)

    @property
    def knows_training(self) -> bool:
        """Whether there is a record of what training showed the model."""
        return bool(len(self.table("arcs")))

    @checked
    def seen_edges(self, graph: int = 0) -> set[Edge]:
        """The edges that training answers walked, in the direction walked.

        Args:
            graph: The graph's number, where there are several.
        """
        arcs = self.table("arcs")[:, :2]
        arcs = arcs[arcs[:, 0] // len(self.source.nodes) == graph]
        return set(named_edges(self.source, arcs[None])[0])

    @cached_property
    def _prompter(self) -> Prompter:
        kept = {} if self.renamed else self.names
        return Prompter(
            self.task_data, self.format, self.paths, kept, n_ctx=self.runner.shape.n_ctx
        )

    @checked
    def prompts(
        self,
        queries: Queries,
        *,
        contexts: Sequence[Context | None] | None = None,
        names: Sequence[Mapping[Node, int] | None] | None = None,
    ) -> list[PathPrompt]:
        """Write queries as the model sees them.

        Args:
            queries: A list of queries, or a table of them.
            contexts: A list of edges for each query. None stands for the subject's own.
            names: For each query, a mapping from node to token. Pass one prompt's ``names`` to
                another to have a renamed model see the same names in both.

        Returns:
            For each query a prompt, with its ``query``, ``context``, ``names`` and ``tokens``.
        """
        return self._prompter(queries, contexts, names)

    @checked
    def tokens(
        self,
        query: Sequence[Any],
        context: Context | None = None,
        *,
        names: Mapping[Node, int] | None = None,
    ) -> Int[Tensor, "1 pos"]:
        """One query's prompt, ready for :attr:`model`.

        Args:
            query: The query.
            context: The edges to list, as ``(u, v)``. By default the subject's own for the query.
            names: A mapping from node to token, as in :meth:`prompts`.
        """
        (prompt,) = self.prompts([query], contexts=[context], names=[names])
        return torch.tensor([prompt.tokens], device=self.device)

    def forward(self, hooks: Sequence[adapter.Hook] = ()) -> Runner:
        """The model as a function from tokens to logits.

        Args:
            hooks: To run it under, as in :meth:`answer`.
        """
        return self.runner.hooked(hooks) if hooks else self.runner

    def continuations(
        self, prompts: Sequence[PathPrompt], runner: Runner | None = None, **decoding: Any
    ) -> list[list[int]]:
        """The tokens that the model writes after each prompt.

        There is room for the longest length, so a wrong one can show.

        Args:
            prompts: From :meth:`prompts`.
            runner: Stands in for the model, as an edited one does.
            **decoding: ``temperature``, ``seed`` and ``batch_size``, as in ``generate``.
        """
        nodes = self.paths.longest_answer(self.data.max_length, len(self.source.nodes))
        return generate(
            runner or self.runner,
            [prompt.tokens for prompt in prompts],
            max_new_tokens=self.format.answer_size(nodes),
            n_ctx=self.runner.shape.n_ctx,
            stop=self.format.stop,
            **decoding,
        )

    @checked
    def replies(
        self,
        prompts: Sequence[PathPrompt],
        *,
        temperature: float = 0.0,
        seed: int = 0,
        hooks: Sequence[adapter.Hook] = (),
        batch_size: int | None = None,
        runner: Runner | None = None,
    ) -> list[PathReply]:
        """Generate an answer to each prompt, and parse it.

        Args:
            prompts: From :meth:`prompts`.
            temperature: 0 takes the top token, and more samples.
            seed: For the sampling.
            hooks: As in :meth:`answer`.
            batch_size: The most prompts in one forward pass.
            runner: Stands in for the model, as an edited one does.
        """
        generated = self.continuations(
            prompts,
            runner or self.forward(hooks),
            temperature=temperature,
            seed=seed,
            batch_size=batch_size,
        )
        return [prompt.read(tokens) for prompt, tokens in zip(prompts, generated, strict=True)]

    @checked
    def answer(
        self,
        queries: Queries,
        contexts: Sequence[Context | None] | None = None,
        *,
        names: Sequence[Mapping[Node, int] | None] | None = None,
        hide: Iterable[Edge] = (),
        temperature: float = 0.0,
        seed: int = 0,
        hooks: Sequence[adapter.Hook] = (),
        batch_size: int | None = None,
    ) -> pd.DataFrame:
        """Ask the model, and judge its answers. With a context, the context is the truth.

        Args:
            queries: A list of queries, or a table of them.
            contexts: A list of edges for each query. None stands for the subject's own.
            names: As in :meth:`prompts`.
            hide: Edges to keep from the model. An answer is still judged as if they were listed.
            temperature: 0 takes the top token, and more samples.
            seed: For the sampling. An answer does not depend on its batch.
            hooks: Pairs of a hook point's name, or a test of names, and a function of
                ``(activation, hook)`` or of the activation alone.
            batch_size: The most prompts in one forward pass.

        Returns:
            A row a query: ``source``, ``target``, ``length``, ``reachable``, ``graph``, the model's
            ``path`` (a list of nodes, or None) and the ``verdict``.
        """
        prompts = self.prompts(queries, contexts=contexts, names=names)
        shown = prompts
        if hidden := as_context(self.source, hide):
            if not self.in_context:
                raise NotApplicableError("A model with no context has no listed edge to hide.")
            listed = [edge for prompt in prompts for edge in prompt.context or ()]
            if unknown := set(hidden) - set(arcs_of(listed, two_way=self.format.two_way)):
                raise UserError(f"hide: no context lists the edge {unknown.pop()!r}.")
            shown = [prompt.without(hidden) for prompt in prompts]
        replies = self.replies(
            shown, temperature=temperature, seed=seed, hooks=hooks, batch_size=batch_size
        )
        return tabulate(prompts, replies, truths(prompts, self.graphs))
