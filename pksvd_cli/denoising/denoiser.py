"""A preset fitted to one volume, and the way of one tile through it."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from pksvd_cli.denoising.stack_axes import coherent_axes
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.passage import Passage, enter, leave
from pksvd_cli.denoising.presets import Preset
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.space.working import WorkingSpace, fit_space
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.stages.dictionary import PATCH_3D, PATCH_SIZE, Coding
from pksvd_cli.stages.stack import InRuns
from pksvd_cli.stages.stage import Patches3D, Sample, Step, Tile
from pksvd_cli.threads import Progress, Workers
from pksvd_cli.volume.sampling import sample_patches
from pksvd_cli.volume.tiles import TileBounds, Halo, within
from pksvd_cli.volume.volume import Volume

# Patches to fit the working space on, when no dictionary has to be learned.
_SURVEY_PATCHES = 2_000
# The sample of a many-channel image is thinned to this many values, or to twice the image's own.
_SAMPLE_VALUES = 2**24


class Finished(NamedTuple):
    """The core of a tile, in the result's type. `removed` is a sum of squares in the input's values."""

    values: np.ndarray
    removed: float
    outliers: int


@dataclass(frozen=True)
class Denoiser:
    """The working space and the fitted stages that all tiles of a volume share."""

    space: WorkingSpace
    steps: tuple[Step, ...]
    robust: bool
    options: DenoiseOptions
    spanned: tuple[int, ...] = ()  # The leading axes along which planes borrow from each other.

    @classmethod
    def fit(
        cls, volume: Volume, noise: NoiseModel, preset: Preset, options: DenoiseOptions, workers: Workers
    ) -> "Denoiser":
        given, robust = options.dictionary, not preset.published_only

        def space_of(side: int, sigma_multipliers: tuple[float, float], depth: int = 1, axis: int = 0) -> WorkingSpace:
            values = max(3 * preset.patches * PATCH_SIZE**2, min(_SAMPLE_VALUES, 2 * volume.values.size))
            most = max(32, values // (volume.channels * depth * side**2))
            count = min(_SURVEY_PATCHES if given else preset.patches, most)
            patches = sample_patches(volume, side, count, np.random.default_rng(options.seed), depth, axis)
            return fit_space(noise, patches, sigma_multipliers=sigma_multipliers, robust=robust)

        side = (given and given.patch_size) or PATCH_SIZE
        space = space_of(side, options.sigma_multipliers)
        if side != PATCH_SIZE and min(volume.shape[-2:]) >= PATCH_SIZE:
            # The stages' constants were fitted to the power in patches of the usual size.
            space = replace(space, powers=space_of(PATCH_SIZE, options.sigma_multipliers).powers)
        sample, stages = Sample(space, options.method, given, options.seed, options.trained), preset.stages
        may_span = preset.for_stacks and not options.plane_by_plane and min(volume.shape[-2:]) >= max(side, PATCH_SIZE)
        if noise.mosaic and preset.for_mosaics:
            stages = preset.for_mosaics
        elif may_span and (axes := coherent_axes(volume, space, workers)):
            depth, side = (given.patch_depth, side) if given else PATCH_3D
            if depth > volume.shape[axes[0]]:
                depth, side = (1, side) if given else (volume.shape[axes[0]], side + 1)
            patches_3d = Patches3D(axes, space_of(side, options.sigma_multipliers, depth, axes[0]))
            sample, stages = replace(sample, patches_3d=patches_3d), preset.for_stacks
        elif noise.correlated_channels and options.trained and preset.for_photos:
            # The network for photos finds the noise's true strength again, so a boost has to come after it.
            space = space if max(options.sigma_multipliers) == 1 else space_of(side, (1.0, 1.0))
            sample, stages = replace(sample, space=space, sigma_multipliers=options.sigma_multipliers), preset.for_photos
        steps = tuple(stage.fit(sample, workers) for stage in stages)
        return cls(space, steps, robust, options, sample.patches_3d.axes if sample.patches_3d else ())

    @property
    def halo(self) -> Halo:
        """The widest of the stages' halos. What a stage gets wrong at a tile's edge barely reaches the next one."""
        return Halo.covering(step.halo for step in self.steps)

    @property
    def dictionary(self) -> Dictionary | None:
        return next((step.dictionary for step in self.steps if isinstance(step, Coding | InRuns)), None)

    def enter(self, volume: Volume, index: tuple[int, ...], window: tuple[slice, ...], workers: Workers) -> Passage:
        return enter(self.space, volume, index, window, workers, robust=self.robust)

    def denoise_tile(self, volume: Volume, cut: TileBounds, dtype: np.dtype, workers: Workers, progress: Progress) -> Finished:
        """`progress` hears of each stage as it starts."""
        progress(self.steps[0].name, 0)
        window, shape = cut.read[-2:], tuple(span.stop - span.start for span in cut.read[:-2])
        entered = workers.share(lambda index, own: self.enter(volume, index, window, own), _planes_of(cut.read))
        passages = dict(zip(_planes_of(cut.read), entered, strict=True))
        tile = Tile(
            tuple(each.plane for each in passages.values()), (window[0].start, window[1].start), volume.axes, shape
        )
        for number, step in enumerate(self.steps):
            progress(step.name, number / len(self.steps))
            tile = step.apply(tile, workers)

        planes, core = dict(zip(passages, tile.planes, strict=True)), within(cut.core[-2:], window)

        def finished(index: tuple[int, ...], own: Workers) -> tuple[np.ndarray, float]:
            return leave(
                self.space, passages[index], planes[index], core, dtype, self.options, own, robust=self.robust
            )

        results = workers.share(finished, _planes_of(cut.core))
        values = np.array([values for values, _ in results]).reshape(volume.read(cut.core).values.shape)
        outliers = sum(
            np.count_nonzero(passages[index].outliers[:, *core].any(axis=0)) for index in _planes_of(cut.core)
        )
        return Finished(values, sum(removed for _, removed in results), int(outliers))


def _planes_of(region: tuple[slice, ...]) -> list[tuple[int, ...]]:
    return list(product(*(range(span.start, span.stop) for span in region[:-2])))
