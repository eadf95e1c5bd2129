"""Write docs/reference.md and docs/glossary.md from the source: python scripts/reference.py

The reference names no module, so moving a file does not change it.
"""

import inspect
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import griffe

import wmprobe
from wmprobe.reporting.catalogue import measuring
from wmprobe.views.terms import TERMS

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "reference.md"
GLOSSARY = ROOT / "docs" / "glossary.md"
OPENING = """\
# Reference

Every public name of `wmprobe` and `wmprobe.graphqa`. To learn the library, begin with
[getting started](getting-started.md). `python scripts/reference.py` writes this page from the
docstrings, so edit those.
"""
ANALYSES = """\
`wmprobe analyse NAME` runs one of these, and `wmprobe report` all that take a model's task.\
"""
THEIR_NAMES = """\
"Do LLMs Learn Graph Representations Without Context?" calls the in-context model `M_a` and the
zero-shot one `M_b`. Its `gt_e` are the missing edges, and its `pr_e` the invented ones.
"""
TOPICS = {
    "Graphs": "read_graph write_graph sample_connected relabel_by_degree transitions World "
    "named_world",
    "Models": "train load wrap import_model load_pretrained export generate Config",
    "Subjects": "Subject Checkpoint Template PromptFormat Written PathReply Query is_reachable",
    "Whole jobs": "run run_seeds run_pretrained report load_results",
    "Studies": "run_study Study Cell Settings read_result",
    "Behaviour": "reconstruct reconstruction recover diagnose diagnosis_sentence explain mistakes "
    "Explanation coherence exact_solver implied_map unshown_edges lookup_demonstrations",
    "The graph inside": "locate_graph probe probe_sweep ProbeExamples Labels readout beyond_table "
    "logit_lens project edit make_edit emergence overlap walk_geometry intervene lookup",
    "Patching and circuits": "counterfactual_pairs patch patch_edges knock_out edge_place "
    "keeping_sentence find_circuit ablate_heads circuit show_circuit align_variables search_order "
    "crossings",
    "Attention": "show_attention head_scores attention_by_edge",
    "On your own tokens": "cache_activations probe_model patch_model knock_out_model "
    "attention_patterns attention_by_span show_model_attention score_connections patch_paths "
    "circuit_model align_subspace",
    "Errors": "UserError NotApplicableError",
    "Graph questions": "ask_model",
}
"""A name that is not listed here stands under "Other"."""


@cache
def package() -> Any:
    return griffe.load("wmprobe", search_paths=[ROOT], allow_inspection=False)


def public() -> dict[str, Any]:
    """Each public name, as it is written after ``wmprobe.``, with its definition."""
    questions = package()["graphqa"]
    found = {name: package()[name] for name in wmprobe.__all__ if name not in ("graphqa", "views")}
    found |= {f"graphqa.{name}": questions[str(name)] for name in questions.exports}
    return {name: each.final_target if each.is_alias else each for name, each in found.items()}


def members(cls: Any) -> list[Any]:
    """A class's documented methods and attributes. An undocumented override has its base's."""
    own = (member for member in cls.members.values() if not member.is_alias)
    return [member for member in own if member.docstring and not member.name.startswith("_")]


def parameters(defined: Any) -> dict[str, Any]:
    """By name, with the stars of ``**options``."""
    function = defined.members.get("__init__") if defined.is_class else defined
    stars = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}
    listed = function.parameters if function and function.is_function else ()
    return {stars.get(p.kind, "") + p.name: p for p in listed if p.name not in ("self", "cls")}


def parts(defined: Any) -> tuple[str, dict[str, str]]:
    """A docstring's opening, and its sections by heading."""
    text = defined.docstring.value if defined.docstring else ""
    opening, *rest = re.split(r"^(Args|Attributes|Returns|Raises):$", text, flags=re.M)
    sections = zip(rest[::2], rest[1::2], strict=True)
    return opening.strip(), {heading: inspect.cleandoc(body) for heading, body in sections}


def entries(section: str) -> dict[str, str]:
    """The lines ``name: meaning`` of a section. Several names may share one meaning."""
    found = re.findall(r"^([*\w, ]+): (.*(?:\n {4}.*)*)", section, flags=re.M)
    return {name: meaning for names, meaning in found for name in names.split(", ")}


def is_field(member: Any) -> bool:
    return member.name in parameters(member.parent) and "property" not in member.labels


def described(defined: Any) -> dict[str, str]:
    """What the docstring says of each argument, or of each field of a class."""
    sections = parts(defined)[1]
    found = entries(sections.get("Args", "")) | entries(sections.get("Attributes", ""))
    if defined.is_class:
        fields = (member for member in members(defined) if is_field(member))
        found = {member.name: member.docstring.value for member in fields} | found
        for base in defined.mro() if "dataclass" in defined.labels else ():
            found = described(base) | found
    return found


def markdown(text: str) -> str:
    text = re.sub(r":\w+:`(?:wmprobe\.(?:\w+\.)*)?([^`]+)`", r"`\1`", text)
    return text.replace("``", "`")


def cell(text: str) -> str:
    return " ".join(markdown(text).split()).replace("|", r"\|")


def is_type_alias(defined: Any) -> bool:
    return defined.is_attribute and defined.parent.is_module and not defined.name.isupper()


