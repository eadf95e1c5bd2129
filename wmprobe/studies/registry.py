"""The named studies. A study's module is imported only when it is asked for."""

from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from wmprobe.errors import UserError, require_choice, suggestion
from wmprobe.settings import merged, read_settings

if TYPE_CHECKING:
    from wmprobe.settings import Settings
    from wmprobe.studies.study import Study

STUDIES = {
    "toy": "wmprobe.studies.paths.toy:STUDY",
    "real": "wmprobe.studies.paths.real:STUDY",
    "transfer": "wmprobe.studies.paths.transfer:STUDY",
    "context-size": "wmprobe.studies.paths.context_size:STUDY",
    "graph-size": "wmprobe.studies.paths.graph_size:STUDY",
    "read-or-recall": "wmprobe.studies.read_or_recall:STUDY",
    "known-answers": "wmprobe.studies.known_answers.study:STUDY",
    "qa-shots": "wmprobe.studies.qa.shots:STUDY",
    "qa-structure": "wmprobe.studies.qa.structure:STUDY",
    "qa-tasks": "wmprobe.studies.qa.tasks:STUDY",
    "qa-sizes": "wmprobe.studies.qa.sizes:STUDY",
    "qa-groups": "wmprobe.studies.qa.groups:STUDY",
    "qa-mechanism": "wmprobe.studies.qa.mechanism:STUDY",
    "qa-causal": "wmprobe.studies.qa.causal:STUDY",
    "qa-claims": "wmprobe.studies.qa.claims.language:STUDY",
    "qa-trained": "wmprobe.studies.qa.claims.trained:STUDY",
}
_GROUP = "wmprobe.studies"


def named_studies() -> dict[str, str]:
    """Each name with its ``module:attribute``. Other packages add theirs as entry points."""
    return {point.name: point.value for point in entry_points(group=_GROUP)} | STUDIES


def find_study(name: str) -> "Study[Any]":
    """A study by its name."""
    known = named_studies()
    require_choice("study", name, known)
    return EntryPoint(name, known[name], _GROUP).load()


def configure(
    source: "str | Path | Study[Any]", scale: str | None, changes: Mapping[str, Any]
) -> "tuple[Study[Any], str, Settings]":
    """The study that a name or a config file stands for, with its scale and settings.

    Later sources win: the scale's own settings, the file's, then ``changes``.
    """
    stated: dict[str, Any] = {}
    if not isinstance(source, str | Path):
        study = source
    elif isinstance(source, str) and source in named_studies():
        study = find_study(source)
    else:
        study, stated = _read_study(Path(source))
    stated_scale = stated.pop("scale", "quick")
    scale = str(stated_scale) if scale is None else scale
    try:
        return study, scale, study.configure(scale, laid_over(stated, changes))
    except UserError as error:
        raise UserError(f"{source if stated else study.name}: {error}") from error


def laid_over(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two of a user's sources of settings, where neither may silently erase the other."""
    for key, value in changes.items():
        if isinstance(value, Mapping) and not isinstance(base.get(key), Mapping | None):
            raise UserError(
                f"{key} is set to {base[key]!r:.80} and also has keys set ({', '.join(value)}). "
                f"Write it as keys in both places, as in {key}: {{name: ...}}."
            )
    return merged(base, changes)


def read_change(change: str) -> dict[str, Any]:
    """``section.key=value`` as nested settings. The value is YAML: ``3``, ``[0, 2]``, ``text``."""
    keys, equals, text = change.partition("=")
    if not equals or not keys:
        raise UserError("A change of setting reads KEY=VALUE, as in --set runs=3.")
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise ValueError("an alias")
        value = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"--set {keys}: expected a number, a word or a [list].") from error
    for key in reversed(keys.split(".")):
        value = {key: value}
    return value


def _read_study(path: Path) -> "tuple[Study[Any], dict[str, Any]]":
    known = named_studies()
    if not path.exists():
        raise UserError(f"{str(path)!r} is neither a study nor a file.{suggestion(path, known)}")
    stated = read_settings(path)
    name = stated.pop("study", None)
    if not isinstance(name, str) or name not in known:
        raise UserError(
            f"{path}: the key 'study' must name a study, not {name!r}.{suggestion(name, known)}"
        )
    return find_study(name), stated
