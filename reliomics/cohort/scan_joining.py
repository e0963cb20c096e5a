"""Join the studies of a cohort's scans into one study, in which a lesion is one case."""

from collections.abc import Mapping
from typing import Any

from reliomics.cohort.assembly import CaseAssembler
from reliomics.cohort.fingerprint import compute_json_digest, format_result_key
from reliomics.cohort.scan_layout import ScanKey
from reliomics.cohort.study import Study, encode_outline_rows
from reliomics.cohort.study_writer import LesionResult, StudyWriter
from reliomics.core.progress import ProgressCallback


def join_scan_studies(
    studies: Mapping[ScanKey, Study],
    assembler: CaseAssembler,
    feature_names: list[str],
    writer: StudyWriter,
    progress: ProgressCallback,
) -> dict[str, list[ScanKey]]:
    """Give `writer` every lesion that has a baseline scan.

    Args:
        studies: The measured lesions of each scan.
        assembler: The layout of the joined features.
        feature_names: Their names.
        writer: The joined study's writer. It reuses a lesion whose scans are unchanged.
        progress: Called after each lesion.

    Returns:
        The measured scans of every lesion, including those that were left out for lack of a baseline.
    """
    metadata: dict[str, dict[ScanKey, dict[str, Any]]] = {}
    for key, study in studies.items():
        for row in study.lesions.loc[:, :"key"].to_dict("records"):
            metadata.setdefault(row["lesion_id"], {})[key] = row
    for done_count, (lesion_id, scans) in enumerate(metadata.items(), 1):
        digest = compute_json_digest([feature_names, [(*key, row["key"]) for key, row in scans.items()]])
        result_key = format_result_key(lesion_id, digest)
        if assembler.list_baseline_keys(scans) and not writer.reuse_result(result_key):
            rows = assembler.join_scans({key: studies[key].read_lesion(row["key"]) for key, row in scans.items()})
            joined_metadata = _join_metadata(scans, assembler) | {"draws": int((rows.kind == "draw").sum())}
            parquet_bytes = encode_outline_rows(rows, feature_names, joined_metadata)
            writer.add_result(result_key, LesionResult(joined_metadata, rows.values[0].copy(), parquet_bytes))
        progress("Joining scans", done_count, len(metadata))
    return {lesion_id: list(scans) for lesion_id, scans in metadata.items()}


def _join_metadata(scans: Mapping[ScanKey, dict[str, Any]], assembler: CaseAssembler) -> dict[str, Any]:
    """Take the first baseline scan's row of the lesions table, with the flags of every scan that gives features."""
    baseline_keys = assembler.list_baseline_keys(scans)
    used_keys = [*baseline_keys, *(key for key in scans if key.timepoint in assembler.deltas)]
    flags = [f"{key.label}: {scans[key]['flags']}" for key in used_keys if scans[key]["flags"]]
    flags += [f"It has no {key.label}." for key in assembler.list_missing_keys(scans)]
    return {name: value for name, value in scans[baseline_keys[0]].items() if name != "key"} | {
        "cut_by_field_of_view": any(scans[key]["cut_by_field_of_view"] for key in used_keys),
        "flags": " ".join(flags),
    }
