"""Models of moves whose mechanism is known."""

import numpy as np
import torch

from wmprobe.models.config import ModelConfig
from wmprobe.models.runners import FunctionRunner, FusedRunner
from wmprobe.models.weights import shapes
from wmprobe.studies.known_answers.walking_models import moves_world, remembering, subject_of
from wmprobe.tasks.rollouts.moves import automaton_of


def planted(graph, *, memory=None, believes=None, length=12):
    """A function that tracks its node exactly, or from its last moves; in the graph, or in the
    table that it ``believes``. Where it knows no move, it ends."""
    task_data = moves_world(graph, length)
    table = automaton_of(task_data.source).table if believes is None else believes
    first, size = task_data.vocabulary.first_name, len(task_data.vocabulary)

    def function(tokens):
        said = tokens.numpy() - first
        logits = torch.full((*tokens.shape, size), -60.0)
        logits[..., 1] = -30
        legal = remembering(table, said[:, 1], said[:, 2:] - len(table), memory)
        logits[:, 1:, first + len(table) :][torch.from_numpy(legal)] = 0
        return logits

    return subject_of(FunctionRunner(function, size, task_data.longest_sequence), task_data)


def holding_node(graph, *, uses_it=True):
    """A transformer whose blocks do nothing, and whose stream is given the true node from the
    start. It reads the legal moves off that; or else it works the node out again in its last
    layer, and ignores what the first one holds."""
    task_data = moves_world(graph)
    table, first = automaton_of(task_data.source).table, task_data.vocabulary.first_name
    nodes = len(table)
    config = ModelConfig(
        n_layers=2,
        d_model=nodes,
        d_head=2,
        n_heads=1,
        attn_only=True,
        normalization_type=None,
        n_ctx=task_data.longest_sequence,
        d_vocab=len(task_data.vocabulary),
    )
    weights = {name: torch.zeros(shape) for name, shape in shapes(config).items()}
    weights["unembed.b_U"][:] = -10
    weights["unembed.W_U"][:, first + nodes :] = 20 * torch.from_numpy(table >= 0)

    def write_node(stream, at):
        said = at.tokens.numpy() - first
        path = [said[:, 1], said[:, 1]]
        for move in (said[:, 2:] - nodes).clip(0).T:
            path.append(table[path[-1], move])
        return torch.eye(nodes)[np.column_stack(path)][:, at.positions[0], None]

    edits = {("resid_pre", layer): write_node for layer in ((0,) if uses_it else (0, 1))}
    return subject_of(FusedRunner(weights, config).edited(edits), task_data)
