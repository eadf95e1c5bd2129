"""Tiny random models of Hugging Face's own classes, with a tokenizer that pads as GPT-2's does."""

from functools import cache
from tempfile import TemporaryDirectory

import torch

import wmprobe

KINDS = {"gpt2": 4, "llama": 2}
"""With the number of key and value heads."""
WORDS = ["<eot>", "<unk>", *"abcdefghijklmnopqrstuvwxyz"]


@cache
def hub_model(kind):
    """The model and a bridge to a copy of it. Shared between tests: do not change them."""
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    marks = dict.fromkeys(["bos_token", "eos_token", "pad_token"], "<eot>")
    shape = {f"{mark}_id": 0 for mark in marks} | {"vocab_size": 28, "initializer_range": 0.3}
    shape |= {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
    if kind == "gpt2":
        config = transformers.GPT2Config(n_inner=24, n_positions=32, **shape)
    else:
        config = transformers.LlamaConfig(intermediate_size=24, num_key_value_heads=2, **shape)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, torch.random.fork_rng():
        torch.manual_seed(0)
        original = transformers.AutoModelForCausalLM.from_config(config).eval()
        original.save_pretrained(folder)
        transformers.PreTrainedTokenizerFast(tokenizer_object=core, **marks).save_pretrained(folder)
        return original, wmprobe.load_pretrained(folder)
