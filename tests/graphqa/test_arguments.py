import pytest

from wmprobe import ask_model
from wmprobe import graphqa as qa
from wmprobe.errors import UserError

QUESTIONS = qa.generate_benchmark("scb", scale=0.01, tasks="flow", max_nodes=10)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("scale", lambda out: qa.generate_benchmark("scb", scale="0.1")),
        ("tasks", lambda out: qa.generate_benchmark("scb", tasks=3)),
        ("question", lambda out: qa.grade(3, "### 3")),
        ("response", lambda out: qa.grade(QUESTIONS[0], None)),
        ("text", lambda out: qa.parse_question(QUESTIONS[0])),
        ("path", lambda out: qa.read_questions(3)),
        ("questions", lambda out: qa.write_questions(out, ["Is there a cycle?"])),
        ("problem", lambda out: qa.pose("cycle")),
        ("demonstrations", lambda out: qa.build_prompt(QUESTIONS[0], 2)),
        ("selection", lambda out: qa.Pool(QUESTIONS).choose(QUESTIONS[0], 2)),
        ("model", lambda out: ask_model(QUESTIONS, 7, out=out)),
        ("sampling", lambda out: ask_model(QUESTIONS, "m", out=out, sampling={"runs": 1})),
        ("limit", lambda out: ask_model(QUESTIONS, "m", out=out, limit="3")),
    ],
)
def test_a_wrong_type_is_refused_by_its_name(tmp_path, name, call):
    with pytest.raises(UserError, match=f"^{name} must be"):
        call(tmp_path / "out")
    assert not (tmp_path / "out").exists()
