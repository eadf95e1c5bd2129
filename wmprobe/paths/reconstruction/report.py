"""Accuracy, and the graph that the answers walk, in a report."""

from collections.abc import Sequence

import pandas as pd

from wmprobe.analysis import Analysis, Tables
from wmprobe.errors import NotApplicableError
from wmprobe.families import PATH_TASKS
from wmprobe.models.subject import Subject
from wmprobe.paths.readouts.beyond_table import table_walker
from wmprobe.paths.reconstruction.figures import draw_accuracy, draw_edge_errors, draw_verdicts
from wmprobe.paths.reconstruction.measure import reconstruction
from wmprobe.paths.reconstruction.verdict import solves
from wmprobe.verdicts import SOLVES
from wmprobe.views.findings import Findings, by_label, having, missing
from wmprobe.views.graph_drawing import MOST_DRAWN_NODES, draw_reconstructions
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import side_by_side
from wmprobe.views.wording import percent


def sentences(found: Sequence[Findings]) -> list[str]:
    return [_sentence(own, own.tables["overall"].iloc[0]) for own in having(found, "overall")]


def _sentence(own: Findings, row: pd.Series) -> str:
    share = percent(row.accuracy, row.ci_low, row.ci_high)
    text = f"The {own.words} finds a right path for {share} of {row.queries:,.0f} test queries"
    # Results that were stored without the best walker have the blind one.
    walker, name = (
        (row.best_walker, "the best model-free")
        if "best_walker" in row
        else (row.blind_walker, "a blind")
    )
    if pd.notna(walker):
        better = "above" if row.ci_low > walker else "no better than"
        text += f", {better} {name} walker's {percent(walker)}"
        if row.get("hard_queries"):
            hard = percent(row.hard_accuracy, row.hard_ci_low, row.hard_ci_high)
            text += f", and for {hard} of the {row.hard_queries:,.0f} hard ones"
    if row.no_path_queries:
        share = percent(row.no_path_accuracy, row.no_path_ci_low, row.no_path_ci_high)
        text += (
            f', and answers "no path" to {share} of the {row.no_path_queries:,.0f} that have none'
        )
    text += "."
    if pd.isna(walker):
        if 0 < row.tail_queries < row.queries:
            text += (
                f" It is right on {percent(row.tail_accuracy)} of the {row.tail_queries:,.0f} that "
                f"are tails of training paths, and on {percent(row.novel_accuracy)} of the other "
                f"{row.queries - row.tail_queries:,.0f}."
            )
        edges = "edges seen in training" if own.subject.knows_training else "edges"
        text += (
            f" Its answers miss {row.missing_edges:,.0f} of the {row.reference_edges:,.0f} {edges},"
            f" where a perfect solver's miss {row.oracle_missing_edges:,.0f}, and "
            f"invent {row.invented_edges - row.invented_but_real:,.0f} that the graph lacks."
        )
    return text


def sections(found: Sequence[Findings]) -> list[Section]:
    lacking, found = missing(found, "reconstruction"), having(found, "reconstruction")
    if not found:
        return [Section("Paths", lacking)]
    by_length = by_label(found, "reconstruction")
    accuracy = "Accuracy on test queries, with 95% intervals."
    if unknown := [own.label for own in found if not own.subject.knows_training]:
        accuracy += f" Training may have asked the same queries of: {', '.join(unknown)}."
    if any(own.subject.in_context for own in found):
        accuracy += (
            " The best walker follows listed edges and does not search; hard queries are those "
            "that it fails. A rewired context had a path until one edge was moved."
        )
    paths: list[Block] = [
        *lacking,
        Picture(draw_accuracy(by_length), accuracy),
        Picture(
            draw_verdicts(by_length), "The wrong answers by kind, as a share of all test queries."
        ),
        Table(side_by_side(by_length), "Accuracy, verdicts and edges by length"),
    ]
    if by_lookahead := by_label(found, "lookahead"):
        caption = "Accuracy by how many steps a search of the context must look ahead"
        paths.append(Table(side_by_side(by_lookahead), caption))
    errors = (
        "Edges seen in training that no answer walks, and edges walked that training never showed. "
        "The queries do not need every edge, so read the missing ones against a perfect solver's."
    )
    drawn = [Picture(draw_edge_errors(by_length), errors), *_graphs(found)]
    return [Section("Paths", paths), Section("Reconstruction", drawn)]


def _graphs(found: Sequence[Findings]) -> list[Picture]:
    """Subjects on one graph share a layout."""
    groups: dict[str, list[Findings]] = {}
    for own in found:
        groups.setdefault(own.subject.source.fingerprint, []).append(own)
    pictures = []
    for group in groups.values():
        graph, caption = (
            group[0].subject.graph,
            "The graph as the answers to all test queries walk it.",
        )
        edges = by_label(group, "edges")
        if len(group[0].subject.graphs) > 1:
            shown = int(edges[group[0].label]["graph"].iloc[0])
            edges = {label: table[table["graph"] == shown] for label, table in edges.items()}
            graph, caption = group[0].subject.graphs[shown], f"{caption} This is graph {shown}."
        if len(graph) > MOST_DRAWN_NODES:
            caption += f" Only {MOST_DRAWN_NODES} connected nodes are drawn."
        pictures.append(Picture(draw_reconstructions(graph, edges), caption))
    return pictures


def _reconstruction(subject: Subject, *, seed: int) -> Tables:
    result, number = reconstruction(subject, seed=seed), subject.source.number
    edges = result.edges
    for end in ("source", "target"):
        # Two nodes may print alike (1 and "1"), and a renamed model may use a name of no node.
        edges = edges.assign(
            **{
                f"{end}_number": [number.get(node, -1) for node in edges[end]],
                end: list(map(str, edges[end])),
            }
        )
    tables = {"losses": losses} if (losses := getattr(subject, "losses", None)) is not None else {}
    tables |= {"lookahead": result.by_lookahead} if subject.in_context else {}
    return tables | {"reconstruction": result.by_length, "overall": result.overall, "edges": edges}


_WALKED = 500


def _table_walker(subject: Subject, *, seed: int) -> pd.DataFrame:
    """The control of a zero-shot model's accuracy."""
    if subject.in_context:
        raise NotApplicableError("With a context, the walkers follow its edges.")
    paths = subject.queries("test").query("reachable")
    asked = subject.prompts(paths.sample(min(len(paths), _WALKED), random_state=seed % 2**32))
    accuracy = table_walker(subject, [prompt.query for prompt in asked])
    return pd.DataFrame({"accuracy": [accuracy], "queries": len(asked)})


ANALYSIS = Analysis(
    name="reconstruction",
    tasks=PATH_TASKS,
    place=10,
    measures={"reconstruction": _reconstruction, "table_walker": _table_walker},
    sentences=sentences,
    sections=sections,
    verdicts=lambda own: {SOLVES: solves(own)},
)
