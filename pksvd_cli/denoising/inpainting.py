"""Filling the holes of a volume: the masked dictionary's estimate first, and then a preset's stages in turns.

Each turn takes the fill for noise, a little weaker than the last, and the known pixels are put back after it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.presets import FILLING, Filling
from pksvd_cli.denoising.runner import run_tiles
from pksvd_cli.defects.sparse_fill import SIDE, coded_fill, learn_around_holes
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.sparse.dictionary import Dictionary, middle_planes, with_dc
from pksvd_cli.stages.dictionary import in_pixel_units
from pksvd_cli.threads import Progress, Workers, no_progress
from pksvd_cli.volume.casting import cast_like, steer_clear
from pksvd_cli.volume.sampling import raw_patches, sorted_values
from pksvd_cli.volume.smoothing import blurred, box_taps
from pksvd_cli.volume.tiles import Halo, Tiling, within
from pksvd_cli.volume.volume import Region, Volume

_PATCHES, _HALO = 6000, Halo(pixels=32, planes=2)
# The unit of the values here is this share of the picture's spread, or the noise if that is more.
_UNIT = 1 / 50
_FIRST_LEVEL, _LAST_LEVEL, _MOMENTUM = 8.0, 0.35, 0.5
# Holes that take up no more than this share of any square of 7 pixels need only the dictionary.
_SPARSE = 2.5 / 49


def fill_holes(
    volume: Volume, region: Region, sigma: float, options: DenoiseOptions, workers: Workers, progress: Progress
) -> tuple[Volume, Dictionary | None, int]:
    """A copy of `volume` with the holes of `region` filled, the dictionary, and their number. `sigma` is its noise."""
    assert volume.holes is not None
    holes, samples = np.broadcast_to(volume.holes, volume.values.shape), sorted_values(volume)
    # Holes beyond the region stay missing.
    missing = np.array(holes if volume.missing is None else holes | volume.missing)
    missing[region] &= ~holes[region]
    out, known = (
        replace(volume, values=volume.values.copy(), holes=None, missing=missing if missing.any() else None),
        np.concatenate(samples),
    )
    if not holes.any() or not len(known):
        return replace(volume, holes=None), None, 0
    origin, spread = np.median(known), max(np.ptp(np.quantile(each, [0.01, 0.99])) for each in samples if len(each))
    unit = max(_UNIT * (spread or np.ptp(known)), sigma) or 1.0

    def scaled(part: Volume) -> tuple[np.ndarray, np.ndarray]:
        gaps = np.zeros(part.values.shape, bool) if (found := part.gaps()) is None else found
        return (np.where(gaps, 0, (part.values - origin) / unit).clip(-1e5, 1e5)).astype(np.float32), gaps

    if (given := options.dictionary) is None:
        progress("learning", 0)
        patches, gaps = scaled(
            raw_patches(volume, SIDE, _PATCHES // volume.channels, np.random.default_rng(options.seed))[0]
        )
        signals = np.moveaxis(np.where(gaps, np.nan, patches), -1, 0).reshape(-1, SIDE**2)
        dictionary = learn_around_holes(signals, options.method, options.seed, workers)
    else:
        dictionary = with_dc(given) if given.patch_depth == 1 else middle_planes(given)
    filler = _Filler(dictionary, FILLING[options.preset], options, max(_LAST_LEVEL, sigma / unit))
    spanned = (int(np.argmax(volume.shape[:-2])),) if volume.axes and not options.plane_by_plane else ()
    cuts = [cut for cut in Tiling.of(volume, region, _HALO, spanned).cuts if holes[cut.core].any()]
    for number, (core, read) in enumerate(cuts):

        def report(done: float, number: int = number) -> None:
            progress("filling", (number + done) / len(cuts))

        values, gaps = scaled(volume.read(read))
        filler.fill(Volume(values, volume.axes), gaps, workers, report)
        result = cast_like(values[within(core, read)] * np.float64(unit) + origin, volume.values.dtype)
        if volume.no_data is not None:
            steer_clear(result, np.full(result.shape, origin), volume.no_data)
        np.copyto(out.values[core], result, where=holes[core])
    return (
        out,
        given or replace(in_pixel_units(dictionary, np.ones(1), unit), sigma=sigma),
        int(np.count_nonzero(holes[region].any(axis=-1))),
    )


@dataclass(frozen=True)
class _Filler:
    dictionary: Dictionary
    filling: Filling
    options: DenoiseOptions
    last_level: float

    def fill(self, tile: Volume, gaps: np.ndarray, workers: Workers, report: Callable[[float], None]) -> None:
        values = tile.values
        for index in np.ndindex(*tile.shape[:-2], tile.channels):
            plane = (*index[:-1], ..., index[-1])
            values[plane] = coded_fill(values[plane], gaps[plane], self.dictionary, workers)
        planes = [gaps[index].any(axis=-1) for index in tile.plane_indices()]
        density = np.max([blurred(each, box_taps(7)) for each in planes], axis=0)
        areas = _areas_around(density > _SPARSE) if self.filling.turns else []
        for number, area in enumerate(areas):
            region = (*tile.whole[:-2], *area)
            # A few turns do for thin or scattered holes.
            turns = round(self.filling.turns * min(1, 1.6 * np.quantile(density[area][density[area] > _SPARSE], 0.9)))
            for turn, _ in enumerate(self._turns(tile.read(region), gaps[region], max(turns, 2), workers)):
                report((number + turn / max(turns, 2)) / len(areas))

    def _turns(self, part: Volume, gaps: np.ndarray, turns: int, workers: Workers) -> Iterator[None]:
        """Improve the fill of `part` in place."""
        first = self.last_level * max(_FIRST_LEVEL / self.last_level, 1.5) ** min(1, 2 * turns / self.filling.turns)
        ahead, denoised = Volume(part.values.copy(), part.axes), Volume(np.empty_like(part.values), part.axes)
        options = DenoiseOptions(
            dictionary=self.dictionary, trained=self.options.trained, plane_by_plane=self.options.plane_by_plane
        )
        for turn, level in enumerate(np.geomspace(first, self.last_level, turns).tolist()):
            # Each way of laying it down gives other groups, whose errors then average out.
            source, target = (each.map(partial(_turned, turn=turn), part.axes) for each in (ahead, denoised))
            noise = NoiseModel((ChannelNoise(level),) * part.channels)
            denoiser = Denoiser.fit(source, noise, self.filling.preset, options, workers)
            run_tiles(denoiser, source, source.whole, target, workers, no_progress)
            change = (denoised.values - part.values) * gaps
            part.values[...] += change
            np.add(part.values, _MOMENTUM * change, out=ahead.values)
            yield


def _turned(values: np.ndarray, turn: int) -> np.ndarray:
    return np.rot90(values[..., ::-1, :] if turn // 4 % 2 else values, turn, (-3, -2))


def _areas_around(marked: np.ndarray) -> list[Region]:
    """Rectangles that hold all marked pixels, with some context. One serves for all if they would cover much."""
    from scipy import ndimage

    if not marked.any():
        return []
    areas = ndimage.find_objects(ndimage.label(ndimage.maximum_filter(marked, 2 * _HALO.pixels + 1))[0])
    covered = sum(marked[area].size for area in areas)
    return areas if covered < marked.size / 2 else [(slice(0, marked.shape[0]), slice(0, marked.shape[1]))]
