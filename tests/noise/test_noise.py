"""Measuring noise, and denoising with no σ given."""

import json

import numpy as np
import pytest
from pictures import as_uint8, grain, line_art, sample, terraces, through_jpeg, with_noise
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data

from pksvd_cli import Detector, denoise, estimate_noise
from pksvd_cli.denoising.patch_dictionaries import TrainingImage, learn_from_images
from pksvd_cli.metrics import psnr
from pksvd_cli.noise.estimate import measure_noise
from pksvd_cli.volume.volume import Volume

CLEAN = sample("camera_clean").astype(float)


def detected(photons, gain, read_noise, offset, seed=0):
    rng = np.random.default_rng(seed)
    return offset + gain * rng.poisson(photons) + read_noise * rng.standard_normal(photons.shape)


@pytest.mark.parametrize("sigma", [5, 15, 50])
def test_white_noise_is_measured_as_white(sigma):
    noisy = with_noise(CLEAN, sigma)
    noise = estimate_noise(noisy)
    assert noise.is_white
    assert noise.channels[0].is_constant
    assert noise.sigma == pytest.approx(sigma, rel=0.06)
    assert psnr(CLEAN, denoise(noisy)) > psnr(CLEAN, denoise(noisy, sigma)) - 0.1


def test_clipping_is_found_and_allowed_for():
    (channel,) = estimate_noise(as_uint8(with_noise(CLEAN, 40))).channels
    assert (channel.clipped_below, channel.clipped_above) == (0, 255)
    assert channel.is_constant
    assert channel.sigma == pytest.approx(40, rel=0.04)
    (channel,) = estimate_noise(with_noise(CLEAN, 40).round()).channels
    assert (channel.clipped_below, channel.clipped_above) == (None, None)


@pytest.mark.parametrize("filling", [255.0, 90.0, np.nan, "hidden"])
def test_areas_without_noise_do_not_mislead(filling):
    noisy = np.clip(with_noise(CLEAN, 12), 0, 255)
    hidden = np.zeros((256, 256, 1), bool)
    if filling == "hidden":
        hidden[:, 100:] = True
        noisy[:, 100:] = with_noise(CLEAN, 2)[:, 100:]
    else:
        noisy[:, 100:] = filling
    model, _ = measure_noise(Volume(noisy[..., None], missing=hidden))
    assert model.sigma == pytest.approx(12, rel=0.06)


def test_each_channel_has_its_own_level_and_may_have_none():
    clean = sample("astronaut_clean").astype(float)
    noisy = with_noise(clean, np.array([8, 20, 0]))
    noisy[..., 2] = 7
    noise = estimate_noise(noisy, channel_axis=-1)
    assert [channel.sigma for channel in noise.channels] == pytest.approx([8, 20, 0], rel=0.08)
    result = denoise(noisy, channel_axis=-1)
    assert (result[..., 2] == 7).all()
    assert psnr(clean[..., :2], result[..., :2]) > 34
    assert json.loads(json.dumps(noise.as_dict(), allow_nan=False))["sigma"] == noise.sigma


@pytest.mark.parametrize(("blur", "across", "down"), [((0.7, 0.7), 0.58, 0.58), ((0, 0.7), 0.58, 0)])
def test_correlated_noise_is_measured_and_removed(blur, across, down):
    noisy = CLEAN + grain(CLEAN.shape, 12, blur)
    noise = estimate_noise(noisy)
    assert noise.sigma == pytest.approx(12, rel=0.2)
    assert noise.neighbour_correlation() == pytest.approx((across, down), abs=0.12)
    assert "not white" in noise.describe()[-1]
    by_hand = max(psnr(CLEAN, denoise(noisy, sigma)) for sigma in (12, 16, 20))
    assert psnr(CLEAN, denoise(noisy)) > by_hand + 0.3


def test_camera_like_noise_in_a_jpeg():
    clean = ndimage.zoom(sample("astronaut_clean")[40:190, 50:200], (2, 2, 1)).astype(float)
    noise = grain((300, 300, 1), 6, (0.6, 0.6, 0)) + grain(clean.shape, 4, (2, 2, 0), seed=1)
    noisy = through_jpeg(clean + noise, 95)
    assert psnr(clean, denoise(noisy, channel_axis=-1)) > psnr(clean, noisy) + 4


