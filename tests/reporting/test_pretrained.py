"""``wmprobe run --model``, on a tiny random language model and on planted ones."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

import wmprobe
from wmprobe.errors import NotApplicableError, UserError
from wmprobe.reporting.catalogue import analyses
from wmprobe.reporting.pretrained import run_pretrained
from wmprobe.tasks.formats.name_words import NOUNS
from wmprobe.walks.lookup import demonstrations
from wmprobe.walks.lookup.measure import lookup

MONTHS = list(wmprobe.read_graph("months"))
WORDS = ["<unk>", "<s>", "->", "<-", "\n", "Mon", "day", *MONTHS, *NOUNS[:40]]
WORDS += [f"filler{number}" for number in range(10_000)]
TOKEN = {word: token for token, word in enumerate(WORDS)}


def tokenizer():
    """Every noun and month is one token, and Monday two."""
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = TOKEN | {"##day": TOKEN["day"]}
    del words["day"]
    core = Tokenizer(models.WordPiece(words, unk_token="<unk>"))
    core.pre_tokenizer = pre_tokenizers.Split(Regex(r"[^ \n]+|\n"), "removed", invert=True)
    return PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="<s>")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    import transformers

    folder = tmp_path_factory.mktemp("tiny")
    shape = {"n_embd": 12, "n_layer": 2, "n_head": 3, "n_positions": 128, "vocab_size": len(WORDS)}
    torch.manual_seed(0)
    config = transformers.GPT2Config(**shape, bos_token_id=1, eos_token_id=1)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def few_walks(monkeypatch):
    monkeypatch.setattr("wmprobe.walks.next_steps.measure._MOST_WALKS", 8)


@pytest.mark.slow
def test_a_run_resumes_reports_and_leaves_subjects(tiny, tmp_path, cli, monkeypatch):
    command = ["run", "grid:3x3", "--model", tiny, "--length", 40, "--out", tmp_path, "--json"]

    def interrupt(*args, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setitem(analyses()["lookup"].measures, "lookup", interrupt)
        assert cli(*command).code != 0
    finished = wmprobe.load_results(tmp_path)
    assert "next_steps" in finished and "lookup_demonstrations" not in finished
    assert "--resume" in cli(*command).err
    assert "its seed was 0" in cli(*command, "--resume", "--seed", 1).err
    with monkeypatch.context() as patch:
        patch.setitem(analyses()["interventions"].measures, "interventions", interrupt)
        resumed = cli(*command, "--resume")
    assert resumed.code == 0 and resumed.err.count("Solves the task?") == 1
    again = cli("reconstruct", "--ckpt", tmp_path / "walk", "--json").records
    assert [r["accuracy"] for r in resumed.records] == [r["accuracy"] for r in again]
    assert cli("reconstruct", "--ckpt", tmp_path / "edge-list", "--json").records[0]["counter"] == 1
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for part in ("Read or recall", "Layout or copying", "Edges not yet shown", "Demonstrations"):
        assert part in page
    assert "Shown a list of edges" not in page
    shots = pd.read_csv(tmp_path / "lookup_demonstrations.csv")
    assert "past the window" in " ".join(shots["note"].dropna())
    stored = wmprobe.load_results(tmp_path)
    assert {*stored, "answers"} == {path.stem for path in tmp_path.glob("*.csv")}
    assert stored["lookup_demonstrations"]["accuracy"].tolist() == pytest.approx(
        shots["accuracy"].tolist(), nan_ok=True
    )


@pytest.mark.parametrize(
    ("graph", "options", "cause"),
    [
        ("grid:3x3", {"length": 300}, "300 steps .* window holds 128"),
        ("grid:7x7", {}, "49 one-token names, and this model has 40"),
        ([("January", "Monday"), ("Monday", "March")], {"names": "kept"}, "'Monday' is 2 tokens"),
    ],
)
def test_what_cannot_be_written_is_refused_before_any_file(tiny, tmp_path, graph, options, cause):
    with pytest.raises(UserError, match=cause):
        run_pretrained(graph, model=tiny, out=tmp_path, **options)
    assert not list(tmp_path.glob("[!.]*"))


def listing(choose):
    """A model whose next token is ``choose(words so far)``."""

    def function(tokens):
        logits = torch.zeros(*tokens.shape, len(WORDS))
        for row, own in enumerate(tokens.tolist() if tokens.any() else ()):
            logits[row, -1, TOKEN[choose([WORDS[token] for token in own])]] = 30
        return logits

    wording = {"edge": demonstrations.EDGE, "step": demonstrations.STEP, "max_edges": 4}
    return wmprobe.wrap(
        function,
        graph="grid:4x4",
        task="walk",
        template="{edges} {answer}",
        vocabulary=tokenizer(),
        names="renamed",
        config={"n_ctx": 256},
        check=False,
        **wording,
    )


def last_listed(words):
    places = [i for i in range(len(words) - 2) if words[i : i + 2] == words[-2:]]
    return words[places[-1] + 2]


def test_an_exact_reader_looks_everything_up_and_gains_nothing():
    subject = listing(last_listed)
    assert lookup(subject, questions=16).accuracy.at[0, "accuracy"] == 1
    table = demonstrations.lookup_demonstrations(subject, counts=[2, 4], questions=6)
    asked = table[table["questions"] > 0]
    assert (asked["accuracy"] == 1).all() and (asked["gain"].dropna() == 0).all()
    assert asked.set_index("graph").at["same", "elimination"] == 0.5
    # Four edges leave three to demonstrate on.
    assert (
        table.loc[table["questions"] == 0, ["demonstrations", "graph"]].values.tolist()
        == [[4, "same"]] * 2
    )


def test_a_model_that_repeats_the_last_answer_scores_what_copy_does():
    def last_answer(words):
        lines = " ".join(words).split("\n")
        blank = [i for i, line in enumerate(lines) if not line.strip()]
        return lines[blank[-1] - 1 if blank else -2].split()[-1]

    table = demonstrations.lookup_demonstrations(listing(last_answer), counts=[1], questions=40)
    rows = table[table["task"] == "same"].set_index("graph")
    assert rows["accuracy"].tolist() == rows["copy"].tolist()
    assert rows.at["different", "copy"] > rows.at["same", "copy"] == 0


def test_a_walk_subject_has_no_lookup(tiny):
    subject = wmprobe.wrap(tiny, graph="months", template=" {answer}", check=False)
    with pytest.raises(NotApplicableError, match="lists edges"):
        lookup(subject)


def test_a_stored_job_opens_and_says_what_it_was_run_with(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/pretrained-v1", tmp_path / "job")
    with pytest.raises(UserError, match="its seed was 0 and is now 3"):
        run_pretrained(model="openai-community/gpt2", out=tmp_path / "job", seed=3, resume=True)
