"""Placeholders for the outlines that the segmenter has not yet produced.

A request is stored in the spool as an outline of its series, so it is planned, run and retried like any other.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from io import BytesIO

from pydicom import Dataset, uid

from reliomics.app.pacs.instances import ImageInstance, OutlineInstance, OutlineReferences
from reliomics.app.pacs.readiness import OutlineCase, RunCoverage, match_outline_images
from reliomics.app.pacs.spool import Spool, StudySnapshot

_DIGEST_PREFIX = "segment:"


@dataclass(frozen=True)
class _SupersededCase(OutlineCase):
    """The request of a series that a reader has outlined, which must never run."""

    def compute_coverage(self, *, is_reported: bool) -> RunCoverage:
        return replace(super().compute_coverage(is_reported=is_reported), is_final=True)


def is_request(outline: OutlineInstance) -> bool:
    """Return whether `outline` is a segmentation request, and not a received SEG or RTSTRUCT."""
    return outline.digest.startswith(_DIGEST_PREFIX)


def remove_superseded_requests(spool: Spool, snapshot: StudySnapshot) -> None:
    """Delete the request of each series that a reader's outline references."""
    outlined_uids = _find_outlined_series(snapshot)
    requests = filter(is_request, snapshot.outlines)
    if superseded := [request for request in requests if request.references.series[0] in outlined_uids]:
        spool.remove_instances({request.uid: snapshot.files[request.uid] for request in superseded})


def add_requests(spool: Spool, snapshot: StudySnapshot) -> None:
    """Store a request for each series without an outline that is new, or that has grown since it was segmented."""
    outlined_uids = _find_outlined_series(snapshot)
    for case in _build_cases(snapshot.images):
        request, coverage = case.outline, spool.read_coverage(case.outline.digest)
        is_done = coverage is not None and (coverage.is_final or len(case.images) <= coverage.image_count)
        if not (is_done or request.uid in snapshot.files or case.images[0].series in outlined_uids):
            spool.add_instance(request, _encode_request(request))


def list_superseded_cases(cases: Iterable[OutlineCase]) -> list[OutlineCase]:
    """Return the cases to record beside `cases`, so that a series with a reader's outline is not segmented later."""
    images = {image for case in cases if not is_request(case.outline) for image in case.images}
    return [_SupersededCase(case.outline, case.images) for case in _build_cases(images)]


def _find_outlined_series(snapshot: StudySnapshot) -> set[str]:
    cases = [match_outline_images(outline, snapshot.images) for outline in snapshot.outlines if not is_request(outline)]
    return {image.series for case in cases for image in case.images}


def _build_cases(images: Iterable[ImageInstance]) -> list[OutlineCase]:
    """Return each series' images with its request."""
    images_by_series = defaultdict(list)
    for image in images:
        images_by_series[image.study, image.series].append(image)
    cases = []
    for (study_uid, series_uid), series_images in images_by_series.items():
        digest, references = _DIGEST_PREFIX + series_uid, OutlineReferences([study_uid], [series_uid], [], [])
        request = OutlineInstance(str(uid.generate_uid(entropy_srcs=[digest])), study_uid, digest, references)
        cases.append(OutlineCase(request, tuple(series_images)))
    return cases


def _encode_request(request: OutlineInstance) -> bytes:
    """Return a DICOM file that the run ignores, because it is neither an image nor an outline."""
    dataset, stream = Dataset(), BytesIO()
    dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.Modality = uid.RawDataStorage, request.uid, "OT"
    dataset.save_as(stream, implicit_vr=True, little_endian=True, enforce_file_format=True)
    return stream.getvalue()
