"""Export of any matplotlib figure: vector files, a 300 dpi raster, and the data of its artists."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import Collection, PathCollection, QuadMesh
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import Transform

from reliomics.tables.writing import write_csv

RASTER_DPI = 300
_MAX_STEM_LENGTH = 80
_DATA_COLUMNS = ["panel", "x_axis", "y_axis", "element", "kind", "label", "colour", "x", "y", "x_tick", "y_tick"]


def format_figure_stem(number: int, description: str) -> str:
    """Return a file name without a suffix that is safe for any `description`, such as "03-calibration-plots"."""
    words = re.findall("[a-z0-9]+", description.lower())
    return "-".join([f"{number:02d}", *words])[:_MAX_STEM_LENGTH].rstrip("-")


def export_figure(figure: Figure, svg: bytes, directory: Path, stem: str) -> None:
    """Write STEM.svg, STEM.pdf, STEM.png and STEM.csv, and STEM-matrix-N.csv for each heat map.

    Args:
        figure: A figure that has been drawn.
        svg: Its rendering from `render_svg`.
        directory: An existing directory.
        stem: The result of `format_figure_stem`.
    """
    (directory / f"{stem}.svg").write_bytes(svg)
    figure.set_layout_engine("none")  # Keeps the layout of the SVG, and halves the time of each further file.
    with rc_context({"pdf.fonttype": 42}):  # Journals reject the default Type 3 fonts.
        figure.savefig(directory / f"{stem}.pdf", dpi=RASTER_DPI, bbox_inches="tight", metadata={"CreationDate": None})
    figure.savefig(directory / f"{stem}.png", dpi=RASTER_DPI, bbox_inches="tight")
    write_csv(tabulate_artists(figure), directory / f"{stem}.csv")
    heat_maps = [
        (axes, artist)
        for axes in _list_panels(figure)
        for artist in (*axes.images, *(item for item in axes.collections if isinstance(item, QuadMesh)))
    ]
    for number, (axes, heat_map) in enumerate(heat_maps, 1):
        values: np.ndarray = np.ma.filled(np.ma.asarray(heat_map.get_array(), float), np.nan)
        if values.ndim == 2:
            matrix = pd.DataFrame(values.round(4)).rename(
                index=_get_tick_labels(axes.yaxis), columns=_get_tick_labels(axes.xaxis)
            )
            write_csv(matrix.reset_index(names="row"), directory / f"{stem}-matrix-{number}.csv")


def tabulate_artists(figure: Figure) -> pd.DataFrame:
    """Return a row per vertex of every line, band, marker, shape and text, in data coordinates.

    A coordinate that is not in data units, such as x of a horizontal reference line, is NaN. `x_tick` and `y_tick` give
    the category at a coordinate, on an axis with fixed ticks.
    """
    rows = []
    for panel_number, axes in enumerate(_list_panels(figure), 1):
        panel = f"{panel_number}: {axes.get_title() or axes.get_title('left')}".rstrip(": ")
        x_ticks, y_ticks = _get_tick_labels(axes.xaxis), _get_tick_labels(axes.yaxis)
        for element, (artist, transform, points) in enumerate(_iter_elements(axes), 1):
            is_data = transform.contains_branch_seperately(axes.transData)
            label = artist.get_text() if isinstance(artist, Text) else str(artist.get_label() or "")
            fields = (element, type(artist).__name__, "" if label.startswith("_") else label, _get_colour(artist))
            rows += [
                (panel, axes.get_xlabel(), axes.get_ylabel(), *fields, x, y, x_ticks.get(x, ""), y_ticks.get(y, ""))
                for x, y in np.where(is_data, np.reshape(points, (-1, 2)), np.nan).tolist()
            ]
    return pd.DataFrame(rows, columns=_DATA_COLUMNS)


def _list_panels(figure: Figure) -> list[Axes]:
    colour_bars = [artist.colorbar for axes in figure.axes for artist in (*axes.images, *axes.collections)]
    return [axes for axes in figure.axes if axes not in [colour_bar.ax for colour_bar in colour_bars if colour_bar]]


def _iter_elements(axes: Axes) -> Iterator[tuple[Artist, Transform, np.ndarray]]:
    """Yield each drawn element with its transform and its vertices, shape (vertices, 2)."""
    for artist in (*axes.lines, *axes.collections, *axes.patches, *axes.texts):
        if isinstance(artist, Line2D):
            yield artist, artist.get_transform(), np.asarray(artist.get_xydata())
        elif isinstance(artist, PathCollection):
            yield artist, artist.get_offset_transform(), np.asarray(artist.get_offsets())
        elif isinstance(artist, Patch):
            vertices = artist.get_patch_transform().transform(artist.get_path().vertices)
            yield artist, artist.get_data_transform(), vertices
        elif isinstance(artist, Text) and artist.get_text():
            yield artist, artist.get_transform(), np.array(artist.get_position(), float)
        elif isinstance(artist, Collection) and not isinstance(artist, QuadMesh):
            yield from ((artist, artist.get_transform(), np.asarray(path.vertices)) for path in artist.get_paths())


def _get_tick_labels(axis: Axis) -> dict[float, str]:
    if not isinstance(axis.get_major_locator(), FixedLocator):
        return {}
    positions = list(map(float, axis.get_majorticklocs()))
    labels = axis.get_major_formatter().format_ticks(positions)
    return {position: " ".join(label.split()) for position, label in zip(positions, labels, strict=True)}


def _get_colour(artist: Artist) -> str:
    """Return the colour that links an unlabelled element, such as a confidence band, to its legend entry."""
    if isinstance(artist, Line2D | Text):
        return to_hex(artist.get_color())
    assert isinstance(artist, Collection | Patch)
    colours = np.vstack([np.reshape(artist.get_facecolor(), (-1, 4)), np.reshape(artist.get_edgecolor(), (-1, 4))])
    return next((to_hex(colour) for colour in colours if colour[3]), "")
