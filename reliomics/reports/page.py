"""Rendering of self-contained HTML pages from the Jinja templates in `templates/`."""

import base64
import hashlib
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from reliomics import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT_FILE = "report.html"


class RenderedFigure(NamedTuple):
    """A figure of a page, with its alternative text and its SVG."""

    description: str
    figure: "Figure"
    svg: bytes


_collected_figures: ContextVar[list[RenderedFigure] | None] = ContextVar("collected_figures", default=None)


@contextmanager
def collect_figures() -> Iterator[list[RenderedFigure]]:
    """Yield a list that receives every figure that a template embeds within the block, in page order."""
    figures: list[RenderedFigure] = []
    token = _collected_figures.set(figures)
    try:
        yield figures
    finally:
        _collected_figures.reset(token)


def render_page(template_name: str, **context: Any) -> str:
    """Render a template with every value HTML-escaped.

    Args:
        template_name: A file name in `templates/`. It can use the filters `base64`, `image` and `number`.
        **context: The template's variables, in addition to `version`.

    Raises:
        jinja2.UndefinedError: If the template reads a variable or an attribute that does not exist.
    """
    return _environment.get_template(template_name).render(version=__version__, **context)


def format_number(value: float | None, spec: str = ".3g") -> str:
    """Format `value` by `spec`, or as a dash if it is None or not finite. The default has no exponent below 1e7."""
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if spec == ".3g" and 999.5 <= abs(value) < 1e7 else format(value, spec)


def render_svg(figure: "Figure") -> bytes:
    """Apply the shared style to `figure`, and return it as SVG without metadata."""
    from reliomics.reports.plots.style import apply_style  # imports matplotlib, which `run` leaves to its worker

    buffer = io.BytesIO()
    empty_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    apply_style(figure).savefig(buffer, format="svg", dpi=150, metadata=empty_metadata)
    return buffer.getvalue()


def _embed_figure(figure: "Figure", alt_text: str) -> Markup:
    """Return an `<img>` element that contains `figure` as SVG."""
    svg = render_svg(figure)
    if (figures := _collected_figures.get()) is not None:
        figures.append(RenderedFigure(alt_text, figure, svg))
    element = Markup('<img alt="{}" src="data:image/svg+xml;base64,{}">')
    return element.format(alt_text, _encode_base64(svg))


def _read_script(name: str) -> tuple[Markup, str]:
    """Return the source of a script in `templates/`, and the hash by which a content security policy allows it."""
    source = (files("reliomics.reports") / "templates" / name).read_text(encoding="utf-8")
    return Markup(source), f"sha256-{_encode_base64(hashlib.sha256(source.encode()).digest())}"


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


_environment = Environment(
    loader=PackageLoader("reliomics.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals.update(read_script=_read_script)
_environment.filters.update(base64=_encode_base64, image=_embed_figure, number=format_number)
