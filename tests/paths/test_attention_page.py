"""Attention pages in a real browser, with no network."""

import networkx as nx
import pytest

from tests import planted
from tests.browser import HOSTILE_NAME, visit
from wmprobe.errors import UserError
from wmprobe.paths.attention.page import show_attention, show_model_attention


@pytest.fixture(scope="module")
def page():
    names = {"n20": HOSTILE_NAME, "n10": r"$\bad{$ <!--<script>"}
    ckpt = planted.lookup_model(nx.relabel_nodes(planted.in_tree(), names))
    return show_attention(ckpt, ("n40", "n5", 3))


@pytest.mark.slow
@pytest.mark.parametrize("shown_in", ["file", "notebook"])
def test_every_view_draws_and_names_stay_text(page, tmp_path, shown_in):
    path = tmp_path / "page.html"
    if shown_in == "file":
        page.save(path)
    else:
        path.write_text(f'<meta charset="utf-8">{page._repr_html_()}', encoding="utf-8")
    with visit(path) as seen:
        seen.assert_sound()
        assert (seen.count("canvas"), seen.count("img"), seen.count("b")) == (9, 2, 0)
        for width in (300, 1200):
            seen.page.set_viewport_size({"width": width, "height": 900})
            seen.page.screenshot()
        seen.frame.wait_for_function("[...document.querySelectorAll('canvas')].pop().width > 900")
        assert f"n40 {HOSTILE_NAME}" in seen.text
        assert "Head 1.2's attention" in seen.text and "Kinds of head" in seen.text


@pytest.mark.slow
def test_a_long_prompt_gets_a_window_and_a_message(tmp_path):
    ckpt = planted.untrained(nx.gnm_random_graph(50, 130, seed=0, directed=True), context="full")
    with visit(show_attention(ckpt).save(tmp_path / "page.html")) as seen:
        seen.assert_sound()
        assert "too many to draw" in seen.text
        assert len(seen.page.inner_text("code").split()) <= 2 * 64


def test_the_window_moves_and_too_many_heads_are_named():
    ckpt = planted.untrained(planted.in_tree(), n_layers=7, n_heads=8)
    html = show_model_attention(ckpt, [7, 8, 9, 10], list("wxyz"), window=2, start=1).html
    assert '"tokens":["x","y"]' in html and "positions 1 to 2" in html
    assert "first 48 of 56 heads" in html


def test_a_zero_shot_model_gets_its_patterns():
    page = show_attention(planted.untrained(planted.in_tree(), mode="zero-shot"))
    assert [section.title for section in page.sections] == ["Every head"] and page.scores.empty


def test_a_page_is_not_overwritten_unasked(page, tmp_path):
    (path := tmp_path / "mine.html").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        page.save(path)
    assert path.read_text() == "mine"
    assert page.save(path, overwrite=True).read_text(encoding="utf-8") == page.html
