"""Stored studies built from arrays, for tests that need no images."""

import numpy as np
import pandas as pd

from reliomics.cohort.study import ExtractionMethod, OutlineRows, StudyHeader, encode_outline_rows
from reliomics.cohort.study_writer import LesionResult, open_study_writer
from reliomics.profiles.profile import ProfileSettings


def write_synthetic_study(
    directory, values, names, volumes_mm3, table=None, *, shifted=None, shuffled=None, settings=None
):
    """Write a study and return it.

    Args:
        directory: The study's directory.
        values: Shape (lesions, outlines, features), with the given outline first.
        names: The feature names.
        volumes_mm3: Shape (lesions,) or (lesions, outlines).
        table: The user's columns, a row per lesion. It may include patient_id.
        shifted: Shape (lesions, shifts, features). By default, the given outline's values.
        shuffled: Shape (lesions, features). By default, the given outline's values.
        settings: By default, first-order features.
    """
    lesion_ids = [f"L{row:04d}" for row in range(len(values))]
    columns = (pd.DataFrame(index=lesion_ids) if table is None else table.set_axis(lesion_ids)).astype(str).fillna("")
    patient_ids = columns.pop("patient_id").tolist() if "patient_id" in columns else lesion_ids
    settings = settings or ProfileSettings(name="synthetic", features={"featureClass": {"firstorder": []}})
    with open_study_writer(directory, names) as writer:
        for row, (lesion_id, lesion_values) in enumerate(zip(lesion_ids, values, strict=True)):
            shifted_values = np.repeat(lesion_values[:1], 4, 0) if shifted is None else shifted[row]
            rows = np.vstack([lesion_values, shifted_values, lesion_values[0] if shuffled is None else shuffled[row]])
            kind = np.array(
                ["given"] + ["draw"] * (len(lesion_values) - 1) + ["shifted"] * len(shifted_values) + ["shuffled"]
            )
            volumes = np.broadcast_to(volumes_mm3[row], len(lesion_values)).astype(float)
            volumes = np.append(volumes, [volumes[0]] * (len(shifted_values) + 1))
            metadata = {
                "lesion_id": lesion_id,
                "patient_id": patient_ids[row],
                "modality": "CT",
                "roi": "",
                "readers": "",
                "volume_mm3": volumes[0],
                "thickness_mm": 3.0,
                "noise": 10.0,
                "cut_by_field_of_view": False,
                "draws": len(lesion_values) - 1,
                "rejected_draws": 0,
                "flags": "",
                "mask_sha256": f"{hash((row, volumes[0])):x}",
            }
            parquet_bytes = encode_outline_rows(OutlineRows(kind, volumes, volumes, rows), names, metadata)
            writer.add_result(lesion_id, LesionResult(metadata, lesion_values[0], parquet_bytes))
        header = StudyHeader(method=ExtractionMethod(settings=settings, outlines=len(values[0]) - 1), decimal_mark=".")
        return writer.finalise_study(header, columns, [])
