import csv
import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.graphqa.real_replies import all_replies, draw_sample
from wmprobe.graphqa import (
    TASKS,
    Graph,
    Problem,
    answer_text,
    generate_benchmark,
    grade,
    parse_question,
    pose,
    worked_solution,
)
from wmprobe.graphqa.grading import summarise_grades

FIXTURES = Path(__file__).parents[1] / "fixtures/graphqa"
DIAMOND = ((0, 1), (0, 2), (1, 3), (2, 3))
CHAIN = Graph(4, ((0, 1), (1, 2), (2, 3)))
SHORTEST = pose(Problem("shortest", Graph(4, DIAMOND, weights=(4, 6, 8, 6)), (0, 3)))
HAMILTON = pose(Problem("hamilton", CHAIN))
QUESTIONS = {
    "cycle": pose(Problem("cycle", CHAIN)),
    "connectivity": pose(Problem("connectivity", CHAIN, (0, 2))),
    "bipartite": pose(Problem("bipartite", CHAIN)),
    "topology": pose(Problem("topology", Graph(4, DIAMOND, directed=True))),
    "shortest": SHORTEST,
    "triangle": pose(
        Problem("triangle", Graph(3, ((0, 1), (1, 2), (0, 2)), node_weights=(5, 8, 10)))
    ),
    "flow": pose(Problem("flow", Graph(4, DIAMOND, True, (4, 6, 8, 1)), (0, 3))),
    "hamilton": HAMILTON,
    "subgraph": pose(
        Problem("subgraph", Graph(4, DIAMOND, True), pattern=Graph(2, ((0, 1),), True))
    ),
}

