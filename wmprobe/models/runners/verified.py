"""Verify, then trust: each part of a bridged model is tried on random tokens before its first use.

A hook point can exist and do nothing, or hold something else than its name says. What fails is not
applicable, with the reason. A fast path that fails gives way to the plain forward pass.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from wmprobe.errors import NotApplicableError
from wmprobe.models import adapter, bridging
from wmprobe.models.runners.base import Decoder, Runner
from wmprobe.models.runners.bridge import BridgeRecording, BridgeRunner
from wmprobe.models.sites import HEAD_SITES, At, Key

Faults = dict[int, str]
"""By layer. A check of the whole model reports its fault under any."""

_FOUND: WeakKeyDictionary[Any, dict[tuple, Faults]] = WeakKeyDictionary()
_COLUMNS = 3
_ROUNDING = 1e-3


class VerifiedRunner(BridgeRunner):
    """A bridge round a Hugging Face model, as far as it passes the checks below."""

    def _faults(self, check: Callable[..., Faults], *arguments: Any) -> Faults:
        known = _FOUND.setdefault(self._model, {})
        if (check, arguments) not in known:
            try:
                with torch.no_grad(), bridging.unhooked(self._model):
                    faults = check(self._plain, *arguments)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # Another's code, which can fail in any way.
                reason = f"trying it fails with {type(error).__name__}: {error!s:.120}"
                faults = dict.fromkeys(range(self.shape.n_layers), reason.partition("\n")[0])
            known[check, arguments] = faults
        return known[check, arguments]

    def _refuse(self, what: str, fault: str | None) -> None:
        if fault:
            raise NotApplicableError(
                f"Under TransformerLens {adapter.lens_version()}, this "
                f"{type(self._model.original_model).__name__} has no usable {what}: {fault}."
            )

    def require(self, site: str, layer: int) -> None:
        super().require(site, layer)
        if site == "resid_mid":
            self.require("attn_out", layer)
        self._refuse(f"{site} in layer {layer}", self._faults(_site, site).get(layer))

    def _require_block(self, layer: int) -> None:
        """Attention and then an MLP, or the two in parallel, and nothing else."""
        for site in ("resid_pre", "attn_out" if self.shape.parallel else "resid_mid", "resid_post"):
            self.require(site, layer)

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        self.require("resid_pre", 0)
        return super().embed(tokens, positions)

    def mlp(self, layer: int, stream: Tensor) -> Tensor:
        self._require_block(layer)
        self._refuse("MLP by itself", self._faults(_mlp).get(0))
        return super().mlp(layer, stream)

    def unembed(self, stream: Tensor) -> Tensor:
        self._refuse("logit lens", self._faults(_lens).get(0))
        return super().unembed(stream)

    def unembeddings(self, tokens: Tensor) -> Tensor:
        self._refuse("unembedding matrix", self._faults(_unembeddings).get(0))
        return super().unembeddings(tokens)

    def attention_weights(self, layer: int) -> tuple[Tensor, ...]:
        self._require_block(layer)
        self._refuse("attention matrices", self._faults(_attention_weights).get(layer))
        return super().attention_weights(layer)

    @property
    def _runs_own_code(self) -> bool:
        """A user's hook or forward pass may count on seeing every column and layer."""
        model = self._model
        return bool(
            self._hooks or adapter.has_hooks(model) or bridging.own_code(model.original_model)
        )

    def decoder(self, capacity: int) -> Decoder:
        if self._runs_own_code or self._faults(_decoding):
            return Runner.decoder(self, capacity)
        return super().decoder(capacity)

    def recording(self, tokens: Tensor, keys: Iterable[Key]) -> BridgeRecording | None:
        if not (self.edits or self._runs_own_code):
            for cached in (True, False):
                if not self._faults(_resuming, cached):
                    return BridgeRecording(self, tokens, keys, cached=cached)
        return None


def _tokens(runner: Runner, rows: int, columns: int = _COLUMNS) -> Tensor:
    size, generator = (rows, min(columns, runner.shape.n_ctx)), torch.Generator().manual_seed(0)
    return torch.randint(runner.shape.d_vocab, size, generator=generator).to(runner.device)


def _same(found: Tensor, expected: Tensor, rounding: float = _ROUNDING) -> bool:
    spread = (expected - expected.mean(dim=-1, keepdim=True)).abs().max()
    return found.shape == expected.shape and bool(
        (found - expected).abs().max() <= rounding * spread + 1e-6
    )


def _rounding(runner: Runner) -> float:
    return max(_ROUNDING, 8 * torch.finfo(runner.dtype).eps)


