import numpy as np
import pytest

from reliomics.imaging.masks import count_voxels
from reliomics.sampling import draw_outlines, window
from tests.support.nodules import make_spherical_nodule


def test_packed_draws_equal_dense_draws_with_rejection():
    image, mask, mask_array = make_spherical_nodule()
    options = {"n": 30, "seed": 0, "sampler": "geometric", "mask_filter": lambda m: count_voxels(m) > mask_array.sum()}
    dense, packed = (draw_outlines(image, mask, **options, pack_bits=pack_bits) for pack_bits in (False, True))
    assert packed.rejected_count == dense.rejected_count > 0
    assert packed.outlines.bits.nbytes < dense.outlines.nbytes / 7
    for index in (np.s_[:], 3, np.s_[:5, 11], np.s_[2:, 9:12]):
        assert np.array_equal(packed.outlines[index], dense.outlines[index])
    assert np.array_equal(packed.masks.sum(axis=0), dense.masks.sum(axis=0))
    with pytest.raises(IndexError, match="along count and z only"):
        packed.masks[..., 0]


def test_a_distance_map_in_slabs_equals_that_of_the_whole_volume(monkeypatch):
    _, _, mask = make_spherical_nodule(30, spacing := (1.5, 1, 1))
    expected = window.compute_signed_distance(mask, spacing, 4)
    monkeypatch.setattr(window, "MAX_DISTANCE_MAP_VOXELS", 3 * mask[0].size)
    assert np.array_equal(window.compute_signed_distance(mask, spacing, 4), expected)
