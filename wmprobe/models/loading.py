"""Open a subject from its folder."""

import os
from os import PathLike

from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.models.checkpoint import Checkpoint
from wmprobe.models.importing.imported import Imported
from wmprobe.models.importing.store import MANIFEST
from wmprobe.models.subject import Subject
from wmprobe.storage import input_folder


@checked
def load(folder: str | PathLike[str], *, device: str = "cpu") -> Subject:
    """Open a folder that ``train`` or ``import`` wrote.

    Only a model that was imported by its name on the Hugging Face Hub needs the network, or the
    Hub's cache.

    Args:
        folder: The folder.
        device: ``"cpu"``, ``"cuda"``, ``"mps"`` and the like, or ``"auto"`` for the best there is.

    Returns:
        A ``Checkpoint`` if wmprobe trained the model, and otherwise a subject like those of
        ``wrap``.
    """
    path = input_folder(folder)
    if os.path.isfile(path / MANIFEST):  # noqa: PTH113 (pathlib raises on a long name)
        return Imported.open(path, device=device)
    return Checkpoint.open(path, device=device)


def as_subject(ckpt: Subject | str | PathLike[str]) -> Subject:
    """Analyses take a subject or its folder."""
    if not isinstance(ckpt, Subject | str | PathLike):
        raise UserError(
            f"Expected a checkpoint or its folder, not a {type(ckpt).__name__}. For a model of "
            "your own, describe it to wmprobe.wrap first."
        )
    return ckpt if isinstance(ckpt, Subject) else load(ckpt)
