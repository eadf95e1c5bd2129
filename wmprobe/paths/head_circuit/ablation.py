"""Replace heads' outputs by their means, and see whether the model still finds paths."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations
from math import comb
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from wmprobe import stats
from wmprobe.activity import counted
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError, require_choice, require_positive
from wmprobe.models.loading import as_subject
from wmprobe.models.runners import Runner
from wmprobe.models.subject import Subject
from wmprobe.paths.head_circuit.mean_ablation import PLACES, Ablator, Where
from wmprobe.results import drawn
from wmprobe.tasks.answers import tabulate, truths
from wmprobe.tasks.prompts import PathPrompt, Queries
from wmprobe.tasks.splits import SplitName
from wmprobe.tasks.verdicts import CORRECT, INVENTED_EDGE

Head = tuple[int, int]
"""A layer, and a head of it."""
Heads = str | Iterable[Head]
"""``"1.2,0.3"``, or ``[(1, 2), (0, 3)]``."""


@drawn
@checked
def ablate_heads(
    ckpt: Subject | str | PathLike[str],
    heads: Heads,
    *,
    where: Where | Sequence[Where] = ("inner_steps", "answer"),
    controls: int = 5,
    queries: int | Queries = 200,
    split: SplitName = "test",
    seed: int = 0,
) -> pd.DataFrame:
    """Generate paths with some heads held at their mean output over validation answers.

    This is mean ablation (Wang et al., "Interpretability in the Wild").

    Args:
        ckpt: A subject, or its folder.
        heads: As ``"1.2,0.3"``, or ``[(1, 2), (0, 3)]``: each a layer and a head of it.
        where: At the current node of the ``inner_steps`` (where patching reads), on all of the
            ``answer``'s tokens, or ``everywhere``; or several of those in turn.
        controls: How many random sets of as many other heads to ablate too.
        queries: The most to ask, which are reachable ones of two or more edges; or the queries
            themselves, as a list or a table.
        split: Which queries to ask.
        seed: For the random draws and the intervals.

    Returns:
        A row for each place (``where``) and set of ``heads``. ``ablated`` says which set it is:
        ``none``, the ``chosen`` heads, or ``others``. ``accuracy`` on the ``queries`` has
        ``ci_low`` and ``ci_high``, and ``invented`` is the share of answers with an edge that is
        not there.
    """
    ckpt = as_subject(ckpt)
    places: list[str] = [where] if isinstance(where, str) else list(where)
    for place in places or [""]:
        require_choice("place", place, PLACES)
    if controls < 0:
        raise UserError(f"controls must be 0 or more, not {controls}.")
    chosen, rng = parse_heads(heads, ckpt), np.random.default_rng(seed)
    if isinstance(queries, int | np.integer):
        require_positive(queries=int(queries))
        prompts = path_prompts(ckpt, split, int(queries), rng)
    elif not (prompts := ckpt.prompts(queries)):
        raise UserError("queries is empty. Name at least one, or give a number.")
    examples = path_prompts(ckpt, "validation", 64, rng)
    ablator = Ablator(ckpt, examples, right_walks(ckpt, examples, rng))
    sets = [("chosen", chosen)] + [("others", s) for s in other_heads(ckpt, chosen, controls, seed)]
    intact = _score(ckpt, ablator.runner([], "answer", prompts), prompts, seed)
    rows = []
    for place in places:
        rows.append({"where": place, "ablated": "none", "heads": ""} | intact)
        for name, held in counted(sets, "set of heads"):
            score = _score(ckpt, ablator.runner(held, place, prompts), prompts, seed)
            rows.append({"where": place, "ablated": name, "heads": head_names(held)} | score)
    return pd.DataFrame(rows)


def all_heads(ckpt: Subject) -> list[Head]:
    model = ckpt.runner.shape
    return [(layer, head) for layer in range(model.n_layers) for head in range(model.n_heads)]


def head_names(heads: Iterable[Head]) -> str:
    return ",".join(f"{layer}.{head}" for layer, head in heads)


def parse_heads(heads: Heads, ckpt: Subject) -> list[Head]:
    model, found = ckpt.runner.shape, []
    for given in heads.split(",") if isinstance(heads, str) else heads:
        head: Any = given
        if isinstance(given, str) and (parts := re.fullmatch(r" *(\d{1,4})\.(\d{1,4}) *", given)):
            head = int(parts[1]), int(parts[2])
        whole = isinstance(head, Sequence) and all(isinstance(part, Integral) for part in head)
        if not whole or tuple(head) not in all_heads(ckpt):
            raise UserError(
                f"Unknown head {given!r}. Write layer.head, from 0.0 to "
                f"{model.n_layers - 1}.{model.n_heads - 1}, with commas between several."
            )
        found.append((int(head[0]), int(head[1])))
    if not found:
        raise UserError("Name at least one head.")
    return list(dict.fromkeys(found))


def other_heads(ckpt: Subject, chosen: Sequence[Head], sets: int, seed: int) -> list[list[Head]]:
    """Up to ``sets`` distinct random sets of as many heads, none of them among the chosen."""
    rest = [head for head in all_heads(ckpt) if head not in chosen]
    if comb(len(rest), len(chosen)) <= sets:
        return list(map(list, combinations(rest, len(chosen))))
    rng = np.random.default_rng(seed)
    drawn: set[tuple[int, ...]] = set()
    while len(drawn) < sets:
        drawn.add(tuple(sorted(rng.choice(len(rest), len(chosen), replace=False).tolist())))
    return [[rest[index] for index in picks] for picks in sorted(drawn)]


def path_prompts(
    ckpt: Subject, split: SplitName, most: int, rng: np.random.Generator
) -> list[PathPrompt]:
    """A sample of the queries whose answer has an inner step."""
    queries = ckpt.queries(split).query("reachable and length > 1")
    if queries.empty:
        raise NotApplicableError(f"No {split} query has a path of two or more edges.")
    return ckpt.prompts(queries.iloc[rng.permutation(len(queries))[:most]])


def right_walks(
    ckpt: Subject, prompts: Sequence[PathPrompt], rng: np.random.Generator
) -> list[list]:
    known = zip(prompts, truths(prompts, ckpt.graphs), strict=True)
    return [prompt.task.walk(prompt.query, truth, rng) or [] for prompt, truth in known]


def _score(ckpt: Subject, runner: Runner, prompts: list[PathPrompt], seed: int) -> dict[str, Any]:
    replies = ckpt.replies(prompts, runner=runner)
    verdicts = tabulate(prompts, replies, truths(prompts, ckpt.graphs))["verdict"]
    groups = ckpt.units([prompt.query for prompt in prompts])
    accuracy, low, high = stats.share(verdicts == CORRECT, groups=groups, seed=seed)
    return {
        "accuracy": accuracy,
        "ci_low": low,
        "ci_high": high,
        "invented": float((verdicts == INVENTED_EDGE).mean()),
        "queries": len(prompts),
    }
