import networkx as nx
import numpy as np
import pytest

from tests.planted_movers import moves_world
from wmprobe.errors import UserError
from wmprobe.graphs.attributes import labelled_edges
from wmprobe.graphs.source import as_source
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.formats.vocabulary import END, GEN
from wmprobe.tasks.rollouts.moves import MovesTask
from wmprobe.tasks.rollouts.stream import RolloutStream, rollout_world


@pytest.mark.parametrize("graph", ["maze:3x3", "automaton:nodes=8", "tree:nodes=7"])
def test_training_rows_follow_the_graphs_labels_and_end_at_a_dead_end(graph):
    task_data = moves_world(graph, length=5)
    leads = {(u, label): v for u, v, label in labelled_edges(task_data.source.graphs[0])}
    symbols, first = MovesTask().symbols(task_data.source), task_data.vocabulary.first_name
    batch, _ = RolloutStream(task_data, batch_size=32).batch(0)
    for tokens, targets in zip(batch.tokens, batch.targets, strict=True):
        assert tokens[0] == GEN
        assert targets[0] < 0
        here, said = symbols[tokens[1] - first], targets[targets >= 0]
        assert (tokens[2 : len(said) + 1] == said[:-1]).all()
        for token in said[said != END]:
            here = leads[here, symbols[token - first].label]
        stuck = not task_data.source.graphs[0].out_degree(here)
        assert (said[-1] == END and stuck) or (END not in said and len(said) == 5)


def test_the_step_back_is_left_out_of_the_legal_moves():
    task_data, task = moves_world("grid:3x3"), MovesTask()
    walks = task.draw(task_data, "test", 20, 6, np.random.default_rng(0))
    legal, words = task.legal(task_data, walks), list(map(str, task.symbols(task_data.source)))
    opposite = dict(zip("NSEW", "SNWE", strict=True))
    for row, step in np.ndindex(20, 5):
        back = opposite[words[walks.symbols[row, step]]]
        assert [words[s] for s in legal.left_out[row, step + 1] if s >= 0] == [back]
        here = task_data.source.nodes[walks.nodes[row, step + 1]]
        labels = {x for u, _, x in labelled_edges(task_data.source.graphs[0]) if u == here}
        assert {words[s] for s in legal.symbols[row, step + 1] if s >= 0} == labels - {back}


def test_several_graphs_and_renamed_nodes_are_refused():
    with pytest.raises(UserError, match="about one graph"):
        moves_world([nx.path_graph(3), nx.cycle_graph(3)])
    with pytest.raises(UserError, match="Keep the names"):
        rollout_world(as_source("maze:3x3"), DataConfig(task="moves", names="renamed"), seed=0)
