"""The content of a series report, as format-independent blocks that case.html and `pdf` render."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from reliomics.imaging.dicom.tags import get_text
from reliomics.imaging.units import format_unit
from reliomics.pipeline.assessment import Assessment
from reliomics.pipeline.assessment_types import MeasuredAssessment, SummarisedAssessment, select_summarised
from reliomics.pipeline.clinical_measures import ClinicalMeasures
from reliomics.predictors.class_prediction import ClassPrediction
from reliomics.predictors.classifier import Classifier, ClassifierEvaluation
from reliomics.predictors.risk import Risk, compute_percentiles
from reliomics.predictors.signature import REPORTED_YEARS, Signature, SignatureEvaluation
from reliomics.predictors.terms import VOLUME_TERM
from reliomics.reports.case.lesion_figures import LesionFigures, OutlineFigure
from reliomics.reports.case.prediction_text import describe_prediction, format_outline_range, format_probability
from reliomics.reports.case.viewer import ViewerVolume
from reliomics.reports.dicom import sr_codes
from reliomics.reports.dicom.derived import get_dicom_source
from reliomics.reports.page import format_number
from reliomics.reports.summary import format_ordinal, select_key_features
from reliomics.stats.estimate import Estimate
from reliomics.tables.ordering import format_category

MISSING = format_number(None)
_UNIT_SUFFIXES = {sr_codes.MM: " (mm)", sr_codes.MM2: " (mm²)", sr_codes.MM3: " (mm³)", sr_codes.ARBITRARY: ""}


@dataclass(frozen=True)
class TextBlock:
    """A heading or paragraph. `kind` is its HTML tag or CSS class, and `new_page` starts a new printed page."""

    kind: Literal["h1", "h2", "h3", "p", "muted", "verdict", "warning"]
    text: str
    new_page: bool = False


@dataclass(frozen=True)
class TileBlock:
    """A row of headline values."""

    tiles: list[tuple[str, str, str]]
    """The label, value and detail line of each tile."""
    kind: str = "tiles"


@dataclass(frozen=True)
class TableBlock:
    """A table whose first column is left-aligned text, and whose other columns are right-aligned numbers."""

    header: list[str]
    rows: list[list[str]]
    kind: str = "table"


@dataclass(frozen=True)
class ImageBlock:
    """A JPEG image with its alternative text."""

    jpeg: bytes
    description: str
    kind: str = "image"


@dataclass(frozen=True)
class ViewerBlock:
    """A lesion's slices: the interactive viewer on the page, and a montage in the PDF."""

    volume: ViewerVolume
    kind: str = "viewer"


ReportBlock = TextBlock | TileBlock | TableBlock | ImageBlock | ViewerBlock


