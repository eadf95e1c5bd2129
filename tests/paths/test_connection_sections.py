"""The report's section on the whole circuit, from stored tables."""

from tests import planted
from tests.small import tiny
from wmprobe.paths.circuits.report import ANALYSIS
from wmprobe.reporting.page import findings
from wmprobe.stored_tables import from_rows, to_rows
from wmprobe.views.page import Picture


def test_it_says_where_an_edge_is_kept_draws_the_circuit_and_gives_reasons():
    later = planted.lookup_model(later=True)
    subjects = {"later": later, "untrained": later.at(0), "zero-shot": tiny("zero-shot")}
    found = []
    for label, subject in subjects.items():
        tables = ANALYSIS.analyse(subject, seed=0)
        stored = {name: from_rows(to_rows(table)) for name, table in tables.items()}
        found.append(findings(label, subject, stored, [ANALYSIS]))
    (section,) = ANALYSIS.sections(found)
    text = " ".join(block for block in section.blocks if isinstance(block, str))
    assert "reads an edge from the next edge's source (100%" in text
    assert "A circuit of 5 connections" in text and "L1H2 looks up a successor" in text
    assert "could not be found" in text and "no circuit explains that" in text
    assert sum(isinstance(block, Picture) for block in section.blocks) == 1
