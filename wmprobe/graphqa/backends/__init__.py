"""Language models that answer prompts: a local Hugging Face model, or a server."""

from wmprobe.arguments import checked
from wmprobe.graphqa.backends.base import Backend, Model, Reply, Request, Sampling

__all__ = ["Backend", "Model", "Reply", "Request", "Sampling", "open_backend"]


@checked
def open_backend(model: Model) -> Backend:
    """The backend for a model. Nothing is loaded or sent until it is asked.

    Args:
        model: With a ``server`` it is reached there; without, it is loaded into this process.
    """
    if model.server is not None:
        from wmprobe.graphqa.backends.server import ServerBackend

        return ServerBackend(model)
    from wmprobe.graphqa.backends.local import LocalBackend

    return LocalBackend(model)
