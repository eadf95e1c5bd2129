"""What can be set about a model of episodes and its training."""

from typing import Annotated

from pydantic import Field

from wmprobe.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]


class Recipe(Settings):
    """``unnamed`` is the share of episodes that do not name their task, and ``same_graph`` the
    share whose questions are all about one graph."""

    n_layers: Annotated[int, Field(ge=1, le=24)] = 5
    d_model: Annotated[int, Field(ge=4, le=1024, multiple_of=4)] = 64
    steps: Annotated[int, Field(ge=1)] = 3000
    unnamed: Share = 0.75
    same_graph: Share = 0.0
