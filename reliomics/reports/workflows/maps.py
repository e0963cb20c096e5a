"""`reliomics maps`: the voxel-wise feature maps of each lesion, as NIfTI files and DICOM Parametric Maps."""

import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.core.output import (
    check_output_directory,
    compute_file_digest,
    list_modified_files,
    list_output_files,
    stage_output_directory,
)
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.features.maps import generate_feature_maps, list_map_names
from reliomics.features.settings import FeatureSettings, Params
from reliomics.imaging.dicom.roi_reference import RoiReference, make_lesion_id
from reliomics.imaging.inputs import ImageLike
from reliomics.imaging.inventory import find_outlines
from reliomics.imaging.volume_files import get_file_format
from reliomics.pipeline.assessment import Assessment

OUTPUT_KIND = "the results of `reliomics maps`"
FIRST_SERIES_NUMBER = 9100


class LesionMaps(NamedTuple):
    """The outcome for one lesion. `lesion_id` names its directory, and `failure` is empty if its maps were written."""

    lesion_id: str
    map_count: int
    failure: str = ""


def write_feature_maps(
    input_path: Path,
    output_directory: Path,
    params: Params,
    *,
    mask_path: Path | None = None,
    rois: Sequence[str] = (),
    series_uids: Sequence[str] = (),
    phase: int | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> list[LesionMaps]:
    """Write `LESION/FEATURE.nii.gz` for each lesion and feature, and `LESION/dicom/FEATURE.dcm` for DICOM outlines.

    Args:
        input_path: A directory or zip of DICOM images and outlines, or with `mask_path` one image.
        output_directory: The directory for the results.
        params: A pyradiomics parameter file, its dict, or `FeatureSettings`.
        mask_path: A NIfTI, NRRD or MetaImage mask on the image's grid.
        rois: The names of the DICOM ROIs to measure. By default, the tumours.
        series_uids: The DICOM series to use. By default, any.
        phase: The 1-based phase of a multi-phase DICOM series.
        threads: The maximum number of threads.
        overwrite: Replace other lesions' maps, and edited files, in `output_directory`.
        progress: Receives the number of each lesion's maps that are written.

    Raises:
        InputError: If an argument is invalid, earlier results would be lost, or every lesion fails.
    """
    settings = FeatureSettings.load(params)
    writer = _MapWriter(settings, list_map_names(settings), threads, progress)
    check_output_directory(output_directory, OUTPUT_KIND)
    if mask_path is not None:
        if rois or series_uids or phase:
            raise InputError("--roi, --series and --phase select DICOM outlines, and cannot be combined with --mask")
        digests = [
            compute_file_digest(path) if path.is_file() else str(path.resolve()) for path in (input_path, mask_path)
        ]
        lesion_id = make_lesion_id(input_path.name.partition(".")[0], mask_path.name.partition(".")[0], *digests)
        return _publish({lesion_id: partial(writer.write_maps, input_path, mask_path)}, output_directory, overwrite)
    if get_file_format(input_path):
        raise InputError(f"{input_path} is a volume file, so --mask must give its mask")
    with find_outlines(input_path, rois, series_uids or None, phase=phase) as inventory:
        tasks = {roi.lesion_id: partial(writer.write_dicom_lesion, roi) for roi in inventory.outlines}
        return _publish(tasks, output_directory, overwrite)


class _MapWriter(NamedTuple):
    settings: FeatureSettings
    names: list[str]
    threads: int | None
    progress: ProgressCallback

    def write_maps(
        self, image: ImageLike, mask: ImageLike, directory: Path, assessment: Assessment | None = None
    ) -> int:
        """Write one lesion's maps, also as DICOM if `assessment` is given, and return their number."""
        from reliomics.reports.dicom.parametric_map import build_parametric_map

        (directory / "dicom" if assessment else directory).mkdir(parents=True)
        map_count = 0
        for map_count, (name, feature_map) in enumerate(
            generate_feature_maps(image, mask, self.settings, self.threads), 1
        ):
            sitk.WriteImage(feature_map, directory / f"{name}.nii.gz")
            if assessment:
                series_number = FIRST_SERIES_NUMBER + self.names.index(name)
                dataset = build_parametric_map(assessment, name, feature_map, self.settings, series_number)
                dataset.save_as(directory / "dicom" / f"{name}.dcm")
            self.progress(f"Maps of lesion {directory.name[-8:]}", map_count, len(self.names))
        return map_count

    def write_dicom_lesion(self, roi: RoiReference, directory: Path) -> int:
        """Load an ROI with its whole image, write its maps, and return their number."""
        from reliomics.reports.dicom.derived import fill_missing_uids

        lesion = roi.load()
        assessment = Assessment(
            roi.lesion_id, roi.patient_id, roi.study_uid, roi.series_uid, roi.roi, roi.roi_source, lesion=lesion
        )
        fill_missing_uids(assessment)
        return self.write_maps(lesion.image, sitk.GetArrayViewFromImage(lesion.mask) > 0, directory, assessment)


def _publish(tasks: Mapping[str, Callable[[Path], int]], output_directory: Path, overwrite: bool) -> list[LesionMaps]:
    """Run each lesion's task on a directory of its own, and publish those that succeed together."""

    def require_replaceable(lesion_ids: Collection[str]) -> None:
        if overwrite:
            return
        earlier_files = list_output_files(output_directory)
        other_files = [path for path in earlier_files if path.relative_to(output_directory).parts[0] not in lesion_ids]
        if lost_files := other_files or list_modified_files(output_directory):
            raise InputError(f"{lost_files[0]} would be lost: choose another directory, or pass --overwrite")

    require_replaceable(tasks)
    results = []
    with stage_output_directory(output_directory, OUTPUT_KIND) as staging_directory:
        for lesion_id, write_lesion in tasks.items():
            try:
                results.append(LesionMaps(lesion_id, write_lesion(staging_directory / lesion_id)))
            except InputError as error:
                shutil.rmtree(staging_directory / lesion_id, ignore_errors=True)
                results.append(LesionMaps(lesion_id, 0, str(error)))
        if all(result.failure for result in results):
            raise InputError(results[0].failure)
        require_replaceable([result.lesion_id for result in results if not result.failure])
    return results