def build_series_report(
    assessments: Sequence[Assessment], figures_by_lesion: Mapping[str, LesionFigures] | None = None
) -> list[ReportBlock]:
    """Return the blocks of the report on one series.

    Args:
        assessments: The lesions of the series. At least one must have succeeded.
        figures_by_lesion: The result of `submit_figures`. Figures that it lacks are rendered in this process.
    """
    measured = select_summarised(assessments)
    header = get_dicom_source(measured[0]).images[0]
    study_date = get_text(header, "StudyDate")
    subtitle_parts = (
        f"{get_text(header, 'Modality')} series {get_text(header, 'SeriesNumber')}",
        get_text(header, "SeriesDescription"),
        f"{study_date[:4]}-{study_date[4:6]}-{study_date[6:]}" if len(study_date) == 8 else study_date,
    )
    blocks: list[ReportBlock] = [
        TextBlock("h1", f"Patient {measured[0].patient_id or 'without an ID'}"),
        TextBlock("muted", " \N{MIDDLE DOT} ".join(filter(None, subtitle_parts))),
        *(
            TextBlock("warning", f"{_format_title(assessment)} was not measured: {assessment.failure}")
            for assessment in assessments
            if assessment.failure
        ),
    ]
    # ROI names may be identical, or use glyphs that the viewer lacks, so titles carry the SEG's segment numbers.
    titles = {
        assessment.lesion_id: f"{segment_number}. " * (len(measured) > 1) + _format_title(assessment)
        for segment_number, assessment in enumerate(measured, 1)
    }
    profile = next((item.profile for item in measured if item.profile.classifier), None)
    if len(measured) > 1:
        format_cells = _format_prediction_cells if profile else _format_risk_cells
        rows = [
            [titles[item.lesion_id], format_number((item.volume_mm3 or 0) / 1000), *format_cells(item)]
            for item in measured
        ]
        headers = (
            ["Probability", "5% to 95% of outlines", "Predicted class"]
            if profile
            else ["Risk score", "Percentile", "Group"]
        )
        blocks.append(TableBlock(["Lesion", "Volume (ml)", *headers], rows))
    lesion_count = sum(not assessment.duplicate_of for assessment in measured)
    has_several_lesions = lesion_count > 1
    for segment_number, assessment in enumerate(measured, 1):
        blocks.append(
            TextBlock("h2", titles[assessment.lesion_id], new_page=has_several_lesions and not assessment.duplicate_of)
        )
        if assessment.duplicate_of:
            blocks.append(TextBlock("p", f"The same outline and results as lesion {titles[assessment.duplicate_of]}."))
        else:
            figures = (figures_by_lesion or {}).get(assessment.lesion_id) or LesionFigures.from_assessment(assessment)
            blocks += _build_lesion_blocks(
                assessment, figures, f" (lesion {segment_number})" * has_several_lesions, lesion_count
            )
    signatures_by_profile = {
        assessment.profile.name: assessment.profile.signature for assessment in measured if assessment.risk
    }
    for profile_name, signature in signatures_by_profile.items():
        assert signature
        blocks += _build_signature_blocks(profile_name, signature)
    if profile and profile.classifier and any(assessment.prediction for assessment in measured):
        blocks += _build_classifier_blocks(profile.name, profile.classifier)
    if skipped_roi_names := measured[0].skipped_roi_names:
        blocks.append(TextBlock("muted", f"Skipped ROIs: {', '.join(skipped_roi_names)}."))
    return blocks


def _format_title(assessment: Assessment) -> str:
    return f"{assessment.roi} ({assessment.roi_source})"


def _format_prediction_cells(assessment: Assessment) -> list[str]:
    if not (prediction := assessment.prediction):
        return [MISSING, MISSING, "Class not predicted"]
    probability = prediction.probability
    return [
        f"{probability.name}: {format_probability(probability.value)}",
        format_outline_range(probability),
        prediction.predicted_class,
    ]


def _format_risk_cells(assessment: Assessment) -> list[str]:
    risk = assessment.risk
    return (
        [f"{risk.score:+.2f}", format_ordinal(risk.percentile), risk.group]
        if risk
        else [MISSING, MISSING, "Risk not estimated"]
    )


def _build_lesion_blocks(
    assessment: SummarisedAssessment, figures: LesionFigures, heading_suffix: str, lesion_count: int
) -> Iterator[ReportBlock]:
    """Yield the blocks of one of `lesion_count` lesions. `heading_suffix` identifies it on each printed page."""
    risk, signature = assessment.risk, assessment.profile.signature
    volumes_ml = assessment.measurement.volumes_mm3 / 1000
    measures = assessment.clinical_measures
    size_tiles = [
        ("Volume", f"{format_number(volumes_ml[0])} ml", f"outlines: {_format_draw_range(volumes_ml)}"),
        (
            "Longest diameter",
            f"{measures.longest_diameter_mm:.0f} mm",
            f"axial; {measures.longest_diameter_3d_mm:.0f} mm in 3D",
        ),
    ]
    if risk and signature:
        yield TextBlock("verdict", _format_finding(risk, signature))
        yield TileBlock([*_build_risk_tiles(risk, signature), *size_tiles])
        if signature.caveats:
            yield TextBlock("muted", " ".join(signature.caveats))
    elif assessment.prediction and assessment.profile.classifier:
        yield from _build_prediction_blocks(assessment.prediction, assessment.profile.classifier, size_tiles)
    else:
        yield TextBlock("warning", assessment.refusal_message)
        yield TileBlock(size_tiles)
    if measures.suv_max is not None:
        yield TileBlock(_build_uptake_tiles(measures))
    yield from (TextBlock("warning", note) for note in assessment.notes)
    for part, figure in zip((assessment, *assessment.companions), figures.outlines, strict=True):
        if part.sequence:
            yield TextBlock("h3", f"Sequence {part.sequence}{heading_suffix}")
        yield from _build_outline_blocks(part, figure, lesion_count * (1 + len(assessment.companions)))
    if risk and signature and figures.get_risk_jpeg:
        yield TextBlock("h3", f"Risk against the reference cohort{heading_suffix}")
        yield from _build_risk_blocks(risk, signature, figures.get_risk_jpeg())
    yield from _build_feature_blocks(assessment, heading_suffix)


