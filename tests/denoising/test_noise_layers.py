"""A given σ that differs by orders of magnitude from one value to the next."""

import numpy as np
import pytest
from pictures import gain_in_db, sample, with_noise

from pksvd_cli import denoise

CLEAN = sample("camera_clean")[:128, :128].astype(float)
ROWS = np.indices(CLEAN.shape)[0]
LOUD = {
    "a few rows": (ROWS >= 41) & (ROWS < 44),
    "most rows": ROWS < 80,
    "scattered": np.random.default_rng(5).random(CLEAN.shape) < 0.01,
}


@pytest.mark.parametrize("sigma", [300, 1e6, 1e12])
@pytest.mark.parametrize("name", LOUD)
def test_loud_values_spoil_no_others(name, sigma):
    loud = LOUD[name]
    sigmas = np.where(loud, sigma, 15)
    noisy = with_noise(CLEAN, sigmas)
    result = denoise(noisy, noise=sigmas, preset="fast")
    without_them = denoise(np.where(loud, np.nan, noisy), 15, preset="fast")
    assert gain_in_db(CLEAN, without_them, result, ~loud) > -0.4
    assert gain_in_db(CLEAN, noisy, result, loud) > -0.1


def test_a_loud_area_is_denoised_too():
    sigmas = np.where(LOUD["most rows"], 1000, 15)
    noisy = with_noise(CLEAN, sigmas)
    assert gain_in_db(CLEAN, noisy, denoise(noisy, noise=sigmas), LOUD["most rows"]) > 20


def test_channels_planes_and_exact_values_are_kept_apart():
    clean = np.stack([CLEAN[..., None] * [1, 100, 1]] * 3)
    sigmas = np.broadcast_to([15.0, 1500, 0], clean.shape).copy()
    sigmas[1, 41:44, :, 0] = 1e6
    sigmas[2, :9] = 0
    noisy = with_noise(clean, sigmas)
    result = denoise(noisy, noise=sigmas, channel_axis=-1, preset="fast")
    assert np.array_equal(result[sigmas == 0], noisy[sigmas == 0])
    assert all(gain_in_db(clean, noisy, result, sigmas == each) > 6 for each in (15, 1500))
