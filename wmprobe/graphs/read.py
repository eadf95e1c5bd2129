"""Read a graph from a file, a name, a generator or an object in memory."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import networkx as nx
from pydantic import NonNegativeInt

from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.graphs.datasets import NAMES, read_data_set
from wmprobe.graphs.files.recognise import read_file
from wmprobe.graphs.generate import is_generator, parse_generator
from wmprobe.graphs.listing import Listing, counted
from wmprobe.graphs.objects import from_networkx, read_object
from wmprobe.graphs.options import GraphFormat, ReadOptions
from wmprobe.graphs.sample import sample_listing
from wmprobe.graphs.simplify import simplify, with_composed_accents
from wmprobe.graphs.worlds.game import Game
from wmprobe.graphs.worlds.named import WORLD_NAMES, as_world
from wmprobe.settings import Settings


class _Choices(Settings):
    """What to make of a graph once it is read."""

    directed: bool | None
    reverse: bool
    nodes: int | None
    seed: NonNegativeInt


@checked
def read_graph(
    source: Any,
    *,
    directed: bool | None = None,
    reverse: bool = False,
    nodes: int | None = None,
    seed: int = 0,
    format: GraphFormat | None = None,
    sep: str | None = None,
    header: bool | None = None,
    columns: str | Sequence[Hashable] | None = None,
    skip_rows: int = 0,
    comments: bool | None = None,
    lone_nodes: bool = False,
    encoding: str | None = None,
    member: str | None = None,
    labels: Hashable | None = None,
    name_from: str | None = None,
) -> nx.Graph:
    """Read a graph, as a networkx ``Graph`` or ``DiGraph`` with no weights or repeated edges.

    Loops and isolated nodes stay. Names from files are strings as written, with their accents
    composed (NFC); the nodes of objects stay what they are.

    ``graph.graph`` holds ``name``, ``format`` and ``notes``: sentences
    on what was read, assumed, merged and dropped. A labelled edge has the attribute ``labels``,
    a tuple with a label for each parallel edge.

    Args:
        source: A path, a data set's name, a generator such as ``"random:nodes=10,edges=20"``, a
            networkx graph, a pandas frame, a matrix, a list of pairs or triples, or a small world.
        directed: By default what the source states, or directed if it states nothing.
        reverse: Turn every edge round.
        nodes: Take a connected, breadth-first sample of this many nodes.
        seed: Seed of the sample's start, and of a generator.
        format: By default told by the content, as is everything below.
        sep: The separator of a table: any text, ``"tab"`` or ``"space"``.
        header: Whether a table's first row names its columns.
        columns: The source and target columns, by name or by number from 1.
        skip_rows: Lines to skip at the top of a table.
        comments: Whether lines that start with ``#``, ``%`` or ``//`` are comments.
        lone_nodes: Read a row with one name as a node, where it would be an error.
        encoding: The text encoding.
        member: The file to read from an archive, or the sheet from a workbook.
        labels: The column (by name, or by number from 1) or attribute that labels the edges, or
            ``"none"``. By default one with a name such as ``label``, ``relation`` or ``action``.
        name_from: The attribute that names the nodes, or ``"id"``.

    Raises:
        UserError: The source is missing, damaged, ambiguous, too large or without edges.

    Returns:
        The graph.
    """
    listing = read_listing(
        source,
        directed=directed,
        reverse=reverse,
        nodes=nodes,
        seed=seed,
        format=format,
        sep=sep,
        header=header,
        columns=columns,
        skip_rows=skip_rows,
        comments=comments,
        lone_nodes=lone_nodes,
        encoding=encoding,
        member=member,
        labels=labels,
        name_from=name_from,
    )
    return listing.to_networkx()


def read_listing(
    source: Any,
    *,
    directed: bool | None = None,
    reverse: bool = False,
    nodes: int | None = None,
    seed: int = 0,
    **layout: Any,
) -> Listing:
    """What :func:`read_graph` builds its graph from: enough to describe one of any size."""
    options = ReadOptions(**layout)
    asked = _Choices(directed=directed, reverse=reverse, nodes=nodes, seed=seed)
    if world := as_world(source):
        source = Game(world).graph()
    is_named = isinstance(source, str | os.PathLike)
    found = (
        _look_up(os.fsdecode(source), options, asked.seed)
        if is_named
        else read_object(source, options)
    )
    if options.unlabelled:
        found.labels = None
    found = with_composed_accents(found, keep_single=not is_named)
    listing = simplify(found, directed=asked.directed, reverse=asked.reverse)
    listing.notes.append(
        f"Read {counted(len(listing.names), 'node')} and {counted(listing.edge_count, 'edge')}."
    )
    return listing if asked.nodes is None else sample_listing(listing, asked.nodes, seed=asked.seed)


def _look_up(source: str, options: ReadOptions, seed: int) -> Listing:
    # os.path answers False where pathlib raises, as for a name that is too long to be a file.
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    is_folder = os.path.isdir(path)  # noqa: PTH112
    if os.path.exists(path) and not is_folder:  # noqa: PTH110
        return read_file(path, options, where=source)
    if source.lower() in NAMES:
        listing = read_data_set(source.lower())
    elif is_generator(source):
        drawn = from_networkx(parse_generator(source).draw(seed))
        listing = replace(
            drawn, name=source, format="generator", notes=[f"Drawn with seed {seed}."]
        )
    elif is_folder:
        raise UserError(f"{source!r} is a folder. Give the graph's file.")
    elif "://" in source:
        raise UserError(f"{source}: wmprobe reads no addresses. Download the file first.")
    else:
        close = get_close_matches(source.lower(), [*NAMES, *WORLD_NAMES], n=1, cutoff=0.7)
        advice = (
            f"Did you mean {close[0]!r}?" if close else f"The data sets are {', '.join(NAMES)}."
        )
        raise UserError(f"{source}: no such file, data set or generator. {advice}")
    listing.notes += options.unused(used=("labels",) if options.unlabelled else (), by=source)
    return listing