def _build_outline_blocks(
    assessment: MeasuredAssessment, figure: OutlineFigure, viewer_count: int
) -> Iterator[ReportBlock]:
    """Yield the views of one image with its outlines. `viewer_count` is the number of such images on the page."""
    yield ViewerBlock(ViewerVolume.from_assessment(assessment, viewer_count, figure.windows))
    yield ImageBlock(figure.get_jpeg(), "The lesion on its largest slice, with the given and sampled outlines")
    is_single_slice = assessment.settings.region == "largest-slice"
    volumes_ml = assessment.measurement.volumes_mm3 / 1000
    volume_note = f" The volume is {format_number(volumes_ml[0])} ml (outlines: {_format_draw_range(volumes_ml)})."
    yield TextBlock(
        "muted",
        f"{len(assessment.draws.masks)} outlines that other readers might have drawn, "
        f"from the {assessment.draws.sampler} sampler "
        f"(rejected as implausible: {assessment.draws.rejected_count}). "
        f"The profile {assessment.settings.name} measures "
        + (
            "the volume of each outline, and its features on the given outline's largest slice."
            if is_single_slice
            else "the whole volume."
        )
        + volume_note * bool(assessment.sequence),
    )


def _build_prediction_blocks(
    prediction: ClassPrediction, classifier: Classifier, size_tiles: list[tuple[str, str, str]]
) -> Iterator[ReportBlock]:
    probability = prediction.probability
    yield TextBlock("verdict", describe_prediction(prediction) + _format_verdict_note(classifier.verdict))
    yield TileBlock(
        [
            ("Predicted class", prediction.predicted_class, f"in {prediction.agreement:.0%} of outlines"),
            (
                f"Probability of {probability.name}",
                format_probability(probability.value),
                f"outlines: {format_outline_range(probability)}",
            ),
            *size_tiles,
        ]
    )
    rule = ""
    if len(prediction.classes) > 2:
        rule = " The predicted class has the highest ratio of probability to prevalence."
        yield TableBlock(
            ["Class", "Probability", "5% to 95% of outlines", "Prevalence"],
            [
                [
                    entry.name,
                    format_probability(entry.value),
                    format_outline_range(entry),
                    format_probability(prevalence),
                ]
                for entry, prevalence in zip(prediction.classes, classifier.calibration.thresholds, strict=True)
            ],
        )
    yield TextBlock(
        "muted",
        f"The probability is calibrated on {classifier.calibration_cohort}, and holds at that cohort's prevalence. Its "
        f"range is that over the outlines, and excludes the error of the model itself.{rule}",
    )


def _build_classifier_blocks(profile_name: str, classifier: Classifier) -> Iterator[ReportBlock]:
    reference = classifier.reference
    yield TextBlock("h2", f"The model: {profile_name}")
    yield TextBlock(
        "p",
        f"A classifier of {classifier.labelling.column} ({', '.join(classifier.class_names)}), trained on "
        f"{sum(reference.class_sizes)} lesions of {reference.n} patients of {reference.name}.",
    )
    yield TextBlock("verdict", classifier.verdict)
    yield TableBlock(
        ["Tested on", "Lesions", "AUROC", "Volume alone", "Gain over volume"],
        [_format_evaluation(item, item.auroc, item.auroc_volume) for item in classifier.evaluations],
    )
    yield TextBlock("muted", "An AUROC of 0.5 is chance and 1 is perfect ranking; intervals are 95%.")


def _format_evaluation(
    evaluation: SignatureEvaluation | ClassifierEvaluation, metric: Estimate, volume_metric: Estimate | None
) -> list[str]:
    return [
        f"{evaluation.cohort}, {evaluation.kind}",
        str(evaluation.n),
        f"{metric:.2f}",
        f"{volume_metric:.2f}" if volume_metric else MISSING,
        f"{evaluation.gain_over_volume:+.2f}" if evaluation.gain_over_volume else MISSING,
    ]


