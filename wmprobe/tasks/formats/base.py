"""How a query, its context and its answer are written as tokens, and read back."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import Edge
from wmprobe.tasks.verdicts import PathReply, Query, Successors, successors

Symbol = Hashable
"""What an answer is made of: a node, or the label of a move."""
Names = Mapping[Symbol, int]
"""The token by which a model says each symbol."""
Context = Sequence[Edge]
Span = Sequence[int]
"""Positions in a sequence of tokens."""


def arcs_of(edges: Context, *, two_way: bool) -> list[Edge]:
    """The steps that listed edges allow."""
    return [*edges, *((v, u) for u, v in edges)] if two_way else list(edges)


@dataclass(frozen=True)
class UnusedName:
    """What a renamed model said when it used a name that its prompt gave to no node."""

    number: int

    def __str__(self) -> str:
        return f"[name {self.number}]"


@dataclass(frozen=True)
class Written:
    """Tokens, and where each part stands in them. An analysis that needs a span which a format
    leaves empty does not apply to that format.

    Attributes:
        tokens: The sequence.
        source: The positions of the query's source.
        target: Those of its target.
        length: Those of its length.
    """

    tokens: list[int]
    source: Span = ()
    target: Span = ()
    length: Span = ()
    edges: Sequence[tuple[Span, Span]] = ()
    """The source and the target of each listed edge."""
    answer: Sequence[Span] = ()
    """Each symbol of the answer so far."""

    @property
    def spans(self) -> dict[str, list[int]]:
        """The spans that are not empty, by name, in the order in which they stand."""
        named = {"source": self.source, "target": self.target, "length": self.length}
        named |= {f"edge {i}": sorted([*u, *v]) for i, (u, v) in enumerate(self.edges)}
        named |= {f"answer {i}": span for i, span in enumerate(self.answer)}
        found = {name: list(span) for name, span in named.items() if len(span)}
        return dict(sorted(found.items(), key=lambda item: item[1]))


class PromptFormat(ABC):
    """Subclass this for a model whose prompts no template describes: set :attr:`end`, and write
    :meth:`names`, :meth:`write` and :meth:`read`. The rest has defaults that suit a format with one
    token a node."""

    end: int
    """The first token of what ends an answer."""
    no_path: int | None = None
    """The first token of the answer that there is no path, if the model has one."""
    lead: int = 0
    """How many nodes of its answer the model writes before it decides whether there is a path."""
    lists_edges: bool = False
    """Whether prompts hold a context."""
    two_way: bool = False
    """Whether a listed edge may be walked both ways, and so is written once."""
    free_names: Sequence[int] = ()
    """The tokens that are dealt to the nodes anew for each example. Empty where names are kept."""

    _inverse: tuple[Names, dict[int, Symbol]] | None = None

    @property
    def stop(self) -> Collection[int]:
        """The tokens at which generation may stop."""
        return {self.end}

    @abstractmethod
    def names(self, symbols: Sequence[Symbol]) -> Names:
        """Where names are kept: the token by which the model says each symbol as a later step of an
        answer. Looking up a name of several tokens raises ``NotApplicableError``.

        Args:
            symbols: The nodes, and in the task ``moves`` the labels too.
        """

    @abstractmethod
    def write(
        self, query: Query | None, context: Context | None, answer: Sequence[Symbol], names: Names
    ) -> Written:
        """The tokens up to where the model picks the symbol that follows ``answer``.

        Args:
            query: The query; None in the task ``walk``.
            context: The edges to list, or None.
            answer: The answer so far. With none yet, the result is the prompt, which may itself
                hold the answer's first node.
            names: The token of each symbol.
        """

    @abstractmethod
    def read(self, tokens: Sequence[int], names: Names) -> PathReply:
        """Parse an answer.

        Args:
            tokens: The generated tokens, after any part of the answer that the prompt held.
            names: The token of each symbol.
        """

    def whole(
        self,
        query: Query | None,
        context: Context | None,
        answer: Sequence[Symbol] | None,
        names: Names,
    ) -> list[int]:
        """The prompt and a finished answer, with its ending.

        Args:
            query: As in :meth:`write`.
            context: As in :meth:`write`.
            answer: The whole answer. None is the answer that there is no path.
            names: As in :meth:`write`.
        """
        if answer is not None:
            written = self.write(query, context, answer, names)
            last = written.answer[-1][-1] + 1 if written.answer else None
            return [*written.tokens[:last], self.end]
        if self.no_path is None or query is None:
            raise NotApplicableError("This model has no way to say that there is no path.")
        opening = self.write(query, context, [query.source][: self.lead], names)
        return [*opening.tokens, self.no_path, self.end]

    def truth(self, context: Context) -> Successors:
        """Where each node of a context leads.

        Args:
            context: The edges, as they are listed.
        """
        return successors(arcs_of(context, two_way=self.two_way))

    def word(self, token: int) -> str:
        """A token as text.

        Args:
            token: Its number in the vocabulary.
        """
        return f"[{token}]"

    def answer_size(self, nodes: int) -> int:
        """How many tokens are enough for a finished answer.

        Args:
            nodes: How many symbols it has.
        """
        return nodes + 1

    def symbol(self, token: int, names: Names) -> Symbol | None:
        """What a token names, or None if it is no name.

        Args:
            token: Its number in the vocabulary.
            names: The token of each symbol.
        """
        if self._inverse is None or self._inverse[0] is not names:
            inverse = {}
            for symbol in names:
                with suppress(NotApplicableError):
                    inverse[names[symbol]] = symbol
            # All prompts of a model that keeps its names share one naming.
            object.__setattr__(self, "_inverse", (names, inverse))
        else:
            inverse = self._inverse[1]
        if token not in inverse and token in self.free_names:
            return UnusedName(self.free_names.index(token))
        return inverse.get(token)
