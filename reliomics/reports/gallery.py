"""The quality-control gallery of a study: every lesion with its outline, the flagged ones first."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from reliomics.cohort.study import Study
from reliomics.cohort.thumbnails import read_thumbnails
from reliomics.core.output import stage_output_directory
from reliomics.reports.page import render_page
from reliomics.reports.scan_studies import open_scan_studies

GALLERY_PATH = Path("quality-control", "gallery.html")
"""Relative to the study."""
_OUTPUT_KIND = "a quality-control gallery"


@dataclass(frozen=True)
class GalleryEntry:
    """One lesion of the gallery.

    Attributes:
        flags: The sentences of its `flags` column that do not apply to the whole study.
        thumbnails: The name of each of its scans ("" in a study of one scan), with its base64 JPEG.
    """

    lesion_id: str
    volume_mm3: float
    flags: list[str]
    thumbnails: list[tuple[str, str]]


def write_gallery(study: Study) -> Path:
    """Write the gallery of a study that `extract` has made, and return its path."""
    lesions = study.lesions.set_index("lesion_id")
    flags_by_lesion = {
        str(lesion_id): list(filter(None, re.split(r"(?<=\.) (?=[A-Z])", flags)))
        for lesion_id, flags in lesions["flags"].items()
    }
    first_flags, *other_flags = flags_by_lesion.values()
    common_flags = [flag for flag in first_flags if other_flags and all(flag in flags for flags in other_flags)]
    thumbnails = _collect_thumbnails(study)
    entries = [
        GalleryEntry(
            lesion_id,
            lesions.at[lesion_id, "volume_mm3"],
            [flag for flag in flags if flag not in common_flags],
            thumbnails[lesion_id],
        )
        for lesion_id, flags in flags_by_lesion.items()
    ]
    entries.sort(key=lambda entry: -len(entry.flags))
    page = render_page("gallery.html", entries=entries, common_flags=common_flags, failures=study.failures)
    with stage_output_directory(study.directory / GALLERY_PATH.parent, _OUTPUT_KIND) as staging_directory:
        (staging_directory / GALLERY_PATH.name).write_text(page, encoding="utf-8")
    return study.directory / GALLERY_PATH


def _collect_thumbnails(study: Study) -> dict[str, list[tuple[str, str]]]:
    thumbnails = defaultdict(list)
    for scan_name, scan_study in open_scan_studies(study).items():
        for lesion_id, thumbnail in read_thumbnails(scan_study).items():
            thumbnails[lesion_id].append((scan_name, thumbnail))
    return thumbnails
