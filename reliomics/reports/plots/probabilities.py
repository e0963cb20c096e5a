"""Figures of predicted probabilities and of discrimination by subgroup. Each takes plain data."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reliomics.reports.plots.style import BLUE, GRID, MUTED, ORANGE, PAGE_WIDTH_IN, create_figure, escape_mathtext
from reliomics.stats.decision_curve import DecisionCurve
from reliomics.stats.estimate import Estimate

_PANEL_SIZE_IN = (PAGE_WIDTH_IN / 2, 3.7)


def draw_calibration(axes: Axes, bins: Sequence[tuple[float, Estimate]], curve: Sequence[tuple[float, float]]) -> None:
    """Draw observed against predicted probabilities: `bins` with their intervals, and the smooth `curve`, if any."""
    axes.plot([0, 1], [0, 1], color=GRID, label="ideal")
    if curve:
        axes.plot(*np.transpose(curve), color=BLUE, label="smooth calibration")
    predicted, observed = [value for value, _ in bins], [estimate for _, estimate in bins]
    axes.vlines(predicted, [item.low for item in observed], [item.high for item in observed], color=MUTED, linewidth=1)
    values = [item.value for item in observed]
    axes.plot(predicted, values, "o", color=MUTED, markersize=4, clip_on=False, label="quantile groups")
    axes.set(xlim=(0, 1), ylim=(0, 1))


def draw_decision_curve(axes: Axes, curve: DecisionCurve, model_label: str) -> None:
    """Draw the net benefit of the model, of treating all and of treating none, against the threshold."""
    axes.plot(curve.thresholds, curve.net_benefit, color=BLUE, label=model_label, zorder=3)
    axes.plot(curve.thresholds, curve.net_benefit_treat_all, color=ORANGE, linewidth=3, alpha=0.6, label="treat all")
    axes.axhline(0, color=MUTED, linewidth=1, label="treat none")
    top = 1.1 * max(*curve.net_benefit, *curve.net_benefit_treat_all, 0.01)
    axes.set(xlim=(0, 1), ylim=(-0.25 * top, top))


def plot_probability_calibration(
    bins: Sequence[tuple[float, Estimate]], curve: Sequence[tuple[float, float]], class_name: str
) -> Figure:
    """Plot the result of `draw_calibration` for the probability of `class_name`."""
    figure = create_figure(*_PANEL_SIZE_IN)
    axes = figure.subplots()
    draw_calibration(axes, bins, curve)
    axes.set(xlabel=f"Predicted probability of {escape_mathtext(class_name)}", ylabel="Observed proportion")
    axes.legend(frameon=False, fontsize=9, loc="upper left")
    return figure


def plot_net_benefit(curve: DecisionCurve) -> Figure:
    """Plot the decision curve of one class."""
    figure = create_figure(*_PANEL_SIZE_IN)
    axes = figure.subplots()
    draw_decision_curve(axes, curve, "the model")
    axes.set(xlabel="Threshold probability", ylabel="Net benefit")
    axes.legend(frameon=False, fontsize=9, loc="upper right")
    return figure


def plot_subgroup_estimates(subgroups: Sequence[tuple[str, Estimate]], overall: float, metric_name: str) -> Figure:
    """Plot a row per (label, estimate) of `subgroups`, with lines at chance and at the `overall` value."""
    labels, estimates = zip(*subgroups, strict=True)
    figure = create_figure(PAGE_WIDTH_IN, 0.8 + 0.28 * len(subgroups))
    axes, rows = figure.subplots(), np.arange(len(subgroups))
    axes.hlines(rows, [item.low for item in estimates], [item.high for item in estimates], color=BLUE, linewidth=2)
    axes.plot([item.value for item in estimates], rows, "o", color=BLUE)
    axes.axvline(0.5, color=GRID, zorder=0)
    axes.axvline(overall, color=BLUE, linestyle=":", zorder=0)
    axes.set_yticks(rows, list(map(escape_mathtext, labels)))
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"{metric_name} (0.5 is chance)")
    for row, estimate in enumerate(estimates):
        axes.text(1.02, row, str(estimate), transform=axes.get_yaxis_transform(), va="center", fontsize=9)
    return figure
