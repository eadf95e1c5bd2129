"""Every analysis on every architecture gives what Hugging Face's own forward pass does, or says why
it does not apply. The manual's table of support is what these tests find."""

import contextlib
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import wmprobe
from tests.architectures import ARCHITECTURES, GRAPH, TASK, TOKENS, wrapped
from wmprobe.errors import NotApplicableError
from wmprobe.models import adapter
from wmprobe.models.sites import SITES

pytestmark = pytest.mark.lens

MANUAL = Path(__file__).parents[3] / "docs" / "architectures.md"
CLEAN, CORRUPTED = TOKENS[:1], TOKENS[1:]
ANSWERS, SPAN = (5, 6), [4, 5, 9]
ATTENTION_OUT = r"(attn|attention)\.(o_proj|out_proj|dense|c_proj)$"
MLP_OUT = r"(down_proj|fc2|dense_4h_to_h|mlp\.c_proj|fc_out|w2)$"

close = partial(torch.testing.assert_close, atol=2e-3, rtol=1e-3, check_dtype=False)


def difference(logits):
    return (logits[0, -1, ANSWERS[0]] - logits[0, -1, ANSWERS[1]]).item()


def layers_of(model):
    return next(part for part in model.modules() if isinstance(part, torch.nn.ModuleList))


def part_of(model, layer, ending):
    found = [p for name, p in layers_of(model)[layer].named_modules() if re.search(ending, name)]
    return found[0] if found else None


def patched_input(model, part, width=slice(None), span=SPAN):
    """How far the clean input of a module, on the span, moves the corrupted run."""
    kept = []

    def copy(_, args):
        kept.append(args[0].reshape(TOKENS.shape[1], -1).clone())
        kept[-1][span, width] = kept[0][span, width]
        return kept[-1].view(args[0].shape), *args[1:]

    with part.register_forward_pre_hook(copy):
        model(CLEAN)
        moved = difference(model(CORRUPTED).logits)
    return moved - difference(model(CORRUPTED).logits)


def patched(runner, site, layer, span=SPAN, **options):
    options |= {"sites": site, "layers": layer, "spans": {"span": span}}
    return wmprobe.patch_model(runner, CLEAN, CORRUPTED, ANSWERS, **options)["logits"].to_numpy()


