"""The LBP2D filter's radius and warnings. `test_pyradiomics` checks its values."""

import warnings

import numpy as np
import pytest
from skimage import feature

from reliomics.features import extract_features
from reliomics.features.filters.base import MAX_LOCAL_RADIUS
from reliomics.features.settings import FeatureSettings
from tests.support.features import generate_case


@pytest.mark.parametrize(("radius", "expected"), [(1, False), (MAX_LOCAL_RADIUS, False), (3.2, True), (40, True)])
def test_large_radius_needs_the_whole_image(radius, expected):
    assert FeatureSettings.load({"imageType": {"LBP2D": {"lbp2DRadius": radius}}}).needs_whole_image is expected


def test_only_the_floating_point_warning_is_ignored(monkeypatch):
    compute_pattern = feature.local_binary_pattern

    def warn_and_compute(*arguments):
        warnings.warn("from another thread", stacklevel=1)
        return compute_pattern(*arguments)

    monkeypatch.setattr(feature, "local_binary_pattern", warn_and_compute)
    with pytest.warns(UserWarning) as records:
        extract_features(*generate_case(dtype=np.float32), {"imageType": {"LBP2D": {"binWidth": 1}}})
    assert {str(record.message) for record in records} == {"from another thread"}
