"""The figures of `train` and `validate`."""

from collections.abc import Mapping, Sequence
from textwrap import shorten

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from reliomics.modelling.survival.curves import RiskTable
from reliomics.modelling.survival.performance import SubgroupDiscrimination, SurvivalCalibration
from reliomics.modelling.verdict import BaselineComparison
from reliomics.predictors.signature import GroupSurvival, RiskGroup
from reliomics.reports.plots.baselines import draw_baseline_comparison
from reliomics.reports.plots.probabilities import draw_calibration, draw_decision_curve, plot_subgroup_estimates
from reliomics.reports.plots.style import (
    BLUE,
    GRID,
    GROUP_COLOURS,
    INK,
    ORANGE,
    PAGE_WIDTH_IN,
    PURPLE,
    create_figure,
    escape_mathtext,
)
from reliomics.stats.estimate import Estimate

_MAX_YEARS = 10
_TICK_STEPS_MONTHS = (1, 3, 6, 12)


def plot_c_indices(comparison: BaselineComparison) -> Figure:
    """Plot the C-index of the signature, of its baselines and of each permutation."""
    figure = create_figure(PAGE_WIDTH_IN, 0.9 + 0.32 * (len(comparison.model_names) + 1))
    draw_baseline_comparison(figure.subplots(), comparison, "C-index", "permuted outcomes")
    return figure


def plot_icc_group_violins(c_indices_by_group: Mapping[str, np.ndarray]) -> Figure:
    """Plot the distribution of the C-index in up to three ICC groups, as in figure 5 of Müller-Franzes et al. 2022."""
    figure = create_figure(6.5, 3.2)
    axes = figure.subplots()
    colours = (BLUE, PURPLE, ORANGE)
    for position, (c_indices, colour) in enumerate(zip(c_indices_by_group.values(), colours, strict=False)):
        if np.ptp(c_indices) > 1e-9:  # a constant has no density estimate
            artists = axes.violinplot(c_indices, [position], showextrema=False, widths=0.8)
            for body in artists["bodies"]:  # type: ignore[attr-defined]
                body.set(facecolor=colour, alpha=0.4)
        axes.errorbar(position, c_indices.mean(), c_indices.std(), fmt="o", color=INK, capsize=3)
    axes.axhline(0.5, color=GRID, zorder=0)
    axes.set_xticks(range(len(c_indices_by_group)), list(c_indices_by_group))
    axes.set(xlim=(-0.6, len(c_indices_by_group) - 0.4), ylabel="C-index")
    return figure


def plot_survival_by_group(
    groups: Mapping[RiskGroup, GroupSurvival],
    risk_tables: Mapping[RiskGroup, RiskTable],
    reference_groups: Mapping[RiskGroup, GroupSurvival] | None,
    endpoint_title: str,
) -> Figure:
    """Plot Kaplan-Meier curves with bands, censoring marks and numbers at risk, and `reference_groups` dashed."""
    figure = create_figure(7, 4.3)
    axes, table_axes = figure.subplots(2, height_ratios=(5, 0.9))
    end_years = min(max(0.1, *(group.curve.years[-1] for group in groups.values())), _MAX_YEARS)
    step_months = next(step for step in _TICK_STEPS_MONTHS if 12 * end_years <= 10 * step)
    tick_months = np.arange(0, 12 * end_years + 1e-6, step_months)
    for row, (name, group) in enumerate(groups.items()):
        curve, colour, table = group.curve, GROUP_COLOURS[name], risk_tables[name]
        label = f"{name} risk: {group.n} patients, {group.events} events"
        axes.step(curve.years, curve.survival, where="post", color=colour, label=label)
        axes.fill_between(curve.years, curve.low, curve.high, step="post", color=colour, alpha=0.15, linewidth=0)
        censoring_months = np.flatnonzero(table.censored[: len(curve.years)])
        axes.plot(censoring_months / 12, np.take(curve.survival, censoring_months), "|", color=colour, markersize=7)
        for month in tick_months.astype(int):
            at_risk = table.at_risk[month] if month < len(table.at_risk) else 0
            table_axes.text(month / 12, row, str(at_risk), ha="center", va="center", fontsize=9, color=colour)
    for name, group in (reference_groups or {}).items():
        curve, colour, label = group.curve, GROUP_COLOURS[name], f"{name} risk in training"
        axes.step(curve.years, curve.survival, "--", where="post", color=colour, linewidth=1, label=label)
    axes.set(xlim=(0, end_years), ylim=(0, 1.02), xlabel="Years", ylabel=escape_mathtext(endpoint_title))
    axes.set_xticks(tick_months / 12, [f"{month / 12:.3g}" for month in tick_months])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    table_axes.set(xlim=(0, end_years), ylim=(len(groups) - 0.5, -0.5), xticks=[], frame_on=False)
    table_axes.set_yticks(range(len(groups)), [f"{name} risk" for name in groups])
    table_axes.tick_params(length=0, pad=16)
    table_axes.set_title("Number at risk", loc="left", fontsize=9, pad=2)
    figure.legend(frameon=False, fontsize=9, ncols=2, loc="outside upper center")
    return figure


def plot_calibration(calibrations: Sequence[SurvivalCalibration], endpoint_title: str) -> Figure:
    """Plot observed against predicted survival, in bins and as a smooth curve, with a panel for each time point."""
    figure, panels = _create_horizon_panels(len(calibrations), share_y=True)
    for axes, calibration in zip(panels, calibrations, strict=True):
        draw_calibration(axes, calibration.bins, calibration.curve)
        axes.set_xlabel("Predicted")
        axes.set_title(f"{calibration.years:.3g} year{'' if calibration.years == 1 else 's'}", fontsize=10)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(2))
            axis.set_major_formatter(PercentFormatter(1))
    panels[0].set_ylabel("Observed")
    figure.suptitle(escape_mathtext(endpoint_title), fontsize=10)
    return figure


def plot_decision_curves(calibrations: Sequence[SurvivalCalibration]) -> Figure:
    """Plot the net benefit against the risk threshold, with a panel for each time point."""
    figure, panels = _create_horizon_panels(len(calibrations), share_y=False)
    for axes, calibration in zip(panels, calibrations, strict=True):
        draw_decision_curve(axes, calibration.decision_curve, "signature")
        axes.set_xlabel("Risk threshold")
        axes.set_title(f"{calibration.years:.3g}-year risk", fontsize=10)
        axes.xaxis.set_major_locator(MaxNLocator(2))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_ylabel("Net benefit")
    figure.legend(
        *panels[0].get_legend_handles_labels(), frameon=False, fontsize=9, ncols=3, loc="outside upper center"
    )
    return figure


def plot_subgroups(subgroups: Sequence[SubgroupDiscrimination], overall: Estimate) -> Figure:
    """Plot the C-index of each subgroup as a forest plot, with a line at the `overall` value."""
    rows = [
        (f"{shorten(f'{row.variable}: {row.level}', 40)} ({row.n} patients, {row.events} events)", row.c_index)
        for row in subgroups
    ]
    return plot_subgroup_estimates(rows, overall.value, "C-index")


def _create_horizon_panels(count: int, *, share_y: bool) -> tuple[Figure, np.ndarray]:
    figure = create_figure(0.5 + 2.1 * max(count, 1.7), 2.7)
    return figure, figure.subplots(1, count, sharey=share_y, squeeze=False)[0]
