"""A result stays within the range of the data around it, whatever the noise is said to be."""

import numpy as np
import pytest
from pictures import with_noise
from scipy import ndimage

from pksvd_cli import denoise
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.space.data_range import within_range

PIXELS = with_noise(np.full((96, 96), 100.0), 2)
PIXELS[80, 80] = 5000
EVERYWHERE = np.ones(PIXELS.shape, bool)


@pytest.mark.parametrize("origin", [(0, 0), (5, 70)])
@pytest.mark.parametrize("excess", [40, -40])
def test_an_overshoot_is_cut_and_its_light_stays(excess, origin):
    values = np.full(PIXELS.shape, 100.0)
    values[80, 80] = 5000
    values[20, 20] += excess
    result = within_range(values, PIXELS, [PIXELS], EVERYWHERE, origin)
    assert abs(result[20, 20] - 100) < 10 and result[80, 80] == pytest.approx(values[80, 80], rel=0.01)
    assert result.sum() == pytest.approx(values.sum(), abs=0.01)


def test_gaps_give_no_range_and_are_not_changed():
    valid = PIXELS < 1000
    values = np.where(valid, 100.0, -7.0)
    values[80, 81] = 900
    result = within_range(values, PIXELS, [np.where(valid, PIXELS, np.nan)], valid, (0, 0))
    assert result[80, 81] < 110 and result[80, 80] == -7


def test_a_faint_glow_is_kept_where_no_photon_arrived():
    counts = np.random.default_rng(0).poisson(0.005, PIXELS.shape).astype(float)
    glow = np.full(counts.shape, counts.mean())
    assert np.array_equal(within_range(glow, counts, [counts], EVERYWHERE, (0, 0)), glow)


@pytest.mark.parametrize("options", [{"preset": "fast"}, {"preset": "balanced"}, {"trained": False}])
def test_saturated_stars_gain_no_height_under_a_wrong_model(options):
    rng = np.random.default_rng(0)
    sky = np.zeros((96, 96))
    sky[tuple(rng.integers(0, 96, (2, 600)))] = 300 * rng.pareto(1, 600)
    noisy = with_noise((500 + ndimage.gaussian_filter(sky, 0.8)).clip(max=3000), 2)
    steep = ChannelNoise(50, brightness=(500, 700, 3000), variance=(100, 10_000, 4e6))
    frequencies = np.hypot(*np.indices((8, 8)))
    spectrum = np.exp(-frequencies / 2)
    model = NoiseModel((steep,), spectra=(spectrum / spectrum.mean())[None].astype(np.float32))
    result = denoise(noisy, noise=model, **options)
    assert noisy.min() - 0.01 <= result.min() and result.max() <= noisy.max() + 0.01
    assert result.mean() == pytest.approx(noisy.mean(), rel=1e-3)
