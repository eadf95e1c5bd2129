import pytest

from wmprobe.errors import UserError
from wmprobe.models.config import Config
from wmprobe.settings import read_settings

TEXTS = {
    "a.json": '{\n"model": {"n_layers": 3},\n\n"learning_rate": 1e-4}\n',
    "a.toml": "learning_rate = 1e-4\n\n[model]\nn_layers = 3\n",
    "a.yaml": "# a comment\nmodel:\n  n_layers: 3\n\nlearning_rate: 1e-4\n",
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_resaved_configs_mean_the_same(tmp_path, name, encoding, line_end):
    (tmp_path / name).write_bytes(TEXTS[name].replace("\n", line_end).encode(encoding))
    config = Config(**read_settings(tmp_path / name))
    assert (config.model.n_layers, config.training.learning_rate) == (3, 1e-4)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{"steps": 1, "steps": 2}', "appears twice"),
        ("a.yaml", "steps: 1\nsteps: 2", "appears twice"),
        ("a.yaml", "a: &a [*a]", "nested deeper"),
        ("a.yaml", f"a: &a {[0] * 400}\nb: [" + "*a, " * 400 + "]", "expands to more than"),
        ("a.yaml", "a: !!python/object/apply:os.getcwd []", "not a valid config"),
        ("a.yaml", "[1]: 2", "not a valid config"),
        ("a.json", "[" * 100_000, "nested deeper"),
        ("a.json", "[1]", "expected keys and values"),
        ("a.toml", "\n", "expected keys and values"),
        ("a.toml", "x" * 2_000_000, "at most"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_name_their_fault(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=cause):
        read_settings(tmp_path / name)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"n_layer": 2}, "Did you mean 'n_layers'"),
        ({"training": {"stepz": 2}}, "Did you mean 'steps'"),
        ({"model": {"parallel_attn_mlp": True}}, "unsupported model key 'parallel_attn_mlp'"),
        ({"d_model": 100, "n_heads": 3}, "does not divide"),
        ({"steps": -1}, "steps"),
        ({"steps": True}, "steps"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"steps": 1, "training": {"steps": 2}}, "twice"),
    ],
)
def test_bad_keys_and_values_are_named(fields, message):
    with pytest.raises(UserError, match=message):
        Config(**fields)
