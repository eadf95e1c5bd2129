"""The training batch of any step, as a function of the seed and the step alone."""

from dataclasses import dataclass

import numpy as np

from wmprobe.tasks.batches import Batch, pack
from wmprobe.tasks.contexts import build_contexts, localise, named, rewire, shuffled
from wmprobe.tasks.random_streams import RowStreams
from wmprobe.tasks.splits import admit_all
from wmprobe.tasks.task_data import TaskData
from wmprobe.tasks.topology import NONE, Topology
from wmprobe.tasks.walks import Admit, Examples, answerable, draw_examples

_ROWS_A_CHUNK = 1024


@dataclass(frozen=True)
class _Chunk:
    number: int
    packed: Batch
    queries: Examples | None
    """In the task's numbering, an equal run for each row; None on graphs that are not kept."""
    batches: np.ndarray


class Stream:
    """Draws rows a chunk at a time, and batches those with contexts of like size together.

    Over the first ``growth_steps`` steps, subgraph contexts grow from the bare walk to their
    full size: lookup is learned sooner among few edges.
    """

    def __init__(self, task_data: TaskData, *, batch_size: int, growth_steps: int = 0) -> None:
        self._task_data, self._batch_size, self._growth_steps = task_data, batch_size, growth_steps
        self.steps_a_chunk = max(1, _ROWS_A_CHUNK // batch_size)
        self._chunk: _Chunk | None = None

    def batch(self, step: int) -> tuple[Batch, Examples | None]:
        """The rows of a step, and the queries in them."""
        if sequences := self._task_data.config.sequences:
            step %= max(1, sequences // self._batch_size)
        number, place = divmod(step, self.steps_a_chunk)
        if self._chunk is None or self._chunk.number != number:
            self._chunk = self._draw(number)
        rows, each = self._chunk.batches[place], self._task_data.config.queries_per_sequence
        queries = self._chunk.queries
        asked = queries and queries[(rows[:, None] * each + np.arange(each)).ravel()]
        return self._chunk.packed.rows(rows), asked

    def _draw(self, number: int) -> _Chunk:
        task_data, config = self._task_data, self._task_data.config
        rng = np.random.default_rng([task_data.seed, 2, number])
        rows = self.steps_a_chunk * self._batch_size
        topology, graphs, admit = self._graphs(number, rows, rng)
        contexts = None
        if config.in_context:
            graph = rng.integers(graphs, size=rows) if graphs < rows else np.arange(rows)
            contexts, written, queries = self._in_context(topology, graph, admit, number, rng)
        else:
            graph = np.zeros(rows * config.queries_per_sequence, dtype=np.int64)
            written = queries = self._evened(
                self._anchors(topology, graph, config.trained_no_path_share, admit, rng)
            )
        packed = _packed(task_data, contexts, written, rows)
        by_size = np.argsort((packed.segments == 0).sum(axis=1), kind="stable")
        batches = rng.permutation(by_size.reshape(-1, self._batch_size))
        return _Chunk(number, packed, queries if topology is task_data.topology else None, batches)

    def _evened(self, queries: Examples) -> Examples:
        """Deal each batch's queries to its rows, back and forth by length, so that none pads."""
        each = self._task_data.config.queries_per_sequence
        sizes = (queries.length * queries.reachable).reshape(self.steps_a_chunk, -1)
        order = (
            np.argsort(sizes, axis=1, kind="stable")
            + np.arange(0, sizes.size, sizes.shape[1])[:, None]
        )
        order = order.reshape(-1, each, self._batch_size)
        order[:, 1::2] = order[:, 1::2, ::-1]
        return queries[order.swapaxes(1, 2).ravel()]

    def _graphs(
        self, number: int, rows: int, rng: np.random.Generator
    ) -> tuple[Topology, int, Admit]:
        """A topology, how many of its first graphs to train on, and which pairs."""
        task_data = self._task_data
        generator = task_data.source.generator
        if generator is None or number == 0:
            graphs = task_data.split.by_graph or task_data.topology.graphs
            return task_data.topology, graphs, task_data.split.admits("train")
        arcs = generator.draw_arcs(rows, rng)
        topology = Topology.of_rows(
            arcs, width=generator.nodes, horizon=task_data.config.max_length
        )
        return topology, rows, admit_all

    def _anchors(
        self,
        topology: Topology,
        graph: np.ndarray,
        no_path_share: float,
        admit: Admit,
        rng: np.random.Generator,
    ) -> Examples:
        """A query for every row; a row that drew none takes another row's."""
        no_path = rng.random(len(graph)) < no_path_share
        drawn = draw_examples(topology, graph, no_path, self._task_data.config, rng, admit)
        blank = drawn.length == 0
        drawn[blank] = drawn[rng.choice(np.flatnonzero(~blank), blank.sum())]
        return drawn

    def _in_context(
        self,
        topology: Topology,
        graph: np.ndarray,
        admit: Admit,
        number: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, Examples, Examples]:
        """Contexts and queries in name numbers, and the queries in the topology's numbers."""
        config, rows = self._task_data.config, len(graph)
        streams = RowStreams.fresh(rows, rng)
        cuts = config.renamed and config.context != "full"
        share = config.trained_no_path_share / 2 if cuts else config.trained_no_path_share
        anchors = self._anchors(topology, graph, share, admit, rng)
        contexts = build_contexts(
            topology, anchors, config, streams, sizes=self._sizes(number, rng)
        )
        if cuts:
            # The other half of the [NP] rows: the graph has a path, and the context has lost it.
            odds = (
                config.trained_no_path_share - (~anchors.reachable).mean()
            ) / anchors.reachable.mean()
            chosen = np.flatnonzero(anchors.reachable & (rng.random(rows) < odds))
            broken, done = rewire(
                topology,
                contexts[chosen],
                anchors[chosen],
                streams.fork(chosen),
                any_length=not config.states_length,
            )
            contexts[chosen] = shuffled(broken, streams.fork(chosen))
            anchors.walk[chosen[done]] = NONE
        edges, local, nodes = localise(contexts, anchors)
        local = self._with_companions(edges, local, nodes, admit, rng)
        owner = np.repeat(np.arange(rows), config.queries_per_sequence)[:, None]
        shown = local.renumbered(lambda numbers: nodes[owner, numbers])
        if not config.renamed:
            # With names kept, an answer stays a fact about the graph, as in the paper.
            asked = np.flatnonzero(shown.length > 0)
            dropped = asked[
                answerable(topology, shown[asked].triples, config) != shown.reachable[asked]
            ]
            local.length[dropped] = shown.length[dropped] = 0
        return *_named(self._task_data, edges, local, nodes, rng), shown

    def _sizes(self, number: int, rng: np.random.Generator) -> np.ndarray:
        """Most contexts are as large as they may be; a fifth are smaller, as users' can be."""
        rows = self.steps_a_chunk * self._batch_size
        grown = min(1, (number + 1) * self.steps_a_chunk / max(1, self._growth_steps))
        most = max(1, round(grown * self._task_data.config.max_edges))
        return np.where(rng.random(rows) < 0.2, rng.integers(1, most + 1, size=rows), most)

    def _with_companions(
        self,
        edges: np.ndarray,
        anchors: Examples,
        nodes: np.ndarray,
        admit: Admit,
        rng: np.random.Generator,
    ) -> Examples:
        """After each anchor, further queries about its context."""
        config = self._task_data.config
        each, (rows, width) = config.queries_per_sequence, nodes.shape
        if each == 1:
            return anchors

        def admit_listed(source: np.ndarray, target: np.ndarray) -> np.ndarray:
            """A row with fewer nodes than the widest has numbers that stand for none."""
            ends = nodes.ravel()[source], nodes.ravel()[target]
            return (ends[1] >= 0) & admit(*ends)

        graph = np.repeat(np.arange(rows), each - 1)
        companions = draw_examples(
            Topology.of_rows(edges, width=width, horizon=config.max_length),
            graph,
            rng.random(len(graph)) < config.trained_no_path_share,
            config,
            rng,
            admit_listed,
        )
        both = Examples.joined([anchors, companions.renumbered(lambda numbers: numbers % width)])
        return both[np.argsort(np.r_[np.arange(rows), graph], kind="stable")]


def _packed(
    task_data: TaskData, contexts: np.ndarray | None, queries: Examples, rows: int
) -> Batch:
    everything, lead = task_data.config.loss_on == "everything", task_data.config.lead
    return pack(
        contexts, queries, rows, task_data.vocabulary, loss_on_everything=everything, lead=lead
    )


def _named(
    task_data: TaskData,
    edges: np.ndarray,
    queries: Examples,
    nodes: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, Examples]:
    """From each row's own numbering, which stands for ``nodes``, to name numbers."""
    names = nodes % task_data.topology.width
    if task_data.config.renamed:
        names = np.argsort(rng.random((len(edges), task_data.vocabulary.names)), axis=1)
    return named(edges, queries, names)


def held_out_batches(task_data: TaskData, queries: np.ndarray, *, most: int = 256) -> list[Batch]:
    """A fixed sample of held-out queries, each with a right answer, for the validation loss."""
    rng = np.random.default_rng([task_data.seed, 3])
    source, target, length, _ = rng.permutation(queries)[:most].T
    streams, contexts = RowStreams.fresh(len(source), rng), None
    examples = Examples(
        source, target, length, task_data.topology.solve(source, target, length, streams)
    )
    if task_data.config.in_context:
        listed = build_contexts(task_data.topology, examples, task_data.config, streams)
        contexts, examples = _named(task_data, *localise(listed, examples), rng)
    packed = _packed(task_data, contexts, examples, len(source))
    parts = min(len(source), 1 + packed.tokens.size // 4096)
    return [packed.rows(rows) for rows in np.array_split(np.arange(len(source)), parts)]
