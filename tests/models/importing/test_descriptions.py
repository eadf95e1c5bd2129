"""A description is checked against itself and against its model."""

import json
import unicodedata

import networkx as nx
import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers

import wmprobe
from tests.models.importing.conftest import WORDS
from tests.models.importing.test_import import lines, paths_of, solver
from tests.nanogpt import GPT
from wmprobe.errors import UserError

TEMPLATE = "{source} {target} {answer} \n"
DAG = nx.DiGraph((str(u), str(v)) for u in range(14) for v in (u + 1, u + 3) if v < 14)


def wrapped(model=None, *, graph, vocabulary=WORDS, template=TEMPLATE, **keys):
    def silent(tokens):
        return torch.zeros(*tokens.shape, 64)

    keys |= {"graph": graph, "vocabulary": vocabulary, "template": template, "check": False}
    return wmprobe.wrap(model or silent, config={"n_ctx": 24}, **keys)


def ring(names):
    return nx.relabel_nodes(nx.circulant_graph(len(names), [1, 4]), dict(enumerate(names)))


def append(file, text):
    file.write_text(file.read_text() + text, encoding="utf-8")
    return file


def knows(graph):
    """Answers by a shortest path of ``graph``, and ends its answer where there is none."""
    best = dict(nx.all_pairs_shortest_path(graph))

    def function(tokens):
        logits = torch.zeros(*tokens.shape, len(WORDS))
        for row, line in zip(logits, tokens.tolist(), strict=True):
            said = [WORDS[token] for token in line]
            for place in range(1, len(said)):
                onward = best.get(said[place], {}).get(said[1], [])[1:2] or ["\n"]
                row[place, WORDS.index(said[0] if place == 1 else onward[0])] = 9
        return logits

    return function


def test_training_examples_do_not_silence_the_warning_of_a_wrong_graph():
    trained = [p for p in paths_of(DAG) if len(p) == 2 or int(p[0]) % 2]
    assert not wrapped(knows(DAG), graph=DAG, trained_on=trained).check().warnings
    both_ways = wrapped(knows(DAG), graph=DAG, undirected=True, trained_on=trained)
    assert "walked both ways" in both_ways.check().warnings[0]
    larger = nx.DiGraph([*DAG.edges, ("13", "0")])
    (warning,) = wrapped(knows(DAG), graph=larger, trained_on=trained).check().warnings
    assert "never walks (1 of 25)" in warning


def test_a_model_that_only_remembers_its_training_is_described_rightly():
    trained = [p for p in paths_of(DAG) if len(p) == 2 or int(p[0]) % 2]
    asked = {(WORDS.index(p[0]), WORDS.index(p[-1])) for p in trained}

    def remembers(tokens):
        known = torch.tensor([tuple(row[:2]) in asked for row in tokens.tolist()])
        return knows(DAG)(tokens) * known[:, None, None]

    check = wrapped(remembers, graph=DAG, trained_on=trained).check()
    assert (check.accuracy, check.warnings) == (0, [])


@pytest.mark.parametrize("key", ["trained_on", "test"])
@pytest.mark.parametrize(
    ("line", "keys", "cause"),
    [
        ("2 0 0 1 2", {}, "swapped"),
        ("0 2 1 2", {}, "lists the whole path"),
        ("0 2 0 1", {}, "lists the whole path"),
        ("0 2 3 0 1 2", {"template": "{source} {target} {length} {answer} \n"}, "asks for 3"),
    ],
)
def test_answers_that_do_not_fit_their_queries_are_refused(key, line, keys, cause):
    with pytest.raises(UserError, match=f"{key}, line 1 .*{cause}"):
        wrapped(graph=DAG, max_length=4, **{key: [line]}, **keys)


@pytest.mark.parametrize("key", ["trained_on", "test"])
@pytest.mark.parametrize(
    ("line", "doubt"),
    [
        ("0 2 0 1", "1 of the 3 answers in {} do not fit their queries. That of {}, line 3"),
        ("0 2 0 2", "steps in {} are not in the graph, such as '0' to '2'"),
        ("0 3 0 1 2 3", "answers in {} are longer than the shortest path, as in {}, line 3"),
        ("0 3 [PAD]", "answers in {} say that there is no path, and the graph has one"),
    ],
)
def test_a_few_lines_that_contradict_the_description_are_named(key, line, doubt):
    given = {key: ["0 4 0 1 4", "5 9 5 6 9", line], "no_path": "[PAD]"}
    doubts = wrapped(graph=DAG, task="shortest", max_length=4, **given).doubts
    assert doubt.format(key, key) in doubts[0]


