"""Runners: the interface, and one for each way that a model can be run."""

from wmprobe.models.runners.base import AnyModel, Decoder, Forward, Recording, Runner, Shape
from wmprobe.models.runners.choosing import as_runner, checkpoint_runner, is_runnable
from wmprobe.models.runners.function import FunctionRunner
from wmprobe.models.runners.fused import FusedRunner
from wmprobe.models.runners.hooks import HookRunner

__all__ = [
    "AnyModel",
    "Decoder",
    "Forward",
    "FunctionRunner",
    "FusedRunner",
    "HookRunner",
    "Recording",
    "Runner",
    "Shape",
    "as_runner",
    "checkpoint_runner",
    "is_runnable",
]
