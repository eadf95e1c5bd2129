"""Transformers whose weights are set directly, so that it is known where they keep a graph.

None looks for the destination. Each follows edges from the source for as long as it can.
"""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from wmprobe.graphs.source import GraphSource
from wmprobe.models.config import ModelConfig
from wmprobe.models.runners import FusedRunner
from wmprobe.models.subject import Subject
from wmprobe.models.weights import initial_weights, shapes
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.formats.token_format import TokenFormat
from wmprobe.tasks.formats.vocabulary import END, GEN, SEPARATOR, STATE
from wmprobe.tasks.task_data import build_task_data

Place = Literal["embedding", "layer 1", "unembedding"]
_LAYERS, _SHARP, _LOGIT = 3, 30.0, 10.0


class _Planting:
    """Zero weights. The stream has three parts as wide as the vocabulary: the token, notes, and
    what is unembedded. A one-hot position and a flag follow."""

    def __init__(self, source: GraphSource, seed: int, data: DataConfig) -> None:
        self.task_data = build_task_data(source, data, seed=seed)
        vocabulary, places = self.task_data.vocabulary, self.task_data.longest_sequence
        words = len(vocabulary)
        self.names = torch.arange(vocabulary.first_name, words)
        self.config = ModelConfig(
            n_layers=_LAYERS,
            n_heads=2 if data.in_context else 1,
            d_model=3 * words + places + 1,
            d_head=max(words, places + 1),
            d_mlp=words,
            normalization_type=None,
            n_ctx=places,
            d_vocab=words,
        )
        self.weights = {name: torch.zeros(shape) for name, shape in shapes(self.config).items()}
        stream = torch.arange(self.config.d_model).split([words] * 3 + [places, 1])
        self.token, self.notes, self.out, self.place, self.flag = stream
        self.weights["embed.W_E"][range(words), self.token] = 1
        self.weights["pos_embed.W_pos"][range(places), self.place] = 1
        self.weights["unembed.W_U"][self.out, range(words)] = _LOGIT
        self.weights["unembed.b_U"][END] = 1

    def head(self, layer: int, index: int) -> list[Tensor]:
        return [self.weights[f"blocks.{layer}.attn.W_{part}"][index] for part in "QKVO"]

    def look_back(
        self, layer: int, index: int, back: int, idle: Tensor, rest: int = 0
    ) -> tuple[Tensor, Tensor]:
        """A head that attends ``back`` tokens back, or to the position ``rest`` wherever one of the
        dimensions ``idle`` is set. It returns its values and its output, for the caller to fill."""
        q, k, v, o = self.head(layer, index)
        places = len(self.place)
        q[self.place[back:], range(places - back)] = k[self.place, range(places)] = 1
        q[idle, -1], k[self.place[rest], -1] = 2, 1
        return v, o

    def carry(self, v: Tensor, o: Tensor, into: Tensor, size: float = 1) -> None:
        """Make a head write the name that it attends to."""
        v[self.token[self.names], self.names], o[self.names, into[self.names]] = 1, size

    def subject(self) -> Subject:
        for layer in range(_LAYERS):
            self.weights[f"blocks.{layer}.attn.W_Q"] *= _SHARP * self.config.head_width**0.5
        data, twin = self.task_data.config, initial_weights(self.config, self.task_data.seed)
        return Subject(
            FusedRunner(self.weights, self.config),
            TokenFormat(self.task_data.vocabulary, lists_edges=data.in_context, renamed=False),
            self.task_data,
            untrained=FusedRunner(twin, self.config),
        )


def table_walker(
    source: GraphSource, seed: int, *, used: Place | None, unused: bool = False
) -> Subject:
    """A zero-shot model that takes its steps from a table in the place ``used``, or else says the
    current node again. With ``unused``, its embeddings hold a copy that nothing reads."""
    p = _Planting(source, seed, DataConfig(max_length=4))
    edges = p.task_data.topology.forward.matrix.toarray() > 0
    # Unequal entries leave no tie for rounding to break.
    table = torch.from_numpy(
        edges * np.random.default_rng(seed).uniform(0.8, 1, edges.shape)
    ).float()
    p.carry(*p.look_back(0, 0, 2, idle=p.place[3:], rest=2), p.out)
    rows, embeddings = p.names[:, None], p.weights["embed.W_E"]
    embeddings[rows, p.notes[p.names]] = table * unused
    if used == "embedding":
        embeddings[rows, p.out[p.names]] = table
    elif used == "layer 1":
        reads, bias, writes = (p.weights[f"blocks.1.mlp.{w}"] for w in ("W_in", "b_in", "W_out"))
        reads[p.token[p.names], p.names], bias[:] = 1, -0.5
        writes[rows, p.out[p.names]] = 2 * table
    else:
        table = table if used else torch.eye(len(table))
        p.weights["unembed.W_U"][p.token[rows], p.names] = _LOGIT * table
    return p.subject()


def edge_follower(
    source: GraphSource, seed: int, *, layer: int = 0, edges: int | None = None, uses: bool = True
) -> Subject:
    """An in-context model that keeps its names. In ``layer``, the target of each of the first
    ``edges`` edges notes its source. If it ``uses`` that, the last layer looks the current node up
    among those notes."""
    p = _Planting(source, seed, DataConfig(max_length=4, context="decoy"))
    noted = len(p.place) if edges is None else 3 * edges
    p.carry(*p.look_back(layer, 0, 1, idle=p.place[noted:]), p.notes)
    # The flag marks the targets of edges, which stand two tokens after an edge opens.
    v, o = p.look_back(0, 1, 2, idle=p.place[:0])
    v[p.token[[STATE, SEPARATOR]], 0] = o[0, p.flag] = 1
    p.carry(*p.look_back(_LAYERS - 1, 1, 3, idle=p.token[p.token != GEN]), p.out)
    q, k, v, o = p.head(_LAYERS - 1, 0)
    q[p.token[p.names], p.names] = k[p.notes[p.names], p.names] = 1
    # A target scores 2 if its note matches. The first token, which is flagged and mute, scores 1.5.
    q[p.token, 0], k[p.flag, 0], k[p.place[0], 0] = 1, 1, 0.5
    p.carry(v, o, p.out, uses)
    return p.subject()