def _format_verdict_note(verdict: str) -> str:
    headline = verdict.partition(". ")[0].rstrip(".")
    return f" Model performance: {headline[0].lower()}{headline[1:]}." if headline else ""


def _build_uptake_tiles(measures: ClinicalMeasures) -> list[tuple[str, str, str]]:
    return [
        ("SUVmax", format_number(measures.suv_max), "by body weight"),
        ("SUVmean", format_number(measures.suv_mean), "in the given outline"),
        ("SUVpeak", format_number(measures.suv_peak), "in a 1 ml sphere"),
        ("Metabolic volume", f"{format_number(measures.metabolic_volume_ml)} ml", "the given outline"),
        ("TLG", f"{format_number(measures.tlg_g)} g", "mean times volume"),
    ]


def _format_range(low: float, high: float, format_spec: str = ".3g") -> str:
    return f"{format_number(low, format_spec)} to {format_number(high, format_spec)}"


def _format_draw_range(values: np.ndarray) -> str:
    """Format the 5th to 95th percentile over the sampled outlines. `values[0]`, the given outline, is excluded."""
    return _format_range(*np.percentile(values[1:], [5, 95]))


def _format_finding(risk: Risk, signature: Signature) -> str:
    _, low, high = _get_percentile_range(risk, signature)
    spans_threshold = low < compute_percentiles(signature, np.array(signature.threshold)) < high
    interval_note = " The percentile's interval spans both risk groups." if spans_threshold else ""
    verdict_note = _format_verdict_note(signature.verdict)
    endpoint_note = f" The endpoint is {signature.endpoint.name}." if signature.endpoint.name else ""
    return (
        f"This lesion is in the {risk.group}-risk group, at the "
        f"{format_ordinal(risk.percentile)} percentile of the reference cohort "
        f"({signature.reference.name}; n = {signature.reference.n}).{endpoint_note}{interval_note}{verdict_note}"
    )


def _get_percentile_range(risk: Risk, signature: Signature) -> tuple[str, float, float]:
    """Return the label and limits of the percentile's 95% interval or, without one, of its range over the outlines."""
    if risk.percentile_low is not None and risk.percentile_high is not None:
        return "95%", risk.percentile_low, risk.percentile_high
    low, high = compute_percentiles(signature, np.percentile(np.append(risk.draws, risk.score), [5, 95]))
    return "outlines only", low, high


def _build_risk_tiles(risk: Risk, signature: Signature) -> list[tuple[str, str, str]]:
    range_label, low, high = _get_percentile_range(risk, signature)
    return [
        ("Risk group", risk.group.capitalize(), f"in {risk.group_agreement:.0%} of outlines"),
        (
            "Percentile",
            format_ordinal(risk.percentile),
            f"{range_label}: {format_ordinal(low)} to {format_ordinal(high)}",
        ),
        ("Risk score", f"{risk.score:+.2f}", f"95%: {_format_range(risk.low, risk.high, '+.2f')}"),
    ]


def _build_risk_blocks(risk: Risk, signature: Signature, jpeg: bytes) -> Iterator[ReportBlock]:
    def format_percent(estimate: Estimate | None) -> str:
        return format(estimate, ".0%") if estimate else MISSING

    endpoint, (population, groups) = signature.endpoint, signature.get_population(risk.stratum)
    yield ImageBlock(jpeg, f"The risk score in the reference cohort, and {endpoint.label}")
    curves = {f"Observed, {name} risk (n = {group.n})": group.curve for name, group in groups.items() if group.n}
    curves = ({"Predicted for this patient": risk.curve} if risk.curve else {}) | curves
    yield TableBlock(
        [f"{endpoint.title} (95% CI)", *(f"{years} year{'s' * (years > 1)}" for years in REPORTED_YEARS)],
        [
            [name, *(format_percent(curve.get_estimate(years)) for years in REPORTED_YEARS)]
            for name, curve in curves.items()
        ],
    )
    sd_note = f"The score's SD is {risk.outline_sd:.3f} from the outline and {risk.model_sd:.3f} from the coefficients."
    ranking_note = "" if risk.curve else " They were observed in those patients, and are not a prediction for this one."
    yield TextBlock("muted", f"Population of the curves: {population}.{ranking_note} {sd_note}")


