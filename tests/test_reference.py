"""The reference page covers the public names, and their docstrings cover their arguments."""

import wmprobe
from scripts import reference
from wmprobe import graphqa


def definitions():
    for name, defined in reference.public().items():
        yield name, defined
        if defined.is_class:
            yield from ((f"{name}.{each.name}", each) for each in reference.members(defined))


def test_every_public_name_has_an_entry():
    headings = reference.PAGE.read_text(encoding="utf-8").splitlines()
    names = {*wmprobe.__all__, *(f"graphqa.{name}" for name in graphqa.__all__)}
    names -= {"graphqa", "views"}
    assert [name for name in names if f"### {name}" not in headings] == []
    assert [name for name, defined in definitions() if not defined.docstring] == []


def test_every_argument_is_described_and_no_other():
    wrong = {
        name: set(taken) ^ set(reference.described(defined))
        for name, defined in definitions()
        if not defined.is_attribute and (taken := reference.parameters(defined))
    }
    assert {name: arguments for name, arguments in wrong.items() if arguments} == {}


def test_every_function_says_what_it_returns():
    silent = [
        name
        for name, defined in reference.public().items()
        if "." not in name and defined.is_function and "Returns" not in reference.parts(defined)[1]
    ]
    assert silent == []


def test_a_subject_has_no_undocumented_member():
    members = reference.public()["Subject"].members.values()
    own = [each for each in members if each.is_function or "property" in each.labels]
    assert [each.name for each in own if not each.docstring and each.name[0] != "_"] == []


def test_the_page_is_current():
    current = reference.PAGE.read_text(encoding="utf-8") == reference.page()
    current &= reference.GLOSSARY.read_text(encoding="utf-8") == reference.glossary()
    assert current, "docs/reference.md is out of date. Run: python scripts/reference.py"
