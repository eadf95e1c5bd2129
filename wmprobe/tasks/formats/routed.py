"""A format of moves in which no token names a node."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from wmprobe.tasks.formats.base import Context, Names, PromptFormat, Symbol, Written
from wmprobe.tasks.rollouts.moves import Move
from wmprobe.tasks.verdicts import PathReply, Query


class Routed(PromptFormat):
    """Writes a query's source as the moves that lead to it, so that a sequence can begin anywhere.
    The last token before the answer stands for the source.

    Args:
        plain: The format of the moves alone.
        routes: For each node, the moves from the start.
    """

    def __init__(self, plain: PromptFormat, routes: Mapping[Any, Sequence[Symbol]]) -> None:
        self.plain: PromptFormat = plain.plain if isinstance(plain, Routed) else plain
        self.end, self._routes = plain.end, routes

    def __repr__(self) -> str:
        return repr(self.plain)

    @property
    def stop(self) -> Collection[int]:
        return self.plain.stop

    def names(self, symbols: Sequence[Symbol]) -> Names:
        return self.plain.names([symbol for symbol in symbols if isinstance(symbol, Move)])

    def write(
        self, query: Query | None, context: Context | None, answer: Sequence[Symbol], names: Names
    ) -> Written:
        route, bare = self._routes[query and query.source], Query(None, None, 0)
        written = self.plain.write(bare, context, [*route, *answer], names)
        first = written.answer[0][0] if written.answer else len(written.tokens)
        source = written.answer[len(route) - 1] if route else [first - 1]
        return replace(written, source=source, answer=written.answer[len(route) :])

    def read(self, tokens: Sequence[int], names: Names) -> PathReply:
        return self.plain.read(tokens, names)

    def word(self, token: int) -> str:
        return self.plain.word(token)

    def answer_size(self, nodes: int) -> int:
        return self.plain.answer_size(nodes)
