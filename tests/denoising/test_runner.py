"""The runner, with a stage of the test's own."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from pksvd_cli import denoise
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.pipeline import denoise_volume
from pksvd_cli.denoising.preset_names import PRESET_NAMES
from pksvd_cli.denoising.presets import PRESETS, Preset
from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.stages.stage import Halo
from pksvd_cli.volume import tiles
from pksvd_cli.volume.volume import Volume


class Box:
    """The mean over three places along every axis."""

    name, halo = "averaging", Halo(pixels=1, planes=1)

    def fit(self, sample, workers):
        return self

    def apply(self, tile, workers):
        stack = np.array([plane.noisy.pixels[0] for plane in tile.planes])
        means = ndimage.uniform_filter(stack.reshape(*tile.shape, *stack.shape[1:]), 3).reshape(stack.shape)
        pairs = zip(tile.planes, means, strict=True)
        return replace(tile, planes=tuple(replace(plane, estimate=Canvas.of(mean[None])) for plane, mean in pairs))


@pytest.mark.parametrize("shape", [(11, 40, 50), (6, 7, 20, 30)])
def test_a_stage_with_a_halo_in_depth_sees_its_neighbours_even_in_place(shape, monkeypatch):
    monkeypatch.setitem(PRESETS, "box", Preset(100, (Box(),), published_only=True))
    monkeypatch.setattr(tiles, "TILE_VALUES", 36 * 12**2)
    noisy = np.random.default_rng(0).standard_normal(shape)
    volume = Volume.from_array(noisy.copy())
    denoise_volume(volume, DenoiseOptions(1, preset="box"), out=volume)
    np.testing.assert_allclose(volume.to_array(), ndimage.uniform_filter(noisy, 3), atol=0.01)


def test_kept_pixels_come_back_as_they_are():
    noisy = np.random.default_rng(0).standard_normal((60, 60, 1))
    kept = np.eye(60, dtype=bool)[..., None]
    result = denoise_volume(Volume(noisy, kept=kept), DenoiseOptions(1)).volume.values
    assert np.array_equal(result[kept], noisy[kept])
    np.testing.assert_allclose(result[~kept], denoise(noisy, 1, channel_axis=-1)[~kept], atol=0.05)


def test_the_command_line_offers_every_preset():
    assert tuple(PRESETS) == PRESET_NAMES
