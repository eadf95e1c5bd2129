import networkx as nx
import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA

from wmprobe.errors import UserError
from wmprobe.paths.projection.geometry import mixed, overlap

GRID = nx.to_numpy_array(nx.grid_2d_graph(4, 4))


def test_llamas_grid(data):
    states = np.load(data / "models/llama-grid/node_means.npy")
    assert overlap(states, GRID)[0] == pytest.approx(0.968, abs=5e-4)


@pytest.mark.parametrize("seed", range(5))
def test_it_is_the_mean_squared_cosine_of_the_principal_angles(seed):
    graph = nx.connected_watts_strogatz_graph(14, 4, 0.5, seed=seed)
    states = np.random.default_rng(seed).normal(size=(14, 9))
    layout = np.array(list(nx.spectral_layout(graph).values()))
    angles = subspace_angles(PCA(2).fit_transform(states), layout)
    found = overlap(states, nx.to_numpy_array(graph))[0]
    assert found == pytest.approx(np.mean(np.cos(angles) ** 2))


@pytest.mark.parametrize(
    ("graph", "level"), [(nx.grid_2d_graph(4, 4), 0.133), (nx.star_graph(20), 0.95)]
)
def test_chance_is_the_mean_over_deals(graph, level):
    matrix, rng = nx.to_numpy_array(graph), np.random.default_rng(0)
    states = rng.normal(size=(len(graph), 30))
    found = np.array([overlap(rng.permutation(states), matrix) for _ in range(300)])
    assert found.mean(axis=0) == pytest.approx([level, level], abs=0.015)


def test_directions_and_stray_nodes_do_not_count():
    states = np.random.default_rng(0).normal(size=(18, 5))
    assert overlap(states, np.pad(np.triu(GRID), (0, 2))) == overlap(states[:16], GRID)


def test_mixing_lays_random_vectors_out_with_no_model():
    vectors = np.random.default_rng(0).normal(size=(16, 4096))
    assert overlap(mixed(vectors, GRID), GRID)[0] > 0.95


def test_states_with_no_plane_have_no_overlap_and_bad_ones_are_refused():
    assert np.isnan(overlap(np.ones((16, 4)), GRID)[0])
    with pytest.raises(UserError, match="shapes"):
        overlap(np.ones((15, 4)), GRID)
