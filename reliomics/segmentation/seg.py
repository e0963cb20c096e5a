"""The binary DICOM SEG of a segmenter's lesions."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

from reliomics.imaging.dicom import derived
from reliomics.imaging.dicom.seg_writing import SegFrame, assemble_seg
from reliomics.imaging.geometry import RoiMask
from reliomics.imaging.roi_names import is_tumour_name
from reliomics.imaging.volume import Volume
from reliomics.segmentation.lesions import SegmentedLesion
from reliomics.segmentation.protocol import Segmenter


def build_automatic_seg(
    volume: Volume, lesions: Sequence[SegmentedLesion], segmenter: Segmenter
) -> hd.seg.Segmentation:
    """Return a SEG on the frames of `volume`, with a segment of type AUTOMATIC for each of `lesions`.

    Its UIDs are derived from its content, so that a repeated run gives the same lesion IDs.
    """
    frames = [list(_iterate_frames(lesion.mask, volume)) for lesion in lesions]
    digest = hashlib.sha256(repr([segmenter.sha256, [lesion.name for lesion in lesions]]).encode())
    for frame in (frame for lesion_frames in frames for frame in lesion_frames):
        digest.update(repr((frame.position, frame.sources[0].geometry.uid)).encode() + frame.pixels)
    arguments = derived.build_series_arguments(9004, "unreviewed automatic outline") | {
        key: generate_uid(entropy_srcs=[key, digest.hexdigest()]) for key in ("series_instance_uid", "sop_instance_uid")
    }
    return assemble_seg(
        frames,
        [_describe_segment(number, lesion.name, segmenter) for number, lesion in enumerate(lesions, 1)],
        replace(volume.grid, origin=np.array(volume.source_frames[0].geometry.position)),
        volume.headers[0],
        "BINARY",
        thickness_mm=volume.thickness_mm,
        is_lossy=volume.is_lossy_compressed,
        content_label="AUTOMATIC",
        content_description="Automatic outline that no one has reviewed",
        **arguments,
    )


def _iterate_frames(mask: RoiMask, volume: Volume) -> Iterator[SegFrame]:
    (x, y, z), (x_stop, y_stop, _) = mask.start, mask.stop
    for index, voxels in enumerate(mask.voxels, z):
        pixels = np.zeros(volume.grid.size[1::-1], np.uint8)
        pixels[y:y_stop, x:x_stop] = voxels
        source = volume.source_frames[index]
        yield SegFrame(tuple(map(float, source.geometry.position)), pixels.tobytes(), (source,), True)


def _describe_segment(number: int, name: str, segmenter: Segmenter) -> hd.seg.SegmentDescription:
    tumour_codes = (codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Neoplasm)
    category, property_type = tumour_codes if is_tumour_name(name) else (codes.SCT.Tissue, codes.SCT.Tissue)
    algorithm = hd.AlgorithmIdentificationSequence(
        derived.format_long_string(segmenter.name),
        codes.DCM.ArtificialIntelligence,
        derived.format_long_string(segmenter.version),
        parameters={"sha256": segmenter.sha256},
    )
    label = derived.format_long_string(name)
    return hd.seg.SegmentDescription(number, label, category, property_type, "AUTOMATIC", algorithm)
