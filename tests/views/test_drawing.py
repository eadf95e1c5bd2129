"""Results draw themselves, where and how the user asks."""

import io
import pickle
import subprocess
import sys
from functools import cache
from importlib import import_module
from inspect import signature

import pandas as pd
import pytest
from matplotlib import cycler, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import wmprobe
from tests import planted_movers, planted_walkers
from tests.planted import backward_model, lookup_model
from tests.released import record
from wmprobe import views
from wmprobe.moves.implied_map.measure import implied_map
from wmprobe.results import Result
from wmprobe.views.results import side_by_side
from wmprobe.views.style import drawing, legend, panels

pytestmark = pytest.mark.lens
LEFT_OUT = ("queries", "losses", "answer", "reconstruction")


def on_fixture(kind, call):
    return lambda: call(record.checkpoint(kind))


def walker():
    return planted_walkers.map_reader()


def mover():
    return planted_movers.holding_node(wmprobe.read_graph("grid:3x3"))


CALLS = {
    name: on_fixture(kind, call)
    for name, (kind, call) in record.ANALYSES.items()
    if (own := name.split("/")[1]) not in LEFT_OUT
    and (kind == "zero-shot" or own in record.ON_A_READER)
} | {
    "zero-shot/reconstruction": on_fixture("zero-shot", wmprobe.reconstruction),
    "circuit": lambda: wmprobe.circuit(lookup_model(), pairs=12, controls=1),
    "edge_place": lambda: wmprobe.edge_place(lookup_model()),
    "search_order": lambda: wmprobe.search_order(backward_model(), pairs=4),
    "walk/reconstruct": lambda: wmprobe.reconstruct(walker(), walks=4),
    "walk/diagnose": lambda: wmprobe.diagnose(walker(), queries=4),
    "walk/project": lambda: wmprobe.project(walker()),
    "walk/geometry": lambda: wmprobe.walk_geometry(walker(), walks=8),
    "walk/intervene": lambda: wmprobe.intervene(walker(), walks=8),
    "walk/unshown_edges": lambda: wmprobe.unshown_edges(walker(), walks=4),
    "moves/probe": lambda: wmprobe.probe(mover(), examples=300, sites="resid_post"),
    "moves/edit": lambda: wmprobe.edit(mover(), walks=20),
    "moves/map": lambda: implied_map(mover(), walks=10),
}


@cache
def found(name):
    return CALLS[name]()


@pytest.fixture
def table():
    return found("zero-shot/reconstruct")


@pytest.mark.parametrize("name", CALLS)
def test_a_result_draws_itself_within_a_page_and_on_given_axes(name):
    result = found(name)
    own = result.plot()
    assert isinstance(own, Figure) and (own.get_figwidth() <= 7.001 or name == "circuit")
    assert result.plot(width=3.3).get_figwidth() == 3.3
    count = sum(axis.get_label() != "<colorbar>" for axis in own.axes)
    theirs = Figure()
    *axes, other = theirs.subplots(1, count + 1)
    assert result.plot(ax=axes) is theirs
    assert all(axis.has_data() or axis.texts for axis in axes)
    assert not other.has_data() and not theirs.legends


def test_a_table_is_still_a_plain_frame(table):
    plain = pd.DataFrame(table.to_dict("series"))
    assert type(table) is pd.DataFrame
    pd.testing.assert_frame_equal(plain, table)
    pd.testing.assert_frame_equal(table, pickle.loads(stored := pickle.dumps(table)))
    assert b"wmprobe" not in stored
    for draw in (
        lambda ax: table.plot(x="length", y="accuracy", ax=ax),
        lambda ax: table.plot.bar(x="length", y="accuracy", ax=ax),
    ):
        assert isinstance(draw(Figure().subplots()), Axes)


def test_a_notebook_shows_the_figure_and_the_tables(table):
    from IPython.core.formatters import HTMLFormatter

    for result in (table, found("zero-shot/reconstruction")):
        html = HTMLFormatter()(result)
        assert "data:image/png" in html and "no_path_queries" in html


def test_one_table_or_several(table):
    assert len(views.draw_accuracy(table).axes) == 1
    assert len(views.draw_accuracy([table, table]).axes) == 2
    assert [a.get_title() for a in views.plot({"a": table, "b": table}).axes] == ["a", "b"]
    lens = found("zero-shot/logit_lens")
    for draw in (views.draw_lens, views.plot):
        assert [row.get_suptitle() for row in draw({"a": lens, "b": lens}).subfigs] == ["a", "b"]
    axes = Figure().subplots(2)
    views.draw_lens({"a": lens, "b": lens}, ax=axes)
    assert [axis.get_title()[0] for axis in axes] == ["a", "b"]
    with pytest.raises(wmprobe.UserError, match="2 panels, and ax has 1"):
        views.plot([table, table], ax=axes[0])


def test_a_table_from_a_file_is_drawn_by_model(table):
    text = side_by_side({"a": table, "b": table}).to_csv(index=False)
    figure = views.plot(pd.read_csv(io.StringIO(text)))
    assert [axis.get_title() for axis in figure.axes] == ["a", "b"]


def test_matplotlibs_settings_hold():
    losses = record.checkpoint("zero-shot").losses
    settings = {"font.size": 6, "figure.figsize": (2.5, 2), "axes.prop_cycle": cycler(color="mc")}
    with rc_context(settings):
        figure = views.plot(losses)
    assert figure.get_figwidth() == 2.5
    assert [line.get_color() for line in figure.axes[0].lines] == ["m", "c"]
    assert figure.legends[0].get_texts()[0].get_fontsize() < 6


def test_a_figure_saves_as_a_vector_drawing(table, tmp_path):
    for name, start in (("a.pdf", b"%PDF"), ("a.svg", b"<?xml")):
        table.plot().savefig(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)


def test_the_packages_complete_on_tab_without_torch():
    code = (
        "import sys, wmprobe; assert {'views', 'graphqa'} <= set(dir(wmprobe));"
        "assert {'plot', 'draw_accuracy', 'draw_lens'} <= set(dir(wmprobe.views));"
        "assert 'pose' in dir(wmprobe.graphqa); assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_no_drawing_function_or_analysis_is_left_out():
    for name in dir(views):
        if name.startswith(("draw_", "plot")):
            assert "ax" in signature(getattr(views, name)).parameters, name
    for name in wmprobe.__all__:
        function = getattr(wmprobe, name)
        home = getattr(function, "__module__", "")
        if isinstance(function, type) or not home.startswith(
            ("wmprobe.paths", "wmprobe.walks", "wmprobe.moves", "wmprobe.interp")
        ):
            continue
        returned = signature(function).return_annotation
        returned = getattr(import_module(home), str(returned), returned)
        if returned is pd.DataFrame and name != "mistakes":  # That is a list of queries.
            assert function.__code__.co_name == "drawing_itself", name
        elif name.startswith("show_"):
            assert hasattr(returned, "_repr_html_"), name
        elif pd.DataFrame in getattr(returned, "__annotations__", {}).values():
            assert issubclass(returned, Result), name


@pytest.mark.parametrize(("entries", "letters"), [(10, 5), (6, 11), (6, 14), (3, 30)])
def test_a_legend_stays_inside_its_figure(entries, letters):
    @drawing
    def draw():
        figure, axes = panels(2)
        for number in range(entries):
            axes[0].plot([0, 1], label=("lookahead depth " * 2)[: letters - 1] + str(number))
        legend(axes)
        return figure

    figure = draw()
    figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().width <= figure.bbox.width
