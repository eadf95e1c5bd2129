"""The one file that knows which TransformerLens is installed.

Under 3.9 a model is a ``HookedTransformer``; under 4.x it is a ``TransformerBridge``.
"""

import dataclasses
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial, update_wrapper
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor

from wmprobe.errors import UserError, require_choice, suggestion
from wmprobe.models.config import ModelConfig
from wmprobe.models.sites import HEAD_SITES, LOGITS, SITES, BoundEdits, apply_edit
from wmprobe.models.weights import Weights, check_weights, shapes, with_plain_norms

TransformerModel = Any
"""A ``HookedTransformer`` or a ``TransformerBridge``."""
Hook = tuple[str | Callable[[str], bool], Callable[..., Tensor | None]]
"""A hook point's name, or a test of names, and a function that reads its activation or returns
another: ``fn(activation)``, or TransformerLens's ``fn(activation, hook)``."""

_HOOK_PARENTS = dict.fromkeys(HEAD_SITES, "attn.")

_BRIDGE_NAMES = {
    "W_E": "weight",
    "W_pos": "weight",
    "W_U": "weight",
    "b_U": "bias",
    "w": "weight",
    "b": "bias",
}

_SET_BY_THE_RUN = frozenset(
    {"device", "n_devices", "seed", "n_params", "model_name", "init_weights", "d_vocab_out"}
    | {"d_vocab", "n_ctx", "rotary_adjacent_pairs", "tokenizer_name", "default_prepend_bos"}
)


@cache
def lens_version() -> str:
    return version("transformer-lens")


def _is_bridge() -> bool:
    return int(lens_version().partition(".")[0]) >= 4


def hook_name(site: str, layer: int) -> str:
    require_choice("site", site, SITES)
    point = "mlp.hook_post" if site == "mlp_post" else f"{_HOOK_PARENTS.get(site, '')}hook_{site}"
    return f"blocks.{layer}.{point}"


def fields_of(config: ModelConfig) -> dict[str, Any]:
    """The arguments of either version's config class."""
    return config.model_dump() | {
        "d_head": config.head_width,
        "d_mlp": config.mlp_width or None,
        "rotary_dim": config.rotary_width or None,
        "default_prepend_bos": False,
    }


def build_model(weights: Weights, config: ModelConfig, tokenizer: Any = None) -> TransformerModel:
    """A TransformerLens model in eval mode that holds a copy of the weights."""
    check_weights(weights, config)
    fields = fields_of(config) | {"init_weights": False, "device": "cpu"}
    # Building draws throw-away weights, which must not move the user's random generator.
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "HookedTransformer is deprecated")
        if _is_bridge():
            from transformer_lens.config import TransformerBridgeConfig
            from transformer_lens.model_bridge import TransformerBridge

            model = TransformerBridge.boot_native(TransformerBridgeConfig(**fields))
            if fields.get("gated_mlp"):
                _add_output_biases(model)
        else:
            from transformer_lens import HookedTransformer, HookedTransformerConfig

            model = HookedTransformer(HookedTransformerConfig(**fields), move_to_device=False)
    for name, view in weights_of(model, config).items():
        view.copy_(weights[name].detach())
    if tokenizer is not None:
        model.tokenizer, model.cfg.tokenizer_prepends_bos = tokenizer, False
        model.generate = update_wrapper(partial(_generate, model), type(model).generate)
    mark_plain(model)
    device = weights["embed.W_E"].device
    return (model if device.type == "cpu" else model.to(device)).eval()


def _add_output_biases(model: TransformerModel) -> None:
    """A ``HookedTransformer``'s gated MLP has one, and a bridge's has none."""
    for block in model.blocks:
        block.mlp.out.original_component.bias = torch.nn.Parameter(torch.zeros(model.cfg.d_model))


def _generate(
    model: TransformerModel, input: Any = "", max_new_tokens: int = 10, *args: Any, **options: Any
) -> Any:
    """TransformerLens's ``generate``, kept from the cases that it gets wrong: 3.9's cache loses
    the positions, padding is attended to, and nothing stops at the end of the window."""
    tokens = input if isinstance(input, Tensor) else model.to_tokens(input, truncate=False)
    if tokens.ndim == 2 and (tokens[:, [0, -1]] == model.tokenizer.pad_token_id).any():
        raise UserError(
            "This generate takes prompts of one length, with no padding. For others use "
            "ckpt.answer(queries), or wmprobe.generate(ckpt, prompts, max_new_tokens=...)."
        )
    if (room := model.cfg.n_ctx - tokens.shape[1]) < 1:
        raise UserError(f"A prompt of {tokens.shape[1]} tokens fills this model's window.")
    options["use_past_kv_cache"] = False
    return type(model).generate(model, input, min(max_new_tokens, room), *args, **options)


