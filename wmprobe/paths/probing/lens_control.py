"""The ``lens`` control: is a probe's label no more than the answer that the model is forming?"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from wmprobe.interp.classifiers import TokenLookup, linear_probe
from wmprobe.interp.linear_probe import Folds, held_out_hits, quietly
from wmprobe.models.subject import Subject
from wmprobe.paths.probing.examples import ProbeExamples

_LOGITS_AT_ONCE = 2**24


def lens_accuracy(
    ckpt: Subject, found: ProbeExamples, streams: Mapping[int, Tensor], folds: Folds
) -> dict[int, float]:
    """For each layer's ``[example, place, d_model]``, how well its unembedding gives the labels.

    Where the labels are tokens, its likeliest are the guesses. Otherwise it gets the better of a
    table of its top token, and a linear probe on what it thinks of no path, of ending, and of the
    query's two nodes.
    """
    scored, accuracy = np.concatenate(folds), {}
    if found.label_tokens is None:
        watched = torch.tensor(
            [_answer_tokens(ckpt, found, row) for row in range(len(found.labels))]
        )
    else:
        watched = torch.as_tensor(found.label_tokens).expand(len(found.labels), -1)
    for layer, stream in streams.items():
        chosen, top = unembedded(ckpt, stream, watched)
        if found.label_tokens is not None:
            tries = [found.labels.hits(chosen[:, -1])]
        else:
            with quietly():
                tries = [
                    held_out_hits(top[:, -1], found.labels, folds, probe=TokenLookup),
                    held_out_hits(chosen, found.labels, folds, probe=linear_probe),
                ]
        accuracy[layer] = max(float(hits[scored].mean()) for hits in tries)
    return accuracy


def _answer_tokens(ckpt: Subject, found: ProbeExamples, row: int) -> list[int]:
    """The first token of each thing that an answer can say without having searched."""
    prompt, format = found.prompts[row], ckpt.format
    written = prompt.writing(prompt.query[:2])
    ends = [written.tokens[span[0]] for span in written.answer]
    return [format.end, format.end if format.no_path is None else format.no_path, *ends]


@torch.no_grad()
def unembedded(ckpt: Subject, stream: Tensor, watched: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """``[example, place, watched]`` log-probabilities, and ``[example, place]`` top tokens."""
    runner, chosen, top = ckpt.runner, [], []
    size = max(1, _LOGITS_AT_ONCE // (runner.shape.d_vocab * stream.shape[1]))
    for states, tokens in zip(stream.split(size), watched.split(size), strict=True):
        logs = runner.unembed(states).float().log_softmax(dim=-1).cpu()
        chosen.append(logs.gather(-1, tokens[:, None].expand(-1, logs.shape[1], -1)))
        top.append(logs.argmax(dim=-1))
    return torch.cat(chosen).numpy(), torch.cat(top).numpy()