@pytest.mark.parametrize(("gain", "read_noise", "offset"), [(4, 3, 100), (30, 20, 500), (0.5, 0.4, -3)])
def test_shot_noise_is_recovered_and_brightness_kept(gain, read_noise, offset):
    levels = [2, 3, 5, 8, 12, 20, 35, 60]
    noisy = detected(terraces(levels), gain, read_noise, offset)
    (channel,) = estimate_noise(noisy).channels
    assert channel.gain == pytest.approx(gain, rel=0.05)
    assert channel.variance_at(offset + 2 * gain) == pytest.approx(2 * gain**2 + read_noise**2, rel=0.08)

    def photons(image):
        return (image.reshape(2, 128, 4, 128).mean(axis=(1, 3)).ravel() - offset) / gain

    for detector in (None, Detector(gain, read_noise, offset)):
        result = denoise(noisy, detector=detector)
        np.testing.assert_allclose(photons(result), photons(noisy), rtol=0.01)
        assert np.std((result - offset) / gain - terraces(levels)) < 0.6


def test_offset_and_read_noise_are_told_apart_in_a_dark_image():
    (channel,) = estimate_noise(detected(terraces([0.1, 0.3, 0.6, 1, 2, 4, 8, 16]), 10, 8, 200)).channels
    assert channel.offset == pytest.approx(200, abs=2)
    assert channel.read_noise == pytest.approx(8, rel=0.15)


def test_the_cell_sample():
    assert psnr(sample("cell_clean"), denoise(sample("cell_noisy"))) > 41.5


def test_a_stack_has_one_model():
    planes = detected(np.array([2.0, 6, 15, 40, 90])[:, None, None] * np.ones((5, 96, 96)), 3, 2, 50)
    assert estimate_noise(planes).channels[0].gain == pytest.approx(3, rel=0.06)


@pytest.mark.parametrize("name", ["grass", "gravel", "brick", "camera", "astronaut"])
def test_clean_pictures_keep_their_detail(name):
    clean = getattr(data, name)()
    assert psnr(clean, denoise(clean, channel_axis=-1 if clean.ndim == 3 else None)) > 40


@pytest.mark.parametrize("quality", [None, 90])
def test_line_art_comes_back_all_but_unchanged(quality):
    page = line_art(256, paper=240)
    page = page if quality is None else through_jpeg(page, quality)
    assert psnr(page, denoise(page)) > (55 if quality is None else 42)


@pytest.mark.parametrize("quality", [75, 85, 95])
@pytest.mark.parametrize("height", [8, 9, 11])
def test_a_dense_page_saved_as_jpeg_is_not_taken_for_noise(height, quality):
    page = Image.new("L", (256, 256), 230)
    letters = np.random.default_rng(height).choice(list("etaoinshrdlucmfwypvbgk      ETA019.,"), (40, 90))
    ImageDraw.Draw(page).multiline_text((1, 0), "\n".join(map("".join, letters)), 20, spacing=1, font_size=height)
    page = through_jpeg(np.asarray(page), quality)
    assert psnr(page, denoise(page, preset="fast")) > 42


def test_paper_without_sigma_uses_the_white_level():
    noisy = with_noise(CLEAN, 20)
    assert psnr(CLEAN, denoise(noisy, preset="paper")) > psnr(CLEAN, denoise(noisy, 20, preset="paper")) - 0.1


def test_atoms_learned_under_correlated_noise_are_plain_patches():
    noisy = CLEAN + grain(CLEAN.shape, 8, 0.7)
    learned = learn_from_images([TrainingImage(Volume.from_array(noisy))], atoms=64, patches=8000)
    white = with_noise(CLEAN, 20)
    assert psnr(CLEAN, denoise(white, 20, preset="paper", dictionary=learned)) > 29


@pytest.mark.parametrize(("least", "most", "read_noise"), [(1, 3, 2), (2, 6, 4), (5, 10, 3), (100, 130, 2)])
def test_the_gain_of_a_dim_or_flat_channel_comes_with_its_error(least, most, read_noise):
    photons = least + (most - least) * ndimage.gaussian_filter(CLEAN, 1) / 255
    model = estimate_noise(detected(photons, 2, read_noise, 100), noise="photon")
    (channel,) = model.channels
    assert abs(channel.gain - 2) < 3 * channel.gain_error < 1.5
    assert channel.gain == pytest.approx(2, rel=0.12) or "±" in model.describe()[0]
