import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmprobe
from wmprobe.errors import UserError
from wmprobe.settings import Settings, read_settings
from wmprobe.text import MAX_NESTING, decode, json_values, parse_json

TEXT = "source,target\nZoë,Köln\nKöln,c\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_one_text_saved_in_many_ways(encoding, line_end):
    assert decode(TEXT.replace("\n", line_end).encode(encoding), where="f").text == TEXT


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_utf8_is_never_misread(name):
    assert decode(f"A,Iβ{name}".encode(), where="f") == (f"A,Iβ{name}", "utf-8")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("source,target\na,東京、大阪\n".encode("shift_jis"), "line 2: not utf-8"),
        (TEXT.encode("utf-16")[:-1], "line 3: not utf-16"),
        (b"\xef\xbb\xbf" + TEXT.encode("cp1252"), "line 2: not utf-8"),
    ],
    ids=range(3),
)
def test_what_is_no_text_in_the_usual_encodings_is_refused_by_its_line(data, message):
    with pytest.raises(UserError, match=f"f, {message}.*Save it as UTF-8"):
        decode(data, where="f")


@given(
    st.recursive(
        st.text('[{"\\é') | st.integers(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text('}"'), inner),
    )
)
def test_json_is_read_as_the_standard_library_reads_it(value):
    assert parse_json(json.dumps(value).encode(), where="f") == value


def test_only_brackets_outside_strings_nest():
    assert parse_json(json.dumps(['\\"' + "[" * 5000]), where="f")
    assert parse_json("[" * MAX_NESTING + "]" * MAX_NESTING, where="f")
    with pytest.raises(UserError, match="f: nested deeper than the limit"):
        parse_json("[" * (MAX_NESTING + 1) + "]" * (MAX_NESTING + 1), where="f")


@pytest.mark.parametrize("text", ["", "{} {}", '{"a":\n', "9" * 5000], ids=range(4))
def test_what_is_not_one_json_value_is_refused(text):
    with pytest.raises(UserError, match="not valid JSON"):
        parse_json(text, where="f")


def test_json_values_come_with_their_lines():
    assert list(json_values("[\n1]\n\n{},\n2", where="f")) == [(1, [1]), (4, {}), (5, 2)]


@pytest.mark.parametrize("depth", [150, 5000])
@pytest.mark.parametrize(
    ("name", "form"), [("a.json", '{"a": %s}'), ("a.yaml", "a: %s"), ("a.toml", "a = %s")]
)
def test_configs_have_the_limit_on_nesting(tmp_path, name, form, depth):
    (tmp_path / name).write_text(form % ("[" * depth + "]" * depth))
    with pytest.raises(UserError, match="nested deeper than the limit"):
        read_settings(tmp_path / name)


def test_yaml_leaves_keys_and_names_as_written(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text("names: {01: NO, 1: 1.10, on: [1:30, null]}\nbos: no\nrun:\nn: {NO: 1_000}")
    assert read_settings(path, as_text=("names", "run")) == {
        "names": {"01": "NO", "1": "1.10", "on": ["1:30", "null"]},
        "bos": False,
        "run": None,
        "n": {"NO": 1000},
    }


@pytest.mark.parametrize(("written", "number"), [("010", 8), ("1:30", 90), ("01", 1)])
def test_a_number_that_yaml_reads_oddly_is_refused(tmp_path, written, number):
    (tmp_path / "a.yaml").write_text(f"a: 0.5\nseed: {written}")
    with pytest.raises(UserError, match=f"line 2: YAML reads {written} as the number {number}"):
        read_settings(tmp_path / "a.yaml")


def test_text_that_yaml_made_false_is_traced_to_its_cause():
    class Named(Settings):
        name: str

    with pytest.raises(UserError, match=r"quotes.*NO as false"):
        Named(name=False)


def test_no_pattern_repeats_a_group_possessively():
    """Python before 3.11.5 matches those wrongly. An atomic group does the same job."""
    possessive = re.compile(r"(?<!\\)\)([*+?]|\{[\d,]+\})\+")
    files = Path(wmprobe.__file__).parent.rglob("*.py")
    assert [file.name for file in files if possessive.search(file.read_text("utf-8"))] == []
