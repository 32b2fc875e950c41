"""The noise of a region that holds nothing else."""

import numpy as np
import pytest
from pictures import grain, sample, terraces, with_noise

from pksvd_cli import denoise, estimate_noise
from pksvd_cli.errors import UsageError
from pksvd_cli.metrics import psnr

ROWS, COLUMNS = np.indices((256, 256))
# The top left quarter is only shading.
SKY = 100 + 0.3 * ROWS + 0.001 * COLUMNS**2
CLEAN = np.where((ROWS < 128) & (COLUMNS < 128), SKY, sample("camera_clean"))


@pytest.mark.parametrize(("side", "tolerance"), [(16, 0.15), (40, 0.06), (128, 0.02)])
def test_white_noise_on_a_slope_is_measured_as_white(side, tolerance):
    model = estimate_noise(with_noise(CLEAN, 6), region=(0, 0, side, side))
    assert model.is_white
    assert model.sigma == pytest.approx(6, rel=tolerance)


def test_long_slanting_streaks_are_measured_and_removed():
    white = grain(SKY.shape, 1, 0)
    streaks = sum(np.roll(white, (step, -step), (0, 1)) for step in range(20))
    noisy = with_noise(SKY, 5, seed=1) + 10 * streaks / streaks.std()
    model = estimate_noise(noisy, region=(0, 0, 100, 100))
    assert model.sigma == pytest.approx(np.hypot(10, 5), rel=0.15)
    assert psnr(SKY, denoise(noisy, noise=model)) > psnr(SKY, noisy) + 8


def test_photon_noise_keeps_its_growth_with_brightness():
    noisy = 2.0 * np.random.default_rng(0).poisson(terraces([10, 20, 40, 60, 90, 120, 160, 200]))
    (channel,) = estimate_noise(noisy, region=(10, 10, 100, 100)).channels
    assert channel.variance_at([20, 400]) == pytest.approx([40, 800], rel=0.12)


def test_a_hot_pixel_in_the_region_is_not_noise():
    noisy = with_noise(CLEAN, 2)
    noisy[10, 12] += 1000
    assert estimate_noise(noisy, region=(0, 0, 32, 32)).sigma == pytest.approx(2, rel=0.15)


def test_a_nearly_black_region_does_not_hide_the_shot_noise():
    noisy = np.random.default_rng(0).poisson(terraces([0.01, 20, 40, 60, 90, 120, 160, 200])).astype(float)
    assert estimate_noise(noisy, region=(10, 10, 100, 100)).channels[0].variance_at(100) == pytest.approx(100, rel=0.15)


@pytest.mark.parametrize("value", [7, np.nan])
def test_a_region_without_noise_is_refused(value):
    noisy = with_noise(CLEAN, 5)
    noisy[:32, :32] = value
    with pytest.raises(UsageError, match="shows no noise"):
        estimate_noise(noisy, region=(0, 0, 32, 32))
