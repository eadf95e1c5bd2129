import json
from pathlib import Path

import networkx as nx
import pytest

from wmprobe.errors import UserError
from wmprobe.graphqa import audit, generate_benchmark, read_questions, write_questions

FIXTURE = Path(__file__).parents[1] / "fixtures/graphqa/questions-v1.jsonl"
STAR = "The nodes are numbered from 0 to 3, and the edges are: (0, 1) (0, 2) (0, 3) (1, 3)."
ROWS = [
    {"input_prompt": f"Café. Q: {STAR} Is there a Hamiltonian path?", "answer": "### No"},
    {"input_prompt": f"Q: {STAR} Is there a cycle in this graph?", "answer": "### Yes"},
]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]
LAYOUTS = {
    "lines": "\n".join(LINES),
    "crlf and blank rows": "\r\n\r\n" + "\r\n \r\n".join(LINES) + "\r\n\r\n",
    "cr": "\r".join(LINES),
    "list": json.dumps(ROWS, indent=2),
    "by id": json.dumps(dict(enumerate(ROWS)), indent=1),
    "by id, a line each": "\n".join(json.dumps({i: row}) for i, row in enumerate(ROWS)),
    "indented in turn": "".join(json.dumps(row, indent=2) for row in ROWS),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_resaved_file_reads_the_same(tmp_path, layout, encoding):
    (tmp_path / "q.json").write_bytes(LAYOUTS[layout].encode(encoding))
    first, second = read_questions(tmp_path / "q.json")
    assert (first.instruction, first.truth, first.published) == ("Café.", True, "### No")
    assert (second.id, second.task) == ("1", "cycle")


@pytest.mark.parametrize("name", ["graphinstruct", "trb"])
def test_round_trip(tmp_path, name):
    questions = generate_benchmark(name, scale=1e-9)
    write_questions(tmp_path / "q.jsonl", questions)
    assert read_questions(tmp_path / "q.jsonl") == questions
    assert audit(tmp_path / "q.jsonl").agrees.all(skipna=False)
    with pytest.raises(UserError, match="already exists"):
        write_questions(tmp_path / "q.jsonl", [])


def test_version_1_opens_and_pins_the_generator():
    questions = generate_benchmark("graphinstruct", scale=1e-9, max_nodes=10)
    assert read_questions(FIXTURE) == [q for q in questions if q.id.endswith("/0")]


def test_an_edited_record_gets_a_fresh_truth(tmp_path):
    row = json.loads(FIXTURE.read_text().splitlines()[0])
    assert row["answer"] == "Yes"
    row["question"] = "The graph has nodes 0 to 2. Edges: (0, 1). Does the graph have a cycle?"
    (tmp_path / "q.jsonl").write_text(json.dumps(row))
    assert read_questions(tmp_path / "q.jsonl")[0].truth is False
    assert audit(tmp_path / "q.jsonl").agrees.tolist() == [False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no questions"),
        (f"{LINES[0]}\n\n{LINES[1][:50]}", "line 3: not valid JSON"),
        ('{"text": "x"}', "line 1: No 'question' key"),
        ("[1]", "expected an object"),
        ('{"a": {"question": "Why?"}}', "record a: No graph"),
        ('{"format": "wmprobe.questions", "version": 2}', "Upgrade wmprobe"),
    ],
)
def test_a_bad_file_is_refused_by_line(tmp_path, content, message):
    (tmp_path / "q.json").write_text(content, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        read_questions(tmp_path / "q.json")


def test_audit_finds_only_the_wrong_hamilton_labels(data):
    files = [*(data / "qa/graphinstruct").glob("*.json"), *(data / "qa/nlgraph").glob("*.json")]
    assert len(files) == 15
    for path in files:
        table = audit(path)
        assert table.agrees.notna().all()
        wrong = table[~table.agrees]
        if path != data / "qa/graphinstruct/hamilton_test.json":
            assert wrong.empty
            continue
        assert len(wrong) == 133
        questions = read_questions(path)
        for index, witness in wrong.witness.items():
            nodes, graph = json.loads(witness), questions[index].graph
            assert sorted(nodes) == list(range(graph.nodes))
            assert nx.is_path(graph.to_networkx(), nodes)
