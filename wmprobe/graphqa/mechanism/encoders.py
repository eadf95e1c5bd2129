"""The paper's phi: a text as a unit vector."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_positive
from wmprobe.graphqa.backends import hub

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_BATCH = 16


class TextEncoder:
    """The mean state of a Hugging Face model over a text's tokens, scaled to length one.

    ``name`` is a sentence encoder, or a language model for its own states; ``layer`` indexes its
    hidden states. A long text is read in pieces of ``window`` tokens, all of which count: cutting
    it short would drop the query, which stands after the edges. The default is the length that
    MiniLM was tuned for.
    """

    @checked
    def __init__(self, name: str = DEFAULT_ENCODER, *, layer: int = -1, window: int = 256) -> None:
        require_positive(window=window)
        self._name, self._layer, self._window = name, layer, window
        self._known: dict[str, np.ndarray] = {}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """``[text, d_model]``. A text with no token at all is the zero vector."""
        fresh = sorted(
            {text for text in texts if text not in self._known}, key=lambda t: (len(t), t)
        )
        for start in range(0, len(fresh), _BATCH):
            batch = fresh[start : start + _BATCH]
            self._known.update(zip(batch, self._encode(batch), strict=True))
        return np.array([self._known[text] for text in texts])

    def _encode(self, texts: list[str]) -> np.ndarray:
        import torch
        from torch.nn.utils.rnn import pad_sequence

        network = _network(self._name, hub.fingerprint(self._name))
        pieces = [(row, piece) for row, text in enumerate(texts) for piece in self._pieces(text)]
        sums = torch.zeros(len(texts), network.config.hidden_size)
        for start in range(0, len(pieces), _BATCH):
            rows, ids = zip(*pieces[start : start + _BATCH], strict=True)
            tokens = pad_sequence([torch.tensor(piece) for piece in ids], batch_first=True)
            mask = torch.arange(tokens.shape[1]) < torch.tensor([len(p) for p in ids])[:, None]
            with torch.no_grad():
                states = network(
                    tokens.to(network.device),
                    attention_mask=mask.long().to(network.device),
                    output_hidden_states=True,
                ).hidden_states
            if not -len(states) <= self._layer < len(states):
                raise UserError(
                    f"{self._name} has layers 0 to {len(states) - 1}, not {self._layer}."
                )
            pooled = (states[self._layer].float().cpu() * mask[..., None]).sum(1)
            sums.index_add_(0, torch.tensor(rows), pooled)
        return torch.nn.functional.normalize(sums, dim=-1).double().numpy()

    def _pieces(self, text: str) -> list[list[int]]:
        """Windows of the text's tokens, each between the special tokens that the model expects."""
        tokenizer = hub.load_tokenizer(self._name)
        frame = tokenizer("a", return_special_tokens_mask=True)
        plain = [i for i, special in enumerate(frame.special_tokens_mask) if not special]
        before, after = frame.input_ids[: plain[0]], frame.input_ids[plain[-1] + 1 :]
        ids = tokenizer(text, add_special_tokens=False, truncation=False, verbose=False).input_ids
        window = min(self._window, hub.window(self._name) or self._window)
        size = max(1, window - len(before) - len(after))
        pieces = ([*before, *ids[i : i + size], *after] for i in range(0, len(ids) or 1, size))
        return [piece for piece in pieces if piece]


@lru_cache(maxsize=1)
def _network(name: str, weights: str) -> Any:
    from wmprobe.models.devices import choose_device

    hub.unload(_network)
    network = hub.load_network("AutoModel", name, weights, dtype="float32")
    return network.to(choose_device("auto")).eval()
