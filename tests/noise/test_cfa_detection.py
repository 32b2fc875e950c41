"""Grids of spots have peaks at the frequencies of a colour filter array."""

import numpy as np
import pytest
from pictures import grain, sample, with_noise
from scipy import ndimage

from pksvd_cli.noise.cfa_detection import detect_cfa
from pksvd_cli.volume.cfa import PATTERNS
from pksvd_cli.volume.volume import Volume


def grid_of_spots(period, size, shift, blur=0):
    spots = ((np.indices((192, 192)) + shift) % period < size).all(axis=0)
    spots = ndimage.gaussian_filter(1.0 * spots, blur)
    return with_noise(500 + 1500 * spots * (1 + grain(spots.shape, 0.2, 12)), 60, seed=period)


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("period", [4, 5, 6, 8, 12, 16, 20, 24])
def test_a_grid_of_spots_is_no_sensor(period, size):
    for shift in range(4):
        assert detect_cfa(Volume.from_array(grid_of_spots(period, size, shift))) is None


@pytest.mark.parametrize("period", [8, 16])
def test_nor_is_a_wide_grid_of_soft_ones(period):
    assert detect_cfa(Volume.from_array(grid_of_spots(period, 2, 0, blur=0.5))) is None


@pytest.mark.parametrize("tint", [(1, 0.05, 0.02), (0.02, 0.1, 1), (0.5, 1, 0.5)])
@pytest.mark.parametrize("name", PATTERNS)
def test_a_sensor_that_sees_one_colour_is_still_found(name, tint):
    colours = np.tile(PATTERNS[name], (96, 96))[:192, :192]
    light = sample("camera_clean")[:192, :192] * np.take(tint, colours)
    found = detect_cfa(Volume.from_array(1.0 * np.random.default_rng(0).poisson(light)))
    assert found is not None and found.name == name
