"""A Hugging Face model as a reader of episodes."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor

from wmprobe.errors import UserError
from wmprobe.graphqa.backends import Model, hub
from wmprobe.graphqa.backends.local import LocalBackend
from wmprobe.graphqa.episodes import Readings, Shown
from wmprobe.graphqa.prompts import build_prompt


class LanguageReader:
    """The queries of an episode differ only in their last words, so the rest is read once."""

    def __init__(self, model: Model) -> None:
        backend = LocalBackend(model)
        self._cached, self._context = backend.reader(), backend.context
        self._tokenizer, network = hub.load_tokenizer(model.name), self._cached.network
        count = network.config.get_text_config().num_hidden_layers
        lists = (m for m in network.modules() if isinstance(m, torch.nn.ModuleList))
        if (layers := next((m for m in lists if len(m) == count), None)) is None:
            raise UserError(f"{model.name} keeps no list of its layers, so they cannot be read.")
        self._layers = layers

    def read(self, prompts: Sequence[Shown], updates: np.ndarray | None = None) -> Readings:
        alike: dict[object, dict[int, list[int]]] = {}
        for index, (query, shown) in enumerate(prompts):
            prompt = build_prompt(query, shown, worked=False).text
            text, yes, no = hub.begin_answer(self._tokenizer, prompt)
            ids = hub.encode(self._tokenizer, text).input_ids
            if self._context and len(ids) > self._context:
                raise UserError(f"A prompt has {len(ids)} tokens; the model holds {self._context}.")
            alike.setdefault((len(ids), query.graph, tuple(shown)), {})[index] = ids
        found: dict[int, tuple[Tensor, Tensor]] = {}
        for rows in alike.values():
            added = None if updates is None else torch.tensor(updates[list(rows)])
            logits, states = self._together(list(rows.values()), added)
            found |= zip(
                rows, zip(logits[:, yes] - logits[:, no], states, strict=True), strict=True
            )
        columns = zip(*(found[index] for index in range(len(prompts))), strict=True)
        return Readings(*(torch.stack(column).numpy() for column in columns))

    def _together(self, rows: list[list[int]], updates: Tensor | None) -> tuple[Tensor, Tensor]:
        """The last logits and states of prompts of one length."""
        columns = enumerate(zip(*rows, strict=True))
        shared = next((i for i, tokens in columns if len(set(tokens)) > 1), len(rows[0]) - 1)
        cache, states = None, []
        if shared and not shared <= self._cached.switch < len(rows[0]):
            cache = copy.deepcopy(self._cached.read(rows[0][:shared])[1])
            cache.reorder_cache(torch.zeros(len(rows), dtype=torch.long))
            rows = [ids[shared:] for ids in rows]

        def meet(layer: object, inputs: object, output: Tensor | tuple[Tensor, ...]) -> None:
            last = (output[0] if isinstance(output, tuple) else output)[:, -1]
            if updates is not None and layer is self._layers[-1]:
                last += updates.to(last)
            states.append(last.to("cpu", torch.float32, copy=True))

        with ExitStack() as hooks:
            for layer in self._layers:
                hooks.enter_context(layer.register_forward_hook(meet))
            return self._cached.step(rows, cache)[0], torch.stack(states, dim=1)
