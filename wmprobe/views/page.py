"""Self-contained HTML pages: sentences, figures and tables, with nothing fetched."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

_TEMPLATES = Environment(
    loader=PackageLoader("wmprobe.views"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Picture:
    """A figure and the caption that says how to read it."""

    figure: Figure
    caption: str


@dataclass(frozen=True)
class Table:
    """A table under a heading that the reader clicks to unfold."""

    rows: pd.DataFrame
    caption: str
    folded: bool = True


Block = str | Markup | Picture | Table
"""A ``str`` is a paragraph and is escaped. ``Markup`` is HTML that we built ourselves."""


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it."""

    title: str
    blocks: Sequence[Block]


def render_page(
    title: str,
    summary: Sequence[str],
    sections: Sequence[Section],
    *,
    scripts: Sequence[Markup] = (),
) -> str:
    """A page that opens on the ``summary`` sentences. ``scripts`` go in once, before the body."""
    rendered = [(section.title, [render_block(b) for b in section.blocks]) for section in sections]
    parts = {"summary": summary, "sections": rendered, "scripts": scripts}
    return str(render_template("page.html", title=title, **parts))


def render_template(name: str, **values: Any) -> Markup:
    """One of the package's templates, with every value escaped."""
    return Markup(_TEMPLATES.get_template(name).render(**values))


def png(figure: Figure, dpi: int = 120) -> bytes:
    """A figure as PNG bytes. It is drawn once, where ``savefig`` would draw it twice."""
    buffer, own, canvas = io.BytesIO(), figure.dpi, figure.canvas
    try:
        figure.set_dpi(dpi)
        FigureCanvasAgg(figure).print_png(buffer)
    finally:
        figure.set_dpi(own)
        figure.set_canvas(canvas)
    return buffer.getvalue()


def image(figure: Figure, alt: str, *, dpi: int = 120) -> Markup:
    """A figure as an ``img`` that holds its own data."""
    data = base64.b64encode(png(figure, dpi)).decode()
    return Markup('<img alt="{}" src="data:image/png;base64,{}">').format(alt, data)


def render_block(block: Block) -> Markup:
    if isinstance(block, Picture):
        parts = image(block.figure, block.caption), block.caption
        return Markup("<figure>{}<figcaption>{}</figcaption></figure>").format(*parts)
    if isinstance(block, Table):
        cells = [[_cell(value) for value in row] for row in block.rows.itertuples(index=False)]
        return render_template("table.html", table=block, cells=cells)
    return block if isinstance(block, Markup) else Markup("<p>{}</p>").format(block)


def _cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "n/a"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
