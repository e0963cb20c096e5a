"""Detection of a model's training patients in another study, by digests that only a holder of the images can compute.

Profiles are shared. A hash of an ID, a volume or a follow-up time, salted or not, would let anyone confirm a guess.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from reliomics.cohort.study import Study

_DIGEST_LENGTH = 16


def get_lesion_digests(study: Study, patient_ids: pd.Index) -> pd.Series:
    """Return the digest of the mask and its voxels for every lesion of `patient_ids`, indexed by patient."""
    digests = study.lesions.set_index("patient_id")["mask_sha256"].str[:_DIGEST_LENGTH]
    return digests[digests.index.isin(patient_ids)]


def find_training_overlap(training_digests: Collection[str], study: Study, patient_ids: pd.Index) -> np.ndarray:
    """Return whether each of `patient_ids` has any lesion among `training_digests`, shape (patients,)."""
    digests = get_lesion_digests(study, patient_ids)
    return patient_ids.isin(digests.index[digests.isin(training_digests)])
