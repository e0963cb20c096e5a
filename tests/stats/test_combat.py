"""ComBat against a known batch effect and against neuroCombat."""

import numpy as np

from reliomics.stats.combat import fit_combat


def test_combat_removes_a_known_shift_and_scale():
    rng = np.random.default_rng(0)
    batches = np.repeat(["a", "b"], 300)
    values = rng.normal(size=(600, 20))
    values[300:] = values[300:] * rng.uniform(1.5, 3, 20) + rng.uniform(1, 3, 20)
    a, b = ((values[batches == name] - shift) / scale for name, (shift, scale) in fit_combat(values, batches).items())
    np.testing.assert_allclose(a.mean(axis=0), b.mean(axis=0), atol=0.15)
    np.testing.assert_allclose(a.std(axis=0), b.std(axis=0), rtol=0.1)


def test_combat_matches_neurocombat():
    """The expected values are from neuroCombat 0.2.12."""
    i, j = np.mgrid[:24, :5]
    values = np.sin(i * (j + 1.3)) * (1 + (i >= 10) * j / 2) + (i >= 10) * (2 - j * 0.7)
    (shift_a, scale_a), (shift_b, scale_b) = fit_combat(values, np.repeat(["a", "b"], [10, 14])).values()
    np.testing.assert_allclose((values[0] - shift_a) / scale_a, [1.0763, 0.6531, 0.4843, -0.121, -0.0127], atol=1e-4)
    np.testing.assert_allclose((values[23] - shift_b) / scale_b, [0.4424, 1.434, 1.0766, -2.1835, 0.6718], atol=1e-4)
