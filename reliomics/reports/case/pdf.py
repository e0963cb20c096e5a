"""Renders the report blocks as a PDF."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import matplotlib
from reportlab import platypus, rl_config
from reportlab.lib.enums import TA_RIGHT
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont

from reliomics import __version__
from reliomics.reports.case.content import ImageBlock, ReportBlock, TableBlock, TextBlock, TileBlock, ViewerBlock
from reliomics.reports.case.montage import render_montage
from reliomics.reports.plots.style import GRID, INK, MUTED
from reliomics.reports.summary import DISCLAIMER

MARGIN_POINTS = 42
_FRAME_PADDING_POINTS = 6
TEXT_WIDTH_POINTS = A4[0] - 2 * MARGIN_POINTS - 2 * _FRAME_PADDING_POINTS
_BACKGROUND_COLOUR = "#f3f6f9"
_CJK_PATTERNS_BY_FONT = {
    "STSong-Light": r"[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]+",
    "HYGothic-Medium": r"[\uac00-\ud7a3]+",
}
"""CID fonts that PDF viewers provide, so they need no embedding, and the characters that each one renders."""
rl_config.useA85 = False  # embed images as binary data: the ASCII85 encoder is pure Python, and slow


def render_pdf(blocks: Sequence[ReportBlock]) -> bytes:
    """Return a PDF file of A4 pages with the same content as the HTML report."""
    buffer = io.BytesIO()
    margins = dict.fromkeys(("leftMargin", "rightMargin", "topMargin", "bottomMargin"), MARGIN_POINTS)
    document = platypus.SimpleDocTemplate(buffer, pagesize=A4, title="Reliomics report", author="Reliomics", **margins)
    heading = next(block.text for block in blocks if isinstance(block, TextBlock))

    def draw_header_and_footer(canvas: Any, _: Any) -> None:
        left = MARGIN_POINTS + _FRAME_PADDING_POINTS
        canvas.setFont(_build_styles()["p"].fontName, 7)
        canvas.setFillColor(MUTED)
        canvas.drawString(left, A4[1] - 30, f"Reliomics {__version__}. {DISCLAIMER}")
        footer = _build_paragraph(f"{heading}, page {canvas.getPageNumber()}", "small_right")
        footer.wrapOn(canvas, TEXT_WIDTH_POINTS, MARGIN_POINTS)
        footer.drawOn(canvas, left, 22)

    flowables = [flowable for block in blocks for flowable in _build_flowables(block)]
    document.build(flowables, onFirstPage=draw_header_and_footer, onLaterPages=draw_header_and_footer)
    return buffer.getvalue()


@cache
def _build_styles() -> dict[str, ParagraphStyle]:
    for font in ("DejaVuSans", "DejaVuSans-Bold"):  # matplotlib ships these fonts, which cover more than Latin-1
        pdfmetrics.registerFont(TTFont(font, Path(matplotlib.get_data_path()) / "fonts" / "ttf" / f"{font}.ttf"))

    def build_style(font_size: float, **overrides: Any) -> ParagraphStyle:
        attributes = {"fontName": "DejaVuSans", "textColor": INK} | overrides
        return ParagraphStyle("", **attributes, fontSize=font_size, leading=1.3 * font_size)

    heading = {"fontName": "DejaVuSans-Bold", "keepWithNext": True, "spaceAfter": 3}
    boxed = {"borderPadding": 5, "leftIndent": 5, "rightIndent": 5, "spaceBefore": 9, "spaceAfter": 9}
    return {
        "h1": build_style(16, **heading),
        "h2": build_style(12, spaceBefore=12, **heading),
        "h3": build_style(9.5, spaceBefore=8, **heading),
        "p": build_style(8.5, spaceAfter=4),
        "muted": build_style(7.5, textColor=MUTED, spaceBefore=3),
        "verdict": build_style(9.5, backColor=_BACKGROUND_COLOUR, **boxed),
        "warning": build_style(8.5, backColor="#fdf4ec", **boxed),
        "tile_value": build_style(14, fontName="DejaVuSans-Bold"),
        "small_left": build_style(7.5),
        "small_right": build_style(7.5, alignment=TA_RIGHT),
    }


def _build_paragraph(text: str, style_name: str) -> platypus.Paragraph:
    markup = escape(text)
    for font, pattern in _CJK_PATTERNS_BY_FONT.items():
        if re.search(pattern, text):
            pdfmetrics.registerFont(UnicodeCIDFont(font))
            markup = re.sub(pattern, rf'<font name="{font}">\g<0></font>', markup)
    return platypus.Paragraph(markup, _build_styles()[style_name])


def _build_flowables(block: ReportBlock) -> Iterator[platypus.Flowable]:
    match block:
        case TextBlock(kind, text, new_page):
            if new_page:
                yield platypus.PageBreak()
            yield _build_paragraph(text, kind)
        case ImageBlock(jpeg):  # narrower than the text, so that a lesion fits on one page
            yield platypus.Image(io.BytesIO(jpeg), 0.9 * TEXT_WIDTH_POINTS, TEXT_WIDTH_POINTS, kind="proportional")
        case ViewerBlock(volume):
            yield from _build_flowables(ImageBlock(render_montage(volume), "Axial slices through the lesion"))
        case TileBlock(tiles):
            yield _build_tile_row(tiles)
        case TableBlock(header, rows):
            yield _build_table(header, rows)


def _build_tile_row(tiles: Sequence[tuple[str, str, str]]) -> platypus.Table:
    cells = [list(map(_build_paragraph, tile, ("muted", "tile_value", "muted"))) for tile in tiles]
    style_commands: list[Any] = [
        ("BACKGROUND", (0, 0), (-1, -1), _BACKGROUND_COLOUR),
        ("INNERGRID", (0, 0), (-1, -1), 4, "white"),
    ]
    return platypus.Table([cells], TEXT_WIDTH_POINTS / len(cells), style=style_commands, spaceBefore=4, spaceAfter=4)


def _build_table(header: list[str], rows: list[list[str]]) -> platypus.Table:
    cells = [
        [_build_paragraph(text, "small_right" if index else "small_left") for index, text in enumerate(row)]
        for row in (header, *rows)
    ]
    # A column's width is proportional to its longest cell. Only the header may wrap, between words.
    unbreakable_texts = ([*title.split(), *texts] for title, *texts in zip(header, *rows, strict=True))
    character_counts = [min(max(map(len, texts)), 45) + 4 for texts in unbreakable_texts]
    widths = [TEXT_WIDTH_POINTS * count / sum(character_counts) for count in character_counts]
    style_commands: list[Any] = [
        ("LINEBELOW", (0, 0), (-1, -1), 0.4, GRID),
        ("BACKGROUND", (0, 0), (-1, 0), _BACKGROUND_COLOUR),
        ("TOPPADDING", (0, 0), (-1, -1), 1.5),
        ("BOTTOMPADDING", (0, 0), (-1, -1), 1.5),
    ]
    return platypus.Table(cells, widths, style=style_commands, repeatRows=1, spaceBefore=3)
