"""The statements on images, outlines and features, which follow from a study's stored settings."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from reliomics.features import FeatureSettings
from reliomics.profiles.profile import ProfileSettings
from reliomics.reports.manuscript.preprocessing import describe_preprocessing
from reliomics.reports.manuscript.run import ModelRun, Section, Statement

_IMAGING: Section = "Imaging and segmentation"
_EXTRACTION: Section = "Preprocessing and feature extraction"
_SUMMARISED_PARAMETERS = ("Modality", "Manufacturer", "Slice thickness (mm)", "In-plane pixel spacing (mm)")
_FAMILY_LABELS = {
    "firstorder": "first order",
    "shape2D": "2D shape",
    "localintensity": "local intensity",
    "ivh": "intensity-volume histogram",
}


def describe_measurement(run: ModelRun, acquisition: pd.DataFrame) -> Iterator[Statement]:
    """Describe how the study of `run` was measured. `acquisition` is the result of `tabulate_acquisition`."""
    study, method = run.study, run.study.header.method
    settings, feature_count = study.settings, len(study.given.columns)
    yield from _describe_acquisition(acquisition)
    engine = "Reliomics" if method.engine == "reliomics" else f"{method.engine}, through Reliomics"
    if settings.imported:
        text = f"The {feature_count} features were imported from a table, and were computed with other software."
        yield Statement("feature_count", _EXTRACTION, text)
    else:
        text = f"Each lesion had {feature_count} features, from one given segmentation."
        yield Statement("feature_count", _EXTRACTION, text)
        text = (
            f"They were computed with {engine} (version {method.software or 'not recorded'}). "
            "Every parameter that is not stated here had the value listed under Settings."
        )
        yield Statement("extraction_software", _EXTRACTION, text, ("settings.yaml",))
        for sequence, sequence_settings in (settings.sequences or {"": settings}).items():
            for statement in _describe_settings(sequence_settings):
                yield statement._replace(text=f"{sequence}: {statement.text}") if sequence else statement
        if len(settings.sequences) < 2 and not settings.deltas:
            yield Statement("single_image", _IMAGING, "One image series per lesion was analysed.")
    if settings.deltas:
        text = f"Delta features are changes from the baseline to {', '.join(settings.deltas)}."
        yield Statement("feature_classes", _EXTRACTION, text)
    if study.has_replicates:
        source = f"up to {run.table['draws'].max() + 1} measurements per lesion ({settings.sampler})"
        if study.has_sampled_outlines:
            source = (
                f"{method.outlines} simulated segmentations per lesion, drawn around the given one by the "
                f"{settings.sampler} sampler (seed {method.seed}), and not over real readers"
            )
        if run.is_development:
            text = f"Feature reliability was estimated by the intraclass correlation coefficient (ICC) over {source}."
            yield Statement("reliability", _IMAGING, text, ("reliability.csv of the profile",))
        else:
            yield Statement("outline_uncertainty", _IMAGING, f"Predictions were repeated over {source}.")


def list_resolved_settings(settings: ProfileSettings) -> dict[str, Any]:
    """Return `settings` as JSON data, with the default of every extraction parameter filled in."""
    if settings.imported:
        return {"imported": settings.imported.model_dump(mode="json")}
    values = settings.model_dump(mode="json")
    if settings.sequences:
        sequences = {name: list_resolved_settings(item) for name, item in settings.sequences.items()}
        return {key: values[key] for key in ("name", "selection_rules", "deltas") if key in values} | {
            "sequences": sequences
        }
    return values | {"features": FeatureSettings.load(settings.features).model_dump(mode="json")}


def _describe_acquisition(acquisition: pd.DataFrame) -> Iterator[Statement]:
    rows = acquisition[acquisition["characteristic"].isin(_SUMMARISED_PARAMETERS) & (acquisition["level"] != "missing")]
    for (scan, parameter), group in rows.assign(scan=rows.get("scan", "")).groupby(
        ["scan", "characteristic"], sort=False
    ):
        name, _, unit = parameter.lower().removesuffix(")").partition(" (")
        subject = f"{name} of {scan}" if scan else name
        summaries = dict(zip(group["level"], group["all"], strict=True))
        if unit and "range" in summaries:
            low, high = summaries["range"].split(" to ")
            median = summaries["median (IQR)"].split()[0]
            text = f"The {subject} was {median} {unit}" + f" (median; range {low} to {high})" * (low != high) + "."
        elif len(summaries) == 1 and next(iter(summaries.values())).endswith("(100%)"):
            text = f"The {subject} was {next(iter(summaries))}."
        else:
            counts = ", ".join(f"{level} for {count}" for level, count in summaries.items())
            text = f"The {subject} was {counts} of the lesions."
        yield Statement("acquisition", _IMAGING, text, ("acquisition.csv",))


def _describe_settings(settings: ProfileSettings) -> Iterator[Statement]:
    features = FeatureSettings.load(settings.features)
    region = "in 2D on the slice with the largest area" if settings.region == "largest-slice" else "on the whole volume"
    subregions = f", and on the subregions {', '.join(settings.subregions)}" * bool(settings.subregions)
    yield Statement("region", _IMAGING, f"Features were computed {region} of the segmentation{subregions}.")

    for topic, text in describe_preprocessing(settings.preprocessing, features.setting):
        yield Statement(topic, _EXTRACTION, text)

    image_types = features.resolve_image_types()
    types_by_rule: dict[str, list[str]] = {}
    for name, item in image_types.items():
        rule = f"a fixed bin count of {item.binCount}" if item.binCount else f"a fixed bin width of {item.binWidth:g}"
        types_by_rule.setdefault(rule, []).append(name)
    rules = [rule + f" ({', '.join(names)})" * (len(types_by_rule) > 1) for rule, names in types_by_rule.items()]
    yield Statement("discretisation", _EXTRACTION, f"Intensities were discretised with {' and '.join(rules)}.")
    descriptions_by_type = [
        f"{name} ({_format_values(overrides)})".removesuffix(" ()")
        for name, overrides in (features.model_dump(mode="json")["imageType"] or {"Original": {}}).items()
    ]
    yield Statement("image_types", _EXTRACTION, f"The image types were {', '.join(descriptions_by_type)}.")
    families = dict.fromkeys(name.split("_")[-2] for name in features.list_feature_names())
    classes = [
        _FAMILY_LABELS.get(name) or re.sub(r"^(?:gl|ng)[a-z]+", lambda match: match[0].upper(), name)
        for name in families
    ]
    yield Statement("feature_classes", _EXTRACTION, f"The feature classes were {', '.join(classes)}.")


def _format_values(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in values.items())
