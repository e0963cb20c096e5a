"""The identifiers of a table's patients and lesions."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from reliomics.core.errors import InputError


def check_patient_ids(patient_ids: pd.Series, path: Path) -> None:
    """Raise `InputError` for an empty ID, or for two IDs that differ only in letter case.

    Cross-validation folds are split by this ID, so two spellings of one patient would leak between folds.
    """
    if len(empty_lines := patient_ids.index[patient_ids == ""]):
        raise InputError(f"{path}, line {empty_lines[0]}: no patient ID; fill it in or delete the row")
    spellings: dict[str, str] = {}
    for patient_id in patient_ids:
        if (first_spelling := spellings.setdefault(patient_id.casefold(), patient_id)) != patient_id:
            raise InputError(
                f"{path}: the patient IDs {first_spelling!r} and {patient_id!r} differ only in letter case"
            )


def format_lesion_ids(identities: Sequence[tuple[str, ...]], suffixes: Sequence[str]) -> list[str]:
    """Return a unique ID per lesion that is safe as a file name. Studies store these, so the scheme must not change.

    An ID is the patient ID; then the suffix, if any; then a digest of the identity if that is still not unique.

    Args:
        identities: The distinct cells of each lesion, starting with the patient ID.
        suffixes: The name of each lesion within its patient, or "".
    """
    names = []
    for (patient_id, *_), suffix in zip(identities, suffixes, strict=True):
        name = suffix if suffix.startswith(patient_id) else f"{patient_id}_{suffix}" if suffix else patient_id
        names.append(re.sub(r"[^\w.-]+", "_", name).lstrip(".-")[:100] or "_")
    name_counts = Counter(name.casefold() for name in names)
    return [
        name
        if name_counts[name.casefold()] == 1
        else f"{name}_{hashlib.sha256(repr(identity).encode()).hexdigest()[:8]}"
        for name, identity in zip(names, identities, strict=True)
    ]