def _site(runner: BridgeRunner, site: str) -> Faults:
    """A row for each layer gets NaN there, which reaches the logits through any weights."""
    shape, points = runner.shape, runner.model.hook_dict
    named = "attn_out" if site == "resid_mid" else site
    layers = [n for n in range(shape.n_layers) if adapter.hook_name(named, n) in points]
    faults = dict.fromkeys(range(shape.n_layers), "there is no such hook point")
    faults |= dict.fromkeys(layers, "its hook is never called")
    tokens = _tokens(runner, 1).repeat(shape.n_layers + 1, 1)
    expected = [*tokens.shape, shape.heads_at(site)]
    if site == "pattern" or site not in (*HEAD_SITES, "mlp_post"):
        expected.append(tokens.shape[1] if site == "pattern" else shape.d_model)

    def poison(layer: int, activation: Tensor, at: At) -> Tensor:
        if activation.ndim != 4 or list(activation.shape[: len(expected)]) != expected:
            faults[layer] = "its hook holds a tensor of another shape"
        elif faults.pop(layer, None):
            activation = activation.clone()
            activation[layer] = torch.nan
        else:
            faults[layer] = "its hook is called more than once"
        return activation

    logits = runner.edited({(site, n): partial(poison, n) for n in layers})(tokens, start=-1)
    if not logits[-1].isfinite().all():
        return dict.fromkeys(range(shape.n_layers), "a write there reaches other prompts")
    for layer in layers:
        if _same(logits[layer], logits[-1], _rounding(runner)):
            faults.setdefault(layer, "a write there does not reach the logits")
        if site == "mlp_post" and _is_output(runner.model, layer):
            faults[layer] = "the neurons of a mixture of experts have no hook"
    if site in ("attn_out", "resid_mid", "mlp_out"):
        faults |= _branch(runner, site, [layer for layer in layers if layer not in faults])
    return faults


def _is_output(model: adapter.TransformerModel, layer: int) -> bool:
    mlp = model.blocks[layer].mlp
    return mlp.hook_post is mlp.hook_out


def _branch(runner: BridgeRunner, site: str, layers: list[int]) -> Faults:
    """``resid_mid`` must settle the block's output, and a branch's output must not."""
    tokens, faults = _tokens(runner, runner.shape.n_layers + 1), {}

    def write(layer: int, activation: Tensor, at: At) -> Tensor:
        activation = activation.clone()
        activation[layer] = activation[-1]
        return activation

    def read(layer: int, stream: Tensor, at: At) -> Tensor:
        if site == "resid_mid" and not _same(stream[layer], stream[-1], _rounding(runner)):
            faults[layer] = "the stream after attention is not its input plus attention's output"
        elif site != "resid_mid" and torch.equal(stream[layer], stream[-1]):
            faults[layer] = "its hook holds the stream as well"
        return stream

    writing = runner.edited({(site, layer): partial(write, layer) for layer in layers})
    writing.edited({("resid_post", n): partial(read, n) for n in layers})(tokens, start=-1)
    return faults


def _lens(runner: BridgeRunner) -> Faults:
    tokens, key = _tokens(runner, 2), ("resid_post", runner.shape.n_layers - 1)
    lens = runner.unembed(runner.read(tokens, key))
    same = _same(lens, runner(tokens).float(), _rounding(runner))
    return {} if same else {0: "at the last layer it is not the model's answer"}


def _mlp(runner: BridgeRunner) -> Faults:
    tokens, last = _tokens(runner, 2), runner.shape.n_layers - 1
    silent = runner.edited({("attn_out", last): lambda out, at: torch.zeros_like(out)})
    before, after = (silent.read(tokens, (site, last)) for site in ("resid_pre", "resid_post"))
    same = _same(before + runner.mlp(last, before), after.float(), _rounding(runner))
    return {} if same else {0: "it reads more than one token's stream"}


def _unembeddings(runner: BridgeRunner) -> Faults:
    same = runner.unembeddings(_tokens(runner, 1)[0]).shape[1] == runner.shape.d_model
    return {} if same else {0: "the stream is projected to another width first"}


def _attention_weights(runner: BridgeRunner) -> Faults:
    shape, faults = runner.shape, {}
    for layer in range(shape.n_layers):
        matrices = runner.attention_weights(layer)
        runner.attention_norm(layer, torch.ones(1, 2, shape.d_model))
        heads = [shape.heads_at(site) for site in "qkvz"]
        if [len(matrix) for matrix in matrices] != heads or {m.ndim for m in matrices} != {3}:
            faults[layer] = "they are not split by head"
        if bridging.own_code(runner.model.blocks[layer].attn):
            faults[layer] = "a hook or a replaced part adds to what they compute"
    return faults


def _decoding(runner: BridgeRunner) -> Faults:
    tokens, decoder = _tokens(runner, 2, 8), runner.decoder(8)
    *_, cached = (decoder(tokens[:, : tokens.shape[1] - left]) for left in (2, 1, 0))
    return {} if _same(cached, runner(tokens, start=-1)[:, 0]) else {0: "other logits"}


def _resuming(runner: BridgeRunner, cached: bool) -> Faults:
    tokens, rows = _tokens(runner, 2, 8), torch.tensor([1, 0, 1])
    recording = BridgeRecording(runner, tokens, (), cached=cached)
    column = tokens.shape[1] // 2

    def double(stream: Tensor, at: At) -> Tensor:
        return stream * (1 + (at.positions >= column))[..., None, None]

    edits = {("resid_pre", runner.shape.n_layers // 2): double}
    resumed = runner.unembed(recording.resume(rows, column, edits))
    same = _same(resumed, runner.edited(edits)(tokens[rows], start=-1)[:, 0].float())
    return {} if same else {0: "other logits"}
