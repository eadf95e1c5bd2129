"""The families of tasks, and the one place where a public function picks a subject's family.

``wmprobe.probe`` and its like are written for tasks that ask for paths. For a subject of another
task, the function that is named here runs in their place.
"""

import functools
import inspect
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, ParamSpec, TypeVar

from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.graphs.source import WorldSource
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject

FAMILIES = ("paths", "walks", "moves")
PATH_TASKS = ("exact", "path", "shortest")

_STAND_INS = {
    "reconstruct": dict.fromkeys(
        ("walk", "moves", "world"), "walks.next_steps.measure:reconstruct_steps"
    ),
    "diagnose": {"walk": "walks.diagnosis.measure:diagnose_walk_model"},
    "probe": {
        "moves": "moves.probing.measure:probe_moves",
        "world": "moves.features.probing:probe_world",
    },
    "edit": {
        "moves": "moves.editing.measure:edit_moves",
        "world": "moves.features.editing:edit_world",
    },
    "recover": dict.fromkeys(("moves", "world"), "moves.recovery.measure:recover_automaton"),
    "coherence_trials": {"moves": "moves.coherence.measure:coherence_trials"},
    "projected_states": {"walk": "walks.geometry.measure:projected_states"},
}
_RECOVERY = "wmprobe.moves.recovery.measure"

Arguments = ParamSpec("Arguments")
Found = TypeVar("Found")


def by_task(
    *not_for_paths: str,
) -> Callable[[Callable[Arguments, Found]], Callable[Arguments, Found]]:
    """Send a call to the function for the task of its first argument, a subject or its folder.

    That function gets the arguments that it names. Any other is refused unless it has its default,
    as are those in ``not_for_paths`` when the task asks for paths.
    """

    def decorate(function: Callable[Arguments, Found]) -> Callable[Arguments, Found]:
        stand_ins, signature = _STAND_INS[function.__name__], inspect.signature(function)

        @checked
        @functools.wraps(function)
        def picked(*args: Arguments.args, **options: Arguments.kwargs) -> Found:
            call = signature.bind(*args, **options)
            call.apply_defaults()
            (_, first), *rest = call.arguments.items()
            subject, given = as_subject(first), dict(rest)
            task: str = subject.task.name
            if isinstance(subject.source, WorldSource) and "world" in stand_ins:
                task = "world"
            elif task in stand_ins and function.__name__ != "recover":
                subject = on_a_graph(subject, seed=given.get("seed", 0))
            chosen: Callable[..., Found] = function
            unused = set(not_for_paths)
            if task in stand_ins:
                chosen = resolve_name(f"wmprobe.{stand_ins[task]}")
                unused = given.keys() - inspect.signature(chosen).parameters.keys()
            for name in sorted(unused):
                if not _is_default(given.pop(name), signature.parameters[name].default):
                    raise UserError(f"{name} does not apply to the task {task}: leave it out.")
            return chosen(subject, **given)

        return picked

    return decorate


def on_a_graph(subject: Subject, *, seed: int) -> Subject:
    """For an analysis that needs every state: a world's listed ones, or else recovered ones."""
    if isinstance(subject.source, WorldSource):
        return resolve_name("wmprobe.moves.features.examples:on_listed_states")(subject)
    if subject.has_graph:
        return subject
    return resolve_name(f"{_RECOVERY}:on_recovered_graph")(subject, seed=seed)


def with_states(subject: Subject, *, seed: int) -> Subject:
    """For a report: a model that came with no graph, on the automaton that it behaves as."""
    if subject.has_graph or isinstance(subject.source, WorldSource):
        return subject
    return resolve_name(f"{_RECOVERY}:with_recovered_graph")(subject, seed=seed)


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, str | int | float | tuple) and value == default)
