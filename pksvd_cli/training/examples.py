"""Training examples for a stage. They come through the stages before it, just as a user's image does."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.pipeline import Pipeline
from pksvd_cli.denoising.preprocess import Preprocessed
from pksvd_cli.denoising.presets import Kind, Preset
from pksvd_cli.noise.estimate import Measurement
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.space.working import WorkingSpace
from pksvd_cli.stages.stage import Tile
from pksvd_cli.threads import Workers
from pksvd_cli.volume.volume import Region, Volume


class Example(NamedTuple):
    """What a refinement network learns from.

    values: float16 (height, width, C, F + 1): for each channel its F features, and then the residual that the network
        should add. That of a stack has a leading axis of planes.
    loss_constant: a number for the loss to use with it, such as a weight.
    """

    values: np.ndarray
    loss_constant: float

    @classmethod
    def of(cls, features: np.ndarray, targets: np.ndarray, loss_constant: float) -> Self:
        """`features` is (..., C, F, height, width), and `targets` is (..., C, height, width)."""
        both = np.concatenate([features, targets[..., None, :, :]], axis=-3)
        channels_last = np.moveaxis(both, (-4, -3), (-2, -1))
        return cls(np.ascontiguousarray(channels_last, np.float16), loss_constant)


def random_dihedral(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """One of the eight rotations and reflections of the first two axes."""
    if rng.random() < 0.5:
        image = image[::-1]
    return np.rot90(image, int(rng.integers(4)))


def white_noise(sigma: float, channels: int) -> Measurement:
    return Measurement(NoiseModel((ChannelNoise(sigma),) * channels), ImageMaps())


def first_stages(preset: Preset, kind: Kind, count: int) -> Preset:
    """A preset with only the first `count` stages for this kind of data, and with none for any other."""
    return replace(preset, stages={Kind.GENERAL: (), kind: preset.stages[kind][:count]})


@dataclass(frozen=True)
class EarlierStages:
    """The stages before the one in training, fitted to one noisy volume. A `window` is rows and columns."""

    pipeline: Pipeline
    noisy: Volume
    maps: ImageMaps

    @classmethod
    def fit(cls, noisy: Volume, noise: Measurement, preset: Preset) -> Self:
        return cls(Pipeline.fit(noisy, noise, preset, DenoiseOptions(), Workers(1)), noisy, noise.maps)

    @property
    def space(self) -> WorkingSpace:
        return self.pipeline.preprocessing.space

    def preprocess(self, volume: Volume, window: Region | None = None) -> dict[tuple[int, ...], Preprocessed]:
        """Each plane of the noisy volume or of its reference, by its index."""
        return self.pipeline.preprocess_tile(volume, self.maps, self._region(window), Workers(1))

    def reference(self, clean: Volume, window: Region | None = None) -> list[np.ndarray]:
        """Each plane (C, height, width) of the clean volume, in the working space."""
        return [each.plane.noisy.pixels for each in self.preprocess(clean, window).values()]

    def estimate(self, window: Region | None = None) -> Tile:
        """What the stages make of the noisy volume. The window counts as an image of its own."""
        tile = self.pipeline.tile_of(self.preprocess(self.noisy, window), self._region(window))
        tile = replace(tile, origin=(0, 0))
        for step in self.pipeline.steps:
            tile = step.apply(tile, Workers(1))
        return tile

    def _region(self, window: Region | None) -> Region:
        whole = self.noisy.whole
        return (*whole[:-2], *window) if window else whole
