"""The groups that are read from feature names."""

import numpy as np
import pytest

from reliomics.modelling.classification.feature_groups import FeatureGroups

NAMES_BY_KIND = [
    ["original_shape_Sphericity", "T2.original_shape2D_Perimeter", "T1GD_ET_Morphologic_Roundness"],
    ["original_firstorder_RootMeanSquared", "ADC.ring.original_firstorder_Mean", "CT_original_histogram_Mean", "MAD"],
    ["original_glcm_ClusterShade", "original_gldzm3D_ZonePercentage", "T2_edema_GLCMhomogeneity"],
    ["log-sigma-2-0-mm-3D_firstorder_Mean", "square_firstorder_Mean", "AUC.CSH_HLL"],
    ["wavelet-LH_glcm_Contrast", "wavelet.LLH_ngtdm_Busyness", "GLCM_Homogeneity_LLH_25"],
]


def test_each_kind_has_the_same_total_prior_weight():
    groups = FeatureGroups.from_names([name for names in NAMES_BY_KIND for name in names])
    assert groups.kinds.tolist() == [kind for kind, names in enumerate(NAMES_BY_KIND) for _ in names]
    np.testing.assert_allclose(np.bincount(groups.kinds, groups.prior_weights), 1)


@pytest.mark.parametrize("names", [[], ["a"], ["a", "b", "c"], ["deep_1", "deep_2", ""]])
def test_unrecognised_names_have_equal_prior_weights(names):
    groups = FeatureGroups.from_names(names)
    np.testing.assert_allclose(len(names) * groups.prior_weights, np.ones(len(names)))
    np.testing.assert_allclose(groups.pool_evidence(np.ones(len(names))), np.ones(len(names)))


def test_feature_gains_from_the_evidence_of_its_family_and_of_its_statistic():
    names = [f"{image}.original_firstorder_{statistic}" for image in ("T1", "T2") for statistic in ("Mean", "Range")]
    _, same_family, same_statistic, unrelated = FeatureGroups.from_names(names).pool_evidence(np.array([9.0, 1, 1, 1]))
    assert (same_family, same_statistic, unrelated) == pytest.approx((4 * 2, 2 * 4, 2 * 2))
