"""A Hugging Face model in this process, which never reads the same prefix twice in a row."""

import copy
import inspect
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from transformers import TopPLogitsWarper

from wmprobe.errors import UserError
from wmprobe.graphqa.backends import hub
from wmprobe.graphqa.backends.base import Model, Reply, Request, Sampling, Status, likelier_answer
from wmprobe.graphqa.replies.reasoning import marks_reasoning
from wmprobe.models.devices import choose_device, device_name
from wmprobe.models.hub import rotary_switch

_NEXT_QUESTION = "\nQ:"
_PREFILL_CHUNK = 1024


class LocalBackend:
    """Prompts go in sorted order, so that those with the same demonstrations are neighbours.

    The keys and values of one prompt are kept for the next, as far as their tokens agree. The
    runs of a prompt share all of them, and decode as one batch.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._device = device_name(model.device)
        # Half precision is slow on most CPUs, and rounds away the effect of a single edge.
        on_cpu = model.dtype == "auto" and self._device == "cpu"
        self._dtype = "float32" if on_cpu else model.dtype

    @cached_property
    def _weights(self) -> str:
        return hub.fingerprint(self._model.name)

    @property
    def identity(self) -> Mapping[str, Any]:
        return {"weights": self._weights, "dtype": self._model.dtype, "context": self.context}

    @property
    def context(self) -> int | None:
        limits = (self._model.context, hub.window(self._model.name))
        return min((limit for limit in limits if limit), default=None)

    def count(self, prompt: str) -> int:
        return len(hub.tokenize(hub.load_tokenizer(self._model.name), prompt).input_ids)

    def reader(self) -> "_Reader":
        """The network, which a process loads once."""
        device = str(choose_device(self._device))
        return _reader(self._model.name, self._weights, device, self._dtype)

    def answer(
        self, requests: Sequence[Request], sampling: Sampling
    ) -> Generator[tuple[int, Reply], None, None]:
        name, context = self._model.name, self.context
        choose_device(self._device)  # A missing one is refused before any file is read.
        tokenizer = hub.load_tokenizer(name)
        runs: dict[str, dict[int, int]] = {}
        for index, request in enumerate(requests):
            runs.setdefault(request.prompt, {})[index] = request.seed
        for prompt, seeds in sorted(runs.items()):
            ids = hub.tokenize(tokenizer, prompt).input_ids
            if sampling.score == "logits":
                text, yes, no = hub.begin_answer(tokenizer, prompt)
                ids = hub.encode(tokenizer, text).input_ids
            room = min(sampling.max_tokens, context - len(ids)) if context else sampling.max_tokens
            if room < 1:
                yield from ((index, Reply("", "too_long", len(ids), 0)) for index in seeds)
                continue
            reader = self.reader()
            if sampling.score == "logits":
                logits = reader.read(ids)[0][0]
                odds = float(logits[yes] - logits[no])
                reply = Reply(likelier_answer(odds), "complete", len(ids), 1, log_odds=odds)
                yield from ((index, reply) for index in seeds)
            else:
                yield from _decode(reader, tokenizer, ids, seeds, sampling, room)


class _Reader:
    """A network, and the cache of the last prompt that it read."""

    def __init__(self, network: Any) -> None:
        self.network = network
        self.switch = rotary_switch(network.config)
        """A cache made on one side of this length is wrong on the other."""
        self._ids: list[int] = []
        self._cache: Any = None
        takes = inspect.signature(network.forward).parameters
        self._options = {"use_cache": True} | (
            {"logits_to_keep": 1} if "logits_to_keep" in takes else {}
        )
        # transformers renamed the argument, and the output's field, during version 5.
        self._cache_name = "cache" if "cache" in takes else "past_key_values"

    @torch.inference_mode()
    def step(self, ids: Sequence[Sequence[int]], cache: Any) -> tuple[Tensor, Any]:
        """The logits after ``ids``, ``[batch, vocab]``, and the cache that holds them too."""
        tokens = torch.tensor(ids, device=self.network.device)
        out = self.network(tokens, **{self._cache_name: cache}, **self._options)
        if (cache := getattr(out, self._cache_name, None)) is None:
            raise UserError("This model keeps no key/value cache. Reach it through a server.")
        logits = out.logits[:, -1].float().cpu()
        if not logits.amax(dim=-1).isfinite().all():
            raise UserError("The model's logits are not numbers. Try the dtype float32.")
        return logits, cache

    def read(self, ids: list[int]) -> tuple[Tensor, Any]:
        """The logits after a prompt, and its cache, of which the caller may extend a copy."""
        pairs = zip(self._ids, ids[:-1], strict=False)
        known = min(len(self._ids), len(ids) - 1)
        shared = next((i for i, (old, new) in enumerate(pairs) if old != new), known)
        cache, surplus = self._cache, len(self._ids) - shared
        switched = (len(self._ids) > self.switch) != (len(ids) > self.switch)
        self._ids, self._cache = [], None
        if shared == 0 or switched or not _can_rewind(cache):
            cache, shared = None, 0
        elif surplus:
            cache.crop(-surplus)
        stops = range(shared + _PREFILL_CHUNK, len(ids), _PREFILL_CHUNK)
        stops_alike = (stop for stop in stops if not stop <= self.switch < len(ids))
        for start, stop in pairwise([shared, *stops_alike, len(ids)]):
            logits, cache = self.step([ids[start:stop]], cache)
        self._ids, self._cache = ids, cache
        return logits, cache


def _can_rewind(cache: Any) -> bool:
    """A sliding window or a recurrent state has forgotten what rewinding would need."""
    layers = getattr(cache, "layers", None)
    return bool(layers) and all(type(layer).__name__ == "DynamicLayer" for layer in layers or ())


@lru_cache(maxsize=1)
def _reader(name: str, weights: str, device: str, dtype: str) -> _Reader:
    hub.unload(_reader)
    network, report = hub.load_network(
        "AutoModelForCausalLM", name, weights, dtype=dtype, output_loading_info=True
    )
    if report["missing_keys"]:
        raise UserError(
            f"{name} lacks weights for {min(report['missing_keys'])}, which would stay random. "
            "Give a model that generates text."
        )
    return _Reader(network.to(device).eval())


def _decode(
    reader: _Reader,
    tokenizer: Any,
    ids: list[int],
    seeds: Mapping[int, int],
    sampling: Sampling,
    room: int,
) -> Iterator[tuple[int, Reply]]:
    """Draw one reply a seed, each from its own generator, so that none depends on the others."""
    stated = reader.network.generation_config.eos_token_id
    ends = {tokenizer.eos_token_id, *(stated if isinstance(stated, list) else [stated])}
    generators = {index: torch.Generator().manual_seed(seed) for index, seed in seeds.items()}
    drawn: dict[int, list[int]] = {index: [] for index in seeds}
    logits, cache = reader.read(ids)
    rows, cache = [0] * len(drawn), copy.deepcopy(cache)
    while drawn:
        for row, (index, tokens) in zip(rows, drawn.items(), strict=True):
            tokens.append(draw(logits[row], sampling, generators[index]))
        kept = []
        for row, index in zip(rows, list(drawn), strict=True):
            if status := _ending(drawn[index], tokenizer, ends, room):
                tokens = drawn.pop(index)
                yield index, Reply(_text(tokens, tokenizer, ends), status, len(ids), len(tokens))
            else:
                kept.append(row)
        if any(len(ids) + len(tokens) == reader.switch + 1 for tokens in drawn.values()):
            logits, cache = reader.step([ids + tokens for tokens in drawn.values()], None)
        elif drawn:
            if kept != list(range(len(logits))):
                cache.reorder_cache(torch.tensor(kept))
            logits, cache = reader.step([tokens[-1:] for tokens in drawn.values()], cache)
        rows = list(range(len(drawn)))


def _ending(tokens: list[int], tokenizer: Any, ends: set[int], room: int) -> Status | None:
    """A model with no chat template has finished when it starts a question of its own."""
    if tokens[-1] in ends:
        return "complete"
    if not tokenizer.chat_template and _NEXT_QUESTION in tokenizer.decode(tokens[-4:]):
        return "complete"
    return "cut_off" if len(tokens) >= room else None


def _text(tokens: list[int], tokenizer: Any, ends: set[int]) -> str:
    """Special tokens are dropped, unless they are what tells the reasoning from the answer."""
    said = [token for token in tokens if token not in ends]
    text = tokenizer.decode(said, skip_special_tokens=not marks_reasoning(tokenizer.decode(said)))
    return text if tokenizer.chat_template else text.partition(_NEXT_QUESTION)[0]


def draw(logits: Tensor, sampling: Sampling, generator: torch.Generator) -> int:
    """A token from the smallest set of likeliest ones whose mass reaches ``top_p``."""
    if sampling.temperature == 0:
        return int(logits.argmax())
    scaled = (logits - logits.max()).double()[None] / sampling.temperature
    nucleus = TopPLogitsWarper(sampling.top_p)(None, scaled)
    return int(torch.multinomial(nucleus.softmax(-1), 1, generator=generator))
