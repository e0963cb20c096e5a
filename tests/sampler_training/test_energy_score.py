import numpy as np
import torch

from reliomics.sampler_training.energy_score import compute_energy_score


def test_the_energy_score_is_minimal_at_the_spread_of_the_readers():
    batch_size, rng = 150, np.random.default_rng(0)
    radii = torch.tensor(np.hypot(*np.mgrid[-16:16, -16:16])).float()

    def sample_discs(count, radius_sd):
        return (radii < torch.tensor(rng.normal(8, radius_sd, (batch_size, count, 1, 1)))).float()

    reader_masks, image = sample_discs(3, 1.5), (1 - radii / 8).expand(batch_size, 32, 32)
    too_narrow, matched, too_wide = (
        compute_energy_score(sample_discs(8, radius_sd), reader_masks, image, torch.full((batch_size,), 0.5))
        for radius_sd in (0.5, 1.5, 3)
    )
    assert matched < min(too_narrow, too_wide)
