"""Inpainting, and removing outliers."""

import numpy as np
import pytest
from pictures import as_uint8, beads, gain_in_db, sample, star_field, with_noise
from skimage.restoration import inpaint_biharmonic

from pksvd_cli import PksvdError, denoise, inpaint
from pksvd_cli.metrics import psnr

CLEAN = sample("camera_clean")[60:188, 60:188]
RANDOM = np.random.default_rng(0).random(CLEAN.shape)


def scratches():
    rows, columns = np.indices(CLEAN.shape)
    return (np.abs(rows - 0.6 * columns - 20) < 2) | (np.abs(columns - 90) < 2)


@pytest.mark.parametrize("mask", [RANDOM < 0.6, scratches()], ids=["random", "scratches"])
def test_it_beats_a_biharmonic_fill_and_keeps_the_known_pixels(mask):
    result = inpaint(CLEAN * ~mask, mask)
    assert result.dtype == np.uint8 and np.array_equal(result[~mask], CLEAN[~mask])
    assert psnr(CLEAN, result, 255) > psnr(CLEAN, 255 * inpaint_biharmonic(CLEAN, mask), 255) + 0.8


def test_what_lies_in_the_holes_and_how_they_are_marked_does_not_matter():
    mask = RANDOM < 0.3
    floats = CLEAN.astype(np.float32)
    marked = [
        (np.where(mask, np.nan, floats), None),
        (np.ma.array(floats, mask=mask), None),
        (floats + 1e6 * mask, 255 * mask),
    ]
    first, *others = (inpaint(image, marks, preset="fast", threads=1 + n) for n, (image, marks) in enumerate(marked))
    assert all(np.allclose(first, other, atol=1e-3) for other in others) and not np.ma.isMaskedArray(others[0])
    assert psnr(first, inpaint(floats * 1e-9, mask, preset="fast") * 1e9, 255) > 50


def test_a_large_hole_gets_a_smooth_fill():
    ramp = np.add.outer(np.arange(200.0), np.arange(220.0))
    mask = np.zeros((200, 220), bool)
    mask[50:150, 40:160] = True
    assert np.abs(inpaint(ramp * ~mask, mask, preset="fast") - ramp).max() < 6


def test_colour_shares_one_mask_and_a_stack_borrows_from_its_neighbours():
    colour = sample("astronaut_clean")[60:188, 60:188]
    mask = RANDOM < 0.5
    assert psnr(colour, inpaint(colour * ~mask[..., None], mask, channel_axis=-1, preset="fast"), 255) > 29
    frames = np.stack([CLEAN] * 4)
    holes = np.random.default_rng(1).random((4, *CLEAN.shape)) < 0.4
    alone, together = (
        psnr(frames, inpaint(frames, holes, preset="fast", plane_by_plane=each), 255) for each in (True, False)
    )
    assert together > alone + 2


def test_with_a_sigma_the_known_pixels_are_denoised_too():
    noisy = with_noise(CLEAN, 20)
    mask = RANDOM < 0.2
    assert psnr(CLEAN, inpaint(noisy, mask, 20), 255) > psnr(CLEAN, denoise(noisy, 20), 255) - 1.3


@pytest.mark.parametrize("shape", [(1, 2), (7, 7), (8, 40), (3, 9, 9)])
def test_tiny_and_flat_images(shape):
    image = np.full(shape, 7.0)
    image.flat[0] = np.nan
    np.testing.assert_allclose(inpaint(image), 7, atol=0.01)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.ones((128, 128)), "nothing to fill from"),
        (np.zeros((128, 127)), "shape"),
        (np.zeros(128), "shape"),
        ("a.png", "shape"),
    ],
)
def test_a_mask_that_cannot_be_meant(mask, message):
    with pytest.raises(PksvdError, match=message):
        inpaint(CLEAN, mask)


@pytest.mark.parametrize("sigma", [15, None])
def test_salt_and_pepper_costs_little(sigma):
    noisy = as_uint8(with_noise(CLEAN, 15))
    broken = np.where(RANDOM < 0.05, 0, np.where(RANDOM > 0.95, 255, noisy)).astype(np.uint8)
    assert psnr(CLEAN, denoise(broken, sigma, remove_outliers=True), 255) > psnr(CLEAN, denoise(noisy, 15), 255) - 1.2


@pytest.mark.parametrize("width", [0.7, 1.5])
def test_hot_pixels_dead_columns_and_tracks_go_and_stars_stay(width):
    stars, apertures = star_field([15, 40, 200, 3000], width)
    noisy = with_noise(100 + stars, 1)
    rng = np.random.default_rng(1)
    damage = (rng.random(stars.shape) < 0.004) * rng.uniform(10, 500, stars.shape) * (stars < 0.1)
    damage[:, 64] = -60
    damage[np.arange(28, 36), np.arange(124, 132)] = 80
    plain = denoise(noisy, 1)
    corrected = denoise(noisy + damage, 1, remove_outliers=True)
    assert np.mean(np.abs(corrected - 100 - stars)[damage != 0] < 2) > 0.98
    before, after = (
        ((each - 100).reshape(4, 32, 12, 32).swapaxes(1, 2) * apertures).sum(axis=(2, 3)) for each in (plain, corrected)
    )
    assert (after > 0.98 * before).all()


def test_other_frames_show_faint_hot_pixels_and_a_ray_on_a_star():
    clean = np.stack([100 + star_field([300], 1.5)[0]] * 9)
    damage = np.zeros(clean.shape)
    peak = np.unravel_index(clean[0].argmax(), clean[0].shape)
    damage[:, 3, 5::16] = 3.5
    damage[4][peak] = 40
    noisy = with_noise(clean, 1) + damage
    result = denoise(noisy, 1, remove_outliers=True)
    assert abs((result - clean)[:, 3, 5::16].mean()) < 0.5 and abs((result - clean)[4][peak]) < 8
    assert (denoise(noisy, 1) - clean)[4][peak] > 20


def test_a_sigma_of_zero_changes_the_outliers_alone():
    noisy = with_noise(100 * beads(), 2)
    broken = noisy + 90 * (np.random.default_rng(0).random(noisy.shape) < 0.002)
    result = denoise(broken, 0, remove_outliers=True)
    assert np.mean(result != broken) < 0.0025 and gain_in_db(noisy, broken, result) > 15
