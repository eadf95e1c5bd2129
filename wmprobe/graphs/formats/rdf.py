"""RDF: N-Triples and Turtle, and their forms with named graphs, N-Quads and TriG."""

import re

from pyoxigraph import BlankNode, Literal, NamedNode, RdfFormat, parse

from wmprobe.errors import UserError
from wmprobe.graphs.described import Described
from wmprobe.graphs.files.text import Text
from wmprobe.graphs.listing import Listing, counted, shown
from wmprobe.graphs.options import ReadOptions


def read_n_triples(text: Text, options: ReadOptions) -> Listing:
    return _read(text, options, RdfFormat.N_QUADS, "N-Triples")


def read_turtle(text: Text, options: ReadOptions) -> Listing:
    return _read(text, options, RdfFormat.TRIG, "Turtle")


def _read(text: Text, options: ReadOptions, syntax: RdfFormat, called: str) -> Listing:
    """An edge from each subject to its object, labelled by the predicate's IRI.

    A literal is no node: it is an attribute of its subject, under the IRI's last part.
    """
    graph, literals = Described(text.where, options), 0
    name = _Names(text)
    try:
        # Published dumps hold IRIs that a strict parser refuses.
        for quad in parse(text.data, format=syntax, lenient=True):
            subject, predicate = name(quad.subject), name(quad.predicate)
            if isinstance(quad.object, Literal):
                literals += 1
                is_wanted = predicate == options.name_from
                attribute = predicate if is_wanted else re.split("[#/:]", predicate)[-1]
                graph.add_node(subject)
                graph.of_nodes.put(subject, {attribute: quad.object.value})
            else:
                graph.add_edge(subject, name(quad.object), {"predicate": predicate})
    except SyntaxError as error:
        raise text.error(
            error.lineno or 1,
            f"not {called} ({error.msg.split(': ', 1)[-1]:.200}). Is the file damaged or cut "
            "short?",
        ) from error
    notes = [f"Took {counted(literals, 'literal')} for attributes, not nodes."] if literals else []
    return graph.described(True, notes)


class _Names:
    """The parser draws a random id for each ``[]``, so those are numbered as they come."""

    def __init__(self, text: Text) -> None:
        self._where = text.where
        self._written = set(re.findall(rb"_:([0-9a-f]{20,32})\b", text.data))
        self._anonymous: dict[str, str] = {}

    def __call__(self, term: object) -> str:
        if isinstance(term, BlankNode):
            if (
                re.fullmatch("[0-9a-f]{20,32}", term.value)
                and term.value.encode() not in self._written
            ):
                return self._anonymous.setdefault(term.value, f"[{len(self._anonymous) + 1}]")
            return str(term)
        if not isinstance(term, NamedNode) or "\n" in term.value:
            raise UserError(
                f"{self._where}: {shown(term)} is neither an IRI nor a blank node. Mend it."
            )
        return term.value
