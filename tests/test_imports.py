"""The shape of the package, beyond the layers that ``lint-imports`` holds."""

from inspect import isfunction, signature

import grimp
import pytest

import wmprobe


def test_no_two_modules_import_each_other():
    graph = grimp.build_graph("wmprobe", cache_dir=None)
    pairs = {(a, b) for a in graph.modules for b in graph.find_modules_directly_imported_by(a)}
    assert sorted((a, b) for a, b in pairs if a < b and (b, a) in pairs) == []


@pytest.mark.parametrize("name", [n for n in wmprobe.__all__ if isfunction(getattr(wmprobe, n))])
def test_a_public_function_refuses_an_option_of_the_wrong_type(name):
    function = getattr(wmprobe, name)
    wrapped = [function]
    while hasattr(wrapped[-1], "__wrapped__"):
        wrapped.append(wrapped[-1].__wrapped__)
    assert "checking" in [each.__code__.co_name for each in wrapped]
    parameters = signature(function).parameters
    required = {n: None for n, p in parameters.items() if p.default is p.empty and p.kind < 4}
    if "seed" in parameters:
        with pytest.raises(wmprobe.UserError, match="must be"):
            function(**required | {"seed": "zero"})
