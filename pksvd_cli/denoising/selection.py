"""The one place where a volume's facts choose its stages, and make the sample that those are fitted to."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.postprocess import Postprocessing, algebraic_inverse, photo_inverse, unbiased_inverse
from pksvd_cli.denoising.presets import Kind, Preset
from pksvd_cli.denoising.stack_axes import coherent_axes
from pksvd_cli.noise.estimate import Measurement
from pksvd_cli.space.working import WorkingSpace, fit_space
from pksvd_cli.stages.dictionary import PATCH_3D, PATCH_SIZE
from pksvd_cli.stages.stage import Patches3D, Sample
from pksvd_cli.threads import Workers
from pksvd_cli.volume.casting import cast_like
from pksvd_cli.volume.rounding import cast_keeping_means
from pksvd_cli.volume.sampling import sample_patches
from pksvd_cli.volume.volume import Volume

# Patches to fit the working space on, when no dictionary has to be learned.
_SURVEY_PATCHES = 2_000
# The sample of a many-channel image is thinned to this many values, or to twice the image's own.
_SAMPLE_VALUES = 2**24
_FEWEST_PATCHES = 32


class Selection(NamedTuple):
    kind: Kind
    sample: Sample


def select_stages(
    volume: Volume, noise: Measurement, preset: Preset, options: DenoiseOptions, workers: Workers
) -> Selection:
    """The first kind that suits the volume, of those that the preset has: CFA, stack, photo, general."""
    sampler = _Sampler(volume, noise, preset, options)
    given = options.dictionary
    side = (given and given.patch_size) or PATCH_SIZE
    shortest = min(volume.height, volume.width)
    space = sampler.space(side, options.sigma_multipliers)
    if side != PATCH_SIZE and shortest >= PATCH_SIZE:
        # The stages' constants were fitted to the power in patches of the usual size.
        space = replace(space, powers=sampler.space(PATCH_SIZE, options.sigma_multipliers).powers)
    sample = Sample(space, options.method, given, options.seed)

    if Kind.CFA in preset.stages and noise.model.mosaic:
        return Selection(Kind.CFA, sample)
    may_span = Kind.STACK in preset.stages and not options.plane_by_plane and shortest >= max(side, PATCH_SIZE)
    if may_span and (axes := coherent_axes(volume, noise.maps, space, workers)):
        return Selection(Kind.STACK, replace(sample, patches_3d=sampler.patches_3d(axes, side)))
    if Kind.PHOTO in preset.stages and noise.model.correlated_channels:
        # The network for photos finds the noise's true strength again, so a greater one has to come after it.
        if max(options.sigma_multipliers) > 1:
            space = sampler.space(side, (1.0, 1.0))
        return Selection(Kind.PHOTO, replace(sample, space=space, sigma_multipliers=options.sigma_multipliers))
    return Selection(Kind.GENERAL, sample)


def select_postprocessing(space: WorkingSpace, preset: Preset, options: DenoiseOptions) -> Postprocessing:
    if not preset.robust:
        return Postprocessing(space, algebraic_inverse, cast_like, options.strengths)
    inverse = photo_inverse if space.noise.correlated_channels else unbiased_inverse
    return Postprocessing(space, inverse, cast_keeping_means, options.strengths, bounded=True)


@dataclass(frozen=True)
class _Sampler:
    volume: Volume
    noise: Measurement
    preset: Preset
    options: DenoiseOptions

    def space(self, side: int, sigma_multipliers: tuple[float, float], depth: int = 1, axis: int = 0) -> WorkingSpace:
        """With patches of this side that span `depth` planes along `axis`."""
        most_values = max(3 * self.preset.patches * PATCH_SIZE**2, min(_SAMPLE_VALUES, 2 * self.volume.values.size))
        most_patches = max(_FEWEST_PATCHES, most_values // (self.volume.channels * depth * side**2))
        wanted = _SURVEY_PATCHES if self.options.dictionary else self.preset.patches
        rng = np.random.default_rng(self.options.seed)
        patches = sample_patches(self.volume, side, min(wanted, most_patches), rng, depth, axis)
        model, maps = self.noise
        return fit_space(model, maps, patches, sigma_multipliers=sigma_multipliers, robust=self.preset.robust)

    def patches_3d(self, axes: tuple[int, ...], flat_side: int) -> Patches3D:
        planes = self.volume.shape[axes[0]]
        if given := self.options.dictionary:
            depth = given.patch_depth if given.patch_depth <= planes else 1
            side = flat_side
        else:
            depth, side = PATCH_3D
            if depth > planes:
                depth = planes
                side += 1
        space = self.space(side, self.options.sigma_multipliers, depth, axes[0])
        from_the_last = tuple(axis - len(self.volume.axes) for axis in axes)
        return Patches3D(from_the_last, space)
