"""The sections that the reports of `train` and `validate` share."""

from collections.abc import Mapping
from typing import Any

from reliomics.modelling.survival.results import SurvivalResults
from reliomics.modelling.verdict import VOLUME_ALONE
from reliomics.predictors.hazard_ratios import tabulate_hazard_ratios
from reliomics.predictors.signature import GroupSurvival, RiskGroup
from reliomics.profiles.profile import Profile
from reliomics.reports.page import render_page
from reliomics.reports.plots.survival import (
    plot_c_indices,
    plot_calibration,
    plot_decision_curves,
    plot_subgroups,
    plot_survival_by_group,
)


def render_survival_page(
    template_name: str,
    profile: Profile,
    results: SurvivalResults,
    reference_groups: Mapping[RiskGroup, GroupSurvival] | None = None,
    **context: Any,
) -> str:
    """Render a template that extends `survival_base.html`.

    Args:
        template_name: The template's file name.
        profile: The profile whose signature was evaluated.
        results: The evaluation.
        reference_groups: The training cohort's risk groups, to plot beside those of `results`.
        **context: The template's other variables.
    """
    diagnostics, performance = results.diagnostics, results.performance
    calibrations = performance.calibration
    return render_page(
        template_name,
        profile=profile,
        results=results,
        VOLUME_ALONE=VOLUME_ALONE,
        c_index_figure=plot_c_indices(results.comparison),
        calibration_figure=plot_calibration(calibrations, results.endpoint.title) if calibrations else None,
        decision_figure=plot_decision_curves(calibrations) if calibrations else None,
        subgroup_figure=plot_subgroups(performance.subgroups, results.comparison.estimate)
        if performance.subgroups
        else None,
        survival_figure=plot_survival_by_group(
            diagnostics.groups, diagnostics.risk_tables, reference_groups, results.endpoint.title
        ),
        tabulate_hazard_ratios=tabulate_hazard_ratios,
        **context,
    )
