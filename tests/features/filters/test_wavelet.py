"""The wavelet filter rounds as PyWavelets does, since the last bit can decide a gray level."""

import numpy as np
import pytest
import pywt
import SimpleITK as sitk

from reliomics.features.filters.wavelet import WaveletFilter, WaveletSettings, compute_wavelet_bands
from tests.support.features import generate_case

OUTPUT_SLICES = np.s_[2:10, 0:17, 5:70]


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
@pytest.mark.parametrize("wavelet", ["coif1", "haar", "db4", "bior2.2", "db6"])
def test_bands_are_bit_identical_to_pywavelets(dtype, wavelet):
    values = sitk.GetArrayFromImage(generate_case(shape=(10, 20, 100), dtype=dtype)[0])
    settings = WaveletSettings(wavelet=wavelet, level=2)
    actual = dict(compute_wavelet_bands(values, OUTPUT_SLICES, settings, WaveletFilter().list_band_names(settings)))
    for prefix in ("wavelet-", "wavelet2-"):
        expected = pywt.swtn(values, wavelet, level=1, axes=(2, 1, 0))[0]
        values = expected.pop("aaa")
        for key, band in expected.items():
            name = prefix + key.replace("a", "L").replace("d", "H")
            np.testing.assert_array_equal(actual[name], band[OUTPUT_SLICES], strict=True)
    np.testing.assert_array_equal(actual["wavelet2-LLL"], values[OUTPUT_SLICES], strict=True)