def written(annotation: Any, types: dict[str, Any]) -> str:
    """An annotation, with named choices spelt out. Its other aliases are added to ``types``."""
    if not isinstance(annotation, griffe.Expr):
        return str(annotation or "")
    words = []
    for part in annotation.iterate(flat=True):
        word, path = getattr(part, "name", part), getattr(part, "canonical_path", "")
        if path.startswith("wmprobe.") and path.endswith(f".{word}"):
            target = package().modules_collection[path]
            target = target.final_target if target.is_alias else target
            if is_type_alias(target) and str(target.value).startswith("Literal"):
                word = written(target.value, types)
            elif is_type_alias(target) and target.docstring:
                types[target.path] = target
        words.append(word)
    return "".join(words).replace("'", '"')


def signature(name: str, defined: Any, types: dict[str, Any]) -> str:
    arguments = []
    for shown, parameter in parameters(defined).items():
        if parameter.kind is griffe.ParameterKind.keyword_only and "*" not in arguments:
            arguments.append("*")
        arguments.append(shown)
    returns = written(defined.returns, types) if defined.is_function else ""
    call = f"{name}({', '.join(arguments)})" if arguments or defined.is_function else name
    return f"`{call}{returns and f' -> {returns}'}`"


def default(parameter: Any) -> str:
    """A default that is a module's constant is given by its value."""
    if parameter.default is None or parameter.kind.name.startswith("var"):
        return ""
    path = getattr(parameter.default, "canonical_path", "")
    named = isinstance(parameter.default, griffe.ExprName) and path.startswith("wmprobe.")
    value = (
        getattr(package().modules_collection[path], "value", None) if named else parameter.default
    )
    plain = isinstance(value, str | griffe.ExprTuple) and len(str(value)) < 60
    return f"`{value if plain else parameter.default}`".replace("'", '"')


def field_default(field: Any) -> str:
    """That of a pydantic field, which may stand inside ``Field(...)``."""
    keywords = {each.name: each.value for each in getattr(field.value, "arguments", ())}
    value = keywords.get("default", field.value)
    return "" if value is None else f"`{value}`".replace("'", '"')


def entry(name: str, defined: Any, types: dict[str, Any], level: int = 3) -> Iterator[str]:
    """The paragraphs about one function, class or constant."""
    opening, sections = parts(defined)
    yield f"{'#' * level} {name}"
    if not defined.is_attribute and (parameters(defined) or defined.is_function):
        yield signature(name, defined, types)
    yield markdown(opening)
    taken, meanings = {} if defined.is_attribute else parameters(defined), described(defined)
    rows = []
    for shown in taken or meanings:
        held = taken.get(shown) or defined.members[shown]
        kind = written(held.annotation, types)
        usual = default(held) if taken else field_default(held)
        cells = f"`{shown}`", kind and f"`{kind}`", usual, meanings.get(shown, "")
        rows.append(f"| {' | '.join(map(cell, cells))} |")
    if rows:
        yield "\n".join(["| Argument | Type | Default | Meaning |", "|---|---|---|---|", *rows])
    for heading in ("Returns", "Raises"):
        if heading in sections:
            yield f"**{heading}.** {markdown(sections[heading])}"
    if defined.is_class:
        rest = [member for member in members(defined) if not is_field(member)]
        if held := [f"| `{m.name}` | {cell(m.docstring.value)} |" for m in rest if m.is_attribute]:
            yield "\n".join(["| Attribute | Meaning |", "|---|---|", *held])
        for method in (member for member in rest if member.is_function):
            yield from entry(f"{name}.{method.name}", method, types, level + 1)


def type_row(alias: Any) -> str:
    name = f"`{alias.name}`" + (" (graph questions)" if ".graphqa." in alias.path else "")
    return f"| {name} | `{cell(written(alias.value, {}))}` | {cell(alias.docstring.value)} |"


def analyses() -> str:
    """The table of the declared analyses."""
    rows = (
        (f"`{name}`", ", ".join(each.tasks), ", ".join(each.measures), "yes" if each.in_job else "")
        for name, each in measuring().items()
    )
    heading = ["| Name | Tasks | Measures | Also in `run` |", "|---|---|---|---|"]
    return "\n".join([*heading, *(f"| {' | '.join(row)} |" for row in rows)])


def glossary() -> str:
    rows = (f"| {cell(term.name)} | {cell(term.meaning)} |" for term in TERMS)
    return "\n".join(["# Glossary", "", "| Term | Meaning |", "|---|---|", *rows, "", THEIR_NAMES])


def page() -> str:
    names, types = public(), dict[str, Any]()
    topics = {topic: [n for n in own.split() if n in names] for topic, own in TOPICS.items()}
    topics["Graph questions"] += [name for name in names if name.startswith("graphqa.")]
    if other := [name for name in names if not any(name in own for own in topics.values())]:
        topics["Other"] = sorted(other)
    index, body = ["| Topic | Names |", "|---|---|"], []
    for topic, own in topics.items():
        links = (f"[`{name}`](#{name.lower().replace('.', '')})" for name in own)
        index.append(f"| {topic} | {', '.join(links)} |")
        body += [f"## {topic}", *(text for name in own for text in entry(name, names[name], types))]
    body += ["## Analyses", ANALYSES, analyses()]
    aliases = sorted(map(type_row, types.values()))
    body += ["## Types", "\n".join(["| Name | Is | Meaning |", "|---|---|---|", *aliases])]
    return "\n\n".join([OPENING.strip(), "\n".join(index), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    GLOSSARY.write_text(glossary(), encoding="utf-8")