def weights_of(model: TransformerModel, config: ModelConfig) -> Weights:
    """Views of a model's parameters in our layout: writing to one changes the model."""
    state, expected = model.state_dict(), shapes(config)
    if not _is_bridge():
        # process_weights_ folds the norms' parameters into the matrices, and drops them.
        state = with_plain_norms(state, config)
        return {name: state[name] for name in expected}
    views = {}
    for name, shape in expected.items():
        prefix, _, kind = name.rpartition(".")
        part = "weight" if kind.startswith("W_") else "bias"
        tensor = state[f"{prefix}.{_BRIDGE_NAMES.get(kind) or f'{kind[2:].lower()}.{part}'}"]
        if kind in ("W_Q", "W_K", "W_V"):
            views[name] = tensor.view(shape[0], shape[2], shape[1]).mT
        else:
            transposed = kind in ("W_O", "W_in", "W_gate", "W_out", "W_U")
            views[name] = (tensor.T if transposed else tensor).view(shape)
    return views


def config_fields(config: Any) -> dict[str, Any]:
    """The fields that we take from a TransformerLens config object. Any other that was changed
    from its default is refused by name: one version or the other would ignore it."""
    given = vars(config)
    fields = {name: given[name] for name in ModelConfig.model_fields if name in given}
    core = {name: given[name] for name in ("n_layers", "d_model", "d_head", "n_heads", "n_ctx")}
    with torch.random.fork_rng(devices=[]):
        plain = vars(type(config)(**core, act_fn=config.act_fn, attn_only=config.attn_only))
    declared = {f.name for f in dataclasses.fields(config)} | plain.keys()
    for name in sorted(declared - fields.keys() - _SET_BY_THE_RUN):
        if given.get(name) != plain.get(name):
            raise UserError(f"The model field {name}={given.get(name)!r} is not supported.")
    # A model trained from scratch is the same whichever dimensions rotate together.
    return fields | {"d_vocab": None, "rotary_adjacent_pairs": True}


def is_model(model: object) -> bool:
    """A bridge builds its ``hook_dict`` anew whenever it is read, so that is not read here."""
    return isinstance(model, torch.nn.Module) and (
        hasattr(type(model), "hook_dict") or hasattr(model, "hook_dict")
    )


def modules(model: Any) -> set[torch.nn.Module]:
    """A bridge keeps the model that it wraps out of its own ``modules()``. That method also names
    each module, which takes as long as a small model's decoding step."""
    roots = (model, getattr(model, "original_model", None))
    found = level = {root for root in roots if isinstance(root, torch.nn.Module)}
    while level:
        parts = {part for module in level for part in module._modules.values() if part is not None}
        found, level = found | parts, parts - found
    return found


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """No dropout for the block; each module then gets its mode back."""
    training = [module for module in modules(model) if module.training]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True


@contextmanager
def hooked(
    model: TransformerModel, hooks: Sequence[Hook], points: dict[str, Any] | None = None
) -> Iterator[TransformerModel]:
    """Attach hooks for the block. Exactly these come off again; the caller's stay. ``points`` is
    the model's ``hook_dict``, if the caller has kept it."""
    points, attached = points or (model.hook_dict if hooks else {}), []
    try:
        for name, function in hooks:
            for point in _points(points, name):
                point.add_hook(_taking_hook(function))
                attached.append((point, point.fwd_hooks[-1]))
        yield model
    finally:
        for point, handle in attached:
            handle.hook.remove()
            point.fwd_hooks = [other for other in point.fwd_hooks if other is not handle]


def _points(points: dict[str, Any], name: str | Callable[[str], bool]) -> list[Any]:
    if callable(name):
        # A bridge knows one hook point by several names.
        found = list(dict.fromkeys(point for known, point in points.items() if name(known)))
        if not found:
            raise UserError("A hook's filter accepts none of the model's hook points.")
        return found
    if name not in points:
        raise UserError(f"The model has no hook point {name!r}.{suggestion(name, points)}")
    return [points[name]]


