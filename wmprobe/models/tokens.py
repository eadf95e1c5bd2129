"""Prompts as a caller has them, turned into lists of tokens with no padding."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Int, Shaped
from numpy.typing import ArrayLike
from torch import Tensor

from wmprobe.errors import UserError
from wmprobe.models import adapter
from wmprobe.models.runners import AnyModel, Runner, as_runner

Tokens: TypeAlias = (
    Int[Tensor, "batch pos"]
    | Int[np.ndarray, "batch pos"]
    | Sequence[Sequence[int]]
    | str
    | Sequence[str]
    | Mapping[str, Any]
)
"""Prompts: an array, padded on either side or not at all; token lists of any lengths; strings; or
what a tokenizer returns."""
Mask: TypeAlias = Shaped[Tensor, "batch pos"] | ArrayLike | None
"""For each position of each prompt: 1 at a token, and 0 at padding."""

_FORMS = (
    "Tokens are a [prompt, pos] tensor, a list of token lists, strings, or a tokenizer's encoding."
)


def as_sequences(tokens: Tokens, model: AnyModel, attention_mask: Mask = None) -> list[list[int]]:
    """Prompts as lists, checked against the model's vocabulary and context length.

    Strings are tokenised as by the model's ``to_tokens``. Without a mask, a tensor or an array
    loses the model's padding token at either end. So do several lists of one length that come with
    a TransformerLens model; a checkpoint's lists may end in whatever it generated.
    """
    shape, rows = as_runner(model).shape, unpadded(tokens, model, attention_mask)
    flat = np.concatenate(rows)
    if flat.min() < 0 or flat.max() >= shape.d_vocab:
        raise UserError(f"This model's tokens run from 0 to {shape.d_vocab - 1}.")
    if (longest := max(map(len, rows))) > shape.n_ctx:
        raise UserError(f"A prompt of {longest} tokens does not fit in {shape.n_ctx} positions.")
    return rows


class _Unpadded(list[list[int]]):
    """Marks prompts that have been read, so that a second reading takes nothing more off."""


def unpadded(tokens: Any, model: AnyModel | None, attention_mask: Mask = None) -> list[list[int]]:
    """:func:`as_sequences` without the checks that need a model's shape."""
    if isinstance(tokens, _Unpadded) and attention_mask is None:
        return tokens
    if isinstance(tokens, Mapping):
        if "input_ids" not in tokens:
            raise UserError(f"An encoding needs input_ids; this one has {list(tokens)}.")
        mask = tokens.get("attention_mask") if attention_mask is None else attention_mask
        ids = tokens["input_ids"]
        if len(ids) and not hasattr(_listed(ids[0]), "__len__"):
            ids, mask = [ids], None if mask is None else [mask]
        return unpadded(ids, model, mask)
    runner = None if model is None else as_runner(model)
    if texts := _texts(tokens):
        if attention_mask is not None:
            raise UserError("Strings have no padding: leave attention_mask out.")
        return _checked([adapter.tokenize(_with_tokenizer(runner), text) for text in texts])
    rows = _checked(tokens)
    if attention_mask is not None:
        return _checked(_masked(rows, attention_mask))
    if runner is None or runner.pad_token is None or len(set(map(len, rows))) > 1:
        return rows
    as_array = hasattr(tokens, "shape") or all(hasattr(row, "shape") for row in tokens)
    return _trimmed(rows, runner) if as_array or (adapter.is_model(model) and rows[1:]) else rows


def one_prompt(tokens: Any, model: AnyModel, attention_mask: Mask = None) -> list[int]:
    """A single prompt, with or without a batch dimension."""
    if not isinstance(tokens, Mapping) and not _texts(tokens):
        tokens = [tokens] if np.ndim(_listed(tokens)[:1]) == 1 else tokens
        if attention_mask is not None:
            attention_mask = np.atleast_2d(_listed(attention_mask))
    rows = as_sequences(tokens, model, attention_mask)
    if len(rows) > 1:
        raise UserError(f"This takes one prompt, not {len(rows)}.")
    return rows[0]


