"""With {edges} and no graph, every line brings its own graph, listing and query."""

import networkx as nx
import pytest
import torch

import wmprobe
from tests.nanogpt import GPT
from tests.own_graphs import exact, mazes, trees
from wmprobe.errors import NotApplicableError, UserError

FORMATS = {"mazes": mazes(), "trees": trees()}
MAZES, TREES = FORMATS.values()
each_format = pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)


def wrapped(format, model=None, **keys):
    keys = format.keys | {"vocabulary": format.words, "test": format.lines(40)} | keys
    config = None if model else {"n_ctx": 64}
    return wmprobe.wrap(model or exact(format), config=config, check=False, **keys)


def random_model(window):
    checkpoint = GPT(vocab_size=24).checkpoint()
    checkpoint["model"]["transformer.wpe.weight"] = torch.zeros(window, 16)
    return checkpoint | {"model_args": {"n_head": 4}}


def texts(subject, format, split="test"):
    return [format.text(prompt.tokens) for prompt in subject.prompts(subject.queries(split))]


@each_format
def test_the_prompts_are_the_lines_and_an_exact_solver_is_right_on_all(format):
    test, trained = format.lines(40), format.lines(60, seed=1)
    subject = wrapped(format, trained_on=[*trained, test[3]])
    assert texts(subject, format) == [format.prompt(line) for line in test if line != test[3]]
    others = texts(subject, format, "validation") + texts(subject, format, "train")
    assert others == list(map(format.prompt, [*trained, test[3]]))
    assert subject.doubts == ["1 of the 40 lines of test are in trained_on too, and are left out."]
    answers = subject.answer(subject.queries())
    assert (answers["verdict"] == "correct").all()
    for row in answers.itertuples():
        line = test[row.Index + (row.Index >= 3)]
        assert nx.utils.edges_equal(subject.graphs[row.graph].edges, format.parse(line)[0].edges)
    assert len(set(subject.units(answers.iloc[:, [0, 1, 2, 4]].to_numpy()))) == 39


@each_format
def test_with_no_training_lines_validation_asks_other_queries_like_the_user_s(format):
    subject = wrapped(format, test=list(map(format.prompt, format.lines(40))))
    validation = texts(subject, format, "validation")
    assert len(set(validation) - set(texts(subject, format))) >= 36
    if format is TREES:
        for tree, source, target, _ in map(format.parse, validation):
            assert tree.in_degree(source) == tree.out_degree(target) == 0
    assert not subject.check().warnings


def test_an_undirected_edge_is_written_once_and_hidden_either_way_round():
    subject = wrapped(MAZES, undirected=None)
    assert "Edges are undirected" in " ".join(subject.assumed)
    query = subject.queries().head(1)
    (prompt,), path = subject.prompts(query), subject.answer(query)["path"][0]
    assert len(prompt.context) == 8 and sum(map(len, prompt.truth.values())) == 16
    for edge in (path[:2], path[1::-1]):
        assert subject.answer(query, hide=[edge])["verdict"][0] != "correct"
    with pytest.raises(NotApplicableError, match="unlike its own examples"):
        subject.on("grid:3x3")


def test_with_a_graph_lines_say_that_an_edge_is_written_once_or_that_it_is_not_theirs():
    lines = MAZES.lines(40)
    maze = MAZES.parse(lines[0])[0]
    with pytest.raises(UserError, match="If each line has a graph of its own, leave graph out"):
        wrapped(MAZES, graph=maze)
    subject = wrapped(MAZES, graph=maze, test=lines[:1])
    assert len(subject.prompts(subject.queries())[0].context) == 8
    assert subject.check().accuracy == 1


def test_a_cell_may_be_several_tokens():
    def spaced(text):
        return text.replace("(", "( ").replace(",", " , ").replace(")", " )")

    words = [*MAZES.words[:11], *"(),012"]
    lines = list(map(spaced, MAZES.lines(5)))
    model = random_model(200)
    subject = wrapped(MAZES, model, vocabulary=words, test=lines)
    for prompt, line in zip(subject.prompts(subject.queries()), lines, strict=True):
        assert " ".join(words[token] for token in prompt.tokens) == MAZES.prompt(line)


SWAPPED = MAZES.keys["template"].format(
    edges="{edges}", source="{target}", target="{source}", answer="{answer}"
)


@pytest.mark.parametrize(
    ("format", "keys", "message"),
    [
        (MAZES, {"undirected": False}, "the listed edges hold no path"),
        (MAZES, {"template": SWAPPED}, "swapped"),
        (MAZES, {"test": None}, "Give test, trained_on or both"),
        (MAZES, {"test": [("(0,0)", "(0,1)")]}, "test is a file or a list of lines"),
        (MAZES, {"max_edges": 4}, "max_edges has no effect"),
        (MAZES, {"vocabulary": MAZES.words[:-1]}, r"node '\(2,2\)' has no token"),
        (TREES, {"edge": "{v} >{u}"}, "the listed edges hold no path"),
        (TREES, {"test": ["0 >1 | 1 :"]}, "line 1 lacks the first node of its answer"),
        (TREES, {"vocabulary": [*TREES.words, " "], "between": ","}, "in other tokens"),
    ],
)
def test_a_fault_is_named(format, keys, message):
    with pytest.raises(UserError, match=message):
        wrapped(format, random_model(64), **keys)


def test_answers_are_checked_against_their_own_graphs():
    lines = [*TREES.lines(40), "0 >1 , 1 >2 | 2 : 0 >2 ."]
    assert "such as '0' to '2'" in wrapped(TREES, test=lines).doubts[0]
    assert "Are they directed?" in wrapped(TREES, undirected=True).doubts[0]
    assert "may be memory" in wrapped(TREES, test=None, trained_on=lines).doubts[0]


@each_format
def test_a_folder_keeps_the_examples(format, tmp_path):
    subject = wrapped(format, random_model(64), trained_on=format.lines(30, 1))
    subject.save(tmp_path / "out")
    opened = wmprobe.load(tmp_path / "out")
    for split in ("train", "validation", "test"):
        assert texts(opened, format, split) == texts(subject, format, split)
        assert opened.queries(split).equals(subject.queries(split))
    assert opened.own_examples and opened.format.two_way == (format is MAZES)
