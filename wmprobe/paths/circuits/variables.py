"""Does a subspace carry the next node, the destination or the steps left?"""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
import torch

from wmprobe.activity import counted
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError, require_choice, require_positive
from wmprobe.interp.activations import Layers, parse_layers
from wmprobe.interp.subspaces import align_subspace
from wmprobe.interp.tracing import logit_differences
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.circuits.forks import Fork
from wmprobe.results import drawn
from wmprobe.tasks.prompts import PathPrompt

Variable = Literal["next_node", "destination", "steps_left"]
Place = Literal["current_node", "query"]


class Interchange(NamedTuple):
    """Two prompts that stand on the same source, and the step that a swap should bring."""

    base: PathPrompt
    source: PathPrompt
    asked: PathPrompt
    """A prompt to which ``expected`` is the right step, with no swap."""
    expected: int


def interchanges(subject: Subject, variable: Variable, pairs: int, seed: int) -> list[Interchange]:
    """The two contexts share no inner node. So for the destination and the steps left, the
    expected step is right in neither prompt: carrying an answer over cannot produce it."""
    length, rng, made = min(3, subject.data.max_length), np.random.default_rng(seed), []
    if length < 2:
        raise NotApplicableError("A path of one edge has no step to choose.")
    if variable == "steps_left" and not subject.paths.states_length:
        raise NotApplicableError(f"Queries of the task {subject.task.name} state no length.")
    for _ in range(pairs):
        fork = Fork(subject, 4 * length - 1, rng)
        start, *ends = fork.take(3)
        lengths = [length, length]
        if variable == "steps_left":
            ends, lengths = ends[:1] * 2, rng.permutation([length - 1, length]).tolist()
        own, other = (
            [[start, *fork.take(steps - 1), end] for steps, end in zip(lengths, ends, strict=True)]
            for _ in range(2)
        )
        context = fork.listed(*own)
        base, source = fork.prompt(own[0], context), fork.prompt(other[1], fork.listed(*other))
        if variable == "next_node":
            made.append(Interchange(base, source, source, source.names[other[1][1]]))
        else:
            asked = fork.prompt(own[1], context)
            made.append(Interchange(base, source, asked, base.names[own[1][1]]))
    return made


@drawn
@drawn
@checked
def align_variables(
    ckpt: Subject | str | PathLike[str],
    *,
    variables: Variable | Sequence[Variable] | None = None,
    layers: Layers = "all",
    at: Place = "current_node",
    dimensions: int | None = None,
    pairs: int = 512,
    steps: int = 60,
    seed: int = 0,
) -> pd.DataFrame:
    """Learn a subspace of each layer's output that, swapped between two prompts at a fork, swaps a
    variable of the search.

    The method is distributed alignment search; see ``align_subspace``.

    Args:
        ckpt: A subject that is shown edges, or its folder.
        variables: One or several. By default all that the task has.
        layers: ``"all"``, ``"0,2"``, ``"1-3"``, a number, or several.
        at: The swap is at the current node, or at the query's tokens and all that follow.
        dimensions: Of the subspace. By default a fifth of the stream's.
        pairs: How many pairs of prompts to draw. Some are held out.
        steps: Of the search for each subspace.
        seed: For the random draws and the intervals.

    Returns:
        A row a ``variable`` and ``layer``. ``accuracy`` is how often the model then takes the step
        that the swapped value calls for, on held-out ``pairs``, with ``ci_low`` and ``ci_high``.
        Beside it stand the same search in the ``untrained`` model, a ``random`` subspace, swapping
        ``everything`` or ``nothing``, and how often the model takes that step when really
        ``asked``.
    """
    subject = as_subject(ckpt)
    require_choice("place", at, get_args(Place))
    require_positive(pairs=pairs)
    if variables is None:
        variables = get_args(Variable)[: 3 if subject.paths.states_length else 2]
    variables = [variables] if isinstance(variables, str) else list(variables)
    if not variables:
        raise UserError("Name at least one variable.")
    for variable in variables:
        require_choice("variable", variable, get_args(Variable))
    shape, untrained, rows = subject.runner.shape, subject.untrained, []
    chosen = parse_layers(layers, shape.n_layers)
    for variable in variables:
        made = interchanges(subject, variable, pairs, seed)
        *prompts, expected = zip(*made, strict=True)
        base, source, asked = ([p.after([p.query.source]) for p in each] for each in prompts)
        wanted = torch.tensor(expected)[:, None]
        right = logit_differences(subject, asked, wanted, metric=_is_top).mean().item()
        spans = [[_span(prompt, at) for prompt in each] for each in prompts[:2]]
        for layer in counted(chosen, f"{variable}, layer"):
            table = align_subspace(
                subject,
                base,
                source,
                expected,
                layer=layer,
                site="resid_post",
                span=spans[0],
                source_span=spans[1],
                dimensions=max(1, shape.d_model // 5) if dimensions is None else dimensions,
                untrained=untrained,
                steps=steps,
                seed=seed,
            ).table.set_index("swapped")
            learned = table.loc["learned"]
            controls = table["accuracy"].reindex(["untrained", "random", "everything", "nothing"])
            row = {"variable": variable, "at": at, "layer": layer, **learned.drop("pairs")}
            rows.append(row | {**controls, "asked": right, "pairs": learned["pairs"]})
    return pd.DataFrame(rows).astype({"dimensions": int, "pairs": int})


def _is_top(logits: torch.Tensor, answers: torch.Tensor) -> torch.Tensor:
    return (logits.argmax(dim=-1).cpu() == answers[:, 0]).float()


def _span(prompt: PathPrompt, at: Place) -> list[int]:
    written = prompt.writing([prompt.query.source])
    first = min([*written.source, *written.target, *written.length], default=None)
    end = len(written.tokens)
    return [end - 1] if at == "current_node" or first is None else list(range(first, end))
