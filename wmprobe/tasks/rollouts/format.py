"""The prompt format of the models that wmprobe trains on rollouts."""

from collections.abc import Sequence

from wmprobe.tasks.formats.base import Context, Names, Symbol, Written
from wmprobe.tasks.formats.token_format import TokenFormat
from wmprobe.tasks.formats.vocabulary import GEN, Vocabulary
from wmprobe.tasks.verdicts import Query


class RolloutFormat(TokenFormat):
    """``[GEN]``, the start node, then one token a step. Kept names print as their ``symbols``."""

    no_path = None  # type: ignore[assignment]

    def __init__(
        self, vocabulary: Vocabulary, *, renamed: bool, symbols: Sequence[Symbol] = ()
    ) -> None:
        super().__init__(vocabulary, lists_edges=False, renamed=renamed)
        self._words = {} if renamed else dict(enumerate(map(str, symbols), vocabulary.first_name))

    def word(self, token: int) -> str:
        return self._words.get(token, super().word(token))

    def write(
        self, query: Query | None, context: Context | None, answer: Sequence[Symbol], names: Names
    ) -> Written:
        opening = [GEN] if query is None else [GEN, names[query.source]]
        return Written(
            [*opening, *(names[symbol] for symbol in answer)],
            source=range(1, len(opening)),
            answer=[(len(opening) + step,) for step in range(len(answer))],
        )
