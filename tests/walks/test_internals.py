import numpy as np
import pytest
import torch

import wmprobe
from tests.planted_walkers import counts_steps, map_reader, planted
from wmprobe.errors import NotApplicableError, UserError
from wmprobe.walks.geometry.measure import draw_pools, read_pool, walk_geometry
from wmprobe.walks.interventions.measure import intervene


@pytest.fixture(scope="module")
def reader():
    return wmprobe.train(
        "regular:nodes=8,degree=2",
        task="walk",
        steps=250,
        config={"max_length": 24, "batch_size": 16, "d_mlp": 16},
        progress=False,
    )


def test_a_model_that_reads_its_map_needs_the_plane_and_no_head():
    subject = map_reader()
    found = intervene(subject, walks=64)
    mass = found.ablations.set_index("removed")["legal_mass"]
    assert (mass[["none", "induction heads", "previous-token heads", "random heads"]] > 0.99).all()
    assert mass["plane"] < mass["none"] - 0.3
    donor = found.swaps.set_index("swapped")["donor_mass"]
    assert donor["none"] < 0.01 and donor["whole state"] > 0.99
    # The planted model strikes out the true node, so the donor's own name leads its neighbours.
    assert found.swaps.set_index("swapped").at["plane", "legal_mass"] < 0.01
    assert (walk_geometry(subject, walks=64).table["overlap"] > 0.98).all()
    assert wmprobe.project(subject).summary.at[0, "overlap"] > 0.98


def test_a_trained_reader_needs_its_induction_heads(reader):
    found = intervene(reader, walks=64)
    strongest = found.heads.set_index("layer")[["previous_token", "induction"]].idxmax()
    assert strongest.tolist() == [0, 1]
    change = found.ablations.set_index("removed")
    assert change.at["induction heads", "change_ci_high"] < min(
        -0.05, change.at["random heads", "change"]
    )


@pytest.mark.lens
def test_states_are_means_of_what_transformer_lens_caches(reader):
    (pool,) = draw_pools(reader, walks=1, length=None, seed=0)
    states = read_pool(reader.runner, pool, [24]).states
    with torch.no_grad():
        cache = reader.model.run_with_cache(torch.from_numpy(pool.trials.transcripts.tokens))[1]
    stream, nodes = (
        cache["blocks.0.hook_resid_post"][0, 13:].numpy(),
        pool.trials.rollouts.nodes[0, 12:24],
    )
    for node in set(nodes):
        assert np.allclose(states[1, 0, node], stream[nodes == node].mean(axis=0), atol=1e-4)


def test_what_cannot_be_done_is_refused_by_name():
    with pytest.raises(NotApplicableError, match="bare function"):
        intervene(planted(counts_steps))
    with pytest.raises(UserError, match="heads must be from 1 to 2"):
        intervene(map_reader(), heads=5)
