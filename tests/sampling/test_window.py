import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reliomics.sampling.window import SliceWindow


@given(st.floats(0.3, 4), st.floats(0.3, 4))
def test_resampling_to_a_window_and_back_preserves_positions(ratio_y, ratio_x):
    ramp = np.add.outer(np.arange(200.0), 2 * np.arange(220.0))
    mask = np.zeros(ramp.shape, bool)
    mask[90:96, 100:107] = True
    window = SliceWindow.from_mask(mask, (ratio_y, ratio_x), (40, 44))
    resampled = window.resample_to_window(ramp)
    expected = (window.corner[0] + 20) * ratio_y + 2 * (window.corner[1] + 20) * ratio_x
    assert resampled[20, 20] == pytest.approx(expected, abs=0.3)
    assert np.abs(window.resample_to_image(resampled) - ramp[window.box])[mask[window.box]].max() < 0.3
