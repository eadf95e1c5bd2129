"""Sequences of moves that no token opens with a state: with their graph, or without."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, islice

import networkx as nx
import numpy as np

from wmprobe.errors import NotApplicableError, UserError, suggestion
from wmprobe.graphs.source import GraphSource, Node, UnlistedSource, WorldSource, as_source
from wmprobe.models.importing.description import QUERY_KEYS, Description
from wmprobe.models.importing.own_sequences import looks_sigmoid, own_sequences
from wmprobe.models.importing.questions.base import STEPS_OF_A_WALK, Questions
from wmprobe.models.runners import Runner
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.disagreements import illegal_moves
from wmprobe.tasks.formats.template import Template
from wmprobe.tasks.formats.template_text import Line
from wmprobe.tasks.formats.tokenizers import Tokenizer
from wmprobe.tasks.rollouts.moves import Move, automaton_of
from wmprobe.tasks.sequences import (
    likeliest_start,
    moves_of,
    reached_from,
    routes,
    sequence_data,
)
from wmprobe.tasks.task_data import TaskData
from wmprobe.tasks.topology import NONE
from wmprobe.text import composed

MAX_SEQUENCES = 2000
_MOVES_OF_A_LANGUAGE = 64


class SequenceQuestions(Questions):
    """What the description leaves open is read off its lines or, failing those, off the model."""

    def __init__(self, given: Description) -> None:
        super().__init__(given)
        given.refuse(["names", *sorted(set(QUERY_KEYS) - {"max_length"})], "other tasks")
        self._graph: GraphSource | None = None
        if given.graph is None:
            given.refuse(["start", *given.reading], "a description with a graph")
        else:
            source = as_source(given.graph, seed=given.seed, fresh=False, **given.reading)
            self._graph = source if source.moves else source.with_moves()
            if not source.has_graph:
                given.refuse(["start"], "a graph, and a world has its own")

    def _template(self, tokenizer: Tokenizer) -> Template:
        template = super()._template(tokenizer)
        if not template.opening:
            raise UserError(
                "No token stands before the first move, so the model cannot be asked for it. Begin "
                "the template with the model's first token, as in '<bos> {answer}', or with a "
                "first move."
            )
        return template

    def sample_prompt(self) -> list[int]:
        return self.template.opening

    @cached_property
    def _lines(self) -> dict[str, list[Line]]:
        known = self._stated_moves() or self.vocabulary_words
        found = {}
        for key in ("trained_on", "test"):
            if (lines := self.read(key, known)) is None and getattr(self.given, key) is not None:
                raise UserError(f"{key} is a file, or a list of lines in the template.")
            found[key] = list(islice(lines or (), MAX_SEQUENCES))
        return found

    def _stated_moves(self) -> list[str]:
        stated = list(dict.fromkeys(composed(str(move)) for move in self.given.moves or ()))
        labels = moves_of(self._graph) if self._graph else []
        if stated and (others := [label for label in labels if composed(label) not in stated]):
            raise UserError(f"The graph has the label {others[0]!r}, which moves does not list.")
        return labels or stated

    def task_data(self, runner: Runner) -> tuple[TaskData, dict[str, np.ndarray]]:
        template, seed = self.template, self.given.seed
        sequences = [line.answer for line in chain(*self._lines.values()) if line.answer]
        words = template.tokenizer.is_language
        if self.given.outputs is None and not words and looks_sigmoid(runner, template, seed):
            self.outputs = "sigmoid"
            self.assumed.append(
                "The outputs are sigmoids: logits are far from 0, and some positive ones would be "
                "unlikely under a softmax. If they are not, add outputs: softmax."
            )
        moves = self._stated_moves() or sorted(set(chain(*sequences))) or self._own_moves(runner)
        tokens = self._tokens(moves)
        source, start = self._graph or UnlistedSource(moves), None
        if source.has_graph:
            source, start = self._from_start(source, sequences or self._own(runner, tokens))
        else:
            self._require_known(moves)
        each = template.answer_size(2) - template.answer_size(1)
        farthest = max(map(len, routes(source, start).values()))
        room = (runner.shape.n_ctx - len(template.opening)) // each - farthest
        usual = source.game.survey.length if isinstance(source, WorldSource) else STEPS_OF_A_WALK
        longest = max(1, min(room, max(map(len, sequences), default=usual)))
        config = DataConfig(task="moves", max_length=longest).updated(self.given.queries)
        known = [[tokens[move] for move in own[:longest] if move in tokens] for own in sequences]
        padded = [[*own, *[NONE] * (longest - len(own))] for own in known[:MAX_SEQUENCES]]
        table = np.array(padded, dtype=np.int64).reshape(-1, longest)
        return sequence_data(source, config, seed, start), {"sequences": table}

    def _tokens(self, moves: Sequence[str]) -> dict[str, int]:
        names = self.template.names(map(Move, moves))
        try:
            return {composed(move): names[Move(move)] for move in moves}
        except NotApplicableError as reason:
            raise UserError(
                f"The task moves scores one token a step. {reason} Is step right?"
            ) from reason

    def _require_known(self, moves: Sequence[str]) -> None:
        for key, lines in self._lines.items():
            for line in lines:
                for word in set(line.answer or ()).difference(moves):
                    raise UserError(
                        f"{self.given.where(key)}, line {line.number}: {word!r} is not in moves."
                    )

    def _own_moves(self, runner: Runner) -> list[str]:
        """The words of one token that the model allows somewhere along its own sequences."""
        template, moves = self.template, {}
        allowed = own_sequences(runner, template, self.outputs, self.given.seed).allowed
        language, usable = template.tokenizer.is_language, set(self.vocabulary_words)
        for token in np.argsort(-allowed, kind="stable")[: np.count_nonzero(allowed)].tolist():
            word = template.word(token).strip()
            if (word.isalpha() if language else word in usable) and template.says(word, token):
                moves[token] = word
            if language and len(moves) == _MOVES_OF_A_LANGUAGE:
                break
        if not moves:
            raise UserError(
                f"After {template.text.opening!r}, the model says no word that could be a move. "
                "Check the template and the vocabulary, or list the moves."
            )
        found = [moves[token] for token in sorted(moves)]
        shown = ", ".join(map(repr, found[:12])) + (", ..." if len(found) > 12 else "")
        self.assumed.append(
            f"The moves are the {len(found)} words that the model uses most: {shown}. For others, "
            "give moves."
        )
        return found

    def _own(self, runner: Runner, tokens: dict[str, int]) -> list[list[str]]:
        moves = {token: move for move, token in tokens.items()}
        sampled = own_sequences(runner, self.template, self.outputs, self.given.seed).tokens
        return [[moves[token] for token in own if token in moves] for own in sampled]

    def _from_start(
        self, source: GraphSource, sequences: Sequence[Sequence[str]]
    ) -> tuple[GraphSource, Node]:
        """The part of the graph that its start reaches, and that start."""
        graph = source.graphs[0]
        if self.given.start is None:
            start = likeliest_start(automaton_of(source), sequences)
            whose = "the lines" if any(self._lines.values()) else "the model's own sequences"
            self.assumed.append(
                f"Sequences begin at the node {start!r}, which fits {whose} best. For another, "
                "give start."
            )
        else:
            printed = {composed(str(node)): node for node in graph}
            if (start := printed.get(composed(str(self.given.start)))) is None:
                advice = suggestion(self.given.start, printed)
                raise UserError(f"start: {self.given.start!r} is no node of the graph.{advice}")
        if lost := len(graph) - len(nx.descendants(graph, start) | {start}):
            self.assumed.append(f"{lost:,} nodes that the start does not lead to are left out.")
        for key, lines in self._lines.items():
            begun = [(start, line) for line in lines]
            self.doubts += illegal_moves(automaton_of(source), begun, key)
        return reached_from(source, start), start
