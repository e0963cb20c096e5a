"""The structured report: TID 1500, with one volumetric measurement group per lesion."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import highdicom as hd
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from reliomics import __version__
from reliomics.features import FeatureSettings
from reliomics.imaging.dicom.derived import build_evidence, build_series_arguments, copy_identity_tags
from reliomics.imaging.dicom.tags import get_raw_string, set_tags
from reliomics.pipeline.assessment import Assessment, AssessmentOptions
from reliomics.pipeline.assessment_types import LoadedAssessment, SampledAssessment, SummarisedAssessment
from reliomics.pipeline.clinical_measures import ClinicalMeasures
from reliomics.predictors.class_prediction import ClassPrediction
from reliomics.predictors.endpoint import Endpoint
from reliomics.predictors.risk import Risk
from reliomics.reports.dicom import derived, sr_codes
from reliomics.reports.summary import DISCLAIMER, select_key_features

_DEVICE_UID = generate_uid(entropy_srcs=["Reliomics", __version__])


def build_sr(
    assessments: Sequence[SummarisedAssessment],
    seg: hd.seg.Segmentation | None,
    options: AssessmentOptions,
    *,
    all_features: bool = False,
) -> sr.Comprehensive3DSR:
    """Return the SR of one series.

    Args:
        assessments: The measured lesions of the series.
        seg: The result of `build_seg` for the same lesions, in the same order; None if it could not be built.
        options: The options that produced `assessments`.
        all_features: Include every feature, not only the key features.
    """
    device = sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, name="Reliomics")
    groups = [
        _build_measurement_group(assessment, _build_segment_reference(assessment, seg, segment_number), options)
        for segment_number, assessment in enumerate(assessments, 1)
    ]
    report = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        sr_codes.PROCEDURES[assessments[0].lesion.modality],
        groups,
    )
    sources = [derived.get_dicom_source(assessment) for assessment in assessments]
    instances = [*filter(None, [seg]), *(header for source in sources for header in (source.outline, *source.images))]
    evidence = {instance.SOPInstanceUID: instance for instance in map(build_evidence, instances)}
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(sr_codes.PRIVATE_SCHEME, name="Reliomics")
    document = sr.Comprehensive3DSR(
        list(evidence.values()),
        report,
        is_complete=True,
        coding_schemes=[scheme],
        **build_series_arguments(9001, "report"),
    )
    # The findings are added afterwards for speed: highdicom copies and searches its whole input three times.
    findings = {
        assessment.lesion_id: list(_build_findings(assessment, all_features))
        for assessment in assessments
        if not assessment.duplicate_of
    }
    for assessment, group in zip(assessments, document.ContentSequence[-1].ContentSequence, strict=True):
        group.ContentSequence.extend(
            [*findings[assessment.duplicate_of or assessment.lesion_id], _build_comment(assessment)]
        )
    copy_identity_tags(sources[0].images[0], document)
    return document


def _build_segment_reference(
    assessment: Assessment, seg: Dataset | None, segment_number: int
) -> sr.ReferencedSegment | None:
    """Reference the segment of the source SEG or, for an RTSTRUCT, segment `segment_number` of the derived `seg`.

    TID 1411 can reference an RTSTRUCT ROI as a "Region in Space", but DCMTK then rejects the whole document.
    """
    source = derived.get_dicom_source(assessment)
    if assessment.roi_source == "SEG":
        seg, segment_number = source.outline, source.roi_number
    if seg is None:
        return None
    series = sr.SourceSeriesForSegmentation(get_raw_string(source.images[0], "SeriesInstanceUID"))
    class_uid, instance_uid = (get_raw_string(seg, keyword) for keyword in ("SOPClassUID", "SOPInstanceUID"))
    return sr.ReferencedSegment(class_uid, instance_uid, segment_number, source_series=series)


def _build_measurement_group(
    assessment: SampledAssessment, segment: sr.ReferencedSegment | None, options: AssessmentOptions
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations | sr.MeasurementsAndQualitativeEvaluations:
    """Return a group that identifies the lesion and the algorithm, and has no measurements yet."""
    parameters = {
        "profile": assessment.profile.name,
        "sampler": assessment.draws.sampler,
        "outlines": len(assessment.draws.masks),
    }
    settings = [f"{key}={value}" for key, value in (parameters | {"seed": options.seed}).items()]
    build_group = (
        partial(sr.VolumetricROIMeasurementsAndQualitativeEvaluations, referenced_segment=segment)
        if segment
        else sr.MeasurementsAndQualitativeEvaluations
    )
    return build_group(
        sr.TrackingIdentifier(derived.compute_tracking_uid(assessment), assessment.lesion_id),
        finding_type=codes.SCT.Neoplasm if assessment.lesion.is_tumour else codes.SCT.Tissue,
        algorithm_id=sr.AlgorithmIdentification("Reliomics", __version__, settings),
    )


def _build_findings(assessment: SummarisedAssessment, all_features: bool) -> Iterator[sr.ContentItem]:
    volume_method = codes.DCM.SumOfSegmentedVoxelMethodForVolume
    if assessment.risk:
        assert assessment.profile.signature
        yield from _build_risk_items(assessment.risk, assessment.profile.signature.endpoint)
    if assessment.prediction:
        yield from _build_probability_items(assessment.prediction)
    yield from _build_measurement(
        codes.SCT.Volume, assessment.measurement.volumes_mm3[0], sr_codes.MM3, method=volume_method
    )
    yield from _build_clinical_items(assessment.clinical_measures)
    yield from _build_feature_items(assessment, all_features)
    if assessment.risk:
        yield from sr.QualitativeEvaluation(sr_codes.RISK_GROUP, sr_codes.RISK_GROUPS[assessment.risk.group])
    if prediction := assessment.prediction:
        yield sr.TextContentItem(sr_codes.CLASS_TARGET, prediction.target, "CONTAINS")
        yield sr.TextContentItem(sr_codes.PREDICTED_CLASS, prediction.predicted_class, "CONTAINS")


def _build_comment(assessment: LoadedAssessment) -> sr.TextContentItem:
    source = derived.get_dicom_source(assessment)
    origin = (
        f"{assessment.roi}: number {source.roi_number} of the {assessment.roi_source} {source.outline.SOPInstanceUID}."
    )
    verdict = assessment.profile.model.verdict if assessment.status == "ok" and assessment.profile.model else ""
    if assessment.risk and (signature := assessment.profile.signature):
        population, _ = signature.get_population(assessment.risk.stratum)
        verdict = f"Endpoint: {signature.endpoint.name or 'not named'}. Population: {population}. {verdict}".strip()
    comment = " ".join(filter(None, [origin, assessment.message, verdict, DISCLAIMER]))
    return sr.TextContentItem(codes.DCM.Comment, comment, "CONTAINS")


def _build_measurement(
    concept: Code, value: float, unit: Code, derivation: Code | None = None, method: Code | None = None
) -> Iterator[sr.ContentItem]:
    """Yield a numeric content item, or nothing if `value` is not finite, which a Decimal String cannot encode."""
    if math.isfinite(value):
        yield from sr.Measurement(concept, float(f"{value:.9g}"), unit, derivation=derivation, method=method)


def _build_clinical_items(measures: ClinicalMeasures) -> Iterator[sr.ContentItem]:
    for concept, value, unit, derivation in (
        (codes.SCT.LongAxis, measures.longest_diameter_mm, sr_codes.MM, None),
        (sr_codes.LONGEST_DIAMETER_3D, measures.longest_diameter_3d_mm, sr_codes.MM, None),
        (codes.DCM.Suvbw, measures.suv_max, sr_codes.SUV_BODY_WEIGHT, codes.SCT.Maximum),
        (codes.DCM.Suvbw, measures.suv_mean, sr_codes.SUV_BODY_WEIGHT, codes.SCT.Mean),
        (codes.DCM.Suvbw, measures.suv_peak, sr_codes.SUV_BODY_WEIGHT, codes.DCM.PeakValueWithinROI),
        (codes.DCM.MetabolicVolume, measures.metabolic_volume_ml, sr_codes.ML, None),
        (codes.DCM.TotalLesionGlycolysis, measures.tlg_g, sr_codes.GRAM, None),
    ):
        if value is not None:
            yield from _build_measurement(concept, value, unit, derivation)


def _build_risk_items(risk: Risk, endpoint: Endpoint) -> Iterator[sr.ContentItem]:
    yield from _build_measurement(sr_codes.RISK, risk.score, sr_codes.NO_UNITS)
    yield from _build_measurement(sr_codes.RISK_LOW, risk.low, sr_codes.NO_UNITS)
    yield from _build_measurement(sr_codes.RISK_HIGH, risk.high, sr_codes.NO_UNITS)
    yield from _build_measurement(sr_codes.RISK_OUTLINE_SD, risk.outline_sd, sr_codes.NO_UNITS)
    yield from _build_measurement(sr_codes.RISK_MODEL_SD, risk.model_sd, sr_codes.NO_UNITS)
    yield from _build_measurement(sr_codes.RISK_PERCENTILE, risk.percentile, sr_codes.PERCENT)
    estimates = [(sr_codes.build_survival_code(years, endpoint), item) for years, item in risk.survival.items()]
    if risk.horizon_risk and endpoint.horizon_years:
        estimates.append((sr_codes.build_horizon_code(endpoint.horizon_years), risk.horizon_risk))
    for concept, estimate in estimates:
        for value, derivation in (
            (estimate.value, None),
            (estimate.low, sr_codes.LOWER_LIMIT),
            (estimate.high, sr_codes.UPPER_LIMIT),
        ):
            yield from _build_measurement(concept, 100 * value, sr_codes.PERCENT, derivation)


def _build_probability_items(prediction: ClassPrediction) -> Iterator[sr.ContentItem]:
    """Yield the probability of the positive class, or else of every class, each with its class as a modifier."""
    for probability in prediction.classes if len(prediction.classes) > 2 else [prediction.probability]:
        for concept, value in (
            (sr_codes.PROBABILITY, probability.value),
            (sr_codes.PROBABILITY_OUTLINE_SD, probability.outline_sd),
            (sr_codes.PROBABILITY_P05, probability.p05),
            (sr_codes.PROBABILITY_P95, probability.p95),
        ):
            for measurement in _build_measurement(concept, value, sr_codes.NO_UNITS):
                modifier = sr.TextContentItem(sr_codes.CLASS_NAME, probability.name, "HAS CONCEPT MOD")
                set_tags(measurement, {"ContentSequence": [modifier]})
                yield measurement
    if prediction.threshold is not None:
        yield from _build_measurement(sr_codes.PROBABILITY_THRESHOLD, prediction.threshold, sr_codes.NO_UNITS)
    yield from _build_measurement(sr_codes.CLASS_AGREEMENT, prediction.agreement, sr_codes.NO_UNITS)


def _build_feature_items(assessment: SummarisedAssessment, all_features: bool) -> Iterator[sr.ContentItem]:
    """Yield the value of each feature, with its SD over the outlines and its ICC as sibling items."""
    parts = (assessment, *assessment.companions)
    settings = {part.sequence: FeatureSettings.load(part.settings.features) for part in parts}
    intensity_units = sr_codes.get_intensity_units(assessment)
    for feature_name, row in (
        assessment.features if all_features else assessment.features.loc[select_key_features(assessment)]
    ).iterrows():
        source, name = assessment.get_feature_source(str(feature_name))
        feature_concept, modifiers = sr_codes.build_feature_codes(name, settings[source.sequence])
        modifiers += [sr_codes.build_sequence_modifier(source.sequence)] if source.sequence else []
        unit = sr_codes.get_feature_unit(name, intensity_units[source.sequence])
        for measurement in (
            *_build_measurement(feature_concept, row["value"], unit),
            *_build_measurement(feature_concept, row["sd"], unit, codes.SCT.StandardDeviation),
            *_build_measurement(feature_concept, row["icc"], sr_codes.NO_UNITS, sr_codes.ICC),
        ):
            if modifiers:
                modifier_items = [sr.CodeContentItem(concept, value, "HAS CONCEPT MOD") for concept, value in modifiers]
                set_tags(measurement, {"ContentSequence": [*modifier_items, *measurement.get("ContentSequence", ())]})
            yield measurement
