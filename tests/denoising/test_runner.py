"""The runner, with a stage of the test's own."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from pksvd_cli import denoise
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.preset_names import PRESET_NAMES
from pksvd_cli.denoising.presets import Kind, Preset, build_preset
from pksvd_cli.denoising.volumes import denoise_volume
from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.stages.dictionary import SparseCoding
from pksvd_cli.stages.stage import Halo
from pksvd_cli.volume import tiles
from pksvd_cli.volume.volume import Volume


class Box:
    """The mean over three places along the axis whose planes are closest, and along the rows and the columns."""

    name = "averaging"
    halo = Halo(pixels=1, planes=1)

    def fit(self, sample, workers):
        Box.axis = sample.patches_3d.axes[0] - 2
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
    monkeypatch.setattr(DenoiseOptions, "built_preset", Preset(100, {Kind.STACK: (Box(),)}, robust=False))
    monkeypatch.setattr(tiles, "TILE_VALUES", 3 * 12**2)
    noisy = np.random.default_rng(0).standard_normal(shape) + 3 * np.random.default_rng(1).standard_normal(shape[-2:])
    volume = Volume.from_array(noisy.copy())
    denoise_volume(volume, DenoiseOptions(1), out=volume)
    np.testing.assert_allclose(volume.to_array(), Box.of(noisy), atol=0.01)


def test_protected_pixels_come_back_as_they_are():
    noisy = np.random.default_rng(0).standard_normal((60, 60, 1))
    protected = np.eye(60, dtype=bool)[..., None]
    result = denoise_volume(Volume(noisy, protected=protected), DenoiseOptions(1)).volume.values
    assert np.array_equal(result[protected], noisy[protected])
    np.testing.assert_allclose(result[~protected], denoise(noisy, 1, channel_axis=-1)[~protected], atol=0.05)


@pytest.mark.parametrize("name", PRESET_NAMES)
@pytest.mark.parametrize("trained", [True, False])
def test_every_preset_starts_from_the_dictionary(name, trained):
    assert isinstance(build_preset(name, trained=trained).stages[Kind.GENERAL][0], SparseCoding)
