"""Validated, frozen options, and the JSON, TOML or YAML files that hold them."""

import re
import tomllib
from collections.abc import Collection, Mapping
from datetime import date
from pathlib import Path
from typing import Any, ClassVar, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_serializer, model_validator

from wmprobe.errors import UserError, suggestion
from wmprobe.text import MAX_NESTING, check_nesting, decode, parse_json, without_repeats

MAX_CONFIG_BYTES = 1 << 20
MAX_CONFIG_VALUES = 100_000
_TEXT, _NULL, _MERGE = (f"tag:yaml.org,2002:{kind}" for kind in ("str", "null", "merge"))
_NUMBERS = (int, float, int | None, float | None)


class Settings(BaseModel):
    """Options that refuse a misspelt key and raise :class:`UserError`.

    Args:
        **fields: The options, as a subclass declares them.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    later_fields: ClassVar[frozenset[str]] = frozenset()
    """Fields that the first stored formats lack. They are dumped only when not at their default,
    so that a config which does not use them keeps its hash, and stored study cells their keys."""

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise UserError(" ".join(map(_describe, error.errors()))) from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, fields: Any) -> Any:
        for key in fields if isinstance(fields, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(cls._unknown_key(key))
            if isinstance(fields[key], bool) and cls.model_fields[key].annotation in _NUMBERS:
                raise ValueError(f"{key} must be a number, not {fields[key]}.")
        return fields

    @model_serializer(mode="wrap")
    def _without_unused_later_fields(self, dump: Any) -> dict[str, Any]:
        declared = type(self).model_fields
        unused = {key for key in self.later_fields if getattr(self, key) == declared[key].default}
        return {key: value for key, value in dump(self).items() if key not in unused}

    @classmethod
    def _unknown_key(cls, key: str) -> str:
        return f"Unknown key {key!r}.{suggestion(key, cls.model_fields)}"

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A validated copy with ``changes`` merged in, section by section.

        Args:
            changes: New values by key; for a section, a mapping of its own.
        """
        return type(self)(**merged(self.model_dump(), changes))


def _describe(problem: Mapping[str, Any]) -> str:
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] == "value_error":
        text = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        text = "is required."
    else:
        text = f"{problem['msg']}, not {problem['input']!r:.80}."
        if problem["type"] == "string_type" and isinstance(problem["input"], int | float | date):
            text += " Put it in quotes: without them, YAML reads NO as false and 01 as 1."
    return f"{where}: {text}" if where else text


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """``base`` with ``changes`` laid over it; nested mappings merge."""
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[str(key)] = merged(base[key], value) if nested else value
    return result


def read_settings(path: Path, *, as_text: Collection[str] = ()) -> dict[str, Any]:
    """The mapping in a ``.json``, ``.toml`` or ``.yaml`` file.

    YAML's keys are text as written, so that ``01`` is not 1, nor ``NO`` false. So is every value
    under the top-level keys ``as_text``, which suits names.
    """
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: cannot read the config ({error.strerror}).") from error
    if len(data) > MAX_CONFIG_BYTES:
        raise UserError(f"{path}: a config file may hold at most {MAX_CONFIG_BYTES:,} bytes.")
    text = decode(data, where=str(path)).text
    try:
        body = _parse(text, path, as_text)
        _check_size(body, str(path))
    except UserError:
        raise
    except RecursionError:
        check_nesting(MAX_NESTING + 1, str(path))
    except (ValueError, yaml.YAMLError) as error:
        raise UserError(f"{path}: not a valid config file ({error}).") from error
    if not isinstance(body, dict) or not data.strip():
        raise UserError(f"{path}: expected keys and values in JSON, TOML (.toml) or YAML.")
    return body


def _parse(text: str, path: Path, as_text: Collection[str]) -> Any:
    if path.suffix.lower() == ".toml":
        return tomllib.loads(text)
    if path.suffix.lower() == ".json":
        return parse_json(text, where=str(path), object_pairs_hook=without_repeats)
    loader = _StrictLoader(text)
    root = loader.get_single_node()
    if not isinstance(root, yaml.MappingNode):
        return None
    for key, value in root.value:
        if str(key.value).replace("-", "_") in as_text and value.tag != _NULL:
            _keep_as_text(value, set())
    return loader.construct_document(root)


def _keep_as_text(node: yaml.Node, seen: set[yaml.Node]) -> None:
    if isinstance(node, yaml.ScalarNode):
        node.tag = _MERGE if node.tag == _MERGE else _TEXT
    elif node not in seen:
        seen.add(node)
        for item in node.value:
            _keep_as_text(item[1] if isinstance(item, tuple) else item, seen)


class _StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        without_repeats([(str(key.value), None) for key, _ in node.value])
        for key, _ in node.value:
            _keep_as_text(key, set())
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        # YAML 1.1 counts in eights after a leading zero, and in sixties at a colon.
        if type(value) in (int, float) and re.match(r"[-+]?0\d|.*:", node.value):
            raise ValueError(
                f"line {node.start_mark.line + 1}: YAML reads {node.value} as the number {value}. "
                "Put it in quotes if it is a name, or write the number plainly"
            )
        return value


def _check_size(body: Any, where: str) -> None:
    """YAML aliases let a small file stand for a huge, or endless, value."""
    pending = [(body, 1)]
    for _ in range(MAX_CONFIG_VALUES):
        if not pending:
            return
        value, depth = pending.pop()
        if isinstance(value, dict | list):
            check_nesting(depth, where)
            items = value.values() if isinstance(value, dict) else value
            pending.extend((item, depth + 1) for item in items)
    raise ValueError(f"it expands to more than {MAX_CONFIG_VALUES:,} values")
