"""Which runner a model gets."""

from collections.abc import Callable

from wmprobe.errors import UserError
from wmprobe.models import adapter, bridging
from wmprobe.models.config import ModelConfig
from wmprobe.models.runners.base import AnyModel, Runner
from wmprobe.models.runners.fused import FusedRunner
from wmprobe.models.runners.hooks import HookRunner
from wmprobe.models.runners.verified import VerifiedRunner
from wmprobe.models.weights import Weights
from wmprobe.tasks.formats.vocabulary import PAD


def is_runnable(model: object) -> bool:
    """Whether :func:`as_runner` takes it."""
    model = bridging.unwrapped(model)
    return isinstance(model, Runner) or adapter.is_model(model) or hasattr(model, "runner")


def as_runner(model: AnyModel) -> Runner:
    """A runner, a TransformerLens model, or anything with a ``runner``, such as a checkpoint."""
    if isinstance(model := bridging.unwrapped(model), Runner):
        return model
    if adapter.is_model(model):
        return VerifiedRunner(model) if bridging.is_bridged(model) else HookRunner(model)
    if isinstance(own := getattr(model, "runner", None), Runner):
        return own
    raise UserError(
        f"Expected a TransformerLens model or a checkpoint, not a {type(model).__name__}. "
        "Load a Hugging Face model with wmprobe.load_pretrained."
    )


def checkpoint_runner(
    weights: Weights,
    config: ModelConfig,
    *,
    built: adapter.TransformerModel | None,
    build: Callable[[], adapter.TransformerModel],
    pad_token: int | None = PAD,
) -> Runner:
    """For weights whose TransformerLens model a user may have ``built`` and changed: the fused
    forward on the model's current weights, unless only the model itself can follow the change."""
    if built is not None and not adapter.is_plain(built):
        return HookRunner(built)
    current = weights if built is None else adapter.weights_of(built, config)
    return FusedRunner(current, config, model=build, pad_token=pad_token)
