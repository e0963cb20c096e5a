"""Detection of distribution shift between a validation cohort and a signature's training cohort."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import chi2, norm

from reliomics.modelling.cohort_ranges import describe_image_shift
from reliomics.modelling.survival.scoring import ScoredCohort, list_monitored_labels
from reliomics.predictors.signature import Signature

_MAX_MEAN_SHIFT_SD = 0.5
_MAX_SD_RATIO = 1.5
_SHIFT_SIGNIFICANCE_LEVEL = 0.01


@dataclass(frozen=True)
class TermShift:
    """The distribution of one standardised term, which had mean 0 and SD 1 in training.

    The field names are keys of metrics.json.

    Attributes:
        term: The term's label.
        mean: Its mean in the new patients.
        sd: Its SD in the new patients.
        far_outside: Number of patients whose value is undefined or far outside the training range.
        n: Number of patients.
    """

    term: str
    mean: float
    sd: float
    far_outside: int
    n: int

    @property
    def shifted(self) -> bool:
        """Whether the mean or the SD differs from training by an amount that is both large and significant."""
        mean_p = 2 * norm.sf(abs(self.mean) * np.sqrt(self.n))
        variance_cdf = chi2.cdf((self.n - 1) * self.sd**2, self.n - 1)
        sd_p = 2 * min(variance_cdf, 1 - variance_cdf)
        is_mean_shifted = abs(self.mean) > _MAX_MEAN_SHIFT_SD and mean_p < _SHIFT_SIGNIFICANCE_LEVEL
        is_sd_shifted = not 1 / _MAX_SD_RATIO < self.sd < _MAX_SD_RATIO and sd_p < _SHIFT_SIGNIFICANCE_LEVEL
        return bool(is_mean_shifted or is_sd_shifted)


def compute_term_shifts(scored: ScoredCohort) -> list[TermShift]:
    """Summarise the distribution of each of the signature's terms, and of its score's key features."""
    labels, columns = list_monitored_labels(scored.signature), np.hstack([scored.z, scored.key_z]).T
    return [
        TermShift(label, float(z.mean()), float(z.std(ddof=1)), int(is_out_of_range.sum()), len(z))
        for label, z, is_out_of_range in zip(labels, columns, scored.out_of_range.T, strict=True)
    ]


def build_shift_warnings(signature: Signature, shifts: Sequence[TermShift], lesions: pd.DataFrame) -> list[str]:
    """Build the report's warnings on shifted terms, and on images unlike those of the training cohort.

    Args:
        signature: The model.
        shifts: The result of `compute_term_shifts`.
        lesions: Rows of `Study.lesions`, with the columns thickness_mm and noise.
    """
    warnings = []
    if shifted_terms := [shift.term for shift in shifts if shift.shifted]:
        warnings.append(f"Shifted from the training patients: {'; '.join(shifted_terms)}.")
    return warnings + describe_image_shift(signature, lesions)
