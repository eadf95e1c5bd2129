"""Settle a listing's direction and merge its repeats, saying what was done."""

import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from wmprobe.errors import UserError
from wmprobe.graphs.listing import Listing, counted, listed, shown
from wmprobe.text import composed

_MOST_NAMES_COMPARED = 200_000


def simplify(listing: Listing, *, directed: bool | None, reverse: bool) -> Listing:
    """The distinct edges of a listing, in the direction asked for, stated or assumed."""
    if not len(listing.sources):
        raise UserError(f"{listing.name}: no edges. {' '.join(listing.notes)}".strip())
    count, stated = len(listing.names), listing.directed
    wanted = (stated is not False) if directed is None else directed
    notes = [*listing.notes, _direction_note(stated, directed)]
    distinct = listing.only(_firsts(listing, directed=wanted and stated is not False))
    if repeats := len(listing.sources) - len(distinct.sources):
        notes.append(f"Merged {counted(repeats, 'edge')} that repeated another.")
    if wanted and stated is False:
        distinct = distinct.both_ways(np.arange(len(distinct.sources)))
    listing = replace(distinct, directed=wanted)
    sources, targets = listing.sources, listing.targets
    if reverse:
        sources, targets = (targets, sources) if wanted else (sources, targets)
        notes.append("Reversed every edge." if wanted else "--reverse leaves it unchanged.")
    if loops := len(np.unique(sources[sources == targets])):
        notes.append(f"Kept {counted(loops, 'loop')}.")
    notes += _about_labels(listing)
    leaves, enters = np.zeros((2, count), bool)
    leaves[sources] = enters[targets] = True
    if isolated := count - int((leaves | enters).sum()):
        notes.append(f"Kept {counted(isolated, 'node')} with no edge.")
    if wanted and len(sources) > 2 and not (leaves & enters).any():
        notes.append("No node is both a source and a target, so no path has two edges.")
    if isinstance(listing.names, list) and count <= _MOST_NAMES_COMPARED:
        notes += _doubts_about(listing.names)
    return replace(listing, sources=sources, targets=targets, notes=notes)


def with_composed_accents(listing: Listing, *, keep_single: bool) -> Listing:
    """An accent may be a character of its own, or part of its letter: the name is the same.

    With ``keep_single``, a name that has one spelling in the listing keeps that.
    """
    names = listing.names if isinstance(listing.names, list) else []
    accented = {t for t in (*names, *listing.label_names) if isinstance(t, str) and not t.isascii()}
    spelling = {text: composed(text) for text in accented if composed(text) != text}
    if keep_single:
        spelling = {text: twin for text, twin in spelling.items() if twin in accented}
    if not spelling:
        return listing
    listing.notes.append(f"Joined accents to their letters in {listed(sorted(spelling.values()))}.")
    return listing.respelt(lambda text: spelling.get(text, text))


def _direction_note(stated: bool | None, asked: bool | None) -> str:
    if asked is None and stated is None:
        return "No direction is stated: read as directed. Pass --undirected if it is not."
    if asked is None or asked == stated:
        return f"The graph is {'directed' if stated else 'undirected'}."
    if asked and stated is False:
        return "The graph is undirected: read as an edge each way, as asked."
    return f"Read as {'directed' if asked else 'undirected'}, as asked."


def _about_labels(listing: Listing) -> list[str]:
    if listing.labels is None or not (names := listing.label_names):
        return []
    notes = [f"The edges have {counted(len(names), 'label')}: {listed(names)}."]
    notes += _look_alikes(names, "labels")
    if parallel := len(listing.sources) - listing.edge_count:
        notes.append(
            f"Kept {counted(parallel, 'parallel edge')} of another label. Edges are counted once "
            "for each pair of nodes."
        )
    if bare := int(listing.labels.isna().sum()):
        notes.append(f"No label is on {counted(bare, 'edge')}.")
    return notes


def _firsts(listing: Listing, *, directed: bool) -> np.ndarray:
    """Marks the first occurrence of each edge with each label."""
    keys = listing.pair_codes(directed=directed)
    if (labels := listing.labels) is not None:
        keys = pd.factorize(keys)[0] * (len(labels.categories) + 1) + labels.codes + 1
    # Sorting values is many times faster than sorting indices, and most edges never repeat.
    ordered = np.sort(keys)
    repeated = pd.Index(keys).isin(ordered[1:][ordered[1:] == ordered[:-1]])
    first = ~repeated
    first[repeated] = ~pd.Index(keys[repeated]).duplicated()
    return first


def _look_alikes(texts: Sequence[str], what: str) -> list[str]:
    seen: dict[str, str] = {}
    for text in texts:
        plain = unicodedata.normalize("NFKC", text).strip().casefold()
        if (twin := seen.setdefault(plain.removesuffix(".0").rstrip("."), text)) != text:
            return [f"Kept {what} that look alike apart, such as {twin!a:.60} and {text!a:.60}."]
    return []


def _doubts_about(names: Sequence[Hashable]) -> list[str]:
    """Point out those that look like slips."""
    texts = [name for name in names if isinstance(name, str)]
    notes = _look_alikes(texts, "names")
    words = [name for name in texts if not name.isdigit()]
    if words and len(words) <= min(6, len(texts) // 4):
        notes.append(f"Every name is a number but {listed(words)}: check that these are nodes.")
    if remark := next((name for name in words if " # " in name), None):
        notes.append(f"Kept {shown(remark)} as a name. If '#' starts a comment, pass --comments.")
    return notes
