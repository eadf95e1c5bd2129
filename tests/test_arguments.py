from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
import torch

from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.tasks.config import DataConfig


@checked
def analysis(
    model: torch.nn.Module | None = None,
    *,
    out: str | PathLike[str] | None = None,
    pairs: int = 1,
    data: DataConfig | None = None,
    strength: float = 1.0,
    layers: int | Sequence[int] | None = None,
    split: Literal["train", "test"] = "test",
    untrained: bool = True,
    names: Mapping[str, int] | None = None,
    metric: Callable[[int], int] | None = None,
    **options: int,
):
    return "ran"


@pytest.mark.parametrize(
    "options",
    [
        {"model": "left to the function", "out": Path("x"), "other": "anything"},
        {"pairs": np.int64(3), "strength": 2, "untrained": np.False_},
        {"strength": np.float32(2), "layers": torch.tensor([0, 1]), "metric": abs},
        {"layers": range(2), "names": {}},
        {"layers": [0, np.int32(1)]},
    ],
)
def test_what_serves_is_let_through(options):
    assert analysis(**options) == "ran"


@pytest.mark.parametrize(
    ("name", "value", "wanted"),
    [
        ("pairs", "8", "a whole number"),
        ("pairs", 2.5, "a whole number"),
        ("pairs", True, "a whole number"),
        ("pairs", None, "a whole number"),
        ("strength", "high", "a number"),
        ("layers", "0,1", "a whole number or a list, each a whole number or None"),
        ("layers", ["0"], "a whole number or a list"),
        ("split", 1, "one of train, test"),
        ("untrained", "false", "True or False"),
        ("out", 5, "text or a path or None"),
        ("data", {}, "a DataConfig"),
        ("names", ["a"], "a mapping"),
        ("metric", "kl", "a function"),
    ],
)
def test_a_wrong_type_is_named(name, value, wanted):
    with pytest.raises(UserError, match=f"{name} must be {wanted}"):
        analysis(**{name: value})
