"""PSNR and SSIM, against scikit-image."""

import math
import tracemalloc

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from pksvd_cli.errors import InputError
from pksvd_cli.metrics import psnr, ssim


def noisy_pair(shape):
    rng = np.random.default_rng(0)
    clean = rng.integers(30, 220, shape).astype(np.uint8)
    noisy = np.clip(clean + rng.normal(0, 12, shape), 0, 255).astype(np.uint8)
    return clean, noisy


@pytest.mark.parametrize("shape", [(11, 11), (40, 700), (523, 30, 3)])
def test_both_agree_with_scikit_image_on_the_whole_image(shape):
    clean, noisy = noisy_pair(shape)
    expected = structural_similarity(
        clean,
        noisy,
        data_range=255,
        gaussian_weights=True,
        use_sample_covariance=False,
        channel_axis=2 if len(shape) == 3 else None,
    )
    assert ssim(clean, noisy, 255) == pytest.approx(expected)
    assert psnr(clean, noisy, 255) == pytest.approx(peak_signal_noise_ratio(clean, noisy))


def test_pixels_that_are_not_finite_are_left_out():
    clean, noisy = noisy_pair((64, 64))
    clean = clean.astype(np.float32)
    noisy = noisy.astype(np.float32)
    holed = noisy.copy()
    holed[3, 4] = np.nan
    holed[40, 40] = np.inf
    assert psnr(clean, holed) == pytest.approx(psnr(clean, noisy), abs=0.02)
    assert ssim(clean, holed) == pytest.approx(ssim(clean, noisy), abs=0.002)


def test_degenerate_pairs():
    tiny = np.ones((7, 7))
    assert psnr(tiny, tiny) == math.inf
    assert math.isnan(psnr(tiny, tiny * np.nan))
    assert math.isnan(ssim(tiny, tiny))
    with pytest.raises(InputError, match="shape"):
        psnr(tiny, tiny[1:])


def test_psnr_makes_no_float_copy_of_the_image():
    image = np.zeros((3000, 3000), np.uint8)
    tracemalloc.start()
    psnr(image, image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * image.size
