"""A sensor's mosaic of colour filters, with no word on which it is."""

import numpy as np
import pytest
from pictures import as_uint8, gain_in_db, sample, with_noise
from PIL import Image

from pksvd_cli import denoise, estimate_noise
from pksvd_cli.noise.cfa_detection import PATTERNS, detect_cfa
from pksvd_cli.volume.volume import Volume

LIGHT = (sample("astronaut_clean")[:216, :216] / 255) ** 2.2 * [0.5, 1, 0.6]


def shot(pattern, light=LIGHT, photons=400):
    """Its colours, the clean values and the noisy ones."""
    colours = np.tile(pattern, light.shape[:2])[: len(light), : light.shape[1]]
    clean = photons * np.take_along_axis(light, colours[..., None], 2)[..., 0]
    return colours, 500 + 8 * clean, 500 + 8 * with_noise(np.random.default_rng(1).poisson(clean), 2)


@pytest.mark.parametrize("shift", [(0, 0), (0, 1), (3, 2)])
@pytest.mark.parametrize("name", PATTERNS)
def test_the_pattern_is_found(name, shift):
    pattern = np.roll(PATTERNS[name], shift, (0, 1))
    found = detect_cfa(Volume.from_array(shot(pattern)[2]))
    assert found.name == name and np.array_equal(found.pattern == 1, pattern == 1)


def test_nothing_else_is_taken_for_one():
    grey = sample("camera_clean").astype(float)
    (rows, columns) = np.indices(sample("camera_clean").shape)
    ordered = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]])[rows % 4, columns % 4]
    dithered = np.asarray(Image.fromarray(as_uint8(grey)).convert("1"))
    others = grey, with_noise(grey, 25), with_noise(0 * grey, 1), grey + 9 * (rows % 2), grey > 16 * ordered, dithered
    assert [detect_cfa(Volume.from_array(each)) for each in others] == [None] * len(others)


@pytest.mark.parametrize("name", PATTERNS)
def test_its_noise_is_measured_and_removed(name):
    _, clean, noisy = shot(PATTERNS[name])
    noise = estimate_noise(noisy)
    assert name in " ".join(noise.describe()) and noise.sigma == pytest.approx(np.std(noisy - clean), rel=0.12)
    assert gain_in_db(clean, noisy, denoise(noisy, noise=noise)) > 5


def test_highlights_stay_saturated_and_shadows_keep_their_colour():
    light = LIGHT.copy()
    light[:72, :72] = [0.6, 1.3, 0.7]
    light[144:] = [0.001, 0.006, 0.002]
    colours, _, noisy = shot(PATTERNS["Bayer"], light)
    noisy = noisy.round().clip(0, 3700).astype(np.uint16)
    result = denoise(noisy)
    assert (result[noisy == 3700] == 3700).all() and result[:64, :64][colours[:64, :64] == 0].std() < 45
    for colour in range(3):
        before, after = (each[156:][colours[156:] == colour] for each in (noisy, result))
        assert abs(after.mean() - before.mean()) < 0.4 and after.std() < before.std() / 4


@pytest.mark.parametrize("name", ["Bayer", "X-Trans"])
def test_an_even_scene_shows_its_shot_noise_from_colour_to_colour(name):
    _, clean, noisy = shot(PATTERNS[name], np.broadcast_to([0.6, 0.25, 0.1], (240, 240, 3)))
    assert estimate_noise(noisy).channels[0].gain == pytest.approx(8, rel=0.1)
    assert gain_in_db(clean, noisy, denoise(noisy)) > 18


def test_a_pure_colour_is_no_field_of_hot_pixels_but_a_hot_pixel_goes():
    _, clean, noisy = shot(PATTERNS["Bayer"], np.broadcast_to([0.8, 0.02, 0.01], (96, 96, 3)))
    noisy[41, 41] += 6000
    assert denoise(noisy)[41, 41] == pytest.approx(noisy[41, 41], rel=0.02)
    assert np.abs(denoise(noisy, remove_outliers=True) - clean).max() < 100


@pytest.mark.parametrize("kind", ["white", "photon", "correlated"])
def test_no_kind_of_noise_that_is_named_spoils_it(kind):
    _, clean, noisy = shot(PATTERNS["Bayer"])
    assert gain_in_db(clean, noisy, denoise(noisy, noise=kind)) > 2
