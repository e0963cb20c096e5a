"""Sentences on preprocessing for a methods section. They name no file, since a path is specific to one site."""

from collections.abc import Iterator, Sequence
from typing import assert_never

import SimpleITK as sitk

from reliomics.features.interpolation import get_interpolator
from reliomics.features.settings import ImageSettings
from reliomics.preprocessing.mr.steps import N4, MatchHistogram, Register, SkullStrip, Susan, ZScore
from reliomics.preprocessing.resampling import Resample
from reliomics.preprocessing.steps import AnyStep, Clip

_INTERPOLATIONS = {
    sitk.sitkLinear: "linear",
    sitk.sitkBSpline: "cubic B-spline",
    sitk.sitkNearestNeighbor: "nearest-neighbour",
}


def describe_preprocessing(steps: Sequence[AnyStep], setting: ImageSettings) -> Iterator[tuple[str, str]]:
    """Yield a checklist topic and a sentence for each operation, in the order of application.

    Args:
        steps: The profile's preprocessing.
        setting: The feature settings, whose normalisation, resampling and re-segmentation follow `steps`.
    """
    operations = [(_get_topic(step), _describe_step(step)) for step in steps] + list(_describe_setting(setting))
    yield from operations
    topics = {topic for topic, _ in operations}
    if "resampling" not in topics:
        yield "resampling", "Images were not resampled."
    if "preprocessing" not in topics:
        yield "preprocessing", "Intensities were not preprocessed."


def _get_topic(step: AnyStep) -> str:
    return "resampling" if isinstance(step, Resample) else "preprocessing"


def _describe_step(step: AnyStep) -> str:
    match step:
        case Resample():
            interpolator = sitk.sitkLinear if step.interpolator == "linear" else sitk.sitkBSpline
            return (
                f"{_describe_resampling(step.spacing_mm, _INTERPOLATIONS[interpolator])}"
                f"{', and rounded to integers' * step.round}."
                + f" The grid was offset by {step.grid_offset:g} of a voxel." * bool(step.grid_offset)
                + f" One slice in {step.slice_stride} was kept, including the largest." * (step.slice_stride > 1)
                + " Masks were interpolated linearly and thresholded at 0.5."
            )
        case Clip():
            return f"Intensities were clipped to the range from {step.low:g} to {step.high:g}."
        case Register():
            target = f"the patient's {step.column} image" if step.column else "an atlas"
            return f"Images were rigidly registered to {target}."
        case SkullStrip():
            source = "supplied" if step.column else "atlas-based" if step.atlas else "automatically segmented"
            return f"The skull was removed with {source} brain masks."
        case N4():
            iterations = ", ".join(map(str, step.iterations))
            return f"The bias field was corrected with N4 ({iterations} iterations, on a {step.voxel_mm:g} mm grid)."
        case Susan():
            threshold = f"{step.threshold:g}" if step.threshold else "a tenth of the foreground's median"
            return f"Noise was reduced with SUSAN (sigma {step.sigma_mm:g} mm, brightness threshold {threshold})."
        case MatchHistogram():
            return f"Histograms were matched to a reference, with {step.levels} levels."
        case ZScore():
            return f"Intensities were standardised to a foreground mean of 0 and an SD of {step.scale:g}."
        case _:
            assert_never(step)


def _describe_setting(setting: ImageSettings) -> Iterator[tuple[str, str]]:
    if setting.normalize:
        text = f"Intensities were standardised to a whole-image mean of 0 and an SD of {setting.normalizeScale:g}."
        if setting.removeOutliers:
            text += f" They were clipped at {setting.removeOutliers:g} SD."
        yield "preprocessing", text
    if setting.resampledPixelSpacing and setting.interpolator:
        method = _INTERPOLATIONS.get(get_interpolator(setting), f"SimpleITK's {setting.interpolator}")
        yield "resampling", f"{_describe_resampling(setting.resampledPixelSpacing, method)}."
    if setting.resegmentRange:
        limits = " to ".join(f"{limit:g}" for limit in setting.resegmentRange)
        kind = "the range from" if len(setting.resegmentRange) > 1 else "the threshold"
        yield "preprocessing", f"Masks were re-segmented with {kind} {limits} ({setting.resegmentMode} mode)."


def _describe_resampling(spacing_mm: Sequence[float], method: str) -> str:
    sizes = " \N{MULTIPLICATION SIGN} ".join(f"{size:g}" if size else "original" for size in spacing_mm)
    return f"Images were resampled to a voxel size of {sizes} mm by {method} interpolation"
