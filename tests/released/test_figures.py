"""The released analyses keep their columns and figures. Later releases may add columns."""

import pandas as pd
import pytest

import wmprobe
from tests.released import record

TOLERANCE = 0.003
FITTED = 0.03
"""Another processor may turn one example of a fitted probe or edit."""
CORRECTED = ("ci_low", "ci_high", "best_control")
"""The released intervals were too narrow, and a read-out's best control left out the lens. Nor had
a zero-shot model's accuracy a control."""


def assert_as_released(result, released, tolerance=TOLERANCE):
    for name, before in released.items():
        table = result if name == "table" and hasattr(result, "columns") else None
        if table is None:
            table = result[name] if isinstance(result, dict) else getattr(result, name)
        now = record.excerpt(table)
        assert now["rows"] == before["rows"], name
        for column, values in before["columns"].items():
            assert column in now["columns"], f"{name}.{column}"
            if column.endswith(CORRECTED) or (column == "control" and not any(values)):
                continue
            expected = [
                pytest.approx(v, rel=tolerance, abs=tolerance) if isinstance(v, float) else v
                for v in values
            ]
            assert now["columns"][column] == expected, f"{name}.{column}"


@pytest.mark.lens
@pytest.mark.parametrize("name", record.ANALYSES)
def test_an_analysis_gives_the_released_figures(name):
    kind, call = record.ANALYSES[name]
    fitted = any(word in name for word in ("probe", "readout", "edit"))
    released = record.golden("figures")[name]
    assert released
    assert_as_released(call(record.checkpoint(kind)), released, FITTED if fitted else TOLERANCE)


def test_the_demo_gives_the_released_answers(demo):
    for name, (kind, call) in record.ON_THE_DEMO.items():
        if name.endswith("/answer"):
            assert_as_released(call(wmprobe.load(demo / kind)), record.golden("demo")[name])


def test_the_demos_patching_keeps_its_cells_and_corrects_where_the_edge_is(demo):
    """This model keeps an edge a token later than the release assumed, which gave the whole effect
    to ``other_edge``."""
    kind, call = record.ON_THE_DEMO["in-context/patch"]
    released = pd.DataFrame(record.golden("demo")["in-context/patch"]["table"]["columns"])
    now = call(wmprobe.load(demo / kind))
    assert set(released.columns) <= set(now.columns)
    both = released.merge(now, on=["layer", "site", "role"], suffixes=("_released", ""))
    assert len(both) == len(released)
    assert now.query("role == 'other_edge'")["effect"].max() < 0.2
    unmoved = both.query("role == 'current_node'")
    assert len(unmoved)
    assert unmoved["effect"].tolist() == pytest.approx(list(unmoved["effect_released"]), abs=0.1)


def test_the_tables_of_questions_keep_their_columns(tmp_path):
    found = record.question_tables(tmp_path)
    released = {name: kept for name, kept in record.golden("columns").items() if "." in name}
    assert released
    for name, columns in released.items():
        assert set(columns) <= set(found[name].columns), name
