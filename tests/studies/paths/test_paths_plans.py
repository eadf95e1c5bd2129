from pathlib import Path

import networkx as nx
import pytest

from tests.studies.paths.planted import SMALL
from wmprobe.errors import UserError
from wmprobe.studies import grid, registry
from wmprobe.studies.paths import graphs, jobs
from wmprobe.training import recipes


def trainings(name, scale="quick", **changes):
    study, _, config = registry.configure(name, scale, {"seeds": [0]} | changes)
    cells = grid.with_needs(study.plan(config))
    return {key: cell for key, cell in cells.items() if cell.run is jobs.train_model}


@pytest.mark.parametrize("scale", ["quick", "paper"])
def test_studies_share_their_checkpoints(scale):
    real, transfer = (trainings(name, scale, **SMALL[name]) for name in ("real", "transfer"))
    assert real.keys() == transfer.keys()
    contexts = trainings("context-size", scale).keys()
    assert len(contexts & trainings("toy", scale).keys()) == 2
    assert len(contexts & trainings("graph-size", scale).keys()) == 2


def test_the_protocols_decide_the_data():
    fields = ("names", "context", "no_path_sampling", "validation")
    found = {
        (cell.labels["protocol"], *(cell.config["data"][field] for field in fields))
        for cell in trainings("real", "paper", **SMALL["real"]).values()
    }
    assert found == {
        ("paper", "kept", "none", "paper", "subpaths"),
        ("paper", "kept", "paper", "paper", "subpaths"),
        ("controlled", "kept", "none", "hard", "walks"),
        ("controlled", "renamed", "decoy", "hard", "walks"),
    }


def test_each_query_of_the_paper_protocol_has_its_own_subgraph():
    recipe = {"queries_per_sequence": 3, "batch_size": 5}
    for cell in trainings("real", recipe=recipe, **SMALL["real"]).values():
        data, rows = cell.config["data"], cell.config["training"]["batch_size"]
        assert (data["queries_per_sequence"], rows) == (
            (1, 15) if data["context"] == "paper" else (3, 5)
        )


def test_a_retuned_recipe_or_another_graph_is_another_cell(monkeypatch, tmp_path):
    path = tmp_path / "edges.txt"
    nx.write_edgelist(nx.cycle_graph(30), path, data=False)
    settings = {"graphs": [str(path)]}
    before = trainings("real", **settings).keys()
    assert trainings("real", **settings, device="cpu").keys() == before
    with monkeypatch.context() as patch:
        patch.setitem(recipes._ZERO_SHOT["training"], "steps", 7)
        assert len(before & trainings("real", **settings).keys()) == 2
    nx.write_edgelist(nx.path_graph(30), path, data=False)
    assert not before & trainings("real", **settings).keys()


def test_the_estimate_follows_the_recipe():
    def seconds(steps):
        return sum(cell.seconds for cell in trainings("toy", "paper", recipe=steps).values())

    assert seconds({"steps": 200_000}) / seconds({"steps": 100_000}) == pytest.approx(2, rel=0.05)


def test_an_unseen_graph_shares_no_node():
    whole = nx.grid_2d_graph(12, 12)
    taken = graphs.sample(whole, 30, 0)
    other = graphs.disjoint_sample(whole, taken, 0).graphs[0]
    assert len(other) == 30
    assert not set(other) & set(taken.nodes)
    assert nx.utils.edges_equal(other.edges, whole.subgraph(other).edges)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("toy", {"seeds": [0, 0]}, "twice"),
        ("toy", {"protocols": []}, "protocols"),
        ("toy", {"recipe": {"names": "kept"}}, "protocol decides names"),
        ("toy", {"recipe": {"seed": 1}}, "Set seeds"),
        ("toy", {"recipe": {"data": 1}}, "keys and values"),
        ("toy", {"recipe": {"stepz": 1}}, "Did you mean 'steps'"),
        ("toy", {"model_recipes": {"paper": {}}}, "paper-zero-shot"),
        ("real", {"graphs": ["all"]}, "./all"),
        ("transfer", {"graphs": ["karate"]}, "two or more"),
        ("graph-size", {"sizes": [50]}, "sizes"),
    ],
)
def test_bad_settings_stop_before_any_cell(name, changes, message):
    with pytest.raises(UserError, match=message):
        trainings(name, **changes)


@pytest.mark.parametrize("name", SMALL)
def test_the_example_configs_plan(name):
    path = Path(__file__).parents[3] / "analyses" / f"{name}.yaml"
    assert trainings(path, None, **(SMALL[name] if "graphs" in SMALL[name] else {}))


def test_every_real_graph_plans(data):
    assert len(trainings("real")) == 16


@pytest.mark.parametrize("name", SMALL)
def test_the_runs_of_the_findings_keep_their_graphs_over_the_seeds(name):
    path = Path(__file__).parents[3] / "analyses" / "first-paper" / f"{name}.yaml"
    one, two = (
        {cell.inputs["graph"] for cell in trainings(path, None, seeds=[s], **SMALL[name]).values()}
        for s in (0, 1)
    )
    assert one == two
