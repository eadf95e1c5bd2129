"""A stand-in for a GPU: it computes on the CPU, and refuses what CUDA or MPS would refuse.

That is tensors of both devices in one operation, NumPy on a device's tensor, and float64. It says
nothing of kernels, precision or memory.
"""

from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, _pop_mode_temporarily
from transformers import PreTrainedModel

DEVICE = torch.device("mps")
_MAY_MIX = {"copy_", "view_as", "expand_as", "grad", "_has_compatible_shallow_copy_type"}


def _tensors(value):
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, list | tuple) and not (value and isinstance(value[-1], float)):
        return [tensor for part in value for tensor in _tensors(part)]
    return []


def _there(tensor):
    return getattr(tensor, "on_pretend_gpu", False)


def _placed(result, there):
    for tensor in _tensors(result) if there else ():
        if tensor.dtype == torch.float64:
            raise TypeError("MPS has no float64.")
        tensor.on_pretend_gpu = True
    return result


def _moved(tensor, *args, copy=False, **options):
    device, dtype = torch._C._nn._parse_to(*args, **options)[:2]
    there = _there(tensor) if device is None else device.type == DEVICE.type
    there = _there(args[0]) if args and isinstance(args[0], Tensor) else there
    return _placed(tensor.to(dtype or tensor.dtype, copy=copy or there != _there(tensor)), there)


class _Mode(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), options=None):
        options, name = dict(options or {}), function.__name__
        if name in ("to", "type_as", "cpu"):
            return _moved(*args, *["cpu"] * (name == "cpu"), **options)
        if name == "_parse_to":
            return function(*args, **options)
        if function == Tensor.device.__get__ and _there(args[0]):
            return DEVICE
        if function == Tensor.data.__set__:
            args[0].on_pretend_gpu = _there(args[1])
        if options.get("device") is not None:
            there = torch.device(options["device"]).type == DEVICE.type
            if there and options.get("generator"):
                raise RuntimeError("A CPU generator cannot draw on the GPU.")
            result = function(*args, **options | {"device": "cpu"})
            return _placed(result.clone() if args and result is args[0] else result, there)
        given = _tensors([*args, *options.values(), None])
        if not any(map(_there, given)):
            return function(*args, **options)
        if name in ("numpy", "__array__"):
            raise TypeError("NumPy cannot read a tensor on the GPU.")
        if name in ("__getitem__", "__setitem__"):
            if not _there(args[0]) and any(_there(i) and i.ndim for i in _tensors(args[1])):
                raise RuntimeError("An index on the GPU cannot index a tensor on the CPU.")
            given = [args[0], *(args[2:] if _tensors(args[1]) else ())]
        if name in _MAY_MIX:
            given = given[:1]
        if len({_there(each) for each in _tensors(given) if each.ndim or _there(each)}) > 1:
            raise RuntimeError(f"{name} was given tensors on both devices.")
        return _placed(function(*args, **options), any(map(_there, _tensors(given))))


def _parameter(cls, data=None, requires_grad=True, *, new=torch.nn.Parameter.__new__):
    return _placed(new(cls, data, requires_grad), _there(data))


def _loaded(cls, *args, load=PreTrainedModel.from_pretrained.__func__, **options):
    """Loading is on the CPU. Under the stand-in it would leave rotary angles uninitialised."""
    with _pop_mode_temporarily():
        return load(cls, *args, **options)


@contextmanager
def pretend_gpu():
    """Within the block, the device that this gives exists."""
    with (
        mock.patch("torch.backends.mps.is_available", return_value=True),
        mock.patch("torch.nn.Parameter.__new__", _parameter),
        mock.patch.object(PreTrainedModel, "from_pretrained", classmethod(_loaded)),
        _Mode(),
    ):
        yield DEVICE.type
