"""The tokens of an episode, and the trained model that reads them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import safetensors.torch

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice
from wmprobe.graphqa.episodes import Episode, draw_episode
from wmprobe.graphqa.question import Question
from wmprobe.graphqa.trained.skills import EDGES, HELD_OUT, PAIRS, SKILLS, pair_numbers
from wmprobe.models import adapter
from wmprobe.models.config import ModelConfig
from wmprobe.models.runners import Runner
from wmprobe.models.runners.choosing import checkpoint_runner
from wmprobe.models.weights import Weights, check_weights, initial_weights
from wmprobe.storage import as_damage, read_versioned, write_atomic, write_versioned

MOST_SHOTS = 4
BLOCK = EDGES + 2
"""The tokens of a solved question: its edges, its query and its answer."""
UNNAMED = len(SKILLS)
"""Stands for the task in a query that does not name it."""
FIRST_QUERY = len(PAIRS)
"""Tokens come in runs of one for each pair: edges; queries of each task, and unnamed ones; pairs
answered No, and Yes. The last two tokens are the model's own No and Yes."""
FIRST_ANSWER = FIRST_QUERY + (UNNAMED + 1) * len(PAIRS)
NO = FIRST_ANSWER + 2 * len(PAIRS)
YES = NO + 1
_RECORD, _WEIGHTS, _VERSION = "model.json", "weights.safetensors", 1


class QuestionModel:
    """A model that the study ``qa-trained`` made. ``probe_model``, ``patch_model`` and the other
    functions on tokens take it as it is.

    Args:
        weights: In ``HookedTransformer``'s names and shapes.
        config: Its sizes.
        seed: Of its initial weights.
    """

    yes, no = YES, NO

    def __init__(self, weights: Weights, config: ModelConfig, seed: int) -> None:
        check_weights(weights, config)
        self.weights, self.config, self.seed = weights, config, seed

    @classmethod
    @checked
    def load(cls, folder: Path | str) -> Self:
        """Open a saved one.

        Args:
            folder: A ``folder`` of the study's ``models.csv``, within its store of cells.
        """
        record = read_versioned(Path(folder) / _RECORD, "qa-model", _VERSION)
        with as_damage(str(folder), "Delete its cell, and run the study again."):
            weights = safetensors.torch.load((Path(folder) / _WEIGHTS).read_bytes())
            return cls(weights, ModelConfig(**record["config"]), record["seed"])

    def _save(self, folder: Path) -> None:
        write_atomic(folder / _WEIGHTS, safetensors.torch.save(dict(self.weights)))
        record = {"config": self.config.model_dump(), "seed": self.seed}
        write_versioned(folder / _RECORD, "qa-model", _VERSION, record)

    @cached_property
    def model(self) -> adapter.TransformerModel:
        """The TransformerLens model. Analyses follow edits to it, and hooks on it."""
        return adapter.build_model(self.weights, self.config)

    @property
    def runner(self) -> Runner:
        """Runs the model: tokens in, logits out, under edits."""
        built = vars(self).get("model")
        runner = checkpoint_runner(self.weights, self.config, built=built, build=lambda: self.model)
        runner.pad_token = None  # Every token means something.
        return runner

    @property
    def untrained(self) -> Self:
        """The same architecture with random weights."""
        return type(self)(initial_weights(self.config, self.seed), self.config, self.seed)

    @staticmethod
    @checked
    def episode(number: int, *, seed: int = 0) -> Episode:
        """Questions on graphs that training never showed.

        Args:
            number: Which episode. The five tasks take turns.
            seed: Of its graphs and pairs.

        Returns:
            Its ``queries``, and four ``demonstrations`` under each of ``other_graph``,
            ``same_graph`` and ``other_task``.
        """
        return draw_episode(HELD_OUT, number, seed=seed)

    @staticmethod
    @checked
    def tokens(
        query: Question, demonstrations: Sequence[Question] = (), *, named: bool = False
    ) -> list[int]:
        """A prompt, after which the logits of ``yes`` and ``no`` are the answer.

        Each demonstration takes eight tokens: six edges, its query and its answer. The query takes
        the last seven.

        Args:
            query: About a directed graph of six nodes and six edges.
            demonstrations: At most four solved questions of that kind.
            named: Whether each question says its task.
        """
        if len(demonstrations) > MOST_SHOTS:
            raise UserError(f"This model reads at most {MOST_SHOTS} demonstrations.")
        tokens = []
        for question in (*demonstrations, query):
            require_choice("task", question.task, SKILLS)
            *edges, pair = pair_numbers(question)
            task = SKILLS.index(question.task) if named else UNNAMED
            tokens += [*edges, FIRST_QUERY + task * len(PAIRS) + pair]
            tokens.append(FIRST_ANSWER + bool(question.truth) * len(PAIRS) + pair)
        return tokens[:-1]
