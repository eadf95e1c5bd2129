"""One vector a node: what the residual stream holds while a walk stands on it."""

import numpy as np
import torch
from torch import Tensor

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import Edge
from wmprobe.interp.activations import cache_activations
from wmprobe.models.subject import Subject
from wmprobe.tasks.verdicts import Query

EMBEDDING = -1
"""As a layer: the stream before layer 0."""


def why_no_node_states(ckpt: Subject) -> str | None:
    """The reason that this model cannot hold one graph in its weights, if there is one."""
    if ckpt.renamed:
        return "A renamed model gives a node another name in every prompt, so it stores no graph."
    if len(ckpt.graphs) > 1:
        return "This model was trained on several graphs, so it has no one adjacency matrix."
    return None


def require_node_states(ckpt: Subject) -> None:
    if reason := why_no_node_states(ckpt):
        raise NotApplicableError(f"{reason} Use a model that keeps the names of one graph.")


def node_states(ckpt: Subject, numbers: np.ndarray, *, seed: int) -> dict[int, Tensor]:
    """``[node, d_model]`` after each layer, from :data:`EMBEDDING` on.

    A node is read as the first of an answer, averaged over destinations, lengths and contexts.
    These are drawn blind to the graph and shared by all nodes, so no prompt can give an edge away.
    """
    require_node_states(ckpt)
    rng, nodes, data = np.random.default_rng(seed), ckpt.source.nodes, ckpt.data
    shortest = min(max(2, data.min_length), data.max_length)
    draws, tokens = 2 if ckpt.in_context else 16, []
    for _ in range(draws):
        target = nodes[rng.integers(len(nodes))]
        length = int(rng.integers(shortest, data.max_length + 1))
        context: list[Edge] | None = None
        if ckpt.in_context:
            pairs = rng.integers(len(nodes), size=(data.max_edges, 2))
            context = [(nodes[u], nodes[v]) for u, v in pairs]
        prompts = ckpt.prompts(
            [(nodes[number], target, length) for number in numbers],
            contexts=[context] * len(numbers),
        )
        tokens += [prompt.after([prompt.query.source]) for prompt in prompts]
    found = cache_activations(ckpt, tokens, sites=("resid_pre", "resid_post"))
    streams = {layer: rows for (site, layer), rows in found.items() if site == "resid_post"}
    streams = {EMBEDDING: found["resid_pre", 0]} | streams
    return {layer: rows.unflatten(0, (draws, -1)).mean(dim=0) for layer, rows in streams.items()}


def answer_positions(ckpt: Subject) -> Tensor:
    """Where the nodes of the longest answer stand, after the longest prompt."""
    node = ckpt.source.nodes[0]
    context = [(node, node)] * ckpt.data.max_edges if ckpt.in_context else None
    query = Query(node, node, ckpt.data.max_length)
    written = ckpt.format.write(query, context, [node] * query.length, ckpt.names)
    last = ckpt.runner.shape.n_ctx - 1
    return torch.tensor([min(span[-1], last) for span in written.answer] or [0])


def name_tokens(ckpt: Subject, numbers: np.ndarray) -> Tensor:
    names, nodes = ckpt.names, ckpt.source.nodes
    return torch.tensor([names[nodes[n]] for n in numbers], dtype=torch.long, device=ckpt.device)


def unembeddings(ckpt: Subject, numbers: np.ndarray) -> np.ndarray:
    """``[node, d_model]``: the vector by which the model says each node."""
    return ckpt.runner.unembeddings(name_tokens(ckpt, numbers)).detach().cpu().numpy()


def ridge_map(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centred vectors ``[node, d]``, and the ``[d, node]`` map from targets to ridge weights.

    The penalty is the mean eigenvalue, so it does not depend on the vectors' scale.
    """
    centred = vectors - vectors.mean(axis=0)
    gram = centred.T @ centred
    penalty = max(np.trace(gram) / len(gram), 1e-12)
    return centred, np.linalg.solve(gram + penalty * np.eye(len(gram), dtype=gram.dtype), centred.T)
