"""Defects of a few pixels, and dead pixels that are too near the picture to stand out one by one."""

import numpy as np
import pytest
from pictures import as_uint8, beads, gain_in_db, grain, sample, star_field, with_noise

from pksvd_cli import Detector, denoise
from pksvd_cli.defects.clusters import coloured_specks, sharp_clusters
from pksvd_cli.defects.outliers import set_outliers_aside
from pksvd_cli.noise.model import ChannelNoise, NoiseModel

SHAPES = {
    "square": np.ones((2, 2)),
    "corner": np.array([[1, 1], [1, 0]]),
    "uneven": np.array([[1, 4], [2, 9]]),
    "nine": np.ones((3, 3)),
}
DEMOSAICED = np.outer([0.5, 1, 0.5], [0.5, 1, 0.5])


def scattered(shape):
    """A plane of 128×128 pixels with 16 copies of the shape."""
    cell = np.zeros((32, 32))
    cell[13 : 13 + len(shape), 14 : 14 + len(shape)] = shape
    return np.tile(cell, (4, 4))


@pytest.mark.parametrize("height", [40, -40, 3000])
@pytest.mark.parametrize("name", SHAPES)
def test_a_cluster_on_a_slope_is_found_whole(name, height):
    damage = height * scattered(SHAPES[name])
    plane = with_noise(damage + np.arange(128), 1).astype(np.float32)
    assert np.array_equal(sharp_clusters(plane), damage != 0)


@pytest.mark.parametrize("width", [0.68, 1, 2])
def test_stars_are_no_clusters(width):
    stars, _ = star_field([20, 40, 80, 130, 200, 1000, 1e5], width)
    assert not sharp_clusters(with_noise(stars, 1).astype(np.float32)).any()


def test_clusters_are_filled():
    clean = 500 + 1000 * beads(128)
    damage = 3000 * scattered(SHAPES["square"])
    result = denoise(with_noise(clean, 30) + damage, remove_outliers=True)
    assert np.abs(result - clean)[damage > 0].max() < 200


def test_a_white_glint_is_no_speck():
    glints = with_noise(np.multiply.outer([40, 36, 30], scattered(DEMOSAICED)), 1).astype(np.float32)
    assert not coloured_specks(glints).any()


@pytest.mark.parametrize("colour", range(3))
def test_a_photo_loses_its_coloured_specks(colour):
    clean = 20 + 0.3 * sample("astronaut_clean")[:128, :128]
    noisy = clean + grain((128, 128, 1), 3, (0.6, 0.6, 0)) + grain(clean.shape, 1.5, (1.2, 1.2, 0), seed=1)
    damage = 140 * scattered(DEMOSAICED)
    noisy[..., colour] += damage
    result = denoise(as_uint8(noisy), channel_axis=-1, remove_outliers=True)
    assert np.mean(np.abs(result - clean)[damage > 0, colour] < 20) > 0.9


def test_a_stain_keeps_its_spots():
    clean = 500 + 300 * np.stack([beads(128, seed) for seed in range(3)], axis=-1)
    spots = 1000 * scattered(np.exp(-np.square(np.indices((7, 7)) - 3).sum(axis=0) / 1.5))
    clean[..., 1] += spots
    result = denoise(with_noise(clean, 20), 20, channel_axis=-1, remove_outliers=True)
    assert np.abs(result - clean)[spots == 1000, 1].max() < 150


@pytest.mark.parametrize("background", [250, 400, 600])
@pytest.mark.parametrize("sigma", [None, 50])
def test_dead_pixels_do_not_darken_the_good_ones(sigma, background):
    clean = background + 1000 * beads(192)
    dead = np.random.default_rng(1).random(clean.shape) < 0.01
    noisy = (with_noise(clean, 50).clip(0) * ~dead).astype(np.uint16)
    result = denoise(noisy, sigma)
    assert result[~dead].mean() == pytest.approx(noisy[~dead].mean(), abs=0.5)
    assert np.mean(result[dead] == 0) > 0.9 and gain_in_db(clean, noisy, result, ~dead) > 11


def test_dead_pixels_among_photon_counts():
    clean = 25 + 100 * beads(192)
    dead = np.random.default_rng(1).random(clean.shape) < 0.01
    noisy = np.random.default_rng(2).poisson(clean) * ~dead * 1.0
    assert denoise(noisy, detector=Detector(1))[~dead].mean() == pytest.approx(noisy[~dead].mean(), abs=0.04)


def test_the_clipped_end_of_a_heavy_tail_is_not_stuck():
    plane = np.random.default_rng(0).laplace(4, 0.9, (1, 256, 256)).clip(0).astype(np.float32)
    _, outliers = set_outliers_aside(NoiseModel((ChannelNoise(1.0),)), plane, None)
    assert np.mean(plane == 0) > 0.004 and outliers[plane == 0].mean() < 0.05


def test_nor_is_a_black_that_only_the_shadows_fall_to():
    levels = np.linspace(5, 12, 256)
    plane = with_noise(np.tile(levels, (1, 256, 1)), 1).astype(np.float32)
    plane[np.random.default_rng(1).random(plane.shape) < 0.03 * np.exp(5 - levels)] = 0
    _, outliers = set_outliers_aside(NoiseModel((ChannelNoise(1.0),)), plane, None)
    assert outliers[plane == 0].mean() < 0.4
