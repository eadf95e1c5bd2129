"""Models of walks whose mechanism is known."""

import networkx as nx
import numpy as np
import torch

from wmprobe.models.config import ModelConfig
from wmprobe.models.runners import FunctionRunner, FusedRunner
from wmprobe.models.weights import shapes
from wmprobe.studies.known_answers.walking_models import counts_steps as counts_steps
from wmprobe.studies.known_answers.walking_models import looks_up_table as looks_up_table
from wmprobe.studies.known_answers.walking_models import one_hot, subject_of, walk_world
from wmprobe.studies.known_answers.walking_models import steps_back as steps_back


def planted(favoured, graph="grid:4x4", **data):
    """``favoured(tokens, task_data)`` gives ``[batch, pos, d_vocab]`` counts of the tokens to say.
    Where all are zero the model guesses among the other nodes."""
    task_data = walk_world(graph, **data)

    def function(tokens):
        logits = 30.0 * favoured(tokens, task_data).clamp(max=1) - 30 * one_hot(tokens, task_data)
        logits[..., : task_data.vocabulary.first_name] = -torch.inf
        return logits

    return subject_of(
        FunctionRunner(function, len(task_data.vocabulary), task_data.longest_sequence), task_data
    )


def map_reader(side=4):
    """A transformer whose blocks do nothing. It embeds each node at its place on a grid, and says
    the nearest other nodes: it uses the layout, and copies nothing."""
    task_data = walk_world(nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side)))
    nodes, first = side * side, task_data.vocabulary.first_name
    config = ModelConfig(
        n_layers=2,
        d_model=nodes + 2,
        d_head=2,
        n_heads=3,
        attn_only=True,
        normalization_type=None,
        n_ctx=task_data.longest_sequence,
        d_vocab=len(task_data.vocabulary),
    )
    weights = {name: torch.zeros(shape) for name, shape in shapes(config).items()}
    places = torch.tensor(np.argwhere(np.ones((side, side)))).float() - (side - 1) / 2
    weights["embed.W_E"][first:] = torch.hstack([places, 0.01 * torch.eye(nodes)])
    # 10 * (2 x.v - |v|^2) falls with the squared distance from x to v.
    weights["unembed.W_U"][:, first:] = torch.vstack([20 * places.T, -5000 * torch.eye(nodes)])
    weights["unembed.b_U"][:first] = -1000
    weights["unembed.b_U"][first:] = -10 * places.square().sum(dim=1)
    return subject_of(FusedRunner(weights, config), task_data)
