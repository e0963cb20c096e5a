"""Replaces each series that has no outline with the lesions that a segmenter finds in it."""

import hashlib
import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import numpy as np

from reliomics.core.errors import InputError
from reliomics.core.output import compute_file_digest, write_atomic
from reliomics.imaging.dicom.roi_reference import (
    CachingDicomReader,
    RoiReference,
    SeriesMatch,
    UnoutlinedSeries,
    make_lesion_id,
)
from reliomics.imaging.dicom.roi_selection import read_rois
from reliomics.imaging.dicom.scan import DicomInstance
from reliomics.imaging.dicom.series import ImageSeries
from reliomics.imaging.dicom.slices import SliceReader
from reliomics.imaging.dicom.tags import get_raw_string, read_dataset
from reliomics.imaging.inventory import Inventory
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.modality import MODALITY_NAMES
from reliomics.imaging.parse_errors import suppress_pydicom_output
from reliomics.imaging.units import HOUNSFIELD, format_unit
from reliomics.imaging.volume import Volume
from reliomics.pipeline.measurement import MIN_VOLUME_MM3
from reliomics.segmentation.lesions import select_labels, split_lesions
from reliomics.segmentation.protocol import Segmenter

MAX_LESIONS = 100
"""More components than this in one series are taken for a failure of the segmenter."""


@dataclass(frozen=True, kw_only=True)
class AutomaticRoiReference(RoiReference):
    """A lesion that a segmenter outlined. Its `roi`, which every output shows, says that it is unreviewed."""

    label_name: str

    def load(self, margin_mm: float | None = None) -> Lesion:
        return replace(super().load(margin_mm), roi=self.label_name, is_automatic=True)


@dataclass(frozen=True)
class NoLesionFound(RoiReference):
    """A series in which the segmenter found no lesion. This is a result, which `error_message` states."""


@dataclass(frozen=True)
class SeriesOutliner:
    """Runs a segmenter on series, and stores each result as a SEG.

    Attributes:
        segmenter: The segmenter.
        directory: Where the SEGs are stored. One from the same files, segmenter and options is used again.
        rois: The names of the labels to measure. Empty selects the tumours.
        phase: The phase to use in a series that holds several, from 1.
        device: "auto", "cpu", "cuda" or "cuda:N".
    """

    segmenter: Segmenter
    directory: Path
    rois: Sequence[str] = ()
    phase: int | None = None
    device: str = "auto"

    @cached_property
    def _reader(self) -> CachingDicomReader:
        return CachingDicomReader()

    def outline_patients(self, inventory: Inventory) -> Iterator[Inventory]:
        """Yield an inventory for each patient, in which every `UnoutlinedSeries` is replaced by its results."""
        for _, references in groupby(inventory.outlines, key=attrgetter("patient_id")):
            outlines = [
                outline
                for reference in references
                for outline in (self._outline(reference) if isinstance(reference, UnoutlinedSeries) else [reference])
            ]
            yield replace(inventory, outlines=tuple(outlines))

    def _outline(self, reference: UnoutlinedSeries) -> list[RoiReference]:
        identity = (reference.patient_id, reference.study_uid, reference.series_uid, reference.modality)
        try:
            file = self._store_seg(reference.series)
        except InputError as error:
            return [RoiReference(reference.lesion_id, *identity, error_message=str(error))]
        if file is None:
            message = f"The segmenter {self.segmenter.name} found no lesion. No one has reviewed this result."
            return [NoLesionFound(reference.lesion_id, *identity, error_message=message)]
        return [
            AutomaticRoiReference(
                make_lesion_id(reference.patient_id, f"unreviewed {roi.name}", file.uid, roi.number),
                *identity,
                roi=f"{roi.name} {roi.number} (automatic, unreviewed)",
                roi_source="SEG",
                match=SeriesMatch.from_rois([roi], reference.series, self.phase, self._reader),
                label_name=roi.name,
            )
            for roi in read_rois(file)
        ]

    def _store_seg(self, series: ImageSeries) -> DicomInstance | None:
        """Return the SEG of the lesions in `series`, or None if there are none."""
        from reliomics.sampling.networks import choose_device
        from reliomics.segmentation.seg import build_automatic_seg

        label_names = select_labels(self.segmenter.label_names, self.rois)
        inputs = [self.segmenter.sha256, label_names, self.phase]
        inputs += [compute_file_digest(instance.path) for instance in series.instances]
        path = self.directory / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]}.dcm"
        if not path.exists():
            volume = self._read_volume(series)
            labels = self.segmenter.segment(volume.grid.make_image(volume.values), str(choose_device(self.device)))
            lesions = split_lesions(labels, label_names, MIN_VOLUME_MM3 / np.prod(volume.grid.spacing_mm))
            if len(lesions) > MAX_LESIONS:
                raise InputError(f"the segmenter found {len(lesions)} lesions, above the limit of {MAX_LESIONS}")
            if not lesions:
                return None
            stream = io.BytesIO()
            with warnings.catch_warnings(action="ignore"), suppress_pydicom_output():  # they may quote patient names
                build_automatic_seg(volume, lesions, self.segmenter).save_as(stream)
            self.directory.mkdir(parents=True, exist_ok=True)
            write_atomic(path, stream.getvalue())
        header = read_dataset(path, pixels=False)
        uids = {"uid": header.SOPInstanceUID, "series_uid": get_raw_string(header, "SeriesInstanceUID")}
        return replace(series.instances[0], path=path, modality="SEG", geometry=None, **uids)

    def _read_volume(self, series: ImageSeries) -> Volume:
        """Decode the series' largest stack, or raise `InputError` if it does not fit the segmenter."""
        requirement = f"the segmenter {self.segmenter.name} is for {MODALITY_NAMES[self.segmenter.modality]}"
        if series.modality != self.segmenter.modality:
            raise InputError(f"the image is {MODALITY_NAMES[series.modality]}, and {requirement}")
        stack = series.stacks[0]
        if series.file_errors:
            raise InputError(f"the segmenter needs the entire image, but {series.file_errors[0]}")
        stack.require_no_tilt()
        volume = SliceReader().read_volume(stack, *stack.find_uniform_grid(), self.phase)
        if series.modality == "CT" and volume.intensity_unit != HOUNSFIELD:
            raise InputError(f"the image is in {format_unit(volume.intensity_unit)}, and {requirement} in HU")
        return volume