@pytest.mark.parametrize(
    ("line", "directed"),
    [('undirected: "false"', True), ("undirected: 'no'", True), ('directed: "false"', False)],
)
def test_a_flag_in_quotes_means_what_it_says(described, tmp_path, line, directed):
    file = described()
    file.write_text(file.read_text().replace("undirected: true", line))
    assert wmprobe.import_model(file, out=tmp_path / "out").graph.is_directed() == directed


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"undirected": "maybe"}, "undirected: "),
        ({"undirected": True, "directed": True}, "contradict"),
        ({"nodes": "many"}, "nodes: "),
        ({"trained_on": 5}, "trained_on is a file"),
        ({"trained_on": [["0", "1"], "0 1"]}, "trained_on is a file"),
        ({"test": [3]}, "test is a file"),
        ({"test": [("0", "1", "far")]}, "A test query is"),
        ({"test": [(["0"], "1")]}, "A node is"),
        ({"names": 5}, "names must be"),
        ({"seed": "1"}, "seed must be a whole number"),
        ({"no_path": "3"}, "both a node and no_path"),
        ({"vocabulary": [*WORDS, "3"]}, "lists '3' 2 times"),
    ],
)
def test_a_value_of_the_wrong_kind_is_named(changes, message):
    with pytest.raises(UserError, match=message):
        wrapped(graph=DAG, **changes)


def test_wrong_arguments_to_a_subject_are_named():
    subject = wrapped(graph=DAG)
    for call in (
        lambda: subject.answer(5),
        lambda: subject.answer([("0", "1")], temperature="hot"),
        lambda: subject.answer([(["0"], "1")]),
        lambda: subject.queries(0),
        lambda: subject.save(None),
        lambda: wmprobe.load(5),
    ):
        with pytest.raises(UserError):
            call()


def test_a_trained_model_cannot_stand_as_the_untrained_one(keys):
    model, other = GPT(vocab_size=16), GPT(vocab_size=16, seed=1)
    with pytest.raises(UserError, match="trained for 500 steps"):
        wmprobe.wrap(model.checkpoint(900), untrained=other.checkpoint(500), **keys)
    with pytest.raises(UserError, match="is the model itself"):
        wmprobe.wrap(model.checkpoint(900), untrained=model.checkpoint(None), **keys)
    fine = wmprobe.wrap(model.checkpoint(900), untrained=other.checkpoint(0), **keys)
    assert "untrained" not in " ".join(fine.check().warnings)
    exact = solver(keys["graph"])
    for given in ({"untrained": lambda tokens: 2 * exact(tokens)}, {"training_step": 0}):
        (warning,) = wrapped(exact, graph=keys["graph"], **given).check().warnings
        assert "untrained is right on 100%" in warning


@pytest.mark.parametrize("gap", [" ", "-"])
def test_two_names_side_by_side_stay_two_tokens(gap):
    names = ["North", "Park", f"North{gap}Park", "to Park", *(f"s{n}" for n in range(10))]
    words, template = ["\n", "-", "to", *names], f"to {{source}}{gap}{{target}} {{answer}} \n"
    subject = wrapped(graph=ring(names), vocabulary=words, template=template)
    for query in [(u, v) for u in names[:4] for v in names[:4] if u != v]:
        expected = ["to", query[0], *gap.split(), query[1]]
        assert [words[token] for token in subject.tokens(query)[0]] == expected
    with pytest.raises(UserError, match="may be one node, or the nodes 'North' and 'Park'"):
        wrapped(graph=ring(names), vocabulary=words, template=template, test=[f"to {names[2]}"])


