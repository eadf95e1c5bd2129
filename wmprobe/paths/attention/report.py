"""Attention in a report."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from wmprobe.analysis import Analysis
from wmprobe.errors import NotApplicableError
from wmprobe.families import PATH_TASKS
from wmprobe.paths.attention import page as attention_page
from wmprobe.paths.attention.measure import attention_by_edge, head_scores
from wmprobe.views.attention_heads import WINDOW, circuitsvis_script
from wmprobe.views.findings import Findings, readers
from wmprobe.views.page import Block, Section


def attention_section(found: Sequence[Findings]) -> Section:
    blocks: list[Block] = []
    for own in found:
        ckpt, scores = own.subject, own.tables.get("head_scores", pd.DataFrame())
        blocks.append(own.heading)
        blocks += (
            [own.why_not("head_scores")] if scores.empty else attention_page.scores_view(scores)
        )
        try:
            query = attention_page.example_query(ckpt, ckpt.seed)
            layers, edges = range(ckpt.runner.shape.n_layers), attention_by_edge(ckpt, query)
        except NotApplicableError:
            continue
        told, view = attention_page.patterns_view(
            ckpt, ckpt.prompts([query])[0], layers, WINDOW, None
        )
        blocks += [
            told,
            *attention_page.steps_view(edges, attention_page.best_lookup(scores)),
            *view,
        ]
    return Section("Attention", blocks)


ANALYSIS = Analysis(
    name="attention",
    tasks=PATH_TASKS,
    place=90,
    measures={"head_scores": partial(head_scores, queries=64)},
    sections=lambda found: [attention_section(readers(found))] if readers(found) else [],
    scripts=lambda: [circuitsvis_script()],
)
