"""A strength for colour alone, on channels that are no photo's."""

import numpy as np
import pytest
from pictures import beads, sample, with_noise

from pksvd_cli import denoise
from pksvd_cli.noise.frequencies import cosine_basis
from pksvd_cli.space.colour import scaled_rotation

CAMERA = sample("camera_clean")[:96, :96].astype(float)
SCENES = {
    "unrelated": np.stack([CAMERA, 200 * beads(96), 200 * beads(96, seed=1)], axis=-1),
    "tinted": CAMERA[..., None] * [1, 0.1, 0.4],
    "two channels": CAMERA[..., None] * [0.2, 1],
}


@pytest.mark.parametrize("options", [{"colour_strength": 1.001}, {"strength": 1.001, "colour_strength": 1}])
@pytest.mark.parametrize("name", SCENES)
def test_the_result_is_continuous_in_it(name, options):
    noisy = with_noise(SCENES[name], 20)
    plain = denoise(noisy, 20, channel_axis=-1, preset="fast")
    stronger = denoise(noisy, 20, channel_axis=-1, preset="fast", **options)
    assert np.std(stronger - plain) < 0.1 * np.std(plain - SCENES[name])


@pytest.mark.parametrize("basis", [np.eye(3), np.eye(5), cosine_basis(3), cosine_basis(3)[::-1]])
def test_a_great_one_leaves_brightness_alone(basis):
    rotation = scaled_rotation(basis, 1, 50)
    np.testing.assert_allclose(rotation.basis @ rotation.basis.T, np.eye(len(basis)), atol=1e-5)
    np.testing.assert_allclose(rotation.basis[0], len(basis) ** -0.5, atol=1e-3)
    np.testing.assert_allclose(rotation.scales, [1] + [50] * (len(basis) - 1), rtol=1e-3)