def _summarise_contributions(risk: Risk, signature: Signature) -> dict[str, tuple[str, float]]:
    """Return each variable's formatted value and its part of the score. A categorical one sums its indicators."""
    summaries = {}
    for name in dict.fromkeys(item.term.name for item in risk.contributions):
        items = [item for item in risk.contributions if item.term.name == name]
        value = format_number(items[0].value)
        if levels := signature.categories.get(name):
            value = format_category(next((item.term.level for item in items if item.value), None) or levels[0])
        summaries[name] = value, sum(item.score for item in items)
    return summaries


def _build_feature_blocks(assessment: SummarisedAssessment, heading_suffix: str) -> Iterator[ReportBlock]:
    risk, signature = assessment.risk, assessment.profile.signature
    contributions = _summarise_contributions(risk, signature) if risk and signature else {}
    has_covariates = risk and any(item.term.kind == "covariate" for item in risk.contributions)
    heading = "Features and clinical covariates" if has_covariates else "Features and their spread"
    yield TextBlock("h3", heading + heading_suffix)
    rows = {name: [name, value, MISSING, MISSING, MISSING] for name, (value, _) in contributions.items()}
    if VOLUME_TERM in rows:
        volumes_ml = assessment.measurement.volumes_mm3 / 1000
        rows[VOLUME_TERM][:3] = ["Volume (ml)", format_number(volumes_ml[0]), _format_draw_range(volumes_ml)]
    intensity_units = sr_codes.get_intensity_units(assessment)
    suffixes = {unit: f" ({format_unit(unit.value)})" for unit in intensity_units.values()} | _UNIT_SUFFIXES
    for name, row in assessment.features.loc[select_key_features(assessment)].iterrows():
        source, bare_name = assessment.get_feature_source(name)
        label = name + suffixes.get(sr_codes.get_feature_unit(bare_name, intensity_units[source.sequence]), "")
        icc_cells = (format_number(row["icc"], ".3f"), format_number(row["icc_volume_adjusted"], ".3f"))
        rows[name] = [label, format_number(row["value"]), _format_range(row["p05"], row["p95"]), *icc_cells]
    name_header = "Variable" if has_covariates else "Feature"
    header = [name_header, "Value", "5% to 95% of outlines", "ICC", "ICC, volume-adjusted", "Adds to score"]
    scores = {name: f"{score:+.2f}" for name, (_, score) in contributions.items()}
    cells = [[*row, scores.get(name, MISSING)] for name, row in rows.items()]
    non_empty_indices = [index for index in range(len(header)) if any(row[index] != MISSING for row in cells)]
    yield TableBlock(
        [header[index] for index in non_empty_indices], [[row[index] for index in non_empty_indices] for row in cells]
    )
    whitelist_note = f"{int(assessment.features['reliable'].sum())} are on the profile's whitelist"
    icc_note = " ICC is a feature's agreement between outlines in the profile's cohort, where 1 is perfect."
    has_icc = assessment.features["icc"].notna().any()
    yield TextBlock(
        "muted",
        f"features.csv holds all {len(assessment.features)} features"
        + (f"; {whitelist_note}.{icc_note}" if has_icc else "."),
    )


def _build_signature_blocks(profile_name: str, signature: Signature) -> Iterator[ReportBlock]:
    reference = signature.reference
    yield TextBlock("h2", f"The model: {profile_name}")
    family = "Fine-Gray" if signature.endpoint.competing_values else "Cox"
    cohort_summary = (
        f"A {family} model{signature.endpoint.qualifier}. Its reference cohort is {reference.name}: "
        f"{reference.n} patients, {reference.events} events."
    )
    yield TextBlock("p", f"{cohort_summary} {reference.description}")
    if signature.verdict:
        yield TextBlock("verdict", signature.verdict)
    if signature.evaluations:
        yield TableBlock(
            ["Tested on", "Patients", "C-index", "Volume alone", "Gain over volume"],
            [_format_evaluation(item, item.c_index, item.c_index_volume) for item in signature.evaluations],
        )
    yield TextBlock(
        "muted", f"A C-index of 0.5 is chance and 1 is perfect ranking; intervals are 95%. {signature.licence}"
    )