SAYINGS = {
    "cycle": {
        "No": False,
        "no.": False,
        "**Yes**": True,
        "Yes, there is one. No other edge matters.": True,
        "The graph doesn't contain any cycles.": False,
        "The graph is acyclic.": False,
        "No cycle exists in this graph.": False,
        "There are no cycles in this graph.": False,
        "There is no way to form a cycle.": False,
        "So the graph contains a cycle.": True,
        "There is no cycle through node 0. But 1-2-3-1 forms a cycle.": True,
        "There is no cycle involving node 0.": None,
        "We need to determine if there is a cycle.": None,
        "If we meet a visited node, there is a cycle.": None,
        "Is there a cycle in this graph?": None,
        "The answer is yes or no.": None,
        "### Yes/No": None,
        "Maybe.": None,
        "If an edge closed a loop, the answer would be yes.": None,
        "We need to find a loop and there is none, so the answer is no.": False,
        "From node 1 we reach node 2. This does not form a cycle.": None,
        "The graph has a cycle. Actually, I am not sure.": None,
        "### Yes\nWait, that edge is reused. The answer is no.": False,
        "### Step 1: Look at the edges\nNone closes a loop.\n### Conclusion\nNo.": False,
        "### Final Answer:\n**No**": False,
        "<think>The answer is yes.</think>No": False,
        "<think>The answer is yes. Let me check": None,
        "The answer is yes.</think>No": False,
        "<reasoning>The answer is yes.</reasoning><answer>No</answer>": False,
        "<answer>No</answer><reasoning>At first the answer is yes.</reasoning>": False,
        "<think>### Yes</think>Hmm.<think>### Yes</think>No": False,
        "◁think▷The answer is yes.◁/think▷No": False,
        "<seed:think>The answer is yes.</seed:think>No": False,
        "<|begin_of_thought|>### Yes<|end_of_thought|><|begin_of_solution|>No": False,
        "<|START_THINKING|>The answer is no.": None,
        "<|channel|>analysis<|message|>The answer is no.<|end|>": None,
        "analysisThe answer is no.": None,
        "Analysis: no edge closes a loop. The answer is no.": False,
        "[Reasoning]\nNo edge closes a loop.\n### No": False,
        "The answer is no. Wait, let me check once more, from node": None,
        "The answer is no. Let me double-check the edges. All is well.": False,
        "The answer is no. Wait, I misread one. So the graph contains a cycle.": True,
        r"\boxed{Yes} \boxed{No}": None,
        r"\boxed{No} or yes": None,
        "<answer>Yes</answer> or <answer>No</answer>": None,
        "### Yes\n### No": None,
        "The answer is yes or the answer is no.": None,
        '{"answer": "No"}': False,
        '{"answer": false}': False,
        "<answer>No</answer>": False,
        "No.\n\nQ: The edges are (0, 1) (1, 2) (0, 2). Is there a cycle?\nA: ### Yes": False,
        "The answer is not yes.": None,
        "It is not true that there is a cycle.": False,
        "I do not think there is a cycle.": False,
        "End your reply with ### and Yes or No.": None,
        "The graph has a cycle: No": False,
        "No, the graph has a cycle only if an edge is added.": False,
    },
    "connectivity": {
        "There is no direct edge, but a path exists.": True,
        "There is no direct path between node 0 and node 2.": None,
        "Nodes 0 and 2 are connected.": True,
        "Node 0 and node 2 are not connected.": False,
        "Node 2 cannot be reached from node 0.": False,
        "Node 0 is connected to node 1.": None,
        "There is a path from 0 to 2. There is no path from node 0 to node 7.": True,
        "Node 0 is connected to node 1, node 1 is connected to node 2.": True,
        "Therefore, there is **no path** between node 0 and node 2.": False,
        "They lie in different connected components.": False,
        "No direct edge joins them.": None,
        "Is 0 next to 2? No. Then we go on to node 1. From there we": None,
        "Node 0 is connected to node 1, which is not connected to node 2.": None,
    },
    "bipartite": {
        "Therefore, the graph is not bipartite.": False,
        "The graph isn’t bipartite.": False,
        "The graph is bipartite, as there is no odd cycle.": True,
        "A graph is bipartite if it has no odd cycle.": None,
        "A graph is bipartite when its nodes split in two.": None,
        "Since there is no odd cycle, the graph is **bipartite**.": True,
        "Let me look. The graph is bipartite. Take 0. Then 1. Then 2. Then 3. Done.": True,
    },
    "topology": {
        "0, 2, 1, 3": (0, 2, 1, 3),
        "0 2 1 3": (0, 2, 1, 3),
        "### [[0, 2, 1, 3]]": (0, 2, 1, 3),
        "### [0,\n2,\n1,\n3]": (0, 2, 1, 3),
        r"\[ \boxed{0 \rightarrow 2 \rightarrow 1 \rightarrow 3} \]": (0, 2, 1, 3),
        "One valid order is:\n\n0 → 2 → 1 → 3\n\nIt respects (0->1) and (2->3).": (0, 2, 1, 3),
        "The order is 0, 2, 1, and 3.": (0, 2, 1, 3),
        "[0, 2, 1, 3] is a valid topological order.": (0, 2, 1, 3),
        "1. Visit node 0\n2. Visit node 2\n3. Visit node 1\n4. Visit node 3": (0, 2, 1, 3),
        "A topological order is:\n1. Node 0\n2. Node 2\n3. Node 1\n4. Node 3": (0, 2, 1, 3),
        "Yes, all the nodes can be visited.": None,
        "No topological order exists.": False,
        "The edges are (0->1) (0->2). We start with node 0 and": None,
        "The edges are 0->1, 0->2, 1->3, 2->3.": None,
        "### [0, 2, 1": None,
    },
    "shortest": {
        "12": 12,
        "### 12.0": 12,
        "### 12.5": 12.5,
        "### -12": -12,
        "### 1,200": 1200,
        "### twelve": 12,
        "### 12 or 13": None,
        "### 13 or ### 12": None,
        r"\boxed{12} or 13": None,
        "\\boxed{13}\n\n\\boxed{12}": None,
        r"The answer is \boxed{13}. The answer could also be \boxed{12}.": None,
        r"\boxed{12}, that is, \boxed{12.0}": 12,
        r"\boxed{13}. Wait, I miscalculated: \boxed{12}": 12,
        r"To node 1 it is \boxed{4}. Therefore we get \boxed{12}.": 12,
        r"The path is \boxed{0 \to 1 \to 3}, of weight \boxed{12}.": 12,
        r"\boxed{\text{distance} = 12}": 12,
        r"\boxed{d_{0,3} = 4 + 8 = 12}": 12,
        r"\boxed{\color{red}{\mathbf{12}}}": 12,
        "### 4 + 8 = 12": 12,
        r"The weight is $\boxed{12}$.": 12,
        "The answer is 12, via node 1.": 12,
        "The shortest path from node 0 to node 3 is 0 -> 1 -> 3 with a total weight of 12.": 12,
        "The shortest path is [0, 1, 3], and its weight is 12.": 12,
        "The shortest path is 0 -> 1 -> 3. Its weight is 12.": 12,
        "The shortest path from 0 to 3 is 2 steps with a total weight of 12.": 12,
        "The shortest path has 2 edges and weighs 12.": 12,
        "The weight of the shortest path from node 0 to node 3 is:\n\\[\n4 + 8 = 12\n\\]": 12,
        "The shortest path from node 0 to node 1 is 4.": None,
        "The shortest path is 0-1-3.": (0, 1, 3),
        "There is no path from node 0 to node 3.": False,
        "### 1. Set up\nDistances start at infinity.\n### 2. Relax the edges\nWe then": None,
        "### Step 3": None,
        "The answer is 7. Sorry, the answer is 12.": 12,
    },
    "triangle": {
        "The maximum sum is 5 + 8 + 10 = 23.": 23,
        "The largest sum of weights over nodes 0, 1 and 2 is 23.": 23,
        "The maximum sum of the weights of three nodes is [5 (Node 0) + 18 (Node 2) = 23].": 23,
        "The maximum sum of the weights of 3 nodes is 23.": 23,
        "There is no triangle.": False,
    },
    "flow": {
        "The max flow is 5 units (4 + 1).": 5,
        "Thus, the maximum flow from node 0 to node 3 is **5**.\n\nLet me know if it helps!": 5,
        "Maximum flow = min(4, 8) + min(6, 1) = 5": 5,
        "The maximum flow is 7 - 2 = 5.": 5,
        "The maximum flow is zero.": 0,
        "There is no path from node 0 to node 3.": 0,
        "The maximum flow is limited by the edge of capacity 4.": None,
        "The maximum flow is at least 4.": None,
        "The maximum flow is 5, and there is no path with room left.": 5,
        "The maximum flow is 5. There is no path with room left.": 5,
        "The maximum flow from node 3 to node 0 is 0.": None,
    },
    "hamilton": {
        "There is no Hamiltonian path.": False,
        "The graph does not have a Hamiltonian path.": False,
        "One Hamiltonian path is 0-1-2-3.": True,
        "A Hamiltonian path is a path that visits every node exactly once.": None,
        "0 -> 1 -> 2 -> 3": True,
    },
    "subgraph": {
        "So G' is not present within G.": False,
        "Subgraph G’ is present within graph G.": True,
        "The pattern does not occur in the graph.": False,
    },
}


