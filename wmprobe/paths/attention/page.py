"""One prompt's attention, as a page that shows in a notebook and saves as a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError
from wmprobe.interp.activations import Layers, parse_layers
from wmprobe.interp.span_attention import attention_patterns
from wmprobe.models import adapter
from wmprobe.models.loading import as_subject
from wmprobe.models.runners import as_runner
from wmprobe.models.subject import Subject
from wmprobe.models.tokens import one_prompt
from wmprobe.paths.attention.measure import attention_by_edge, generated_tokens, head_scores
from wmprobe.paths.context_drawing import MOST_EDGES, draw_attention_steps
from wmprobe.paths.head_circuit.ablation import parse_heads
from wmprobe.storage import output_file, write_atomic
from wmprobe.tasks.formats.base import Context
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.views.attention_heads import WINDOW, circuitsvis_script, heads_view, plan_window
from wmprobe.views.choosing import plot
from wmprobe.views.circuit_figures import draw_head_scores
from wmprobe.views.page import Block, Picture, Section, Table, render_page

_MOST_STEPS = 12
_SCORED_SQUARES = 2**21
"""Long prompts are scored on fewer queries: the work grows as the square of their length."""
_READING = (
    "Each row is a token, and its colours show where that token looks. Heads are named layer.head."
)


@dataclass(frozen=True, eq=False, repr=False)
class AttentionPage:
    """Shows itself as a notebook cell's value. It fetches nothing, there or as a file."""

    title: str
    summary: Sequence[str]
    sections: Sequence[Section]
    scores: pd.DataFrame
    """From ``head_scores``; empty for a model that has no context."""
    edges: pd.DataFrame
    """From ``attention_by_edge``; likewise."""

    @cached_property
    def html(self) -> str:
        return render_page(self.title, self.summary, self.sections, scripts=[circuitsvis_script()])

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> Path:
        write_atomic(output_file(path, overwrite=overwrite), self.html)
        return Path(path)

    def plot(self, **options: Any) -> Figure:
        """The head scores as heatmaps. The options are those of ``views.plot``."""
        return plot(self.scores, **options)

    def __repr__(self) -> str:
        return f"<AttentionPage: {self.title}>"

    def _repr_html_(self) -> str:
        """A frame keeps the page's styles out of the notebook, and lets its scripts run."""
        frame = Markup('<iframe srcdoc="{}" style="width:100%;height:900px;border:0"></iframe>')
        return str(frame.format(self.html))


