"""A graph source made ready for sequences: numbered, split, and given a vocabulary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmprobe.errors import UserError
from wmprobe.graphs.source import GraphSource, Node
from wmprobe.tasks.config import MAX_CONTEXT_TOKENS, DataConfig
from wmprobe.tasks.formats.vocabulary import Vocabulary, prompt_size
from wmprobe.tasks.own_examples import OwnExamples
from wmprobe.tasks.splits import SPLITS, Split, choose_split, draw_held_out
from wmprobe.tasks.topology import Topology

MAX_KEPT_NAMES = 100_000


@dataclass(frozen=True, eq=False)
class TaskData:
    """Everything about a task that does not depend on the model."""

    source: GraphSource
    config: DataConfig
    split: Split
    seed: int
    vocabulary: Vocabulary
    start: Node | None = None
    """The node at which every sequence of moves begins, where no token names it."""
    examples: OwnExamples | None = None
    """The user's own prompts, where each brings a graph of its own."""

    def graphs_of(self, split: str) -> np.ndarray:
        """The numbers of the graphs that a split's queries are about."""
        if self.examples is not None:
            return np.flatnonzero(self.examples.parts == SPLITS.index(split))
        if each := self.split.by_graph:
            return SPLITS.index(split) * each + np.arange(each)
        return np.arange(len(self.source.graphs))

    @cached_property
    def topology(self) -> Topology:
        return topology_of(self.source, self.config.max_length)

    @property
    def longest_sequence(self) -> int:
        edges = self.config.max_edges if self.config.in_context else None
        return prompt_size(edges) + self.config.max_length + 2

    def held_out(self, name: str) -> np.ndarray:
        """The validation or test queries: rows of source, target, length and reachable."""
        if not self.config.asks_paths:
            return np.zeros((0, 4), dtype=np.int64)
        cut = name == "validation" and self.config.validation == "subpaths"
        queries = draw_held_out(
            self.topology,
            self.config,
            np.random.default_rng([self.seed, 1, name == "test"]),
            self.split.admits(name),
            subpaths_of=self.split.admits("train") if cut else None,
        )
        if not len(queries):
            advice = " Set validation to walks." if cut else ""
            raise UserError(f"The graph is too small to split: it gave no {name} query.{advice}")
        return queries


def topology_of(source: GraphSource, horizon: int) -> Topology:
    width, graphs = len(source.nodes), len(source.graphs)
    arcs = np.concatenate([source.arcs(index) + index * width for index in range(graphs)])
    return Topology(arcs, width=width, graphs=graphs, horizon=horizon)


def build_task_data(source: GraphSource, config: DataConfig, *, seed: int) -> TaskData:
    """Check that the source suits the config, and split it."""
    if not config.in_context and len(source.graphs) > 1:
        raise UserError(
            "A zero-shot model learns one graph: its queries cannot say which of several is meant."
        )
    if not config.renamed and len(source.nodes) > MAX_KEPT_NAMES:
        raise UserError(
            f"{source.name} has {len(source.nodes):,} nodes, and a model can keep the names of "
            f"{MAX_KEPT_NAMES:,}. Take a connected sample with --nodes."
        )
    topology = topology_of(source, config.max_length)
    if config.context == "full":
        edges = int(topology.openings[0].max())
        if prompt_size(edges) + config.max_length + 2 > MAX_CONTEXT_TOKENS:
            raise UserError(
                f"A full context of {edges:,} edges does not fit in {MAX_CONTEXT_TOKENS:,} tokens. "
                "Use the decoy context, or sample fewer nodes."
            )
        config = config.updated({"max_edges": edges})
    split = choose_split(topology, config, directed=source.directed, seed=seed)
    if source.generator:
        if config.validation == "subpaths":
            raise UserError("Fresh graphs are split by graph: validation cannot use subpaths.")
        split = Split(0, config.held_out_share, topology.width, True, topology.graphs // 3)
    return TaskData(source, config, split, seed, vocabulary_of(config, _names(source, config)))


def vocabulary_of(config: DataConfig, names: int) -> Vocabulary:
    return Vocabulary(config.max_length, names, config.states_length)


def _names(source: GraphSource, config: DataConfig) -> int:
    """A renamed model has names enough for any subgraph that fits, from any graph."""
    if config.renamed and config.context != "full":
        return max(2 * config.max_edges, config.max_edges + 3)
    return len(source.nodes)
