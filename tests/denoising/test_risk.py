"""The error that is estimated with no reference."""

import numpy as np
import pytest
from pictures import as_uint8, grain, sample, with_noise

from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.risk import estimate_error
from pksvd_cli.denoising.volumes import denoise_volume
from pksvd_cli.metrics import psnr
from pksvd_cli.volume.volume import Volume

CLEAN = sample("camera_clean").astype(float)


def estimated(noisy, sigma):
    stack = Volume.from_array(noisy)
    options = DenoiseOptions(sigma, preset="fast")
    denoised = denoise_volume(stack, options)
    return estimate_error(stack, denoised, options), denoised.volume.to_array()


@pytest.mark.parametrize("sigma", [15, 40])
def test_the_error_is_estimated_without_a_reference(sigma):
    clean = np.tile(CLEAN, (2, 2))
    estimate, result = estimated(as_uint8(with_noise(clean, sigma)), sigma)
    assert 10 * np.log10(255**2 / estimate.mse) == pytest.approx(psnr(clean, result), abs=0.6)


@pytest.mark.parametrize(
    ("noisy", "sigma", "reason"),
    [
        (with_noise(CLEAN, 20), 25, "not 25"),
        (CLEAN + grain(CLEAN.shape, 10, 0.8), 10, "not white"),
        (as_uint8(with_noise(CLEAN * 2, 20)), 20, "clipped"),
        (with_noise(np.zeros((48, 48)), 20), 20, "too small"),
    ],
)
def test_no_error_is_estimated_where_the_assumptions_fail(noisy, sigma, reason):
    estimate, _ = estimated(noisy, sigma)
    assert estimate.mse is None and reason in estimate.reason