@checked
def show_attention(
    ckpt: Subject | str | PathLike[str],
    query: Sequence[Any] | None = None,
    *,
    context: Context | None = None,
    layers: Layers = "all",
    head: str | tuple[int, int] | None = None,
    window: int = WINDOW,
    start: int | None = None,
    seed: int = 0,
) -> AttentionPage:
    """Show every head's attention over a prompt and the model's own answer, under the nodes' names.

    A model that is shown edges also gets its head scores, and one head's attention drawn on the
    graph step by step. The patterns are drawn by circuitsvis.

    Args:
        ckpt: A subject, or its folder.
        query: By default one from the test split.
        context: The edges to list, as ``(u, v)``. By default the subject's own for the query.
        layers: ``"all"``, ``"0,2"``, ``"1-3"``, a number, or several.
        head: The head drawn on the graph, as ``"1.2"`` or ``(1, 2)``. By default the best successor
            lookup.
        window: A long prompt is cut to this many tokens.
        start: Where the window starts. By default it holds the last tokens.
        seed: For the query, and the head scores.

    Returns:
        A page that shows itself in a notebook, and that ``save(path)`` writes as one file. Its
        ``scores`` are from ``head_scores`` and its ``edges`` from ``attention_by_edge``.
    """
    ckpt = as_subject(ckpt)
    chosen = parse_layers(layers, ckpt.runner.shape.n_layers)
    drawn = None if head is None else _one_head(head, ckpt, chosen)
    if query is None and context is not None:
        raise UserError("A context needs its query: (source, target, length).")
    query = example_query(ckpt, seed) if query is None else query
    (prompt,) = ckpt.prompts([query], contexts=[context])
    told, view = patterns_view(ckpt, prompt, chosen, window, start)
    sections, scores, edges = [Section("Every head", view)], pd.DataFrame(), pd.DataFrame()
    if ckpt.in_context:
        edges = attention_by_edge(ckpt, query, context=prompt.context, layers=chosen)
        try:
            queries = np.clip(_SCORED_SQUARES // len(prompt.tokens) ** 2, 4, 128)
            scores = head_scores(ckpt, layers=chosen, queries=int(queries), seed=seed)
            kinds = scores_view(scores)
        except NotApplicableError as reason:
            kinds = [str(reason)]
        steps = steps_view(edges, drawn or best_lookup(scores))
        sections = [Section("Along the path", steps), *sections, Section("Kinds of head", kinds)]
    return AttentionPage(f"Attention on {ckpt.source.name}", [told], sections, scores, edges)


@checked
def show_model_attention(
    model: adapter.TransformerModel,
    tokens: Any,
    words: Sequence[str] | None = None,
    *,
    layers: Layers = "all",
    window: int = WINDOW,
    start: int | None = None,
) -> AttentionPage:
    """Show every head's attention over one prompt, for any TransformerLens model.

    Args:
        model: The model.
        tokens: The prompt: its tokens, a string or an encoding.
        words: The text of each token. By default the model's tokenizer gives it.
        layers: ``"all"``, ``"0,2"``, ``"1-3"``, a number, or several.
        window: A long prompt is cut to this many tokens.
        start: Where the window starts. By default it holds the last tokens.

    Returns:
        A page, as from :func:`show_attention`, with empty tables.
    """
    tokens = one_prompt(tokens, model)
    if words is None:
        if (tokenizer := as_runner(model).tokenizer) is None:
            raise UserError("This model has no tokenizer. Give the words, one for each token.")
        words = [tokenizer.decode([token]) for token in tokens]
    chosen = parse_layers(layers, as_runner(model).shape.n_layers)
    patterns = attention_patterns(model, tokens, layers=chosen).numpy()
    if len(words) != patterns.shape[-1]:
        raise UserError(f"There are {patterns.shape[-1]} tokens but {len(words)} words.")
    view = heads_view(
        patterns, list(map(str, words)), chosen, plan_window(len(words), window, start)
    )
    sections = [Section("Every head", view)]
    return AttentionPage("Attention", [_READING], sections, pd.DataFrame(), pd.DataFrame())


def _one_head(head: str | tuple[int, int], ckpt: Subject, layers: list[int]) -> tuple[int, int]:
    found = parse_heads(head if isinstance(head, str) else [head], ckpt)
    if not ckpt.in_context:
        raise UserError("A zero-shot model has no context to draw a head's attention on.")
    if len(found) > 1 or found[0][0] not in layers:
        raise UserError(f"Name one head of the layers shown, not {head!r}.")
    return found[0]


def example_query(ckpt: Subject, seed: int) -> tuple:
    """A test query drawn blind to the model's answer: reachable and of length 3, if any is."""
    queries = ckpt.queries("test")
    if queries.empty:
        raise NotApplicableError("The test split has no query to show. Give one.")
    distance = (queries["length"] - 3).abs() + 100 * ~queries["reachable"]
    suited = queries.loc[distance == distance.min(), ["source", "target", "length", "graph"]]
    return tuple(suited.iloc[np.random.default_rng(seed).integers(len(suited))])


def patterns_view(
    ckpt: Subject, prompt: PathPrompt, layers: Sequence[int], window: int, start: int | None
) -> tuple[str, list[Block]]:
    """A sentence on the query and its answer, and the view of every head."""
    answer = generated_tokens(ckpt, prompt)
    tokens = prompt.tokens + answer
    words, shown = prompt.words(tokens), plan_window(len(tokens), window, start)
    patterns = attention_patterns(ckpt, tokens, layers=layers).numpy()
    verdict = ckpt.answer([prompt.query], [prompt.context])["verdict"].iloc[0]
    source, target, length, _ = prompt.query
    kinds = {"exact": f"a path of length {length}", "shortest": "a shortest path"}
    wanted = kinds.get(ckpt.task.name, "a path")
    told = (
        f"Asked for {wanted} from {source} to {target}, the model answers "
        f"{' '.join(prompt.words(answer))} ({verdict})."
    )
    text = Markup('<p style="overflow-wrap:anywhere"><code>{}</code></p>')
    listed = text.format(" ".join(words[shown.start : shown.stop]))
    return told, [_READING, listed, *heads_view(patterns, words, layers, shown)]


def best_lookup(scores: pd.DataFrame) -> tuple[int, int] | None:
    if scores.empty:
        return None
    lookups = scores.query("kind == 'successor_lookup' and read_at == 'current_node'")
    layer, head = lookups.loc[lookups["attention"].idxmax(), ["layer", "head"]]
    return int(layer), int(head)


def steps_view(edges: pd.DataFrame, head: tuple[int, int] | None) -> list[Block]:
    if edges.empty:
        return [
            "There is nothing to draw on the graph: the answer has no node, or the context no edge."
        ]
    whose = (
        "The mean attention of all heads"
        if head is None
        else "Head {}.{}'s attention".format(*head)
    )
    caption = (
        f"{whose}, summed by edge, at each step of the model's answer. The current node is orange."
    )
    if (listed := len(set(zip(edges["source"], edges["target"], strict=True)))) > MOST_EDGES:
        caption += f" Of {listed} edges, the {MOST_EDGES} that get most attention are drawn."
    if edges["step"].max() > _MOST_STEPS:
        caption += f" The first {_MOST_STEPS} steps are drawn."
    return [Picture(draw_attention_steps(edges[edges["step"] <= _MOST_STEPS], head), caption)]


def scores_view(scores: pd.DataFrame) -> list[Block]:
    caption = (
        "The share of each head's attention that goes where a head of each kind would look, over "
        "test queries. Numbers mark twice the share of uniform attention, or more. A head can "
        "look at an edge without using it."
    )
    return [
        Picture(draw_head_scores(scores), caption),
        Table(scores, "Head scores, with intervals"),
    ]
