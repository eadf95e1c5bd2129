"""Every declared analysis, found in the modules of the families."""

from functools import cache
from importlib import import_module
from pkgutil import walk_packages

from wmprobe.analysis import Analysis
from wmprobe.families import FAMILIES


@cache
def analyses() -> dict[str, Analysis]:
    """By name, in the order of their places."""
    packages = [import_module(f"wmprobe.{family}") for family in FAMILIES]
    modules = (m.name for p in packages for m in walk_packages(p.__path__, f"{p.__name__}."))
    declared = filter(None, (vars(import_module(name)).get("ANALYSIS") for name in modules))
    return {analysis.name: analysis for analysis in sorted(declared, key=lambda a: a.place)}


def measuring() -> dict[str, Analysis]:
    """Those that compute a table. The others only state a task, or judge others' tables."""
    return {name: analysis for name, analysis in analyses().items() if analysis.measures}
