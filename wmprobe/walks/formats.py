"""How to write a walk for a language model. One that expects commas says only commas without."""

from contextlib import suppress
from typing import Any

import numpy as np

from wmprobe.errors import UserError
from wmprobe.models.importing.imported import Imported
from wmprobe.models.importing.wrapping import wrap
from wmprobe.walks.next_steps.measure import draw_trials, score_steps
from wmprobe.walks.next_steps.verdict import MARGIN

_STEPS, _TRIAL_WALKS, _TRIAL_STEPS = 256, 8, 48
_SEPARATORS = (", ", " -> ")


def walk_subject(model: Imported, *, length: int | None, **description: Any) -> Imported:
    """The model as a reader of walks, with a space, a comma or an arrow between two nodes.

    The one that gives most legal steps on validation walks is taken. A space halves the tokens, so
    it is kept unless another is clearly better. By default a walk has 256 steps, or what fits.
    """

    def tried(separator: str, tokens_a_step: int) -> tuple[float, Imported]:
        steps = length or min(_STEPS, (model.runner.shape.n_ctx - 2) // tokens_a_step)
        subject = wrap(model, template=" {answer}", step=separator, max_length=steps, **description)
        if not draw_trials(subject).legal.scored.any():
            name = subject.source.name
            raise UserError(f"{name} gives no step to score: the only way on is the way back.")
        steps, seed = min(steps, _TRIAL_STEPS), subject.seed
        trials = draw_trials(
            subject, walks=_TRIAL_WALKS, length=steps, split="validation", seed=seed
        )
        return float(np.nanmean(score_steps(subject.runner, trials).accuracy)), subject

    accuracy, plain = tried(" ", 1)
    found = [(accuracy + MARGIN, plain)]
    for separator in _SEPARATORS:
        # The vocabulary may lack it, or the longer walk may not fit.
        with suppress(UserError):
            found.append(tried(separator, 2))
    return max(found, key=lambda each: each[0])[1]
