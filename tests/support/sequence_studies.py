"""DICOM studies with a T2 and an ADC series, and a profile that uses both."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from pydicom import uid

from reliomics.predictors.terms import VOLUME_TERM, Term
from reliomics.profiles.profile import Profile, ProfileSettings
from reliomics.profiles.sequence_rules import build_selection_rule
from tests.support.dicom_builders import make_image_like, make_rtstruct, make_series, make_tumour
from tests.support.signatures import build_example_signature

T2_MEAN, ADC_MEAN = 300, 900
"""The constant value inside each sequence's tumour."""
_GRIDS = {"T2": ((40, 36, 16), (1.0, 1.0, 2.5)), "ADC": ((20, 18, 16), (2.0, 2.0, 2.5))}


def make_sequence(sequence, description, value, study_tags, *, roi="GTV", offset_mm=0):
    """Return the slices of an MR series on the grid of `sequence`, followed by its RTSTRUCT."""
    size, spacing = _GRIDS[sequence]
    image, mask = make_tumour(size, spacing, origin=(offset_mm, 0, 0))
    voxels = np.where(sitk.GetArrayFromImage(sitk.BinaryDilate(mask, [2, 2, 1])), value, 50).astype(np.int16)
    slices = make_series(make_image_like(image, voxels), "MR", SeriesDescription=description, **study_tags)
    return [*slices, make_rtstruct(slices, {roi: mask})]


def make_study_tags(**tags):
    """Return the attributes that the series of one study share."""
    return {"StudyInstanceUID": uid.generate_uid(), "FrameOfReferenceUID": uid.generate_uid(), **tags}


def save_sequence_profile(directory, *, shares_outline=False, extra_terms=(), **signature_fields):
    """Save a profile whose risk is T2 mean / 1000 - ADC mean / 1000 + `extra_terms`, and return `directory`."""
    features = {"featureClass": {"firstorder": ["Mean"], "shape": ["VoxelVolume"]}}
    sequences = {name: ProfileSettings(name="mr", modality="MR", features=features) for name in ("T2", "ADC")}
    rules = {name: build_selection_rule(name, "MR", (), shares_outline=shares_outline) for name in sequences}
    settings = ProfileSettings(
        format_version=2, name="both", modality="MR", features={}, sequences=sequences, selection_rules=rules
    )
    scaling = {"centre": 0, "scale": 1000, "training_range": (100, 9000)}
    terms = (
        Term(name=VOLUME_TERM, kind="volume", coefficient=0, **scaling),
        Term(name="T2.original_firstorder_Mean", coefficient=1, **scaling),
        Term(name="ADC.original_firstorder_Mean", coefficient=-1, **scaling),
        *extra_terms,
    )
    covariance = (0.01 * np.eye(len(terms))).tolist()
    signature = build_example_signature(terms=terms, covariance=covariance, **signature_fields)
    replace(Profile(settings), signature=signature).save(directory)
    return directory
