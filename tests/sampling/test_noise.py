import numpy as np
import pytest

from reliomics.sampling.noise import SmoothNoise, generate_style_latents


def test_noise_has_unit_variance_and_the_documented_correlations():
    noise = SmoothNoise(np.random.default_rng(0), 50, [1.5], slice_step_px=1)
    fields = np.stack([noise.generate_slice((-5, 7), (30, 140))[0] for _ in range(30)])
    assert fields.std() == pytest.approx(1, abs=0.05)
    assert np.mean(fields[3:] * fields[:-3]) == pytest.approx(np.exp(-1), abs=0.07)
    assert fields[-1].std() == pytest.approx(1, abs=0.05)
    assert np.mean(fields[..., 3:] * fields[..., :-3]) == pytest.approx(np.exp(-1), abs=0.05)
    assert np.mean(fields[:, 1:] * fields[:, :-1]) == pytest.approx(0, abs=0.05)


def test_the_correlation_of_distant_style_latents_equals_the_coherence():
    latents = generate_style_latents(np.random.default_rng(0), (20_000,), coherence=0.6, slice_step_px=100)
    assert np.cov(next(latents), next(latents)) == pytest.approx(np.array([[1, 0.6], [0.6, 1]]), abs=0.04)
