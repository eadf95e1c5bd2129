"""The first screen of a report, as a newcomer's browser shows it."""

import pandas as pd
import pytest

from tests.browser import HOSTILE_NAME, visit
from tests.small import KINDS, tiny
from wmprobe.analysis import Analysis
from wmprobe.families import PATH_TASKS
from wmprobe.paths import example
from wmprobe.reporting.answers import in_words
from wmprobe.reporting.writing import write_up
from wmprobe.verdicts import QUESTIONS, Answer, Share
from wmprobe.views.findings import Findings
from wmprobe.views.page import Section
from wmprobe.views.terms import TERMS, terms_in

ANSWER = Answer("yes", "right", 0.9, 0.85, 0.95, "best rule", 0.7, HOSTILE_NAME)
PLANTED = Analysis(
    name="planted",
    tasks=PATH_TASKS,
    place=1,
    sentences=lambda found: ["A probe finds it."],
    sections=lambda found: [Section("Evidence", ["It is above the untrained model."])],
    verdicts=lambda own: dict.fromkeys(
        QUESTIONS[:3], ANSWER._replace(others=[Share("other", 0.2, 0.1, 0.3, 0.05)])
    ),
)


@pytest.fixture(scope="module")
def written():
    found = [Findings(kind, tiny(kind), {}) for kind in KINDS]
    return write_up(found, [example.ANALYSIS, PLANTED], title="Title")


def test_a_verdict_links_to_its_folded_evidence_whose_terms_are_explained(written, tmp_path):
    (tmp_path / "report.html").write_text(written.html, encoding="utf-8")
    with visit(tmp_path / "report.html", width=375, unfolded=False) as seen:
        seen.assert_sound()
        assert seen.text.index("The task") < seen.text.index(QUESTIONS[0])
        assert HOSTILE_NAME in seen.text and "A probe finds it." not in seen.text
        assert (seen.count("#opening figure img"), seen.count("article img")) == (1, 9)
        assert seen.page.evaluate("document.documentElement.scrollWidth") <= 375
        seen.page.click("a.word")
        assert "A probe finds it." in seen.text
        assert seen.page.locator("#planted-1 dt").all_inner_texts() == ["probe", "untrained"]


def test_a_question_that_no_analysis_answers_is_not_measured(written):
    words = written.answers.query("checkpoint == 'zero-shot'")["word"].tolist()
    assert words == ["yes", "yes", "yes", "not measured"]
    assert "yes (right 0.90; best rule 0.70)" in in_words(written.answers)


def test_the_example_is_the_models_own_answer():
    ckpt = tiny("zero-shot")
    _, picture = example.ANALYSIS.opening([Findings("it", ckpt, {})])
    asked = ckpt.queries().query("reachable and source != target")
    row = ckpt.answer(asked[asked["length"] == min(3, asked["length"].max())][:1]).iloc[0]
    assert f"From {row.source} to {row.target} in {row.length} steps" in picture.caption
    assert picture.caption.endswith("right.") == (row.verdict == "correct")


def test_each_term_finds_itself_and_is_listed_once():
    assert pd.Index(term.name for term in TERMS).is_unique
    assert [t.name for t in TERMS if t not in terms_in([t.name])] == []
