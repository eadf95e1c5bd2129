"""The whole circuit in words, and as a section of the report."""

from collections.abc import Mapping, Sequence

import pandas as pd

from wmprobe.analysis import Analysis, Tables
from wmprobe.families import PATH_TASKS
from wmprobe.interp.circuits.naming import UNNAMED
from wmprobe.interp.circuits.result import stable_links
from wmprobe.models.subject import Subject
from wmprobe.paths.circuits.connections import circuit
from wmprobe.paths.patching.counterfactuals import edge_place
from wmprobe.paths.patching.edge_keeping import keeping_sentence
from wmprobe.views.connection_figures import draw_connections
from wmprobe.views.findings import Findings
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.wording import percent

_INTRODUCTION = (
    "A connection runs from the embedding, a head or an MLP to a later head's query, key or value, "
    "an MLP or the logits, at one span of tokens. One edge is rewired and moved in the list. All "
    "connections are scored on validation pairs, and the fewest that keep 90% of the gap there are "
    "checked on test pairs, with every other connection corrupted. What the two prompts share, "
    "such as the query, cannot show."
)
_HEADS_TOLD = 5
PAIRS, STEPS = 24, 3


def connections_sentence(sizes: pd.DataFrame) -> str:
    """From a circuit's ``sizes``."""
    (row,) = sizes[sizes["chosen"]].itertuples()
    sentence = (
        f"A circuit of {row.connections} connections, {row.share:.1%} of those that can carry the "
        f"change, keeps {percent(row.faithfulness, row.ci_low, row.ci_high)} of a gap of "
        f"{row.gap:.1f} logits on {row.pairs} other pairs. A random one keeps "
        f"{percent(row.random)}, and the model without it {percent(row.without)}. Other queries "
        f"would choose {row.fewest:.0f} to {row.most:.0f} connections. The {row.stable:.0f} that "
        f"nine in ten draws choose are its stable part, which keeps "
        f"{percent(row.stable_faithfulness)}."
    )
    return f"{sentence} {row.note}" if pd.notna(row.note) else sentence


def heads_sentence(nodes: pd.DataFrame, links: pd.DataFrame) -> str:
    """What the heads that send most along stable links do."""
    links = stable_links(links)
    sent = links["score"].abs().groupby([links["writer"], links["span"]]).sum().rename("sent")
    named = nodes[nodes["does"].notna() & (nodes["does"] != UNNAMED)]
    named = named.join(sent, on=["component", "span"], how="inner").nlargest(_HEADS_TOLD, "sent")
    if named.empty:
        return "No stable head gives over half of its attention to one kind of token."
    told = (
        f"at {row.span}, {row.component} {row.does} ({percent(row.attention)} of its attention)"
        for row in named.sort_values("layer", kind="stable").itertuples()
    )
    return f"Its strongest stable heads: {'; '.join(told)}.".replace("_", " ")


def sections(found: Sequence[Findings]) -> list[Section]:
    blocks: list[Block] = []
    for own in (own for own in found if own.subject.in_context):
        blocks.append(own.heading)
        if "edge_place" in own.tables:
            place = own.tables["edge_place"]
            blocks += [keeping_sentence(place), Table(place, "Where an edge is read from")]
        blocks += (
            _circuit(own.tables) if "connections" in own.tables else [own.why_not("connections")]
        )
    return [Section("The whole circuit", [_INTRODUCTION, *blocks] if blocks else [])]


def _circuit(tables: Mapping[str, pd.DataFrame]) -> list[Block]:
    nodes, links = tables["circuit_nodes"], tables["circuit_links"]
    caption = (
        "The stable part. Layers run upwards, and spans across. A line's width follows its score. "
        "A head is named where over half of its attention goes to one kind of token."
    )
    if stable_links(links).empty:
        return [connections_sentence(tables["connections"])]
    return [
        connections_sentence(tables["connections"]),
        heads_sentence(nodes, links),
        Picture(draw_connections(nodes, links), caption),
        Table(nodes.dropna(subset="head"), "The circuit's heads"),
    ]


def _place(subject: Subject, *, seed: int) -> pd.DataFrame:
    return edge_place(subject)


def _connections(subject: Subject, *, seed: int) -> Tables:
    """Only the chosen size is checked: ``wmprobe circuit`` takes the time for the rest."""
    found = circuit(subject, pairs=PAIRS, steps=STEPS, sizes=(), controls=1, seed=seed)
    return {"connections": found.sizes, "circuit_nodes": found.nodes, "circuit_links": found.links}


ANALYSIS = Analysis(
    name="connections",
    tasks=PATH_TASKS,
    place=80,
    measures={"edge_place": _place, "connections": _connections},
    sections=sections,
    method=3,
)
