"""The design matrix of one fold."""

import numpy as np
import pytest

from reliomics.modelling.design import DesignConfig, fit_design_matrix
from reliomics.stats.icc import compute_one_way_icc
from tests.support.survival_studies import FEATURE_NAMES, VOLUME_PROXY, load_survival_data, write_survival_study


def test_volume_normalised_feature_is_uncorrelated_with_volume_and_has_the_residual_icc(tmp_path):
    study, rows = write_survival_study(tmp_path), np.arange(100)
    dataset, _ = load_survival_data(study)
    design = fit_design_matrix(dataset[rows], DesignConfig(features=(VOLUME_PROXY,), volume_normalised=True))
    (term,) = design.build_terms([1])
    assert (term.transform, term.volume_slope) == ("log", pytest.approx(1, abs=0.1))
    assert np.corrcoef(design.z.T)[0, 1] == pytest.approx(0, abs=1e-9)
    np.testing.assert_allclose(design.transform_rows(dataset[rows], [0, 1]), design.z, atol=1e-9)

    lesions = [lesion.select_kinds("given", "draw") for lesion in study.iter_outline_rows([VOLUME_PROXY])][:100]
    residuals = [np.log(lesion.values) - term.volume_slope * np.log(lesion.volumes_mm3)[:, None] for lesion in lesions]
    feature_indices = np.array([FEATURE_NAMES.index(VOLUME_PROXY)])
    moments, arguments = (
        dataset.outline_moments[0],
        (rows, feature_indices, np.array([True]), np.array([term.volume_slope])),
    )
    one_way_icc = compute_one_way_icc(residuals)
    assert moments.to_paper_form().compute_icc(*arguments) == pytest.approx(one_way_icc, abs=1e-3)
    assert 1 - moments.compute_icc(*arguments) == pytest.approx((1 - one_way_icc) / 2, rel=0.15)
