"""Protects the earlier results in an output directory of `reliomics run` from being replaced by other ones."""

import json
from collections.abc import Collection
from pathlib import Path

from reliomics.core.errors import InputError
from reliomics.core.output import list_modified_files, list_output_files

_OVERWRITE_HINT = "choose another output directory, or give --overwrite"


def check_replacement(
    output_directory: Path, new_lesions: Collection[tuple[str, str]], disposable_patient_id: str | None = None
) -> None:
    """Check that replacing the output in `output_directory` loses neither a lesion's result nor a user's edit.

    Args:
        output_directory: The output directory, which need not exist.
        new_lesions: The (series_uid, lesion_id) of each lesion that the new output has a result for.
        disposable_patient_id: A generated patient, whose earlier results may be lost.

    Raises:
        InputError: If a result or an edit would be lost.
    """
    if modified_files := list_modified_files(output_directory):
        raise InputError(f"{modified_files[0]} was edited, and the edits would be lost: {_OVERWRITE_HINT}")
    records = [
        json.loads(path.read_bytes()) for path in list_output_files(output_directory) if path.name == "provenance.json"
    ]
    new_series_uids = {series_uid for series_uid, _ in new_lesions}
    # A reader's outline of a series supersedes the automatic ones, and so does another segmenter's.
    records = [record for record in records if not ("segmenter" in record and record["series_uid"] in new_series_uids)]
    lost_ids = [
        lesion["lesion_id"]
        for record in records
        for lesion in record["lesions"]
        if lesion["status"] != "failed"
        and (record["series_uid"], lesion["lesion_id"]) not in new_lesions
        and lesion["lesion_id"].partition("_")[0] != disposable_patient_id
    ]
    if lost_ids:
        others = f" and {len(lost_ids) - 1} more" if len(lost_ids) > 1 else ""
        raise InputError(
            f"{output_directory} holds other results ({lost_ids[0]}{others}), which would be lost: {_OVERWRITE_HINT}"
        )