def _taking_hook(function: Callable[..., Tensor | None]) -> Callable[..., Tensor | None]:
    """In the form that TransformerLens calls."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # Built into torch.
        return lambda activation, hook: function(activation)
    if "hook" in parameters:
        return function
    needed = [p for p in parameters.values() if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    return lambda activation, hook: function(*(activation, hook)[: max(1, len(needed))])


def as_hooks(model: TransformerModel, edits: BoundEdits) -> list[Hook]:
    """Edits as hooks that act alike under both versions."""

    def at_site(site: str, layer: int, activation: Tensor) -> Tensor:
        if site in HEAD_SITES and site != "pattern":
            return edits[site, layer](activation)
        return apply_edit(edits, site, layer, activation)

    keys = [key for key in edits if key != LOGITS]
    hooks: list[Hook] = [(hook_name(*k), partial(at_site, *k)) for k in keys if k[0] != "resid_mid"]
    for layer in (layer for site, layer in keys if site == "resid_mid"):
        hooks += _mid_stream_hooks(layer, partial(at_site, "resid_mid", layer))
    return hooks


def _mid_stream_hooks(layer: int, edit: Callable[[Tensor], Tensor]) -> list[Hook]:
    """A bridge passes an edit at ``hook_resid_mid`` to the MLP alone, so the change is added to
    the attention's output instead."""
    entered: list[Tensor] = []

    def change(out: Tensor) -> Tensor:
        stream = entered.pop() + out
        return out + (edit(stream.clone()) - stream)

    return [
        (hook_name("resid_pre", layer), lambda stream: entered.append(stream)),
        (hook_name("attn_out", layer), change),
    ]


def own_hooks(module: torch.nn.Module) -> bool:
    """Whether a user has put a hook, TransformerLens's kind or PyTorch's, on this very module."""
    return any(not is_wiring(handle) for handle in vars(module).get("fwd_hooks", ())) or _any_own(
        module._forward_hooks, module._forward_pre_hooks
    )


def is_wiring(handle: Any) -> bool:
    """Whether the hook at a hook point is one with which a bridge joins its parts."""
    return handle.is_permanent and home(handle.user_hook) == "transformer_lens"


def _any_own(*tables: dict[int, Any]) -> bool:
    # A bridge wires itself together with PyTorch hooks, and transformers gathers its outputs so.
    homes = (home(hook) for table in tables for hook in table.values())
    return any(library not in ("transformer_lens", "transformers") for library in homes)


def home(function: Any) -> str:
    """The package in which a function was written."""
    if isinstance(function, partial):
        return home(function.func)
    return str(getattr(function, "__module__", "")).partition(".")[0]


def has_hooks(model: TransformerModel) -> bool:
    """A user's, on any part of the model or on all modules."""
    torchs = torch.nn.modules.module
    everywhere = _any_own(torchs._global_forward_hooks, torchs._global_forward_pre_hooks)
    return everywhere or any(map(own_hooks, modules(model)))


def _parts(model: TransformerModel) -> set[tuple[str, str, bool]]:
    return {
        (name, type(module).__name__, "forward" in vars(module))
        for name, module in model.named_modules()
    }


def mark_plain(model: TransformerModel) -> None:
    """Record that the model's present parts are those which its weights describe."""
    model.built_from = _parts(model)


def is_plain(model: TransformerModel) -> bool:
    """Whether a model is still described by its weights alone: it has no hooks, and no part was
    replaced since :func:`mark_plain`."""
    return not has_hooks(model) and _parts(model) == model.built_from


@contextmanager
def unembedding_from(model: TransformerModel, start: int) -> Iterator[None]:
    """Skip the unembedding of earlier columns, unless someone is watching it."""
    if not start or has_hooks(model.unembed):
        yield
        return
    with model.unembed.register_forward_pre_hook(lambda _, args: (args[0][:, start:], *args[1:])):
        yield


def apply_mlp(model: TransformerModel, layer: int, stream: Tensor) -> Tensor:
    block = model.blocks[layer]
    for name in ("ln2", "mlp", "ln2_post"):
        if (part := getattr(block, name, None)) is not None:
            stream = part(stream)
            stream = stream[0] if isinstance(stream, tuple) else stream
    return stream


def apply_unembedding(model: TransformerModel, stream: Tensor) -> Tensor:
    norm = getattr(model, "ln_final", None)
    logits = model.unembed(stream if norm is None else norm(stream))
    cap = getattr(model.cfg, "output_logits_soft_cap", None) or 0
    return cap * torch.tanh(logits / cap) if cap > 0 else logits


def attention_weights(model: TransformerModel, layer: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    attention = model.blocks[layer].attn
    # A HookedTransformer repeats grouped keys and values in W_K and W_V.
    keys, values = (getattr(attention, f"_W_{p}", getattr(attention, f"W_{p}")) for p in "KV")
    return attention.W_Q, keys, values, attention.W_O


def tokenize(model: TransformerModel, text: str) -> list[int]:
    """As ``to_tokens``, but a text that is too long is not cut short."""
    return model.to_tokens(text, truncate=False)[0].tolist()


def run(model: TransformerModel, tokens: Tensor, hooks: Sequence[Hook] = ()) -> Tensor:
    """Logits ``[batch, pos, d_vocab]`` under ``hooks``, for tokens on any device."""
    with hooked(model, hooks):
        return model(tokens.to(next(model.parameters()).device))
