"""A preset's stages once they are fitted, and the way of one tile through them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pksvd_cli.denoising.noise_layers import layers_of, needs_layers
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.postprocess import Postprocessing
from pksvd_cli.denoising.preprocess import Preprocessed, Preprocessing
from pksvd_cli.denoising.presets import Preset
from pksvd_cli.denoising.selection import select_postprocessing, select_stages
from pksvd_cli.noise.estimate import Measurement
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.stages.dictionary import Coding
from pksvd_cli.stages.stack import InRuns
from pksvd_cli.stages.stage import Step, Tile
from pksvd_cli.threads import Progress, Workers, between
from pksvd_cli.volume.casting import converted
from pksvd_cli.volume.lazy import AnyVolume
from pksvd_cli.volume.tiles import Halo, TileBounds, within
from pksvd_cli.volume.volume import Region, Volume, planes_in, shape_of


@dataclass(frozen=True)
class Counts:
    """What was done to a region.

    removed: the sum of the squares removed, in the input's values.
    outliers: the pixels that were kept because they stand far from their neighbours.
    filled: the pixels that were filled in.
    """

    removed: float = 0.0
    outliers: int = 0
    filled: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(self.removed + other.removed, self.outliers + other.outliers, self.filled + other.filled)


class TileResult(NamedTuple):
    """The core of a tile, in the result's type."""

    values: np.ndarray
    counts: Counts


@dataclass(frozen=True)
class Pipeline:
    """All that the tiles share.

    spanned: the leading axes along which planes borrow from each other, with −1 for the last.
    """

    preprocessing: Preprocessing
    steps: tuple[Step, ...]
    postprocessing: Postprocessing
    spanned: tuple[int, ...] = ()

    @classmethod
    def fit(cls, volume: Volume, noise: Measurement, preset: Preset, options: DenoiseOptions, workers: Workers) -> Self:
        kind, sample = select_stages(volume, noise, preset, options, workers)
        steps = tuple(stage.fit(sample, workers) for stage in preset.stages[kind])
        space = sample.space.without_patches()
        spanned = sample.patches_3d.axes if sample.patches_3d else ()
        return cls(Preprocessing(space, preset.robust), steps, select_postprocessing(space, preset, options), spanned)

    def extrapolated(self) -> Self:
        """For data that may be brighter than what it was fitted to."""
        return self._with_curves_of(self.preprocessing.space.noise.extrapolated())

    def _with_curves_of(self, noise: NoiseModel) -> Self:
        space = self.preprocessing.space.with_curves_of(noise)
        preprocessing = replace(self.preprocessing, space=space)
        return replace(self, preprocessing=preprocessing, postprocessing=replace(self.postprocessing, space=space))

    @property
    def halo(self) -> Halo:
        """The widest of the stages' halos. What a stage gets wrong at a tile's edge barely reaches the next one."""
        return Halo.covering(step.halo for step in self.steps)

    @property
    def dictionary(self) -> Dictionary | None:
        return next((step.dictionary for step in self.steps if isinstance(step, Coding | InRuns)), None)

    def spanned_in(self, volume: AnyVolume) -> tuple[int, ...]:
        """The numbers of the spanned axes. This volume may have fewer axes than the one that was fitted."""
        count = len(volume.axes)
        return tuple(count + axis for axis in self.spanned if -axis <= count)

    def denoise_tile(
        self, volume: Volume, maps: ImageMaps, bounds: TileBounds, dtype: np.dtype, workers: Workers, progress: Progress
    ) -> TileResult:
        """`progress` hears of each stage as it starts."""
        tile = volume.read(bounds.read)
        noise = self.preprocessing.space.noise
        if not self.preprocessing.robust or not needs_layers(tile, noise):
            return self._denoise_at_once(volume, maps, bounds, dtype, workers, progress)

        core = within(bounds.core, bounds.read)
        values = converted(tile.read(core), dtype).copy()
        counts = Counts()
        share_left = 1.0
        for layer in layers_of(tile, noise):
            if not layer.own[core].any():
                continue
            # How many layers there are is not known, so each takes half of what is left.
            own_progress = between(progress, 1 - share_left, 1 - share_left / 2)
            share_left /= 2
            pipeline = self._with_curves_of(layer.noise)
            own_bounds = TileBounds(core, tile.whole)
            result = pipeline._denoise_at_once(layer.volume, layer.maps, own_bounds, dtype, workers, own_progress)
            np.copyto(values, result.values, where=layer.own[core])
            counts += result.counts
        return TileResult(values, counts)

    def _denoise_at_once(
        self, volume: Volume, maps: ImageMaps, bounds: TileBounds, dtype: np.dtype, workers: Workers, progress: Progress
    ) -> TileResult:
        progress(self.steps[0].name, 0)
        noisy = self.preprocess_tile(volume, maps, bounds.read, workers)
        tile = self.tile_of(noisy, bounds.read)
        for number, step in enumerate(self.steps):
            progress(step.name, number / len(self.steps))
            tile = step.apply(tile, workers)

        planes = dict(zip(noisy, tile.planes, strict=True))
        core = within(bounds.core[-2:], bounds.read[-2:])
        kept = planes_in(bounds.core)

        def postprocess(index: tuple[int, ...], own_workers: Workers) -> tuple[np.ndarray, float]:
            beside = [noisy[other] for other in _indices_beside(index, self.spanned_in(volume)) if other in noisy]
            return self.postprocessing.apply(planes[index], noisy[index], maps, core, dtype, own_workers, beside)

        results, removed = zip(*workers.share(postprocess, kept), strict=True)
        values = np.array(results).reshape(*shape_of(bounds.core), volume.channels)
        outliers = sum(np.count_nonzero(noisy[index].outliers[:, *core].any(axis=0)) for index in kept)
        return TileResult(values, Counts(sum(removed), int(outliers)))

    def preprocess_tile(
        self, volume: Volume, maps: ImageMaps, region: Region, workers: Workers
    ) -> dict[tuple[int, ...], Preprocessed]:
        """Each plane of the region, by its index."""

        def preprocess(index: tuple[int, ...], own_workers: Workers) -> Preprocessed:
            return self.preprocessing.apply(volume, maps, index, region[-2:], own_workers)

        indices = planes_in(region)
        return dict(zip(indices, workers.share(preprocess, indices), strict=True))

    def tile_of(self, noisy: dict[tuple[int, ...], Preprocessed], region: Region) -> Tile:
        shape = shape_of(region[:-2])
        # A spanned axis that this volume lacks is one plane long.
        lacking = -min(self.spanned, default=0) - len(shape)
        first = next(iter(noisy.values()))
        return Tile(tuple(each.plane for each in noisy.values()), first.source.corner, (1,) * lacking + shape)


def _indices_beside(index: tuple[int, ...], axes: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [(*index[:axis], index[axis] + step, *index[axis + 1 :]) for axis in axes for step in (-1, 1)]
