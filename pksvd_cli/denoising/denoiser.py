"""A preset fitted to one volume, and the way of one tile through it."""

from dataclasses import dataclass

import numpy as np

from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.presets import Preset
from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.space.working import WorkingSpace, fit_space
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.stages.dictionary import PATCH_SIZE, Coding
from pksvd_cli.stages.stage import Plane, Sample, Step, Tile
from pksvd_cli.threads import Progress, Workers, row_bands
from pksvd_cli.volume.casting import cast_like
from pksvd_cli.volume.masks import flat_areas
from pksvd_cli.volume.sampling import at_least, sample_patches
from pksvd_cli.volume.tiles import Cut, Halo, within
from pksvd_cli.volume.volume import Volume

# With measured noise, an area of one value this wide is padding, saturation or drawing, and is left alone.
_FLAT_SIDE = 16
# Patches to fit the working space on, when no dictionary has to be learned.
_SURVEY_PATCHES = 2_000
# The sample of a many-channel image is thinned to this many values.
_SAMPLE_VALUES = 2**24


@dataclass(frozen=True)
class Denoiser:
    """The working space and the fitted stages that all tiles of a volume share."""

    space: WorkingSpace
    steps: tuple[Step, ...]
    options: DenoiseOptions

    @classmethod
    def fit(
        cls, volume: Volume, noise: NoiseModel, preset: Preset, options: DenoiseOptions, workers: Workers
    ) -> "Denoiser":
        given = options.dictionary
        side = (given and given.patch_size) or PATCH_SIZE
        count = min(
            _SURVEY_PATCHES if given else preset.patches, max(256, _SAMPLE_VALUES // (volume.channels * side**2))
        )
        patches = sample_patches(volume, side, count, np.random.default_rng(options.seed))
        sample = Sample(fit_space(noise, patches, max(options.strength, 1)), options.method, given, options.seed)
        return cls(sample.space, tuple(stage.fit(sample, workers) for stage in preset.stages), options)

    @property
    def halo(self) -> Halo:
        """The widest of the stages' halos. What a stage gets wrong at a tile's edge barely reaches the next one."""
        return Halo.covering(step.halo for step in self.steps)

    @property
    def dictionary(self) -> Dictionary | None:
        return next((step.dictionary for step in self.steps if isinstance(step, Coding)), None)

    def denoise_tile(self, volume: Volume, cut: Cut, workers: Workers, progress: Progress) -> np.ndarray:
        """The values of the tile's core. `progress` hears of each stage as it starts."""
        progress(self.steps[0].name, 0)
        read = at_least(volume.read(cut.read), len(self.space.patch_amplitudes))
        origin, indices = (cut.read[-2].start, cut.read[-1].start), list(read.plane_indices())
        planes, untouched = zip(*(self.enter(read.plane(index), origin, workers) for index in indices), strict=True)
        tile = Tile(planes, origin, read.axes, read.shape[:-2])
        for number, step in enumerate(self.steps):
            progress(step.name, number / len(self.steps))
            tile = step.apply(tile, workers)
        out, core = read.values.copy(), within(cut.core, cut.read)
        for index, plane, mask in zip(indices, tile.planes, untouched, strict=True):
            if all(span.start <= place < span.stop for place, span in zip(index, core, strict=False)):
                self._leave(plane, mask, out[index], workers)
        return out[core]

    def enter(self, plane: Volume, origin: tuple[int, int], workers: Workers) -> tuple[Plane, np.ndarray]:
        """A plane in the working space, and which of its pixels are to stay as they are."""
        channels, untouched = self.space.noisy_channels(plane)
        if self.options.sigma is None:
            untouched |= flat_areas(channels, _FLAT_SIDE).all(axis=0)
        if plane.kept is not None:
            untouched |= np.moveaxis(np.broadcast_to(plane.kept, plane.values.shape), -1, 0)[self.space.channels]
        noisy = Canvas.of(self.space.forward(channels, workers))
        return Plane(noisy, noisy, self.space.local_variance(noisy.pixels[0], origin)), untouched

    def _leave(self, plane: Plane, untouched: np.ndarray, out: np.ndarray, workers: Workers) -> None:
        """Write the estimate over the noisy pixels in `out` (height, width, channels)."""
        denoised, kept_noise = self.space.inverse(plane.estimate.pixels, workers), max(0, 1 - self.options.strength)

        def write_rows(rows: slice) -> None:
            for values, mask, channel in zip(denoised[:, rows], untouched[:, rows], self.space.channels, strict=True):
                if kept_noise:
                    values += kept_noise * (out[rows, :, channel] - values)
                np.copyto(out[rows, :, channel], cast_like(values, out.dtype), where=~mask)

        workers.run(write_rows, row_bands(*out.shape[:2]))
