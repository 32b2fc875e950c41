"""Developed photos, whose colours share noise that is not white."""

import numpy as np
import pytest
from pictures import as_uint8, gain_in_db, grain, sample, through_jpeg, with_noise
from scipy import ndimage

from pksvd_cli import denoise, estimate_noise
from pksvd_cli.volume import tiles

CLEAN = ndimage.zoom(sample("astronaut_clean")[20:180, 40:200].astype(float), (2, 2, 1)).clip(0, 255)


def from_camera(blotches=2.5, seed=0):
    noise = grain((*CLEAN.shape[:2], 1), 5, (0.7, 0.7, 0), seed) + grain(
        CLEAN.shape, 3, (blotches, blotches, 0), seed + 1
    )
    return through_jpeg(CLEAN + noise, 92)


def cleaned(photo, **options):
    return denoise(photo, channel_axis=-1, **options).astype(float)


def brightness_and_colour(image):
    brightness = image.mean(axis=2, keepdims=True)
    return np.std(brightness), np.std(image - brightness)


def test_light_noise_goes_and_the_mean_stays():
    photo = from_camera()
    result = cleaned(photo)
    assert estimate_noise(photo, channel_axis=-1).correlated_channels
    assert gain_in_db(CLEAN, photo, result) > 2.8 and gain_in_db(CLEAN, cleaned(photo, trained=False), result) > -0.05
    assert np.abs((result - photo).mean(axis=(0, 1))).max() < 0.4


def test_coarse_blotches_of_colour_go():
    wall = np.broadcast_to([150.0, 120, 100], CLEAN.shape)
    photo = through_jpeg(wall + from_camera(5) - CLEAN, 95)
    assert brightness_and_colour(cleaned(photo) - wall)[1] < 0.55 * brightness_and_colour(photo - wall)[1]


def test_heavy_noise_that_was_cut_off_at_black_loses_its_cast():
    light = (CLEAN / 255) ** 2.2 / 4
    # Demosaicing makes the colours share a part of their noise.
    noise = 0.8 * grain(light.shape, 1, (0.6, 0.6, 0)) + 0.6 * grain((*light.shape[:2], 1), 1, (0.6, 0.6, 0), 1)
    noise *= np.sqrt(light / 60 + 1e-4) * [1.4, 1, 1.4]
    clean = 255 * light ** (1 / 2.2)
    photo = as_uint8(255 * (light + noise).clip(0) ** (1 / 2.2))
    before, after = (np.std(ndimage.uniform_filter(each - clean, (25, 25, 1))) for each in (photo, cleaned(photo)))
    assert after < 0.75 * before
    assert gain_in_db(clean, cleaned(photo, trained=False), cleaned(photo)) > 0.2


def test_more_strength_is_smoother():
    results = [cleaned(from_camera(), strength=each) for each in (0.5, 1, 1.3, 2)]
    details = [np.std(result - ndimage.gaussian_filter(result, (2, 2, 0))) for result in results]
    assert details == sorted(details, reverse=True) and np.std(results[3] - results[1]) > 1


@pytest.mark.parametrize("photo", [from_camera(), as_uint8(with_noise(CLEAN, 15))], ids=["camera", "white"])
def test_colour_has_a_strength_of_its_own(photo):
    photo = photo.astype(np.float32)
    usual = cleaned(photo)
    removed = brightness_and_colour(photo - usual)
    assert brightness_and_colour(photo - cleaned(photo, colour_strength=0)) == pytest.approx((removed[0], 0), abs=0.01)
    only_colour = cleaned(photo, strength=0, colour_strength=1)
    assert brightness_and_colour(photo - only_colour) == pytest.approx((0, removed[1]), abs=0.01)
    brightness, colour = brightness_and_colour(photo - cleaned(photo, colour_strength=3))
    assert colour > 1.02 * removed[1] and brightness == pytest.approx(removed[0], rel=0.03)


def test_a_crop_the_container_and_tiles_change_little(monkeypatch):
    photo = from_camera()
    whole = cleaned(photo, dtype="float32")
    removed = np.std(photo - cleaned(photo))
    assert np.std(cleaned(photo[64:, 64:]) - whole[64:, 64:]) < 0.25 * removed
    assert np.std(cleaned(photo / np.float32(255)) * 255 - whole) < 0.2
    monkeypatch.setattr(tiles, "TILE_VALUES", 3 * 200**2)
    difference = cleaned(photo, dtype="float32") - whole
    assert 0 < max(np.std(difference[158:162]), np.std(difference[:, 158:162])) < 0.4
