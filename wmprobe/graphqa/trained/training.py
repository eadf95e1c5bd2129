"""Training on episodes: first single questions that name their task, then longer and longer ones.

The only loss is that of the answers, so nothing tells the model how to use a demonstration.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wmprobe.activity import counted
from wmprobe.graphqa.trained import skills
from wmprobe.graphqa.trained.model import (
    BLOCK,
    FIRST_ANSWER,
    FIRST_QUERY,
    MOST_SHOTS,
    NO,
    UNNAMED,
    YES,
    QuestionModel,
)
from wmprobe.graphqa.trained.recipe import Recipe
from wmprobe.graphqa.trained.skills import EDGES, NODES, PAIRS, SKILLS, Graphs
from wmprobe.models.config import ModelConfig, TrainingConfig
from wmprobe.models.devices import keep_freed_memory
from wmprobe.models.fused import Fused
from wmprobe.models.weights import Weights, by_head, heads_side_by_side, initial_weights
from wmprobe.training.optimiser import Optimiser

_GRAPHS = 40_000
_BLOCKS = MOST_SHOTS + 1
_SINGLES_END, _NAMED_END, _SHORT_END = 0.2, 0.28, 0.6
"""The shares of the steps at which single questions, mostly named pairs of questions, and episodes
of three end."""
_GRAPHS_A_STEP, _SINGLE_GRAPHS_A_STEP = 120, 40
_FURTHER_QUERIES = 4
"""Asked of each graph beside the one whose answer is shown. No other token sees them."""
_AT_THE_START = 0.3
"""The share of batches whose short episodes begin at the first position, and not at any."""


class Batch(NamedTuple):
    """``targets`` are the probabilities of Yes at the ``asked`` columns, in order."""

    tokens: np.ndarray
    positions: np.ndarray
    asked: np.ndarray
    aside: np.ndarray
    """The columns that no other sees."""
    targets: np.ndarray


def train_on_episodes(recipe: Recipe, *, seed: int) -> QuestionModel:
    """A token's embedding is the sum of its nodes' and its kind's, and the tokens of one question
    share their position's. The model that is returned holds the sums, and is a plain one."""
    keep_freed_memory()
    config = ModelConfig(
        n_layers=recipe.n_layers,
        d_model=recipe.d_model,
        d_mlp=2 * recipe.d_model,
        n_ctx=BLOCK * _BLOCKS,
        d_vocab=YES + 1,
    )
    parts = {
        "embed.W_E": _token_parts(),
        "pos_embed.W_pos": torch.eye(_BLOCKS).repeat_interleave(BLOCK, dim=0),
    }
    start = {name: heads_side_by_side(name, w) for name, w in initial_weights(config, seed).items()}
    start |= {name: start[name][: sums.shape[1]].clone() for name, sums in parts.items()}
    free = {name: numbers.requires_grad_() for name, numbers in start.items()}

    def weights() -> Weights:
        summed = {name: sums @ free[name] for name, sums in parts.items()}
        return {name: by_head(name, w, config.n_heads) for name, w in free.items()} | summed

    plan = TrainingConfig(
        steps=recipe.steps,
        learning_rate=0.01,
        muon_learning_rate=0.015,
        muon_iterations=3,
        weight_decay=0.01,
    )
    optimiser = Optimiser(free, plan)
    rng = np.random.default_rng([seed, 0])
    graphs = skills.draw_graphs(rng, min(_GRAPHS, 40 * recipe.steps), held_out=False)
    for step in counted(range(recipe.steps), "step"):
        batch = draw_batch(rng, graphs, recipe, step / recipe.steps)
        with torch.enable_grad():
            found = log_odds(Fused(weights(), config), batch)
            loss = F.binary_cross_entropy_with_logits(found, torch.tensor(batch.targets).float())
        gradients = torch.autograd.grad(loss, list(free.values()))
        optimiser.step(dict(zip(free, gradients, strict=True)), step)
    final = {name: w.detach().clone().contiguous() for name, w in weights().items()}
    final["unembed.W_U"][:, :NO] = 0
    final["unembed.b_U"][:NO] = -30  # No other token is ever the answer.
    return QuestionModel(final, config, seed)


def _token_parts() -> Tensor:
    """``[token, part]``. An edge's ends are other parts than those of a pair that is asked."""
    kinds = NO // len(PAIRS)
    kind, pair = np.divmod(np.arange(NO), len(PAIRS))
    ends = PAIRS[pair] + [0, NODES] + 2 * NODES * (kind > 0)[:, None]
    places = torch.tensor(np.column_stack([ends, 4 * NODES + kind]))
    return torch.zeros(YES + 1, 4 * NODES + kinds).scatter_(1, places, 1.0)


