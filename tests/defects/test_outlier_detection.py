"""Both outlier tests: the one that sets pixels aside, and the one that finds defects to fill."""

import numpy as np
import pytest
from pictures import with_noise

from pksvd_cli.defects.detection import sharp_pixels, sharp_under_cfa
from pksvd_cli.defects.outliers import set_outliers_aside
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.volume.cfa import PATTERNS, CFAPattern

BAYER = CFAPattern.of(PATTERNS["Bayer"])


def set_aside(plane, cfa=None):
    _, outliers = set_outliers_aside(NoiseModel((ChannelNoise(1.0),), mosaic=cfa), plane[None], None)
    return outliers[0]


def to_fill(plane, cfa=None):
    return sharp_under_cfa(plane, cfa, (0, 0)) if cfa else sharp_pixels(plane)


def noise():
    return with_noise(np.zeros((64, 64)), 1).astype(np.float32)


@pytest.mark.parametrize("detect", [set_aside, to_fill])
def test_hot_and_dead_pixels_are_outliers_and_a_star_is_not(detect):
    plane = noise()
    plane[0, 9] += 40
    plane[50, 20] -= 40
    rows, columns = np.indices(plane.shape)
    plane += 40 * np.exp(-(np.hypot(rows - 30, columns - 40) ** 2) / 3)
    assert np.argwhere(detect(plane)).tolist() == [[0, 9], [50, 20]]


@pytest.mark.parametrize("detect", [set_aside, to_fill])
def test_a_saturated_colour_under_a_cfa_is_no_outlier(detect):
    plane = noise()
    plane[::2, ::2] += 60
    plane[31, 31] += 400
    assert np.argwhere(detect(plane, BAYER)).tolist() == [[31, 31]]


def test_only_outliers_are_replaced():
    planes = noise()[None]
    planes[0, 20, 20] = 50
    corrected, outliers = set_outliers_aside(NoiseModel((ChannelNoise(1.0),)), planes, None)
    assert abs(corrected[0, 20, 20]) < 2
    assert np.array_equal(corrected != planes, outliers)