@pytest.mark.parametrize(
    ("task", "reply", "said"),
    [(task, reply, said) for task, cases in SAYINGS.items() for reply, said in cases.items()],
)
def test_finds_the_final_answer(task, reply, said):
    result = grade(QUESTIONS[task], reply)
    assert repr(result.answer) == repr(said)
    assert (result.verdict == "unparsed") == (said is None)


@pytest.mark.parametrize("line", (FIXTURES / "replies.jsonl").read_text().splitlines())
def test_awkward_replies(line):
    case = json.loads(line)
    assert grade(case["question"], case["response"]).verdict == case["expected"]


@pytest.mark.parametrize("benchmark", ["graphinstruct", "trb", "easy"])
def test_worked_solutions_are_right_with_and_without_their_mark(benchmark):
    for question in generate_benchmark(benchmark, scale=0.005):
        solution = worked_solution(question)
        assert grade(question.text, solution).verdict == "correct"
        assert grade(question, solution.rpartition("\n")[0]).verdict == "correct", solution


def test_the_opposite_or_the_next_number_is_wrong():
    for question in generate_benchmark("graphinstruct", scale=0.005, max_nodes=15):
        other = {"yes_no": lambda t: not t, "number": lambda t: t + 1, "order": lambda t: t[::-1]}
        answer = other[TASKS[question.task].kind](question.truth)
        assert grade(question, f"### {answer_text(answer)}").verdict == "wrong"


