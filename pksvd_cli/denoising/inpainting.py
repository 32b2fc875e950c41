"""Filling the holes of a volume: the masked dictionary's estimate first, and then a preset's stages, iterated.

Each iteration takes the fill for noise, a little weaker than the last, and the known pixels are put back after it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from pksvd_cli.defects.sparse_fill import SIDE, coded_fill, learn_around_holes
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.pipeline import Pipeline
from pksvd_cli.denoising.presets import INPAINTING_ITERATIONS, build_inpainting_preset
from pksvd_cli.denoising.runner import run_tiles
from pksvd_cli.noise.estimate import Measurement
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.sparse.dictionary import Dictionary, middle_planes, with_dc
from pksvd_cli.stages.dictionary import in_pixel_units
from pksvd_cli.threads import Progress, Workers, share_of
from pksvd_cli.volume.casting import cast_like, steer_clear
from pksvd_cli.volume.dihedral import dihedral
from pksvd_cli.volume.lazy import AnyVolume
from pksvd_cli.volume.sampling import raw_patches, sorted_values
from pksvd_cli.volume.smoothing import blurred, box_taps
from pksvd_cli.volume.tiles import Halo, Tiling, within
from pksvd_cli.volume.volume import Region, Volume

INPAINTING_HALO = Halo(pixels=32, planes=2)
_PATCHES = 6000
# The unit of the values here is this share of the picture's spread, or the noise if that is more.
_UNIT = 1 / 50
# The σ that the fill is taken to have in the first and in the last iteration, in that unit.
_FIRST_LEVEL = 8.0
_LAST_LEVEL = 0.35
_MOMENTUM = 0.5
# Four rotations, and then the same of the mirror image.
_ORIENTATIONS = (0, 1, 2, 3, 6, 7, 4, 5)
# Holes that take up no more than this share of any square of 7 pixels need only the dictionary.
_SPARSE = 2.5 / 49


@dataclass(frozen=True)
class _Scaling:
    centre: float
    unit: float

    def forward(self, volume: Volume) -> tuple[np.ndarray, np.ndarray]:
        """The values in the unit, with 0 in the gaps, and where those are."""
        gaps = volume.gaps()
        if gaps is None:
            gaps = np.zeros(volume.values.shape, bool)
        values = np.where(gaps, 0, (volume.values - np.float64(self.centre)) / np.float64(self.unit))
        return values.clip(-1e5, 1e5).astype(np.float32), gaps

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return values * np.float64(self.unit) + self.centre


@dataclass(frozen=True)
class Inpainter:
    """`dictionary` is in the scaled values, and `sigma` is the volume's noise in its own."""

    scaling: _Scaling
    dictionary: Dictionary
    sigma: float
    options: DenoiseOptions

    @classmethod
    def fit(cls, sample: Volume, sigma: float, options: DenoiseOptions, workers: Workers) -> Self | None:
        """None if no value is known."""
        scaling = _fit_scaling(sample, sigma)
        if scaling is None:
            return None
        if (given := options.dictionary) is not None:
            return cls(scaling, with_dc(given) if given.patch_depth == 1 else middle_planes(given), sigma, options)
        patches, _ = raw_patches(sample, SIDE, _PATCHES // sample.channels, np.random.default_rng(options.seed))
        values, gaps = scaling.forward(patches)
        signals = np.moveaxis(np.where(gaps, np.nan, values), -1, 0).reshape(-1, SIDE**2)
        return cls(scaling, learn_around_holes(signals, options.method, options.seed, workers), sigma, options)

    @property
    def saved_dictionary(self) -> Dictionary:
        if self.options.dictionary is not None:
            return self.options.dictionary
        return replace(in_pixel_units(self.dictionary, np.ones(1), self.scaling.unit), sigma=self.sigma)

    def fill(self, volume: Volume, region: Region, workers: Workers, progress: Progress) -> Volume:
        """A copy in which the holes of `region` are filled. Those beyond it are missing."""
        assert volume.holes is not None
        holes = np.broadcast_to(volume.holes, volume.values.shape)
        missing = np.array(holes if volume.missing is None else holes | volume.missing)
        missing[region] &= ~holes[region]
        out = replace(volume, values=volume.values.copy(), holes=None, missing=missing if missing.any() else None)

        tiling = Tiling.of(volume, region, INPAINTING_HALO, inpainting_axes(volume, self.options))
        tiles = [bounds for bounds in tiling.tiles if holes[bounds.core].any()]
        for number, (core, read) in enumerate(tiles):
            tile = volume.read(read)
            values = self._estimate(tile, within(core, read), workers, share_of(progress, number, len(tiles)))
            result = cast_like(values, volume.dtype)
            if volume.no_data is not None:
                steer_clear(result, np.full(result.shape, self.scaling.centre), volume.no_data)
            np.copyto(out.values[core], result, where=holes[core])
        return out

    def _estimate(self, tile: Volume, core: Region, workers: Workers, progress: Progress) -> np.ndarray:
        """The core of the tile, in its own values."""
        progress("filling", 0)
        values, gaps = self.scaling.forward(tile)
        levels = [_only_value(tile.values[..., each], gaps[..., each], self.scaling) for each in range(tile.channels)]
        if None in levels:
            for *index, channel in np.ndindex(*tile.shape[:-2], tile.channels):
                plane = (*index, ..., channel)
                values[plane] = coded_fill(values[plane], gaps[plane], self.dictionary, workers)
            self._refine(Volume(values, tile.axes), gaps, workers, progress)
        estimate = self.scaling.inverse(values[core])
        for channel, level in enumerate(levels):
            if level is not None:
                estimate[..., channel] = level
        return estimate

    def _refine(self, tile: Volume, gaps: np.ndarray, workers: Workers, progress: Progress) -> None:
        """Improve the fill in place, around the holes that are not sparse."""
        most_iterations = INPAINTING_ITERATIONS[self.options.preset]
        if not most_iterations:
            return
        planes = (gaps[index].any(axis=-1) for index in tile.plane_indices())
        density = np.max([blurred(plane, box_taps(7)) for plane in planes], axis=0)
        areas = _areas_around(density > _SPARSE)
        for number, area in enumerate(areas):
            # A few iterations do for thin or scattered holes.
            usual_density = np.quantile(density[area][density[area] > _SPARSE], 0.9)
            iterations = max(round(most_iterations * min(1, 1.6 * usual_density)), 2)
            levels = self._noise_levels(iterations, most_iterations)
            region = (*tile.whole[:-2], *area)
            for done, _ in enumerate(self._iterate(tile.read(region), gaps[region], levels, workers)):
                progress("filling", (number + done / iterations) / len(areas))

    def _noise_levels(self, iterations: int, most_iterations: int) -> list[float]:
        last = max(_LAST_LEVEL, self.sigma / self.scaling.unit)
        first = last * max(_FIRST_LEVEL / last, 1.5) ** min(1, 2 * iterations / most_iterations)
        return np.geomspace(first, last, iterations).tolist()

    def _iterate(self, part: Volume, gaps: np.ndarray, levels: list[float], workers: Workers) -> Iterator[None]:
        extrapolated = Volume(part.values.copy(), part.axes)
        denoised = Volume(np.empty_like(part.values), part.axes)
        preset = build_inpainting_preset(self.options.preset, trained=self.options.trained)
        options = DenoiseOptions(dictionary=self.dictionary, plane_by_plane=self.options.plane_by_plane)
        for iteration, level in enumerate(levels):
            # Each orientation gives other groups, whose errors then average out.
            oriented = partial(dihedral, index=_ORIENTATIONS[iteration % 8], axes=(-3, -2))
            source = extrapolated.map(oriented, part.axes)
            noise = Measurement(NoiseModel((ChannelNoise(level),) * part.channels), ImageMaps())
            pipeline = Pipeline.fit(source, noise, preset, options, workers)
            tiling = Tiling.of(source, source.whole, pipeline.halo, pipeline.spanned_in(source))
            run_tiles(pipeline, source, noise.maps, tiling, denoised.map(oriented, part.axes), workers)
            change = (denoised.values - part.values) * gaps
            part.values[...] += change
            np.add(part.values, _MOMENTUM * change, out=extrapolated.values)
            yield


def inpainting_axes(volume: AnyVolume, options: DenoiseOptions) -> tuple[int, ...]:
    """The axis along which a fill may borrow from other planes, if there is one."""
    axis = volume.longest_axis
    return () if axis is None or options.plane_by_plane else (axis,)


def _fit_scaling(sample: Volume, sigma: float) -> _Scaling | None:
    channels = [values for values in sorted_values(sample) if len(values)]
    if not channels:
        # So few values are known that none was drawn.
        gaps = sample.gaps()
        if gaps is None or gaps.all():
            return None
        channels = [sample.values[~gaps].astype(np.float64)]
    known = np.concatenate(channels)
    spread = max(np.ptp(np.quantile(values, [0.01, 0.99])) for values in channels)
    spread = spread or np.ptp(known) or np.ptp(sample.extent())
    return _Scaling(float(np.median(known)), float(max(_UNIT * spread, sigma) or 1.0))


def _only_value(values: np.ndarray, gaps: np.ndarray, scaling: _Scaling) -> float | None:
    """The fill for a channel that shows nothing but one value, or nothing at all. None for any other."""
    known = values[~gaps]
    if known.size == 0:
        return scaling.centre
    return float(known[0]) if known.min() == known.max() else None


def _areas_around(marked: np.ndarray) -> list[Region]:
    """Rectangles that hold all marked pixels, with some context. One serves for all if they would cover much."""
    from scipy import ndimage

    if not marked.any():
        return []
    labels, _ = ndimage.label(ndimage.maximum_filter(marked, 2 * INPAINTING_HALO.pixels + 1))
    areas = ndimage.find_objects(labels)
    covered = sum(marked[area].size for area in areas)
    if covered < marked.size / 2:
        return areas
    return [(slice(0, marked.shape[0]), slice(0, marked.shape[1]))]
