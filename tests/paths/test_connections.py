"""Planted circuits are found, wherever the model keeps an edge."""

import io
import os
from functools import cache
from pathlib import Path

import networkx as nx
import pytest

import wmprobe
from tests.planted import SUCCESSOR_LOOKUP, THREE_BACK, TWO_BACK, backward_model, lookup_model
from tests.small import tiny
from wmprobe.errors import NotApplicableError
from wmprobe.paths.circuits.variables import interchanges
from wmprobe.paths.patching.edge_keeping import keeping_sentence

planted = cache(lambda later: lookup_model(later=later))
either = pytest.mark.parametrize("later", [False, True])
CIRCUITS = {
    False: {
        ("embed", "L0H1.v", "edge_source"),
        ("L0H1", "L1H2.k", "edge_target"),
        ("embed", "L1H2.v", "edge_target"),
        ("L1H2", "logits", "current_node"),
    },
    True: {
        ("embed", "L0H4.v", "edge_source"),
        ("embed", "L0H3.v", "edge_target"),
        ("L0H4", "L1H2.k", "after_closer"),
        ("L0H3", "L1H2.v", "after_closer"),
        ("L1H2", "logits", "current_node"),
    },
}


@cache
def found(later):
    return wmprobe.circuit(planted(later), pairs=24, controls=1)


@either
def test_the_planted_circuit_is_found_and_nothing_else(later):
    circuit = found(later)
    named = circuit.connections[["writer", "reader", "span"]].itertuples(index=False, name=None)
    assert set(named) == CIRCUITS[later]
    (row,) = circuit.sizes[circuit.sizes["chosen"]].itertuples()
    assert row.faithfulness > 0.99 and abs(row.without) < 0.01 and abs(row.random) < 0.01
    ends = circuit.sizes.iloc[[0, -1]][["share", "faithfulness", "without"]].to_numpy().tolist()
    assert ends == [pytest.approx([0, 0, 1], abs=1e-4), pytest.approx([1, 1, 0], abs=1e-4)]


def test_heads_are_ablated_on_the_queries_given():
    asked = planted(False).queries().query("reachable and length > 1").head(5)
    table = wmprobe.ablate_heads(planted(False), "1.2", queries=asked, where="answer", controls=0)
    right = (planted(False).answer(asked)["verdict"] == "correct").mean()
    assert table["queries"].tolist() == [5, 5] and table["accuracy"].iloc[0] == right


def test_heads_are_named_by_what_they_do():
    names = [found(later).nodes.set_index("component")["does"].dropna() for later in (False, True)]
    assert names[0].to_dict() == {
        "L0H1": "copies the previous token",
        "L1H2": "looks up a successor",
    }
    assert names[1].to_dict() == {
        "L0H3": "copies the token two back",
        "L0H4": "reads edge_source",
        "L1H2": "looks up a successor",
    }


def test_the_graph_and_the_drawing_hold_the_circuit():
    graph = nx.parse_graphml("".join(nx.generate_graphml(found(False).to_networkx())))
    assert nx.shortest_path(graph, "embed at edge_source", "logits at current_node")[1:3] == [
        "L0H1 at edge_target",
        "L1H2 at current_node",
    ]
    assert graph.number_of_edges() == 4
    drawn = io.StringIO()
    wmprobe.show_circuit(found(False)).savefig(drawn, format="svg")
    assert "L1H2" in drawn.getvalue() and "<image" not in drawn.getvalue()


@either
def test_the_place_of_an_edge_is_found_and_the_analyses_follow_it(later):
    model = planted(later)
    place = wmprobe.edge_place(model)
    assert place.loc[place["kept"], "offset"].tolist() == [2 * later]
    assert place.query("rewire == 'source'")["note"].notna().all()
    assert ("the next edge's source" if later else "its target") in keeping_sentence(place)

    pairs = wmprobe.counterfactual_pairs(model, pairs=12)
    effects = wmprobe.patch(model, sites="resid_pre", layers=1, pairs=pairs).set_index("role")
    assert effects.loc["changed_edge", "effect"] > 0.99 > 0.01 > effects.loc["other_edge", "effect"]
    assert ("changed_edge_later" in effects.index) == later
    by_edge = wmprobe.patch_edges(model, pairs[0])
    assert set(by_edge.loc[by_edge["effect"] > 0.1, "role"]) == {"changed_edge"}
    hidden = wmprobe.knock_out(model, pairs=pairs, layers=1).dropna(subset="layer")
    assert hidden.set_index("role")["accuracy"].to_dict() == {"changed_edge": 0, "other_edge": 1}

    kinds = wmprobe.head_scores(model, queries=12).query("found").groupby("kind")
    heads = {kind: set(zip(own["layer"], own["head"], strict=True)) for kind, own in kinds}
    assert heads["successor_lookup"] == {SUCCESSOR_LOOKUP}
    assert heads.get("copies_source") == ({THREE_BACK} if later else None)
    assert heads.get("copies_target") == ({TWO_BACK} if later else None)

    prompt = pairs[0].clean
    edges = wmprobe.attention_by_edge(model, prompt.query, context=prompt.context, layers=1)
    first = edges.query("head == 2 and step == 1").nlargest(1, "attention").iloc[0]
    assert (first["source"], first["target"]) == (first["node"], first["next_node"])


