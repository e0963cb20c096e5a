"""The DICOM Parametric Map of one voxel-wise feature."""

import highdicom as hd
import numpy as np
import SimpleITK as sitk

from reliomics.features import FeatureSettings
from reliomics.features.catalog import split_feature_name
from reliomics.imaging.dicom import derived
from reliomics.imaging.dicom.tags import get_raw_string
from reliomics.pipeline.assessment import Assessment
from reliomics.reports.dicom import sr_codes
from reliomics.reports.dicom.derived import get_dicom_source


def build_parametric_map(
    assessment: Assessment, feature_name: str, image: sitk.Image, settings: FeatureSettings, series_number: int
) -> hd.pm.ParametricMap:
    """Return a new series of one instance with 32-bit floating point frames, on the grid of `image`.

    As for the SEG, highdicom is given a placeholder of the source series, whose references are then replaced.

    Args:
        assessment: The lesion, loaded from DICOM, after `fill_missing_uids`.
        feature_name: The feature, such as `original_glcm_Contrast`.
        image: Its map, in the source's frame of reference.
        settings: The settings with which it was computed.
        series_number: The SeriesNumber.
    """
    assert assessment.lesion
    source, values = get_dicom_source(assessment), sitk.GetArrayViewFromImage(image).astype(np.float32)
    finite_values = values[np.isfinite(values)]
    low, high = (float(finite_values.min()), float(finite_values.max())) if finite_values.size else (0.0, 0.0)
    concept, modifiers = sr_codes.build_feature_codes(feature_name, settings)
    intensity_unit = sr_codes.get_unit_code("" if settings.setting.normalize else assessment.lesion.intensity_unit)
    mapping = hd.pm.RealWorldValueMapping(
        lut_label=split_feature_name(feature_name)[2][:16],
        lut_explanation=feature_name[-64:],
        unit=sr_codes.get_feature_unit(feature_name, intensity_unit),
        value_range=(low, high),
        slope=1,
        intercept=0,
        quantity_definition=concept,
    )
    for name, value in modifiers:
        mapping.QuantityDefinitionSequence.append(hd.sr.CodeContentItem(name, value))
    volume = hd.Volume.from_components(
        values,
        direction=np.reshape(image.GetDirection(), (3, 3))[:, ::-1].ravel().tolist(),
        spacing=image.GetSpacing()[::-1],
        position=image.GetOrigin(),
        coordinate_system="PATIENT",
    )
    parametric_map = hd.pm.ParametricMap(
        derived.build_placeholder_images(source.images[0], 1, assessment.lesion.is_lossy_compressed),
        volume,
        contains_recognizable_visual_features=False,
        real_world_value_mappings=[mapping],
        voi_lut_transformations=[
            hd.VOILUTTransformation((low + high) / 2, high - low or 1, voi_lut_function="LINEAR_EXACT")
        ],
        content_label="FEATURE_MAP",
        content_description=feature_name[-64:],
        **derived.build_series_arguments(series_number, feature_name[-34:]),
    )
    parametric_map.SourceImageSequence = derived.build_image_references(source.frames)
    parametric_map.ReferencedSeriesSequence[0].ReferencedInstanceSequence = derived.build_image_references(
        source.frames, with_frames=False
    )
    derived.copy_identity_tags(source.images[0], parametric_map)
    laterality = get_raw_string(source.images[0], "Laterality")
    parametric_map.Laterality = laterality if laterality in ("L", "R") else None
    return parametric_map
