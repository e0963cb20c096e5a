"""The studies of single scans, which hold the thumbnails and the acquisition parameters of a joined study."""

from reliomics.cohort.scan_extraction import get_scan_directory
from reliomics.cohort.scan_layout import ScanKey
from reliomics.cohort.study import HEADER_FILE, Study


def open_scan_studies(study: Study) -> dict[str, Study]:
    """Return the study of each sequence and time point by its name, or `study` under "" if it has no such parts.

    The directory may also cache scans of an earlier extraction, which are not returned.
    """
    directories = [
        get_scan_directory(study.directory, ScanKey(sequence, timepoint))
        for timepoint in study.header.timepoints or [""]
        for sequence in study.settings.sequences or [""]
    ]
    return {path.name: Study.open(path) for path in directories if (path / HEADER_FILE).is_file()} or {"": study}
