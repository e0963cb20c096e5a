"""The probability map of a lesion, which the SEG, the viewer and the figure show."""

import numpy as np
import SimpleITK as sitk

from reliomics.imaging.masks import crop_image, make_image_like
from reliomics.pipeline.assessment_types import SampledAssessment


def compute_probability_map(assessment: SampledAssessment) -> sitk.Image:
    """Return the fraction (0 to 1) of outlines that contain each voxel, on the grid of the sampled outlines.

    The given outline counts as one of the outlines.
    """
    outline_counts = assessment.draws.masks.sum(axis=0, dtype=np.uint16) + assessment.region.given_mask
    return make_image_like(
        outline_counts / np.float32(len(assessment.draws.masks) + 1),
        crop_image(assessment.region.mask, assessment.region.box),
    )
