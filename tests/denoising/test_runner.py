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
    """The mean over three places along the axis whose planes are closest, and along the rows and the columns."""

    name, halo = "averaging", Halo(pixels=1, planes=1)

    def fit(self, sample, workers):
        Box.axis = sample.patches_3d.axes[0]
        return self

    @staticmethod
    def of(stack):
        return ndimage.uniform_filter(stack, 3, axes=(Box.axis, -2, -1))

    def apply(self, tile, workers):
        stack = np.array([plane.noisy.pixels[0] for plane in tile.planes])
        means = self.of(stack.reshape(*tile.shape, *stack.shape[1:])).reshape(stack.shape)
        pairs = zip(tile.planes, means, strict=True)
        return replace(tile, planes=tuple(replace(plane, estimate=Canvas.of(mean[None])) for plane, mean in pairs))


@pytest.mark.parametrize("shape", [(11, 40, 50), (6, 7, 20, 30)])
def test_a_stage_with_a_halo_in_depth_sees_its_neighbours_even_in_place(shape, monkeypatch):
    monkeypatch.setitem(PRESETS, "box", Preset(100, (), for_stacks=(Box(),), published_only=True))
    monkeypatch.setattr(tiles, "TILE_VALUES", 3 * 12**2)
    noisy = np.random.default_rng(0).standard_normal(shape) + 3 * np.random.default_rng(1).standard_normal(shape[-2:])
    volume = Volume.from_array(noisy.copy())
    denoise_volume(volume, DenoiseOptions(1, preset="box"), out=volume)
    np.testing.assert_allclose(volume.to_array(), Box.of(noisy), atol=0.01)


def test_kept_pixels_come_back_as_they_are():
    noisy = np.random.default_rng(0).standard_normal((60, 60, 1))
    kept = np.eye(60, dtype=bool)[..., None]
    result = denoise_volume(Volume(noisy, kept=kept), DenoiseOptions(1)).volume.values
    assert np.array_equal(result[kept], noisy[kept])
    np.testing.assert_allclose(result[~kept], denoise(noisy, 1, channel_axis=-1)[~kept], atol=0.05)


def test_the_command_line_offers_every_preset():
    assert tuple(PRESETS) == PRESET_NAMES
