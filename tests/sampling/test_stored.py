import hashlib
import json
import shutil

import numpy as np
import pytest

from reliomics.core.errors import InputError
from reliomics.imaging.masks import count_voxels
from reliomics.sampler_training.training import LEARNED_CALIBRATION
from reliomics.sampling import draw_outlines, list_sampler_files, sample_outlines
from reliomics.sampling.stored import SHIPPED_SAMPLERS_DIRECTORY
from tests.support.nodules import make_spherical_nodule


def test_draws_record_the_weights_digest_and_a_diameter_outside_the_training_range():
    typical, large = (
        draw_outlines(*make_spherical_nodule(diameter_mm, single_slice=True)[:2], n=5, seed=0, sampler="Learned")
        for diameter_mm in (15, 60)
    )
    assert (typical.sampler, typical.notes) == ("learned", ())
    assert typical.weights_sha256 == hashlib.sha256(list_sampler_files("learned")[-1].read_bytes()).hexdigest()
    assert "diameter of 60 mm" in large.notes[0]


@pytest.mark.parametrize("name", ["learned", "geometric"])
def test_a_format_1_sampler_opens_and_keeps_its_growth_with_size(name, tmp_path):
    directory = shutil.copytree(SHIPPED_SAMPLERS_DIRECTORY / name, tmp_path / name)
    settings = json.loads((directory / "sampler.json").read_text()) | {"format_version": 1}
    del settings["large_lesions"]
    for key in LEARNED_CALIBRATION:
        settings.get("network", {}).pop(key, None)
    (directory / "sampler.json").write_text(json.dumps(settings))
    image, mask, _ = make_spherical_nodule(90, single_slice=True)
    old_draws, new_draws = (draw_outlines(image, mask, n=50, seed=0, sampler=sampler) for sampler in (directory, name))
    assert count_voxels(old_draws.masks).std() > 1.5 * count_voxels(new_draws.masks).std()
    assert "extrapolation" in old_draws.notes[-1] and "Interobserver1" in new_draws.notes[-1]


def test_a_sampler_in_the_models_directory_is_found_and_validated(tmp_path):
    image, mask, _ = make_spherical_nodule(single_slice=True)
    directory = shutil.copytree(SHIPPED_SAMPLERS_DIRECTORY / "learned", tmp_path / "samplers" / "custom")
    settings = json.loads((directory / "sampler.json").read_text())

    def draw_with_custom_sampler():
        return draw_outlines(image, mask, n=5, seed=0, sampler="custom", models_directory=tmp_path)

    draws = draw_with_custom_sampler()
    assert draws.sampler == "learned (custom)"
    assert np.array_equal(draws.masks, sample_outlines(image, mask, 5))
    for message, overrides in {
        "upgrade Reliomics": {"format_version": 3, "new_key": 1},
        "network of width 16": {"network": settings["network"] | {"width": 16}},
    }.items():
        (directory / "sampler.json").write_text(json.dumps(settings | overrides))
        with pytest.raises(InputError, match=message):
            draw_with_custom_sampler()
    (directory / "weights.safetensors").write_bytes(b"version https://git-lfs")
    with pytest.raises(InputError, match="cannot read the sampler's weights"):
        draw_with_custom_sampler()