def log_odds(fused: Fused, batch: Batch) -> Tensor:
    """``[row, asked column]``: each as if its query ended a prompt of its own."""
    order = batch.positions[0]
    visible = ((order < order[:, None]) & ~batch.aside) | np.eye(len(order), dtype=bool)
    tokens, positions, seen = map(torch.tensor, (batch.tokens, batch.positions, visible[None]))
    stream = fused.streams(tokens, positions=positions, visible=seen)[-1][:, batch.asked]
    head = (fused.weights[f"unembed.{name}"][..., NO:].diff()[..., 0] for name in ("W_U", "b_U"))
    return fused.norm("ln_final", stream) @ next(head) + next(head)


def draw_batch(rng: np.random.Generator, graphs: Graphs, recipe: Recipe, done: float) -> Batch:
    """The batch after the share ``done`` of the steps."""
    if done < _SINGLES_END:
        return _singles(rng, graphs)
    blocks = 2 if done < _NAMED_END else 3 if done < _SHORT_END else _BLOCKS
    unnamed = recipe.unnamed / 3 if done < _NAMED_END else recipe.unnamed
    return _episodes(rng, graphs, blocks, unnamed, recipe.same_graph)


def _singles(rng: np.random.Generator, graphs: Graphs) -> Batch:
    """A graph a row, with several named queries of every task."""
    chosen = rng.integers(len(graphs), size=_SINGLE_GRAPHS_A_STEP)
    pairs = skills.draw_pairs(rng, graphs.truths[chosen], _FURTHER_QUERIES)
    queries = FIRST_QUERY + np.arange(len(SKILLS))[:, None] * len(PAIRS) + pairs
    edges = rng.permuted(graphs.edges[chosen], axis=-1)
    tokens = np.hstack([edges, queries.reshape(len(chosen), -1)])
    slots = np.arange(tokens.shape[1]).clip(max=EDGES)
    positions = slots + BLOCK * rng.integers(_BLOCKS, size=(len(chosen), 1))
    answers = np.take_along_axis(graphs.truths[chosen], pairs, axis=-1).reshape(len(chosen), -1)
    return Batch(tokens, positions, slots == EDGES, slots == EDGES, answers)


def _episodes(
    rng: np.random.Generator, graphs: Graphs, blocks: int, unnamed: float, same_graph: float
) -> Batch:
    """An episode of one task a row. Where that is unnamed, the target is the ideal learner's
    probability, whose gradient is the mean of the true answer's and has less noise."""
    rows = _GRAPHS_A_STEP // blocks
    chosen = rng.integers(len(graphs), size=(rows, blocks))
    chosen = np.where(rng.random((rows, 1)) < same_graph, chosen[:, :1], chosen)
    task, hidden = rng.integers(len(SKILLS), size=rows), rng.random(rows) < unnamed
    truths = graphs.truths[chosen]
    own = truths[np.arange(rows), :, task]
    pairs = skills.draw_pairs(rng, own, 1 + _FURTHER_QUERIES)
    answers = np.take_along_axis(own, pairs, axis=-1)
    evidence = skills.log_likelihoods(truths, pairs[..., 0], answers[..., 0]).cumsum(axis=1)
    ideal = skills.ideal_yes(np.pad(evidence[:, :-1], ((0, 0), (1, 0), (0, 0))), truths, pairs)
    targets = np.where(hidden[:, None, None], ideal, answers).reshape(rows, -1)

    queries = FIRST_QUERY + np.where(hidden, UNNAMED, task)[:, None, None] * len(PAIRS) + pairs
    shown = FIRST_ANSWER + answers[..., :1] * len(PAIRS) + pairs[..., :1]
    edges = rng.permuted(graphs.edges[chosen], axis=-1)
    tokens = np.concatenate([edges, queries[..., :1], shown, queries[..., 1:]], axis=-1)
    block, column = np.divmod(np.arange(tokens[0].size), tokens.shape[-1])
    slots = np.where(column < BLOCK, column, EDGES)
    first = rng.integers(_BLOCKS - blocks + 1, size=(rows, 1)) * (rng.random() > _AT_THE_START)
    positions = (first + block) * BLOCK + slots
    return Batch(tokens.reshape(rows, -1), positions, slots == EDGES, column >= BLOCK, targets)
