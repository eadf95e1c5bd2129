"""Tensors, arguments of the wrong type, and generators that ask for too much."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from tests.pretend_gpu import pretend_gpu
from wmprobe.errors import UserError
from wmprobe.graphs.read import read_graph
from wmprobe.graphs.relabel import relabel_by_degree
from wmprobe.graphs.sample import sample_connected
from wmprobe.graphs.source import as_source

PAIRS = [(0, 1), (1, 2), (2, 3), (3, 4)]


def test_tensors_of_any_device_precision_and_layout():
    matrix = torch.diag(torch.ones(4), 1)
    for tensor in matrix.bfloat16(), matrix.to_sparse(), matrix.clone().requires_grad_():
        assert list(read_graph(tensor).edges) == PAIRS
    with pretend_gpu() as device:
        pairs = torch.tensor(PAIRS).to(device)
        for source in matrix.to(device), pairs, pairs.T, list(pairs), list(map(tuple, pairs)):
            assert list(read_graph(source).edges) == PAIRS


@pytest.mark.parametrize(
    "wrong",
    [
        {"directed": "maybe"},
        {"reverse": []},
        {"nodes": 2.5},
        {"seed": None},
        {"seed": -1},
        {"sep": 1},
        {"header": "first"},
        {"columns": 1},
        {"skip_rows": "one"},
        {"encoding": 8},
        {"member": 0},
        {"labels": ["a"]},
        {"format": 3},
    ],
    ids=str,
)
def test_a_keyword_of_the_wrong_type_is_named(wrong):
    with pytest.raises(UserError, match=next(iter(wrong))):
        read_graph(PAIRS, **wrong)


def test_types_that_mean_the_same_are_taken():
    frame = pd.DataFrame(PAIRS, columns=["x", "y"])
    graph = read_graph(frame, columns=frame.columns, nodes=np.int64(3), directed=np.False_)
    assert len(graph) == 3 and not graph.is_directed()


@pytest.mark.parametrize(
    "call",
    [
        lambda: read_graph(torch.tensor(3)),
        lambda: read_graph(None),
        lambda: read_graph(PAIRS, directed="false"),
        lambda: sample_connected("karate", 3),
        lambda: sample_connected(nx.path_graph(5), "3"),
        lambda: relabel_by_degree(nx.path_graph(2), PAIRS),
    ],
)
def test_other_arguments_of_the_wrong_type(call):
    with pytest.raises(UserError, match=r"must be|Cannot read"):
        call()


@pytest.mark.parametrize(
    "spec",
    [
        "random:nodes=100000,edges=1000000,count=10000",
        "linear:nodes=100000,count=10000",
        "random:nodes=100000,edges=1000000",
        "regular:nodes=100000,degree=20",
    ],
)
def test_sets_of_random_graphs_are_limited(spec):
    with pytest.raises(UserError, match="limit"):
        as_source(spec)
