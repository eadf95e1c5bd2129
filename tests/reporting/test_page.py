"""``wmprobe report``: any subjects side by side, with reasons and failures told apart."""

import pytest
import torch

import wmprobe
from tests import foreign
from tests.browser import HOSTILE_NAME, visit
from tests.nanogpt import GPT
from tests.small import tiny
from wmprobe.errors import UserError
from wmprobe.reporting.catalogue import analyses


def done(result, label):
    rows = result.analyses.query("checkpoint == @label and status == 'done'")
    return set(rows["analysis"])


def small(model, **keys):
    graph = foreign.towns()
    vocabulary = ["<pad>", ";", *graph]
    template = "{source} {target} {answer} ;"
    return wmprobe.wrap(
        model, graph=graph, template=template, vocabulary=vocabulary, check=False, **keys
    )


@pytest.fixture(autouse=True)
def few_trials(monkeypatch):
    monkeypatch.setattr("wmprobe.paths.editing.report.EDITS", 1)
    monkeypatch.setattr("wmprobe.paths.coherence.report.TRIALS", 30)
    monkeypatch.setattr("wmprobe.paths.patching.report.PAIRS", 16)
    monkeypatch.setattr("wmprobe.paths.head_circuit.report.PAIRS", 16)


@pytest.fixture
def behaviour_only(only_analyses):
    """For tests of the report itself, which need no slow analysis."""
    only_analyses("reconstruction", "probes")


@pytest.mark.slow
def test_the_published_nanogpt_gets_a_report_with_its_tails_apart(data, tmp_path):
    result = wmprobe.report(foreign.import_alpine(data, tmp_path), out=tmp_path / "report.html")
    assert result.failed.empty, result.failed.to_dict("records")
    assert done(result, "10000_ckpt_20") >= {"readouts", "coherence", "logit_lens", "editing"}
    assert (
        "99% (98 to 99) of 1,074" in result.summary[0] and "tails of training" in result.summary[0]
    )
    overall = result.tables["overall"].iloc[0]
    right = overall.tail_accuracy * overall.tail_queries
    assert right + overall.novel_accuracy * (1074 - overall.tail_queries) == pytest.approx(1062)


@pytest.mark.lens
@pytest.mark.slow
def test_hugging_face_models_get_every_analysis_side_by_side(tmp_path):
    subjects = {
        label: wmprobe.wrap(
            own.model, graph=own.graph, vocabulary=own.tokenizer, trained_on=own.lines, **own.keys
        )
        for label, own in {"gpt2": foreign.gpt2(), HOSTILE_NAME: foreign.llama()}.items()
    }
    result = wmprobe.report(subjects, out=tmp_path / "report.html")
    assert result.failed.empty, result.failed.to_dict("records")
    both = {"reconstruction", "diagnosis", "coherence", "readouts", "logit_lens", "projection"}
    assert done(result, "gpt2") >= both | {"probes", "next_node_probe", "editing"}
    assert done(result, HOSTILE_NAME) >= both | {"patching", "knockout", "head_scores"}
    assert result.analyses.query("status != 'done'")["reason"].str.len().min() > 10
    with visit(result.path) as page:
        page.assert_sound()
        assert page.count("b:text('x')") == 0 and HOSTILE_NAME in page.text


def test_a_bare_function_gets_behaviour_and_reasons(tmp_path):
    bare = small(GPT(vocab_size=16).logits, config={"n_ctx": 24}, name="bare")
    result = wmprobe.report(bare, out=tmp_path / "report.html")
    assert result.failed.empty, result.failed.to_dict("records")
    assert done(result, "bare") >= {"reconstruction", "coherence"}
    assert "bare function" in result.analyses.set_index("analysis").loc["logit_lens", "reason"]
    assert result.summary[0].startswith("Warning, for the model bare")


@pytest.mark.parametrize("error", [UserError("It went wrong."), KeyError("It went wrong.")])
def test_a_failure_is_shown_as_one_and_sets_the_exit_status(
    error, behaviour_only, monkeypatch, cli, tmp_path
):
    def broken(subject, *, seed):
        raise error

    monkeypatch.setitem(analyses()["probes"].measures, "probes", broken)
    tiny("zero-shot").save(tmp_path / "model")
    outcome = cli("report", "--ckpt", tmp_path / "model", "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert outcome.code == 1 and "FAILED: probes, for zero-shot" in outcome.err
    assert "finds a right path" in page and "FAILED" in page
    assert "does not apply. It went wrong" not in page
    again = cli("report", "--ckpt", tmp_path / "model", "--out", tmp_path / "report.html")
    assert again.code == 2 and "already exists" in again.err


def test_checkpoints_of_one_run_get_one_set_of_curves(behaviour_only, cli, tmp_path):
    folders = []
    for run, step in [("a", 0), ("a", 30), ("b", 60)]:
        torch.save(
            GPT(vocab_size=16, n_layer=1, seed=step).checkpoint(step), tmp_path / f"{run}{step}.pt"
        )
        folders.append(tmp_path / f"{run}{step}")
        small(tmp_path / f"{run}{step}.pt", name="gpt").save(folders[-1])
    result = wmprobe.report(folders, out=tmp_path / "report.html")
    curves = result.tables["emergence"]
    assert set(curves["checkpoint"]) == {"gpt (step 30)"} and set(curves["step"]) == {0, 30}
    assert "Over the course of training" in result.path.read_text(encoding="utf-8")
