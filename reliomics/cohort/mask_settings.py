"""Apply the keys of a pyradiomics parameter file that concern reading a mask."""

import re
from dataclasses import replace

from reliomics.cohort.manifest import CohortCase, ReaderMaskFile
from reliomics.features.settings import FeatureSettings, ImageSettings, Params
from reliomics.imaging.volume_files import get_file_format


def apply_mask_settings(case: CohortCase, params: Params) -> CohortCase:
    """Return `case` with the `label`, `label_channel` and `geometryTolerance` that `params` sets.

    As in a pyradiomics batch, a row's own label and channel take precedence.
    """
    setting = FeatureSettings.load(params).setting
    reader_masks = tuple(replace(file, roi=_complete_roi(file, setting)) for file in case.reader_masks)
    return replace(case, reader_masks=reader_masks, geometry_tolerance=setting.geometryTolerance or 0)


def _complete_roi(mask_file: ReaderMaskFile, setting: ImageSettings) -> str:
    parts = re.fullmatch(r"([\d.+]*)(?:@(.+))?", mask_file.roi)
    if not (parts and get_file_format(mask_file.mask) and {"label", "label_channel"} & setting.model_fields_set):
        return mask_file.roi
    return f"{parts[1] or setting.label}@{parts[2] or setting.label_channel}"
