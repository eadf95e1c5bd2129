"""What a user can say about a file's layout when its content leaves that open."""

import codecs
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from wmprobe.errors import UserError
from wmprobe.settings import Settings

_SEPARATOR_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "whitespace": " ",
    "\\s+": " ",
    "comma": ",",
    "semicolon": ";",
}
GraphFormat = Literal[
    "edgelist", "adjlist", "matrix", "sif", "neo4j", "cytoscape", "graphml", "gexf", "gml",
    "node-link", "n-triples", "turtle", "dot", "osm", "pajek", "matrix-market", "konect", "dimacs",
]  # fmt: skip


class ReadOptions(Settings):
    """The layout keywords of ``read_graph``. Each default leaves the matter to the content."""

    format: str | None = None
    sep: str | None = None
    header: bool | None = None
    columns: str | tuple[Hashable, ...] | None = None
    skip_rows: int = 0
    comments: bool | None = None
    lone_nodes: bool = False
    encoding: str | None = None
    member: str | None = None
    labels: Hashable | None = None
    name_from: str | None = None

    @field_validator("columns", mode="before")
    @classmethod
    def _as_pair(cls, columns: Any) -> Any:
        if columns is None or isinstance(columns, str):
            return columns
        return tuple(columns) if isinstance(columns, Iterable) else (columns,)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sep is not None and (not self.sep or set(self.sep) & set('"\r\n')):
            raise UserError(f"--sep cannot be {self.sep!r}. Try ',', ';', 'tab' or 'space'.")
        if self.skip_rows < 0:
            raise UserError(f"--skip-rows must be at least 0, not {self.skip_rows}.")
        if self.columns is not None and len(self.endpoints) != 2:
            raise UserError(
                "--columns takes the source and the target, by name or by number from 1 "
                f"(such as 'from,to' or '2,3'), not {self.columns!r}."
            )
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding)
                "".encode(self.encoding)
            except (LookupError, ValueError):
                raise UserError(
                    f"Unknown encoding {self.encoding!r}. Try utf-8, utf-16, cp1252 or gb18030."
                ) from None
        return self

    def but(self, **changes: Any) -> Self:
        """A copy with what the content has settled."""
        return self.model_copy(update=changes)

    @property
    def separator(self) -> str | None:
        """``sep`` as characters; a space stands for any run of white space."""
        return self.sep and _SEPARATOR_NAMES.get(self.sep.lower(), self.sep)

    @property
    def endpoints(self) -> list[Hashable]:
        """The source and target columns, or nothing."""
        if isinstance(self.columns, str):
            return [column.strip() for column in self.columns.split(",")]
        return list(self.columns or ())

    @property
    def unlabelled(self) -> bool:
        """Whether the user asked to leave the labels out."""
        return isinstance(self.labels, str) and self.labels.lower() == "none"

    def unused(self, *, used: Sequence[str], by: str) -> list[str]:
        """A note on the options that were given and are not among ``used``."""
        flags = [
            f"--{name.replace('_', '-')}"
            for name, option in type(self).model_fields.items()
            if name not in used and getattr(self, name) != option.default
        ]
        return [f"Ignored {', '.join(flags)}: of no use for {by}."] if flags else []
