"""A TransformerLens bridge round a Hugging Face model, and what such a bridge leaves undone."""

import copy
import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import MethodType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from wmprobe.models import adapter
from wmprobe.models.products import choose_linear, onednn_is_faster, outgrows_cache

_LIBRARIES = ("torch", "transformers", "transformer_lens")
_SOFTMAXES = (torch.softmax, Tensor.softmax, torch.nn.functional.softmax)


def is_transformers_model(model: object) -> bool:
    return any(kind.__name__ == "PreTrainedModel" for kind in type(model).__mro__)


def is_bridged(model: object) -> bool:
    return is_transformers_model(getattr(model, "original_model", None))


def unwrapped(model: Any) -> Any:
    """The model inside ``DataParallel``, its distributed kind, or ``torch.compile``."""
    parallel = torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel
    if isinstance(model, torch.nn.Module) and not adapter.own_hooks(model):
        inner = model.module if isinstance(model, parallel) else model._modules.get("_orig_mod")
        return model if inner is None else unwrapped(inner)
    return model


def twin(model: torch.nn.Module) -> Any:
    """A copy that shares the model's parameters, for a bridge to wrap in place."""
    return copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})


def bridge_over(model: Any, tokenizer: Any = None) -> adapter.TransformerModel:
    from transformer_lens.model_bridge.sources import build_bridge_from_module

    kind = next(kind for kind in type(model).__mro__ if kind.__module__.startswith("transformers."))
    options = {"tokenizer": tokenizer, "model_name": model.name_or_path or kind.__name__}
    return build_bridge_from_module(model, kind.__name__, hf_config=model.config, **options).eval()


def own_code(model: torch.nn.Module) -> dict[str, torch.nn.Module]:
    """The parts with a hook or a forward pass of the user's, which no weights describe."""
    return {
        name or type(model).__name__: part
        for name, part in model.named_modules()
        if adapter.own_hooks(part) or adapter.home(part.forward) not in _LIBRARIES
    }


@contextmanager
def replaced(target: object, **attributes: Any) -> Iterator[None]:
    """Set attributes of one object for the block, past a bridge's own ``__setattr__``."""
    own = vars(target)
    before = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del own[name]
        own.update(before)


@contextmanager
def unhooked(model: adapter.TransformerModel) -> Iterator[None]:
    """Without the hooks at the model's hook points, which expect the user's own prompts."""
    with ExitStack() as stack:
        for point in {point for point in model.hook_dict.values() if point.fwd_hooks}:
            kept = list(filter(adapter.is_wiring, point.fwd_hooks))
            table = OrderedDict((each.hook.id, point._forward_hooks[each.hook.id]) for each in kept)
            stack.enter_context(replaced(point, _forward_hooks=table, fwd_hooks=kept))
        yield


@contextmanager
def returning(blocks: Iterable[torch.nn.Module], output: Any) -> Iterator[None]:
    """The blocks compute nothing, and each returns ``output``."""
    with ExitStack() as stack:
        for block in blocks:
            stack.enter_context(replaced(block, forward=lambda *args, **options: output))
        yield


def linears_that_gain(model: adapter.TransformerModel) -> list[torch.nn.Linear]:
    """Those that another matrix product than PyTorch's own can speed up on this machine."""
    found = (part for part in adapter.modules(model) if type(part) is torch.nn.Linear)
    return [part for part in found if onednn_is_faster() or outgrows_cache(part.weight)]


@contextmanager
def fastest_products(linears: Iterable[torch.nn.Linear]) -> Iterator[None]:
    """For the block, these layers use the machine's faster matrix product."""
    product: Any = choose_linear()
    with ExitStack() as stack:
        for part in linears:
            if "forward" not in vars(part):
                forward = partial(product, weight=part.weight, bias=part.bias)
                stack.enter_context(replaced(part, forward=forward))
        yield


def attentions(model: adapter.TransformerModel, *, delegating: bool) -> list[Any]:
    """A bridge either computes a layer's attention anew, or delegates it to the model's code."""
    from transformer_lens.model_bridge.generalized_components import AttentionBridge

    found = (part for block in model.blocks for part in block.children())
    return [
        part
        for part in found
        if isinstance(part, AttentionBridge)
        and (getattr(part.forward, "__func__", None) is AttentionBridge.forward) == delegating
    ]


def delegate_attention(model: adapter.TransformerModel) -> None:
    """For a bridge whose own attention is not the model's: it may miss a scale, a way of rotating,
    or a user's hook."""
    from transformer_lens.model_bridge.generalized_components import AttentionBridge

    for attention in attentions(model, delegating=False):
        vars(attention)["forward"] = MethodType(AttentionBridge.forward, attention)


@contextmanager
def writable_patterns(model: adapter.TransformerModel) -> Iterator[None]:
    """Delegated attention, such as OPT's, shows its pattern to the hooks only after using it. For
    the block they get it from the softmax instead, so that what they return counts."""
    with ExitStack() as stack:
        for attention in attentions(model, delegating=True):
            if attention.hook_pattern.fwd_hooks:
                mode = _AtSoftmax(attention.hook_pattern, model.cfg.n_heads)
                inner = attention.original_component
                stack.enter_context(replaced(inner, forward=partial(mode.attend, inner.forward)))
        yield


class _AtSoftmax(TorchFunctionMode):
    def __init__(self, point: Callable[[Tensor], Tensor], heads: int) -> None:
        super().__init__()
        self._point, self._heads = point, heads

    def attend(self, forward: Callable[..., tuple], *args: Any, **options: Any) -> tuple:
        with self:
            output, _, *rest = forward(*args, **options)
        # Given a pattern, the bridge would call the hooks a second time.
        return output, None, *rest

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _SOFTMAXES and result.ndim >= 3:
            pattern = result.reshape(-1, self._heads, *result.shape[-2:])
            return self._point(pattern).reshape(result.shape)
        return result


@contextmanager
def caching(model: adapter.TransformerModel, cache: Any) -> Iterator[dict[str, Any]]:
    """The arguments that make a forward pass read and extend a Hugging Face ``cache``. transformers
    renamed that argument during version 5, and a bridge's own attention knows the old name only."""

    def give(attention: Any, args: tuple, options: dict[str, Any]) -> tuple:
        return args, options | {"past_key_values": cache}

    takes = inspect.signature(model.original_model.forward).parameters
    with ExitStack() as stack:
        for attention in attentions(model, delegating=False):
            stack.enter_context(attention.register_forward_pre_hook(give, with_kwargs=True))
        yield {"cache" if "cache" in takes else "past_key_values": cache, "use_cache": True}
