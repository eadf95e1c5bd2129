"""oneDNN's product is forced here, so that it is tested on processors that would not choose it."""

import time

import pytest
import torch
import torch.nn.functional as F

from tests.small import same_weights, train_tiny
from wmprobe.models import products
from wmprobe.models.config import ModelConfig
from wmprobe.models.fused import Fused
from wmprobe.models.weights import initial_weights
from wmprobe.training import learner

pytestmark = pytest.mark.skipif(products._operator() is None, reason="This build has no oneDNN.")
choice = products.onednn_is_faster.__wrapped__


@pytest.fixture
def calls(monkeypatch):
    """Every product that oneDNN is given, however small."""
    made, product = [], products._product
    monkeypatch.setattr(products, "_FEWEST_MULTIPLICATIONS", 1)
    monkeypatch.setattr(products, "_product", lambda *given: made.append(1) or product(*given))
    return made


@pytest.mark.parametrize("lay_out", [lambda w: w, lambda w: w.T.contiguous().T, lambda w: w[::2]])
@pytest.mark.parametrize(("rows", "width"), [((3, 5), 4), ((7,), 24), ((), 6)])
def test_values_and_two_orders_of_gradients_equal_pytorchs(calls, lay_out, rows, width):
    torch.manual_seed(0)
    x, weight = torch.randn(*rows, width), lay_out(torch.randn(12, width))
    given = [part.requires_grad_() for part in (x, weight, torch.randn(len(weight)))]

    def results(linear):
        out = linear(*given).relu_()
        first = torch.autograd.grad(out.square().sum(), given, create_graph=True)
        return out, first, torch.autograd.grad(sum(g.square().sum() for g in first), given)

    found = results(products.choose_linear(True))
    torch.testing.assert_close(found, results(F.linear), rtol=1e-3, atol=1e-2)
    assert len(calls) >= 3


def test_the_fused_forward_takes_it_in_float32_alone(calls):
    config = ModelConfig(d_model=16, d_vocab=9, n_ctx=8)
    weights, tokens = initial_weights(config, 0), torch.arange(16).view(2, 8) % 9
    fast, plain = (Fused(weights, config, onednn=onednn) for onednn in (True, False))
    with torch.autocast("cpu", torch.bfloat16):
        assert fast(tokens).dtype == torch.bfloat16
    assert not calls
    with torch.inference_mode():
        torch.testing.assert_close(fast(tokens), plain(tokens), rtol=1e-4, atol=1e-5)
    assert len(calls) == 6 * config.n_layers + 1


@pytest.mark.parametrize(
    ("capability", "default_cost", "chosen"),
    [("AVX512", 2.4, True), ("AVX512", 1.1, False), ("AVX2", 2.4, False)],
)
def test_it_is_chosen_only_where_it_is_clearly_faster(
    monkeypatch, capability, default_cost, chosen
):
    spent = []
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    monkeypatch.setattr(time, "perf_counter", lambda: sum(spent))
    monkeypatch.setattr(F, "linear", lambda *given: spent.append(default_cost))
    monkeypatch.setattr(products, "_product", lambda *given: spent.append(1))
    assert choice() == chosen


def test_without_the_private_operator_pytorchs_product_serves(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    assert not choice()
    assert products.choose_linear(True) is F.linear


@pytest.mark.parametrize("choice", ["onednn_is_faster", "gains_from_bfloat16"])
@pytest.mark.parametrize("first", [True, False])
def test_a_run_resumes_with_the_arithmetic_that_it_began_with(
    tmp_path, monkeypatch, calls, choice, first
):
    options, step, used = {"config": {"save_every": 2}, "steps": 5}, learner.Learner.step, set()

    def watched(self, batch, number):
        if number == 3 and interrupts:
            raise KeyboardInterrupt
        used.add((self.onednn, self.bfloat16))
        return step(self, batch, number)

    monkeypatch.setattr(learner.Learner, "step", watched)
    monkeypatch.setattr(learner, choice, lambda *about: first)
    interrupts = False
    unbroken = train_tiny(**options)
    interrupts = True
    with pytest.raises(KeyboardInterrupt):
        train_tiny(out=tmp_path, **options)
    interrupts = False
    monkeypatch.setattr(learner, choice, lambda *about: not first)
    assert same_weights(train_tiny(out=tmp_path, resume=True, **options).weights, unbroken.weights)
    assert len(used) == 1


def test_where_the_two_are_level_it_takes_only_few_rows_on_a_large_weight(monkeypatch, calls):
    monkeypatch.setattr(products, "onednn_is_faster", lambda: False)
    monkeypatch.setattr(products, "_LARGE_WEIGHT", 64)
    for rows, width, used in ((4, 8, 1), (200, 8, 0), (4, 7, 0)):
        calls.clear()
        x, weight = torch.randn(rows, 8), torch.randn(width, 8)
        torch.testing.assert_close(products.choose_linear()(x, weight, None), x @ weight.T)
        assert len(calls) == used
