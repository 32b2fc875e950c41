import numpy as np

from pksvd_cli.volume.masks import padding


def noise():
    return np.random.default_rng(0).normal(100, 10, (1, 96, 96))


def test_noise_has_no_padding():
    assert padding(noise()) is None


def test_a_border_and_a_thin_scale_bar_are_padding():
    planes = noise()
    planes[:, :, :10] = 0
    planes[:, 80, 40:70] = 255
    assert np.array_equal(padding(planes).beside_noise, np.isin(planes[0], [0, 255]))


def test_the_flat_areas_between_sparse_photons_are_not():
    counts = np.random.default_rng(0).poisson(0.1, (1, 96, 96))
    assert not padding(counts).areas.any()
