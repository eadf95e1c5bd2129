"""What all kinds of description share: the template over its vocabulary, and lines of text."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wmprobe.errors import UserError
from wmprobe.models.importing.description import Description
from wmprobe.models.importing.files import read_text, read_vocabulary
from wmprobe.models.importing.huggingface import load_tokenizer
from wmprobe.models.importing.sources import is_hub_name
from wmprobe.models.runners import Runner
from wmprobe.tasks.formats.base import PromptFormat
from wmprobe.tasks.formats.template import Template
from wmprobe.tasks.formats.template_text import Line
from wmprobe.tasks.formats.tokenizers import Tokenizer, as_tokenizer
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.tasks.task_data import TaskData
from wmprobe.text import composed

STEPS_OF_A_WALK = 256
_PADDED_TO = 128


class Questions(ABC):
    """Works out what a description leaves open, and notes what it assumed and what looks wrong."""

    def __init__(self, given: Description) -> None:
        self.given, self.text, self._format = given, given.text, given.template
        self.task, self.outputs = given.task_name, given.outputs or "softmax"
        self.assumed: list[str] = []
        self.doubts: list[str] = []
        if self.text and any("\\n" in text for text in self.text.fixed):
            self.doubts.append(
                "The template holds a backslash and an n. In YAML, a line break is written "
                "\\n between double quotes."
            )
        if given.task is None:
            self.assumed.append(f"The task is {self.task}, from the template's fields.")

    @abstractmethod
    def sample_prompt(self) -> list[int]:
        """Tokens that the model can be tried on."""

    @abstractmethod
    def task_data(self, runner: Runner) -> tuple[TaskData, dict[str, np.ndarray]]:
        """The split graphs, and the tables of what is known of training and testing."""

    def format(self, own_tokenizer: Callable[[], Any] = lambda: None) -> PromptFormat:
        """The prompt format, over the model's own tokenizer unless a vocabulary was given."""
        if isinstance(self._format, str):
            self._format = self._template(self._tokenizer(own_tokenizer))
        return self._format

    @property
    def template(self) -> Template:
        if not isinstance(format := self.format(), Template):
            raise UserError("A format of your own needs a graph, and a token for the start node.")
        return format

    def _names(self) -> Any:
        return self.given.names

    def _template(self, tokenizer: Tokenizer) -> Template:
        given, bos, names = self.given, self.given.bos, self._names()
        if bos is None and tokenizer.bos is not None:
            bare = self.task == "moves" and given.template.lstrip().startswith("{answer}")
            bos = True if bare or (tokenizer.is_language and self.task in ROLLOUT_TASKS) else None
            written = tokenizer.word(tokenizer.bos) in given.template
            if not (bos or tokenizer.prefix or written):
                self.assumed.append(
                    f"Prompts do not begin with {tokenizer.word(tokenizer.bos)!r}. If the "
                    "model's training text did, add bos: true."
                )
        template = Template(given.template, tokenizer, names=names, bos=bos, **given.wording)
        if names == "renamed" and not tokenizer.is_language:
            self.assumed.append(
                f"Any of {len(template.free_names)} words of the vocabulary can name a node. To "
                "choose them, give names a list."
            )
        if template.end < 0 and self.task not in ROLLOUT_TASKS:
            raise UserError(
                "Nothing ends an answer: the vocabulary has no end-of-text token, and no token "
                "follows {answer} in the template."
            )
        return template

    def _tokenizer(self, own: Callable[[], Any]) -> Tokenizer:
        chosen = self.given.vocabulary
        if chosen is None and (chosen := own()) is None:
            raise UserError(
                "The model comes with no tokenizer. Give a vocabulary: JSON from word to token, "
                "nanoGPT's meta.pkl, or a Hugging Face tokenizer."
            )
        if isinstance(chosen, str | PathLike):
            path = Path(chosen).expanduser()
            whole = path.is_dir() or (is_hub_name(chosen) and not path.exists())
            chosen = load_tokenizer(str(path)) if whole else read_vocabulary(path)
        return as_tokenizer(chosen)

    def check_vocabulary(self, d_vocab: int) -> None:
        """A model may have more tokens than its vocabulary, as padding, and never fewer."""
        if not isinstance(self._format, Template):
            return
        tokenizer = self._format.tokenizer
        sizes = f"The vocabulary has {tokenizer.size:,} tokens and the model {d_vocab:,}"
        if tokenizer.plain_size > d_vocab:
            raise UserError(f"{sizes}, so it is not this model's vocabulary.")
        spare = d_vocab - tokenizer.size
        padded = d_vocab % 8 == 0 and (spare < _PADDED_TO or tokenizer.is_language)
        if spare > 0 and not padded:
            self.doubts.append(f"{sizes}. Is it this model's vocabulary?")

    @cached_property
    def vocabulary_words(self) -> list[str]:
        """With no graph, the words that may be names: all that the template does not use."""
        tokenizer, fixed = self.template.tokenizer, " ".join(self.template.text.fixed)
        words = () if tokenizer.is_language else map(composed, tokenizer.plain_words())
        marks = [piece for piece in fixed.split() if not piece.isalnum()]
        taken = {"", *re.findall(r"\w+", re.sub(r"<.+?>|\[.+?\]", " ", fixed))}
        return [
            word
            for word in words
            if word not in taken and not any(word.startswith(mark) for mark in marks)
        ]

    def read(self, key: str, names: Collection[str]) -> Iterator[Line] | None:
        """The lines of ``trained_on`` or ``test``, where it is text."""
        given, where = getattr(self.given, key), self.given.where(key)
        if isinstance(given, str | PathLike):
            text = read_text(Path(given).expanduser())
        elif isinstance(given, list | tuple) and given and all(isinstance(g, str) for g in given):
            text = "\n".join(line.removesuffix("\n") for line in given)
        else:
            return None
        if self.text is None:
            raise UserError(f"{key}: lines of text need a template. Give lists of nodes instead.")
        lines = self.text.lines(text, names, where=where)
        if (first := next(lines, None)) is None:
            raise UserError(f"{where} is empty.")
        return chain([first], lines)
