"""The pretrained reader: a renamed model that has been through the curriculum, and has seen no real
graph. Its tied numbers ship with wmprobe, and ``analyses/pretrain_reader.py`` trains them anew."""

from pathlib import Path
from typing import Literal

import safetensors.torch

from wmprobe.errors import UserError
from wmprobe.models.weights import Weights
from wmprobe.tasks.formats.vocabulary import Vocabulary

FILE = Path(__file__).with_suffix(".safetensors")


def reader_numbers(
    stage: Literal["initial", "trained"], like: Weights, vocabulary: Vocabulary
) -> Weights:
    """Its numbers before or after the curriculum, without the tokens of lengths that
    ``vocabulary`` lacks. They must have the names and shapes of ``like``."""
    numbers = {
        name.partition("/")[2]: own
        for name, own in safetensors.torch.load_file(FILE).items()
        if name.startswith(stage)
    }
    last = len(numbers["embed.W_E"]) - 1
    tokens = [*range(min(vocabulary.first_name, last)), last]
    numbers["embed.W_E"] = numbers["embed.W_E"][tokens]
    for name in ("unembed.W_U", "unembed.b_U"):
        numbers[name] = numbers[name][:, tokens]
    if {k: v.shape for k, v in numbers.items()} != {k: v.shape for k, v in like.items()}:
        raise UserError(
            "The pretrained reader fits the default model only. Set from_scratch to true."
        )
    return numbers
