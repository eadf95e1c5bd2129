"""Models of walks and of moves whose mechanism is known.

A policy takes tokens and the task's data, and gives ``[batch, pos, d_vocab]`` counts of the tokens
to say. A host is a transformer whose blocks do nothing, into which a policy is written.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wmprobe.graphs.source import as_source
from wmprobe.models.config import ModelConfig
from wmprobe.models.runners import FusedRunner, Runner
from wmprobe.models.sites import At, Key
from wmprobe.models.subject import Subject
from wmprobe.models.weights import shapes
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.rollouts.format import RolloutFormat
from wmprobe.tasks.rollouts.moves import automaton_of
from wmprobe.tasks.rollouts.stream import rollout_world
from wmprobe.tasks.task_data import TaskData

Policy = Callable[[Tensor, TaskData], Tensor]
EMBEDDING, HEAD = ("resid_pre", 0), ("z", 1)
_GOLDEN = (5**0.5 - 1) / 2


def walk_world(graph: Any, **data: Any) -> TaskData:
    config = DataConfig(task="walk", max_length=48).updated(data)
    return rollout_world(as_source(graph, fresh=False), config, seed=0)


def moves_world(graph: Any, length: int = 12) -> TaskData:
    return walk_world(graph, task="moves", max_length=length)


def subject_of(runner: Runner, task_data: TaskData) -> Subject:
    format = RolloutFormat(task_data.vocabulary, renamed=task_data.config.renamed)
    return Subject(runner, format, task_data)


def one_hot(tokens: Tensor, task_data: TaskData) -> Tensor:
    return F.one_hot(tokens, len(task_data.vocabulary)).float()


def _before(tokens: Tensor) -> Tensor:
    return F.pad(tokens[:, :-1], (1, 0))


def counts_steps(tokens: Tensor, task_data: TaskData) -> Tensor:
    """Whatever followed the current token before."""
    follows = (tokens[:, :, None] == _before(tokens)[:, None]).tril().float()
    return follows @ one_hot(tokens, task_data)


def looks_up_table(
    tokens: Tensor, task_data: TaskData, *, every: int = 1, shift: int = 0
) -> Tensor:
    """The neighbours in the first graph: by ``every`` few of its edges, or of another node."""
    table, arcs = torch.zeros(2 * [len(task_data.vocabulary)]), task_data.source.arcs(0)[::every]
    if shift:
        arcs = np.random.default_rng(shift).permutation(len(task_data.source.nodes))[arcs]
    table[*torch.from_numpy(arcs.T + task_data.vocabulary.first_name)] = 1
    return table[tokens]


def steps_back(tokens: Tensor, task_data: TaskData) -> Tensor:
    return one_hot(_before(tokens), task_data)


def says_recent(tokens: Tensor, task_data: TaskData) -> Tensor:
    """Any of the last few tokens."""
    ones = torch.ones(2 * [tokens.shape[1]])
    return ones.tril(-1).triu(-7) @ one_hot(tokens, task_data)


def says_hubs(tokens: Tensor, task_data: TaskData) -> Tensor:
    """The nodes with most edges into them, wherever it stands."""
    liking = torch.from_numpy(task_data.source.arcs(0)[:, 1] + task_data.vocabulary.first_name)
    liking = liking.bincount(minlength=len(task_data.vocabulary))
    return (liking / liking.max()).expand(*tokens.shape, -1)


def mixed(tokens: Tensor, task_data: TaskData, *, reading: float) -> Tensor:
    """Counts steps at that share of the positions, and looks up its table at the others."""
    reads = (tokens.cumsum(dim=1) * _GOLDEN % 1 < reading)[..., None]
    return torch.where(reads, counts_steps(tokens, task_data), looks_up_table(tokens, task_data))


def remembering(
    table: np.ndarray, starts: np.ndarray, moves: np.ndarray, memory: int | None = None
) -> np.ndarray:
    """``[row, step + 1, label]``: the moves of every node that fits the last ``memory`` moves, and
    the start too until that is forgotten."""
    nodes, labels = table.shape
    leads = (table.T[:, :, None] == np.arange(nodes)).astype(np.float32)
    found, belief = [], np.eye(nodes, dtype=np.float32)[starts]
    for step in range(moves.shape[1] + 1):
        first = max(0, step - 1)
        if memory is not None and step > memory:
            first, belief = step - memory, np.ones_like(belief)
        for move in moves[:, first:step].T:
            belief = (belief[:, None] @ leads[move.clip(0, labels - 1)])[:, 0]
        found.append(belief @ (table >= 0) > 0)
    return np.stack(found, axis=1)


def tracks(tokens: Tensor, task_data: TaskData, *, memory: int | None = None) -> Tensor:
    """The moves of :func:`remembering`."""
    table, first = automaton_of(task_data.source).table, task_data.vocabulary.first_name
    said = tokens.numpy() - first
    legal = remembering(table, said[:, 1], said[:, 2:] - len(table), memory)
    return F.pad(torch.from_numpy(legal).float(), (first + len(table), 0, 1, 0))


def true_node(tokens: Tensor, task_data: TaskData) -> Tensor:
    """The token of the node that the moves lead to."""
    table, first = automaton_of(task_data.source).table, task_data.vocabulary.first_name
    said = tokens.numpy() - first
    path = [said[:, 1], said[:, 1]]
    for move in (said[:, 2:] - len(table)).clip(0).T:
        path.append(table[path[-1], move])
    return one_hot(torch.from_numpy(np.column_stack(path) + first), task_data)


def host(
    task_data: TaskData,
    writes: Mapping[Key, Policy],
    *,
    reads_node: bool = False,
    turn: int | None = None,
) -> Subject:
    """Two layers, in which each site's activation is replaced by a policy's counts, capped at 1.

    A walker says the nodes that its stream favours, other than its own. A mover says the labels, or
    the moves of the node if it ``reads_node``. With the seed ``turn``, a third layer only rotates
    the stream, and the unembedding is turned to match.
    """
    size, first = len(task_data.vocabulary), task_data.vocabulary.first_name
    config = ModelConfig(
        n_layers=2 + (turn is not None),
        d_model=size,
        d_head=size,
        n_heads=1,
        attn_only=True,
        normalization_type=None,
        n_ctx=task_data.longest_sequence,
        d_vocab=size,
    )
    weights = {name: torch.zeros(shape) for name, shape in shapes(config).items()}
    weights["blocks.1.attn.W_O"][0] = unembedding = torch.eye(size)
    if task_data.config.task == "moves":
        table = automaton_of(task_data.source).table
        unembedding[first : first + len(table), first + len(table) :] = torch.from_numpy(
            (table >= 0) & reads_node
        )
        first += len(table)
    unembedding[:, :first], weights["unembed.b_U"][:first] = 0, -60

    def write(policy: Policy, activation: Tensor, at: At) -> Tensor:
        return policy(at.tokens, task_data).clamp(max=1)[:, at.positions[0], None]

    def not_here(logits: Tensor, at: At) -> Tensor:
        return logits - 30 * one_hot(at.tokens, task_data)[:, -logits.shape[1] :, None]

    edits: dict[Key, Any] = {key: partial(write, policy) for key, policy in writes.items()}
    edits |= {("logits", -1): not_here} if task_data.config.task == "walk" else {}
    if turn is not None:
        # A signed permutation is a rotation that leaves ties between logits as they are.
        rotation = -torch.eye(size)[np.random.default_rng(turn).permutation(size)]
        edits["resid_post", 2] = lambda stream, at: stream @ rotation
        unembedding = rotation.T @ unembedding
    weights["unembed.W_U"] = 20 * unembedding
    return subject_of(FusedRunner(weights, config).edited(edits), task_data)