def test_a_model_with_no_gap_has_no_circuit_and_says_that_no_place_was_found():
    model = planted(False).at(0)
    assert "could not be found" in keeping_sentence(wmprobe.edge_place(model))
    with pytest.raises(NotApplicableError, match="no circuit explains that"):
        wmprobe.circuit(model, pairs=12)
    for analysis in (wmprobe.circuit, wmprobe.search_order, wmprobe.align_variables):
        with pytest.raises(NotApplicableError, match="no context"):
            analysis(tiny("zero-shot"))


def test_a_planted_backward_search_is_seen_and_a_lookup_is_no_search():
    order = wmprobe.search_order(backward_model(), pairs=12)
    assert order.hops["layer"].tolist() == pytest.approx([2, 1], abs=0.01)
    assert order.hops["own_edge"].min() > 0.99 and order.hops["next_edge"].abs().max() < 0.01
    assert (order.direction, round(order.hops_a_layer, 1)) == ("backward", 1)
    assert wmprobe.search_order(planted(False), pairs=12).direction == "unsettled"


@pytest.mark.parametrize("variable", ["destination", "steps_left"])
def test_the_expected_step_is_right_only_once_the_variable_is_swapped(variable):
    def first_steps(context, source, target, length, *_):
        paths = nx.all_simple_paths(nx.DiGraph(context), source, target)
        return {path[1] for path in paths if len(path) == length + 1}

    field = {"destination": "target", "steps_left": "length"}[variable]
    for base, source, _, expected in interchanges(planted(False), variable, 10, 0):
        swapped = base.query._replace(**{field: getattr(source.query, field)})
        assert first_steps(base.context, *swapped) == {base.node(expected)}
        for prompt in (base, source):
            (step,) = first_steps(prompt.context, *prompt.query)
            assert prompt.names[step] != expected


def test_a_lookup_carries_the_next_node_once_it_is_made_and_no_destination():
    options = {"dimensions": 16, "pairs": 200, "steps": 15}
    table = wmprobe.align_variables(planted(False), variables="next_node", **options)
    before, after = table.to_dict("records")
    assert before["accuracy"] < 0.1 and after["accuracy"] > after["asked"] - 0.15 > 0.2
    assert max(after["untrained"], after["random"], after["nothing"]) < 0.15
    table = wmprobe.align_variables(planted(False), variables="destination", layers=1, **options)
    assert table["accuracy"].item() < 0.65


@pytest.mark.skipif("WMPROBE_RELEASED" not in os.environ, reason="WMPROBE_RELEASED is unset")
def test_the_released_demo_keeps_an_edge_after_its_separator():
    model = wmprobe.load(Path(os.environ["WMPROBE_RELEASED"], "demo", "in-context"))
    effects = wmprobe.patch(model, sites="resid_pre", pairs=32).groupby("role")["effect"].max()
    assert effects["other_edge"] < 0.2 and effects["changed_edge_later"] > 0.8
    lookups = wmprobe.head_scores(model, queries=32).query("found and read_at == 'current_node'")
    assert "successor_lookup" in set(lookups["kind"])


@pytest.mark.slow
def test_the_default_reader_searches_backward_and_a_small_circuit_does_most_of_a_step():
    shipped = {"from_scratch": False, "held_out_queries": 100}
    reader = wmprobe.train(
        "les-miserables", mode="in-context", steps=1, config=shipped, progress=False
    )
    assert wmprobe.search_order(reader, pairs=12).direction == "backward"
    found = wmprobe.circuit(reader, pairs=24, steps=3, keep=0.6, sizes=[], controls=1)
    (row,) = found.sizes.itertuples()
    assert row.share < 0.1 and row.faithfulness > 0.5 and row.random < 0.2