class Hiding(TorchFunctionMode):
    """No other token attends to the fourth."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func.__name__ == "softmax" and args[0].ndim > 2:
            scores = args[0].clone()
            scores[..., 4:, 3] = -torch.inf
            args = (scores, *args[1:])
        return func(*args, **kwargs or {})


def answers(model, subject):
    close(subject.runner(TOKENS), model(TOKENS).logits)
    tokens = TOKENS[:, :5]
    for _ in range(7):
        tokens = torch.cat([tokens, model(tokens).logits[:, -1:].argmax(-1)], dim=1)
    said = wmprobe.generate(subject, TOKENS[:, :5], max_new_tokens=7, stop=())
    assert said == tokens[:, 5:].tolist()


def streams(model, subject):
    entered = []
    with layers_of(model)[1].register_forward_pre_hook(lambda _, args: entered.append(args[0])):
        model(TOKENS)
    found = wmprobe.cache_activations(subject, TOKENS, layers=0, positions=2)
    close(found["resid_post", 0], entered[0][:, 2])
    expected = patched_input(model, layers_of(model)[1])
    for site, layer in (("resid_pre", 1), ("resid_post", 0)):
        assert patched(subject, site, layer) == pytest.approx([expected], abs=2e-3)


def heads(model, subject):
    part, by_head = part_of(model, 0, ATTENTION_OUT), patched(subject, "z", 0)

    width = getattr(model.config, "head_dim", None) or 8
    expected = [patched_input(model, part, slice(n * width, (n + 1) * width)) for n in range(4)]
    assert by_head == pytest.approx(expected, abs=2e-3)
    assert patched(subject, "attn_out", 0) == pytest.approx([patched_input(model, part)], abs=2e-3)


def neurons(model, subject):
    found = [patched(subject, site, 0).item() for site in ("mlp_post", "mlp_out")]
    assert found == pytest.approx([patched_input(model, part_of(model, 0, MLP_OUT))] * 2, abs=2e-3)


def attention(model, subject):
    found = wmprobe.attention_patterns(subject, CLEAN)
    close(found, torch.cat(model(CLEAN, output_attentions=True).attentions))
    summed = wmprobe.attention_by_span(subject, CLEAN, {"span": SPAN})["attention"]
    close(torch.tensor(summed), found[:, :, -1, SPAN].sum(-1).flatten())
    lost = wmprobe.knock_out_model(subject, CLEAN, ANSWERS, spans={"span": 3})["logits"].iloc[-1]
    with Hiding():
        hidden = difference(model(CLEAN).logits)
    expected = difference(model(CLEAN).logits) - hidden
    # A mask gives part of the freed attention to a sink, and knockout none.
    sinks = hasattr(part_of(model, 0, "self_attn$"), "sinks")
    assert abs(lost) > 1e-3 and (sinks or lost == pytest.approx(expected, abs=2e-3))


def lens(model, subject):
    table = wmprobe.logit_lens(subject, (5, 9), path=[5, 8, 9]).query("layer == 1")
    (prompt,) = subject.prompts([(5, 9)])
    tokens = torch.tensor([prompt.tokens + prompt.answer_tokens([5, 8, 9])[:-1]])
    expected = model(tokens).logits[0, len(prompt.tokens) - 1 :].softmax(-1).max(-1).values
    found = torch.tensor(table["top_probability"].to_numpy())
    assert len(found) >= 2
    close(found, expected[1 : len(found) + 1])


def weights(model, subject):
    edges = wmprobe.readout(subject, readouts=["weights"], layers=1).edges
    real = edges[edges["status"] != "invented"]
    assert set(zip(real["source"].map(int), real["target"].map(int), strict=True)) == GRAPH.edges


def circuits(model, subject):
    pair = (subject, CLEAN, CORRUPTED, ANSWERS)
    scores = wmprobe.score_connections(*pair, steps=1)
    paths = {"all": scores, "mlp": [("L1MLP", "logits")]}
    found = wmprobe.patch_paths(*pair, paths, direction="denoise")["logits"]
    gap = difference(model(CLEAN).logits) - difference(model(CORRUPTED).logits)
    expected = [gap, patched(subject, "mlp_out", 1, slice(None)).item()]
    assert found.tolist() == pytest.approx(expected, abs=5e-3)


CHECKS = {
    "Streams": streams,
    "Heads": heads,
    "Neurons": neurons,
    "Attention": attention,
    "Lens": lens,
    "Weights": weights,
    "Circuits": circuits,
}


def supported(check, model, subject):
    try:
        with torch.no_grad():
            check(model, subject)
    except NotApplicableError:
        return False
    return True


def caches(subject):
    """Whether a second step of decoding computes one column alone."""
    widths = []

    def note(stream, at):
        widths.append(stream.shape[1])
        return stream

    runner = subject.runner.edited({("resid_pre", 0): note})
    wmprobe.generate(runner, TOKENS[:, :3], max_new_tokens=2, stop=())
    return widths == [3, 1]


def stated(name):
    """The manual's row, where "4" means under TransformerLens 4 only."""
    lines = [line for line in MANUAL.read_text().splitlines() if line.startswith("|")]
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
    header = next(row for row in rows if "Circuits" in row)
    (row,) = (row for row in rows if len(row) == len(header) and name in row[0].split("; "))
    holds = ("yes", adapter.lens_version()[0])
    return {column: cell in holds for column, cell in zip(header[1:], row[1:], strict=True)}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_each_analysis_equals_hugging_faces_or_is_refused_as_the_manual_says(name):
    model, subject = wrapped(name)
    assert supported(answers, model, subject)
    found = {column: supported(check, model, subject) for column, check in CHECKS.items()}
    assert found | {"Cache": caches(subject)} == stated(name)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_patch_that_restarts_at_its_layer_equals_one_in_the_plain_forward_pass(name):
    subject, spans = wrapped(name)[1], {"early": [3, 4], "late": 7, "last": -1}
    plain = subject.forward([("blocks.0.hook_resid_pre", lambda stream: stream)])
    assert plain.recording(TOKENS, ()) is None
    assert subject.runner.plain_fused or subject.runner.recording(TOKENS, ())
    sites = []
    for site in SITES:
        with contextlib.suppress(NotApplicableError):
            subject.runner.require(site, 0)
            sites.append(site)
    arguments = (TOKENS, TOKENS.flip(0), ANSWERS)
    fast, slow = (
        wmprobe.patch_model(runner, *arguments, spans=spans, sites=sites, metric="probability")
        for runner in (subject, plain)
    )
    np.testing.assert_allclose(fast["logits"], slow["logits"], atol=1e-5)
    assert fast["logits"].abs().max() > 1e-5


@pytest.mark.parametrize("name", ["Falcon-H1", "Gemma 3", "Granite", "Mixtral", "OPT", "XGLM"])
def test_an_import_reopens_with_the_models_logits(name, tmp_path):
    (model := wrapped(name)[0]).save_pretrained(tmp_path / "theirs")
    wmprobe.wrap(tmp_path / "theirs", **TASK).save(tmp_path / "out")
    close(wmprobe.load(tmp_path / "out").runner(TOKENS), model(TOKENS).logits)


LISTED = {"template": "{edges} from {source} to {target} : {answer} .", "max_edges": 4}
LISTED |= {"max_length": 2, "context": "decoy"}


def on_graphs(subject, reader):
    tokens = torch.randint(16, (24, 4), generator=torch.Generator().manual_seed(0))
    yield lambda: wmprobe.reconstruct(subject)
    yield lambda: wmprobe.probe_model(subject, tokens, tokens[:, -1] % 2, layers=1)
    yield (
        lambda: (
            wmprobe.align_subspace(
                subject, tokens, tokens.flip(0), tokens[:, 0], layer=1, dimensions=2, steps=2
            ).table
        )
    )
    yield lambda: wmprobe.patch_model(
        subject, CLEAN, CORRUPTED, ANSWERS, method="attribution", checked_pairs=0
    )
    yield lambda: wmprobe.ablate_heads(subject, [(0, 1)], controls=1, queries=4)
    yield lambda: wmprobe.project(subject, layer=1)
    yield lambda: wmprobe.make_edit(subject, (0, 1), steps=1).forward(subject)(TOKENS)
    yield lambda: wmprobe.patch(reader, pairs=2, layers=1)
    yield lambda: wmprobe.knock_out(reader, pairs=2, layers=1)
    yield lambda: wmprobe.head_scores(reader, queries=2)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_other_analyses_give_a_result_or_a_reason(name):
    subject, refusals = wrapped(name)[1], []
    for analysis in on_graphs(subject, wmprobe.wrap(subject, **TASK | LISTED)):
        try:
            assert analysis() is not None
        except NotApplicableError as error:
            refusals.append(str(error))
    assert all("has no usable" in reason for reason in refusals)
    assert not refusals or not all(stated(name).values())
