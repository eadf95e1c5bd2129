"""A Hugging Face model as a TransformerLens model, with the checks that ``wrap`` makes."""

import os
from os import PathLike
from pathlib import Path

from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError
from wmprobe.models import adapter
from wmprobe.models.devices import choose_device
from wmprobe.models.importing import huggingface, pretrained


@checked
def load_pretrained(name: str | PathLike[str], *, device: str = "cpu") -> adapter.TransformerModel:
    """Load a Hugging Face model into TransformerLens.

    A missing or extra weight is refused, and so is a model whose own logits TransformerLens does
    not give.

    Args:
        name: Its name on the Hub, its folder, or the folder of a LoRA adapter.
        device: ``"cpu"``, ``"cuda"``, ``"mps"`` and the like, or ``"auto"`` for the best there is.

    Returns:
        A ``TransformerBridge`` in eval mode and float32, with its weights unprocessed.
    """
    from transformers import PreTrainedTokenizerFast

    if not isinstance(name, str | PathLike):
        raise UserError(
            f"load_pretrained takes a Hugging Face name or folder, not a {type(name).__name__}. "
            "Pass a model that is loaded already to wmprobe.wrap."
        )
    folder, where = Path(name).expanduser(), choose_device(device)
    local = os.path.isdir(folder)  # noqa: PTH112 (pathlib raises on a long name)
    source = str(folder) if local else pretrained.hub_name(name)
    model = pretrained.read_model(source).to(where)
    huggingface.require_causal(model)
    home = pretrained.tokenizer_home(folder) if local else source
    tokenizer = pretrained.load_tokenizer(home) if home else None
    if home and not hasattr(tokenizer, "init_kwargs"):
        tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(Path(home, "tokenizer.json")))
    try:
        return huggingface.verified_bridge(model, tokenizer)
    except NotApplicableError as error:
        raise NotApplicableError(f"{name}: {error} wmprobe.wrap takes it still.") from error
