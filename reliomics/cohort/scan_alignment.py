"""Detect the rows of a cohort table that pair a lesion with the scan of another lesion or patient."""

import logging
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from reliomics.cohort.scan_layout import ScanKey
from reliomics.cohort.study import BOUNDS_KEY, Study
from reliomics.imaging.masks import compute_gap_mm
from reliomics.pipeline.sequence_loading import MAX_OUTLINE_GAP_MM

log = logging.getLogger(__name__)

_MAX_LISTED_LESIONS = 20


def describe_distant_outlines(studies: Mapping[ScanKey, Study]) -> Iterator[str]:
    """Yield a note for each scan on which some lesions lie apart from their outlines on the first sequence.

    A volume file states no frame of reference. Two sequences of one time point are therefore taken to share their
    coordinates if the outlines of most lesions agree. Notes ship with a profile, so IDs go only to the log.
    """
    for key, study in studies.items():
        first_key = next(other for other in studies if other.timepoint == key.timepoint)
        if key == first_key:
            continue
        first_bounds, bounds = _read_bounds(studies[first_key]), _read_bounds(study)
        gaps_mm = pd.Series(
            {name: compute_gap_mm(first_bounds[name], box) for name, box in bounds.items() if name in first_bounds},
            dtype=float,
        )
        distant_gaps_mm = gaps_mm[gaps_mm > MAX_OUTLINE_GAP_MM].sort_values(ascending=False, kind="stable")
        if 0 < 2 * len(distant_gaps_mm) < len(gaps_mm):
            listing = ", ".join(f"{name} ({gap:.0f} mm)" for name, gap in distant_gaps_mm[:_MAX_LISTED_LESIONS].items())
            log.warning("Check that the rows of %s are paired correctly: %s", key.label, listing)
            yield (
                f"Lesions whose outlines on {first_key.label} and {key.label} lie over {MAX_OUTLINE_GAP_MM:g} mm "
                f"apart, so that their rows may name different lesions or patients: {len(distant_gaps_mm)}."
            )


def _read_bounds(study: Study) -> dict[str, np.ndarray]:
    return {metadata["lesion_id"]: np.array(metadata[BOUNDS_KEY]) for metadata in study.iter_metadata()}
