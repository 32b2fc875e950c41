"""Stacks, cubes and bands measure their own noise."""

import numpy as np
import pytest
from dense_scenes import random_field
from pictures import grain, sample, with_noise
from scipy import ndimage
from skimage import data

from pksvd_cli import denoise, estimate_noise
from pksvd_cli.metrics import psnr
from pksvd_cli.noise.model import Doubt, Evidence

SCENE = sample("camera_clean").astype(float)[64:160, 64:160]
ROWS, COLUMNS = np.indices(SCENE.shape)


def mixtures(planes, side):
    """Planes that are mixes of five pictures, each as rough as noise."""
    rng = np.random.default_rng(7)
    pictures = random_field(rng, (5, side, side), (0, 0.6, 0.6))
    return 1000 + 60 * np.einsum("pk,kyx->pyx", rng.standard_normal((planes, 5)), pictures)


@pytest.mark.parametrize(("planes", "side"), [(60, 15), (24, 50), (12, 140)])
def test_the_level_is_found_under_pictures_that_look_like_noise(planes, side):
    model = estimate_noise(with_noise(mixtures(planes, side), 10))
    assert model.evidence is Evidence.PLANES
    assert model.is_white
    assert model.sigma == pytest.approx(10, rel=0.07)


def test_many_channels_measure_each_their_own_level():
    sigmas = np.linspace(5, 30, 20)
    model = estimate_noise(with_noise(mixtures(20, 64), sigmas[:, None, None]), channel_axis=0)
    assert model.evidence is Evidence.PLANES
    errors = np.abs([channel.sigma for channel in model.channels] / sigmas - 1)
    assert np.median(errors) < 0.04
    # The others cannot predict the quietest channels well enough to measure them closely.
    assert errors.max() < 0.25


def test_correlated_noise_is_measured_with_its_spectrum():
    clean = np.stack([SCENE] * 24)
    model = estimate_noise(clean + grain(clean.shape, 15, (0, 0, 0.7)))
    assert model.evidence is Evidence.PLANES
    assert model.sigma == pytest.approx(15, rel=0.06)
    assert model.neighbour_correlation() == pytest.approx((0.58, 0), abs=0.08)


def test_uneven_noise_is_mapped():
    clean = np.stack([np.hstack([SCENE[:, :48]] * 2)] * 16)
    model = estimate_noise(with_noise(clean, np.where(COLUMNS < 48, 5, 20)))
    logs = model.places.logs[0]
    assert logs[..., -3:].mean() - logs[..., :3].mean() == pytest.approx(np.log(16), abs=0.5)


def test_oblique_noise_is_removed():
    clean = np.stack([SCENE] * 8)
    white = grain(clean.shape, 1, 0)
    streaks = sum(np.roll(white, (step, step), (1, 2)) for step in range(12))
    noisy = with_noise(clean, 5, seed=1) + 15 * streaks / streaks.std()
    assert estimate_noise(noisy).full_spectra is not None
    assert psnr(clean, denoise(noisy)) > psnr(clean, noisy) + 9


def rippled(amplitude, phases):
    clean = np.stack([SCENE] * len(phases))
    ripple = amplitude * np.sin(0.8 * COLUMNS - 1.3 * ROWS + phases[:, None, None])
    return with_noise(clean, 15) + ripple, clean, ripple


def share_kept(result, clean, ripple):
    return np.sum((result - clean) * ripple) / np.sum(ripple**2)


def test_a_ripple_below_the_noise_is_removed():
    noisy, clean, ripple = rippled(15, np.random.default_rng(0).uniform(0, 7, 12))
    assert share_kept(denoise(noisy), clean, ripple) < 0.15


def test_a_strong_ripple_goes_only_on_request():
    noisy, clean, ripple = rippled(60, np.random.default_rng(0).uniform(0, 7, 12))
    assert Doubt.STRIPES in estimate_noise(noisy).doubts
    assert share_kept(denoise(noisy), clean, ripple) > 0.9
    assert share_kept(denoise(noisy, remove_stripes=True), clean, ripple) < 0.1


def test_a_grating_that_moves_in_even_steps_is_picture():
    noisy, clean, ripple = rippled(15, 2 * np.pi / 3 * np.arange(12))
    assert share_kept(denoise(noisy), clean, ripple) > 0.85


@pytest.mark.parametrize("step", [1, 3, 7])
def test_a_moving_texture_is_not_noise(step):
    grass = data.grass().astype(float)
    clean = np.stack([grass[100:196, step * frame : step * frame + 96] for frame in range(24)])
    assert estimate_noise(with_noise(clean, 10)).sigma < 13


def test_noise_that_the_planes_share_is_counted():
    clean = np.stack([500 + 200 * random_field(np.random.default_rng(7), (96, 96), 5)] * 16)
    noisy = with_noise(clean, 30) + grain((96, 96), 40, 0, seed=1)
    assert estimate_noise(noisy).sigma == pytest.approx(50, rel=0.08)


def test_repeated_planes_do_not_hide_their_noise():
    noisy = with_noise(np.stack([SCENE] * 6), 15).repeat(2, axis=0)
    assert estimate_noise(noisy).sigma == pytest.approx(15, rel=0.1)


@pytest.mark.parametrize("blank", [0, np.nan, 4095])
def test_a_stack_may_begin_with_many_blank_planes(blank):
    noisy = with_noise(np.stack([SCENE[:64, :64] + 500] * 60), 5)
    noisy[:16] = blank
    assert estimate_noise(noisy).sigma == pytest.approx(5, rel=0.1)


def test_pixels_that_single_planes_lack_are_not_noise():
    noisy = with_noise(np.stack([SCENE] * 8), 4)
    noisy[np.random.default_rng(1).random(noisy.shape) < 0.1] = np.nan
    assert estimate_noise(noisy).sigma == pytest.approx(4, rel=0.2)


def test_blinking_spots_are_not_noise():
    spots = 150.0 * (np.random.default_rng(1).random((8, *SCENE.shape)) < 0.06)
    clean = SCENE + ndimage.gaussian_filter(spots, (0, 1.1, 1.1))
    assert estimate_noise(with_noise(clean, 2)).sigma < 2.8


def test_a_texture_in_one_channel_is_not_its_noise():
    clean = SCENE * np.linspace(0.3, 1, 6)[:, None, None]
    clean[0] += grain(SCENE.shape, 20, 1, seed=1)
    assert estimate_noise(with_noise(clean, 2), channel_axis=0).channels[0].sigma < 2.5
