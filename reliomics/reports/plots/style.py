"""The colours and the style that all figures share."""

from matplotlib.figure import Figure

INK, MUTED, GRID = "#1d2733", "#5f6b7a", "#d9dee5"
"""The colours of text, of secondary text and axes, and of reference lines."""
BLUE, ORANGE, GREEN, PURPLE, YELLOW = "#1f6fb2", "#d1600f", "#1b8a6b", "#8a5fb0", "#ffd23f"
"""The colours of data series, distinguishable under the common forms of colour blindness."""
GROUP_COLOURS = {"low": BLUE, "high": ORANGE}
"""The colour of each risk group."""
PAGE_WIDTH_IN = 9


def create_figure(width_in: float, height_in: float) -> Figure:
    """Create an empty figure with constrained layout, independent of pyplot's global state. Sizes are in inches."""
    return Figure(figsize=(width_in, height_in), layout="constrained")


def apply_style(figure: Figure) -> Figure:
    """Hide the top and right spines and set the colours of the axes, in place. Return `figure`."""
    for axes in figure.axes:
        axes.spines[[side for side in ("top", "right") if side in axes.spines]].set_visible(False)
        axes.spines[:].set_color(MUTED)
        axes.tick_params(color=MUTED, labelcolor=INK, labelsize=9)
    return figure


def escape_mathtext(text: object) -> str:
    """Escape the dollar signs in user-supplied text, which matplotlib would otherwise parse as a formula."""
    return str(text).replace("$", r"\$")