def single_token(text: str, runner: Runner) -> int:
    """The one token that continues a prompt with ``text``. SentencePiece would encode ``"B"``
    alone as it does ``" B"``."""
    tokenizer = _with_tokenizer(runner).tokenizer
    found = tokenizer.encode(text, add_special_tokens=False)
    decode = partial(tokenizer.decode, clean_up_tokenization_spaces=False)
    for token in (*found[-1:], tokenizer.get_vocab().get(text)):
        if token is not None and decode([token, token]) == decode([token]) + text:
            return token
    if len(found) != 1:
        raise UserError(f"{text!r} is {len(found)} tokens for this model, not one.")
    if found[0] == tokenizer.unk_token_id and text != tokenizer.unk_token:
        raise UserError(f"This model has no token {text!r}.")
    if tokenizer.convert_ids_to_tokens(found[0]).startswith(("▁", "Ġ")) and text[0] != " ":
        raise UserError(f"{text!r} is one token for this model only after a space: {' ' + text!r}.")
    return found[0]


def on_host(values: Any) -> Any:
    """Arrays and tensors of any device as plain numbers, also inside lists."""
    if isinstance(values, list | tuple):
        return [on_host(value) for value in values]
    return _listed(values)


def _listed(values: Any) -> Any:
    return values.tolist() if hasattr(values, "tolist") else values


def _texts(tokens: Any) -> list[str]:
    if isinstance(tokens, str):
        return [tokens]
    try:
        return list(map(str, tokens)) if all(isinstance(row, str) for row in tokens) else []
    except TypeError:
        return []


def _with_tokenizer(runner: Runner | None) -> adapter.TransformerModel:
    if runner is None or runner.tokenizer is None:
        raise UserError("This model has no tokenizer, so it takes tokens and not strings.")
    return runner.model


def _checked(tokens: Any) -> _Unpadded:
    try:
        rows = _Unpadded(
            row.flatten().tolist() if isinstance(row, Tensor | np.ndarray) else list(row)
            for row in _listed(tokens)
        )
        flat = np.concatenate(rows)
    except (TypeError, ValueError) as error:
        raise UserError(_FORMS) from error
    if flat.dtype.kind not in "iu" or flat.ndim > 1 or not all(rows):
        raise UserError("Every prompt needs one or more tokens, and tokens are whole numbers.")
    return rows


def _masked(rows: list[list[int]], mask: Any) -> list[list[int]]:
    flags = [np.asarray(_listed(row)) for row in _listed(mask)]
    if [flag.shape for flag in flags] != [(len(row),) for row in rows]:
        raise UserError("The attention mask needs the shape of the tokens, [prompt, pos].")
    kept = []
    for number, (row, flag) in enumerate(zip(rows, flags, strict=True)):
        places = np.flatnonzero(flag)
        if not places.size or places[-1] - places[0] >= places.size or (flag[places] != 1).any():
            raise UserError(
                f"The attention mask of prompt {number} must be one run of 1s, with 0s for the "
                "padding before or after it."
            )
        kept.append(row[places[0] : places[-1] + 1])
    return kept


def _trimmed(rows: list[list[int]], runner: Runner) -> _Unpadded:
    real = np.array(rows) != runner.pad_token
    if real[:, [0, -1]].all() or real.shape[1] == 1:
        return _Unpadded(rows)
    before, after = real.argmax(axis=1), real[:, ::-1].argmax(axis=1)
    inside = (real.sum(axis=1) + before + after < real.shape[1]) & real.any(axis=1)
    if inside.any() and not any(_pads_with(runner, marker) for marker in ("bos", "eos")):
        return _Unpadded(rows)  # Drawn like any other token, so not there as padding.
    before, after = _less_marker(before, runner, "bos"), _less_marker(after, runner, "eos")
    if not real.any(axis=1).all():
        raise UserError("A prompt holds only the padding token. Pass attention_mask.")
    return _Unpadded(row[a : len(row) - b] for row, a, b in zip(rows, before, after, strict=True))


def _pads_with(runner: Runner, marker: str) -> bool:
    return runner.pad_token == getattr(runner.tokenizer, f"{marker}_token_id", None)


def _less_marker(runs: np.ndarray, runner: Runner, marker: str) -> np.ndarray:
    """GPT-2 and others pad with the token that also begins or ends a text. If even the longest
    prompt has it there, then it belongs to every prompt."""
    if not runs.min() or not _pads_with(runner, marker):
        return runs
    if runs.min() > 1:
        raise UserError(
            f"Every prompt is padded, and this model's padding token is also its {marker} token, "
            "so the prompts' ends are unclear. Pass attention_mask, or the tokenizer's encoding."
        )
    return runs - 1