def test_a_tokenizer_that_joins_two_names_is_refused():
    names = ["North", "Park", *(f"s{n}" for n in range(12))]
    tokenizer = Tokenizer(models.WordLevel({w: t for t, w in enumerate([".", *names])}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_tokens(["North Park"])
    keys = {"vocabulary": tokenizer, "template": "{source} {target} {answer} ."}
    with pytest.raises(UserError, match="side by side"):
        wrapped(graph=ring([*names, "North Park"]), **keys)
    with pytest.raises(UserError, match="joins two nodes in one token in 'North Park'"):
        wrapped(graph=ring(names), **keys).tokens(("North", "Park"))


@pytest.mark.parametrize("spells", [False, True])
@pytest.mark.parametrize("decomposed", ["graph", "vocabulary", "template", "test", "query"])
def test_composed_and_decomposed_accents_are_alike(decomposed, spells):
    def form(part, text):
        return unicodedata.normalize("NFD" if part == decomposed else "NFC", text)

    names = ["Köln", *"abcdefghijkm"]
    words = [form("vocabulary", word) for word in ["\n", " ", "für", *names]]
    subject = wrapped(
        graph=ring([form("graph", name) for name in names]),
        vocabulary=list(dict.fromkeys("".join(words))) if spells else words,
        template=form("template", "für {source} {target} {answer}\n"),
        test=[form("test", "für Köln a Köln a")],
    )
    assert list(subject.queries()["source"]) == [form("graph", "Köln")]
    tokens = subject.tokens((form("query", "Köln"), "a"))[0].tolist()
    assert "".join(map(subject.format.word, tokens)) == form("vocabulary", "für Köln a ")


def test_yaml_leaves_names_as_they_are_written(described, tmp_path):
    nodes = ["01", "1", "010", "NO", "on", "1:30", "1e3", "1_000", "2020-01-02", *"abcde"]
    words = [*nodes[1:], nodes[0]]
    file = described(graph="odd.csv")
    rows = "".join(f"{u},{v}\n" for u, v in ring(nodes).edges)
    file.with_name("odd.csv").write_text(f"source,target\n{rows}")
    vocabulary = f'vocabulary: ["[PAD]", "\\n", {", ".join(words)}]'
    file.write_text(file.read_text().replace("vocabulary: words.json", vocabulary))
    names = "".join(f"  {node}: {word}\n" for node, word in zip(nodes, words, strict=True))
    append(file, f"names:\n{names}test: [[01, NO]]\nname: 007\n")
    subject = wmprobe.import_model(file, out=tmp_path / "out")
    assert subject.name == "007"
    assert subject.tokens(subject.queries().iloc[0]).tolist() == [[2, 5]]


@pytest.mark.parametrize(
    "edit",
    [
        lambda body: body["template"].update(template="{target} {source} {answer} \n"),
        lambda body: body["data"].update(max_length=2),
        lambda body: body["split"].update(salt=1),
        lambda body: body["model"]["config"].update(act_fn="relu"),
        lambda body: body.update(step=0),
        lambda body: body.pop("sha256"),
    ],
)
def test_an_edited_manifest_is_damage(described, tmp_path, edit):
    wmprobe.import_model(described(), out=tmp_path / "out")
    manifest = tmp_path / "out" / "imported.json"
    body = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(body, sort_keys=True))
    assert wmprobe.load(tmp_path / "out").step == 5
    edit(body)
    manifest.write_text(json.dumps(body))
    with pytest.raises(UserError, match=r"imported\.json was edited"):
        wmprobe.load(tmp_path / "out")


@pytest.mark.parametrize(
    ("times", "limit"), [(14_000, "at most 65,536 characters"), (300, "at most 1,024")]
)
def test_examples_run_together_on_one_line_are_refused(times, limit):
    with pytest.raises(UserError, match=f"line 1: .*{limit}"):
        wrapped(graph=DAG, trained_on=["0 2 0 1 2 " * times])


def test_a_long_line_of_examples_with_endings_or_of_one_walk_is_read():
    text = lines(paths_of(DAG)[::2]).replace("\n", " [PAD] ") * 200
    subject = wrapped(graph=DAG, template="{source} {target} {answer} [PAD]", trained_on=[text])
    assert len(subject.queries("train")) == len(paths_of(DAG)[::2])
    walk = " ".join(map(str, np.arange(50_000) % 14))
    subject = wrapped(graph=ring(WORDS[2:]), template="{answer}", trained_on=[walk])
    assert len(subject.seen_edges()) == 14
