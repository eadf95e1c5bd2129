"""Batched generation, greedy or sampled. An answer does not depend on its batch."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_positive
from wmprobe.models.runners import AnyModel, Decoder, as_runner, is_runnable
from wmprobe.models.runners import Forward as Forward
from wmprobe.models.tokens import Mask, Tokens, unpadded
from wmprobe.tasks.formats.vocabulary import END
from wmprobe.tasks.random_streams import scramble, unit

_TOKENS_A_BATCH = 16_384


def equal_lengths(
    sequences: Sequence[Sequence[int]], batch_size: int | None = None
) -> Iterator[tuple[list[int], Tensor]]:
    """The places and tokens of batches that need no padding."""
    groups: dict[int, list[int]] = {}
    for place, sequence in enumerate(sequences):
        groups.setdefault(len(sequence), []).append(place)
    for length, places in groups.items():
        size = batch_size or max(1, _TOKENS_A_BATCH // length)
        for start in range(0, len(places), size):
            rows = places[start : start + size]
            yield rows, torch.from_numpy(np.array([sequences[row] for row in rows], dtype=np.int64))


@torch.no_grad()
@checked
def generate(
    forward: AnyModel | Forward,
    prompts: Tokens,
    *,
    max_new_tokens: int,
    stop: Collection[int] = (END,),
    n_ctx: int | None = None,
    temperature: float = 0.0,
    seed: int = 0,
    attention_mask: Mask = None,
    batch_size: int | None = None,
) -> list[list[int]]:
    """Continue prompts, in batches, and with a key/value cache where the model has one.

    Args:
        forward: A subject, a TransformerLens model, a runner, or a function from tokens to logits.
        prompts: Tokens, padded or not; strings; or a tokenizer's encoding.
        max_new_tokens: The most tokens to write after a prompt.
        stop: The tokens that end an answer. By default ``[END]`` of the models that wmprobe trains.
        n_ctx: An answer also ends when this many positions are full. By default the model's.
        temperature: 0 takes the top token, and more samples.
        seed: A sampled answer is a function of this, the prompt, and how many equal prompts came
            before it.
        attention_mask: 1 at tokens and 0 at padding. Positions do not count padding.
        batch_size: The most prompts in one forward pass.

    Returns:
        For each prompt, the tokens that follow it, up to and including the first that is in
        ``stop``.
    """
    if not temperature >= 0:
        raise UserError(f"temperature must be 0 or more, not {temperature}.")
    require_positive(
        max_new_tokens=max_new_tokens, batch_size=1 if batch_size is None else batch_size
    )
    runner = as_runner(forward) if is_runnable(forward) or not callable(forward) else None
    n_ctx = n_ctx or (runner.shape.n_ctx if runner else None)
    sequences = unpadded(prompts, runner and forward, attention_mask) if len(prompts) else []
    keys = _keys(sequences, seed) if temperature else np.zeros(len(sequences), dtype=np.uint64)
    answers: list[list[int]] = [[] for _ in sequences]
    for rows, tokens in equal_lengths(sequences, batch_size):
        width = tokens.shape[1]
        steps = min(max_new_tokens, n_ctx - width + 1) if n_ctx else max_new_tokens
        if steps < 1:
            raise UserError(f"A prompt of {width} tokens does not fit in {n_ctx} positions.")
        decoder = runner.decoder(width + steps) if runner else lambda so_far: forward(so_far)[:, -1]
        new = _continue(decoder, tokens, steps, stop, temperature, keys[rows])
        for row, answer in zip(rows, new, strict=True):
            answers[row] = answer
    return answers


def _continue(
    decoder: Decoder,
    tokens: Tensor,
    steps: int,
    stop: Collection[int],
    temperature: float,
    keys: np.ndarray,
) -> list[list[int]]:
    prompt, endings = tokens.shape[1], torch.tensor(list(stop), dtype=torch.long)
    sizes, going = torch.zeros(len(tokens), dtype=torch.long), torch.ones(len(tokens)).bool()
    for step in range(steps):
        chosen = _choose(decoder(tokens).float().cpu(), temperature, keys, step)
        tokens = torch.cat([tokens, chosen[:, None]], dim=1)
        sizes += going
        going &= ~torch.isin(chosen, endings)
        if not going.any():
            break
    return [
        new[:size] for new, size in zip(tokens[:, prompt:].tolist(), sizes.tolist(), strict=True)
    ]


def _choose(logits: Tensor, temperature: float, keys: np.ndarray, step: int) -> Tensor:
    if not temperature:
        return logits.argmax(dim=-1)
    cumulative = (logits.double() / temperature).softmax(dim=-1).cumsum(dim=-1)
    draws = torch.from_numpy(unit(scramble(keys, step)))[:, None]
    return (cumulative[:, :-1] <= draws).sum(dim=-1)


def _keys(prompts: Sequence[Sequence[int]], seed: int) -> np.ndarray:
    seen: dict[tuple[int, ...], int] = {}
    keys = []
    for prompt in map(tuple, prompts):
        seen[prompt] = seen.get(prompt, 0) + 1
        keys.append(np.random.SeedSequence([seed, seen[prompt], *prompt]).generate_state(1)[0])
    return np.array(keys, dtype=np.uint64)