@pytest.mark.parametrize(
    ("question", "reply", "verdict"),
    [
        (HAMILTON, "Yes. The path is 3, 2, 1, 0.", "correct"),
        (HAMILTON, "Yes. The path is 0, 2, 1, 3.", "wrong"),
        (HAMILTON, "Yes.", "wrong"),
        (SHORTEST, "The shortest path is 0,2,3 with a total weight of 12.", "correct"),
        (SHORTEST, "The shortest path is 0,1,3 with a total weight of 11.", "wrong"),
        (SHORTEST, "The shortest path is 0,3 with a total weight of 12.", "wrong"),
        (SHORTEST, "The shortest path is 12.", "correct"),
    ],
)
def test_a_path_that_was_asked_for_is_checked(question, reply, verdict):
    assert grade(replace(question, wants_path=True), reply).verdict == verdict


@pytest.mark.parametrize("loop", ["### ", "answer: "])
def test_a_reply_that_loops_on_a_mark_is_unparsed(loop):
    assert grade(QUESTIONS["cycle"], loop * 8000).verdict == "unparsed"


def test_no_is_not_zero():
    apart = parse_question("Edges: (0,1,0) (2,3,5). Give the shortest distance from 0 to 1.")
    assert grade(apart, "### 0").verdict == "correct"
    assert grade(apart, "### No").verdict == "wrong"


def test_an_undecided_truth_is_never_no_but_a_path_proves_yes():
    undecided = replace(HAMILTON, truth=None)
    assert grade(undecided, "### No").verdict == "undecided"
    assert grade(undecided, "### Yes").verdict == "undecided"
    assert grade(undecided, "### [0, 1, 2, 3]").verdict == "correct"


FRAGMENTS = ["###", "\\boxed{", "}", "yes", "no", "answer is", "maximum flow", "shortest path"]
FRAGMENTS += ["order is", "visit node", "1", "9" * 5000, "٣", *" \n.,:?[]()=+-", "->", "is"]


@pytest.mark.parametrize("task", QUESTIONS)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30), st.sampled_from(["", " "]))
def test_any_text_gets_a_verdict(task, fragments, gap):
    assert grade(QUESTIONS[task], gap.join(fragments)).verdict in ("correct", "wrong", "unparsed")


def test_summary_counts_unparsed_as_a_miss_and_leaves_out_undecided():
    grades = pd.DataFrame(
        {
            "task": "hamilton",
            "verdict": ["correct", "wrong", "unparsed", "correct", "undecided"],
            "truth": ["Yes", "Yes", "Yes", "No", "undecided"],
            "graph_id": list("abcde"),
        }
    )
    row = summarise_grades(grades).iloc[0]
    assert (row.accuracy, row.majority, row.unparsed, row.undecided) == (0.5, 0.75, 1, 1)
    assert row.ci_low < 0.2 < 0.8 < row.ci_high


def test_agrees_with_the_model_labelled_sample(data):
    replies = all_replies(data)
    with (FIXTURES / "model_labelled_sample.csv").open() as file:
        labels = {(row["file"], int(row["index"])): row["label"] for row in csv.DictReader(file)}
    assert list(labels) == draw_sample(replies)
    agreed = sum(grade(*replies[name][i]).verdict == label for (name, i), label in labels.items())
    assert agreed >= 196
