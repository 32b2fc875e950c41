"""The transforms to white noise."""

import numpy as np
import pytest
from pictures import grain, sample, terraces

from pksvd_cli import Detector
from pksvd_cli.noise.estimate import measure_noise
from pksvd_cli.noise.given import detector_noise
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.space.working import fit_space
from pksvd_cli.threads import Workers
from pksvd_cli.volume.sampling import sample_patches
from pksvd_cli.volume.volume import Volume


def space_of(image, model, maps):
    patches = sample_patches(Volume(np.atleast_3d(image)), 8, 2000, np.random.default_rng(0))
    return fit_space(model, maps, patches)


def test_the_stabiliser_gives_photon_counts_a_variance_of_one():
    rng = np.random.default_rng(0)
    noisy = 100 + 4 * rng.poisson(terraces([5, 20, 100, 3000])) + rng.normal(0, 3, (256, 256))
    noise = detector_noise(Volume.from_array(noisy), Detector(4, 3, 100))
    stable = space_of(noisy, noise, ImageMaps()).stabilising.forward(noisy[None], Workers(1))
    np.testing.assert_allclose(stable.reshape(2, 128, 2, 128).std(axis=(1, 3)), 1, atol=0.03)


def test_the_chain_whitens_and_can_be_undone():
    clean = sample("astronaut_clean").astype(float)
    noisy = clean + grain(clean.shape, 10, (0.7, 0.7, 0))
    space = space_of(noisy, *measure_noise(Volume(noisy)))
    serial = Workers(1)

    def forward(image):
        return space.whitened(space.stabilising.forward(np.moveaxis(image, -1, 0), serial), serial)

    whitened = forward(noisy)
    noise = whitened - forward(clean)
    assert abs(np.corrcoef(noise[..., 1:].ravel(), noise[..., :-1].ravel())[0, 1]) < 0.3
    restored = space.stabilising.inverse(space.unwhitened(whitened, serial), serial)
    assert np.moveaxis(restored, 0, -1) == pytest.approx(noisy, abs=0.7)


def test_the_margin_on_a_spectrum_spares_its_loud_frequencies():
    spectrum = np.exp(-np.hypot(*np.indices((8, 8))), dtype=np.float32)
    spectrum /= spectrum.mean()
    model = NoiseModel((ChannelNoise(1.0),), spectra=spectrum[None])
    space = space_of(grain((64, 64), 1, 1), model, ImageMaps())
    margins = space.margin * space.patch_amplitudes / np.sqrt(spectrum)
    assert margins[0, 0] < 1.03 and margins[-1, -1] > 1.25
