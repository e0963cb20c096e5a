"""Extraction of the data of a lesion's figures, which are then rendered in this process or in a worker."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import SimpleITK as sitk

from reliomics.core.preloaded_process import PreloadedProcess
from reliomics.pipeline.assessment import Assessment
from reliomics.pipeline.assessment_types import SampledAssessment, select_summarised
from reliomics.pipeline.windows import DisplayWindow, list_display_windows
from reliomics.predictors.risk import Risk, compute_percentile_scores
from reliomics.predictors.signature import Signature
from reliomics.reports.case.figure_data import LesionSlice, PlottedCurve, RiskPlot
from reliomics.reports.probability_map import compute_probability_map

MAX_PLOTTED_OUTLINES = 20


class OutlineFigure(NamedTuple):
    """The figure of the outlines on one image, which uses the first of the image's window presets."""

    windows: list[DisplayWindow]
    get_jpeg: Callable[[], bytes]


@dataclass(frozen=True)
class LesionFigures:
    """The figures of one lesion. Each getter renders its figure, or waits for the worker that does.

    Attributes:
        outlines: A figure for the lesion's own image, and one for each of its companions.
        get_risk_jpeg: None if the lesion has no risk.
    """

    outlines: list[OutlineFigure]
    get_risk_jpeg: Callable[[], bytes] | None

    @classmethod
    def from_assessment(cls, assessment: SampledAssessment, worker: PreloadedProcess | None = None) -> Self:
        """Prepare the figures of a measured lesion. With `worker`, their rendering starts at once."""

        def schedule_rendering(figure_data: LesionSlice | RiskPlot) -> Callable[[], bytes]:
            return worker.submit(figure_data.render_jpeg).result if worker else figure_data.render_jpeg

        outlines = []
        for part in (assessment, *assessment.companions):
            windows = list_display_windows(part.lesion, part.settings.anatomy)
            outlines.append(OutlineFigure(windows, schedule_rendering(_extract_largest_slice(part, windows[0]))))
        risk, signature = assessment.risk, assessment.profile.signature
        return cls(outlines, schedule_rendering(_build_risk_plot(risk, signature)) if risk and signature else None)


def submit_figures(assessments: Sequence[Assessment], worker: PreloadedProcess) -> dict[str, LesionFigures]:
    """Start to render the figures of one series' report in `worker`, and return them by lesion ID."""
    figures_by_lesion = {}
    for assessment in select_summarised(assessments):
        if not assessment.duplicate_of:
            with suppress(Exception):  # the report prepares missing figures itself, and records their error
                figures_by_lesion[assessment.lesion_id] = LesionFigures.from_assessment(assessment, worker)
    return figures_by_lesion


def _extract_largest_slice(assessment: SampledAssessment, window: DisplayWindow) -> LesionSlice:
    image, given_mask = assessment.lesion.image, assessment.region.given_mask
    slice_index = int(given_mask.sum(axis=(1, 2)).argmax())
    crop = assessment.region.resample_original()[:, :, slice_index : slice_index + 1]
    left, top, source_index = image.TransformPhysicalPointToContinuousIndex(crop.GetOrigin())
    source_index = min(max(round(source_index), 0), image.GetDepth() - 1)
    return LesionSlice(
        source_pixels=sitk.GetArrayViewFromImage(image)[source_index].copy(),
        source_spacing_mm=image.GetSpacing()[:2],
        crop_corner=(left, top),
        crop_pixels=sitk.GetArrayFromImage(crop)[0],
        crop_spacing_mm=crop.GetSpacing()[:2],
        given_mask=given_mask[slice_index],
        sampled_masks=assessment.draws.masks[:MAX_PLOTTED_OUTLINES, slice_index],
        probabilities=sitk.GetArrayFromImage(compute_probability_map(assessment))[slice_index],
        window=(window.low, window.high),
    )


def _build_risk_plot(risk: Risk, signature: Signature) -> RiskPlot:
    quantiles = np.array(signature.reference.risk_quantiles)
    # An error of the coefficients moves the reference patients too, so the score's own interval does not belong here.
    limits_by_label = {"Outlines": np.percentile(np.append(risk.draws, risk.score), [2.5, 97.5])}
    if risk.percentile_low is not None and risk.percentile_high is not None:
        percentiles = [risk.percentile_low, risk.percentile_high]
        limits_by_label["Outlines\nand model"] = compute_percentile_scores(signature, percentiles)
    population, groups = signature.get_population(risk.stratum)
    curves = []
    for group, reference_group in groups.items():
        is_lesion_group = group == risk.group
        label = f"{group.capitalize()} risk, n = {reference_group.n}" + " (this lesion's group)" * is_lesion_group
        curves.append(PlottedCurve(label, group, is_lesion_group and not risk.curve, **dict(reference_group.curve)))
    if risk.curve:
        curves.append(PlottedCurve("Predicted for this patient", group=None, is_bold=True, **dict(risk.curve)))
    title = f"{signature.endpoint.title}: {population}"
    return RiskPlot(risk.score, limits_by_label, quantiles, signature.threshold, curves, title)
