"""Taking one plane of a tile into the working space."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from pksvd_cli.defects.outliers import set_outliers_aside
from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.space.stabilise import LIMIT
from pksvd_cli.space.working import WorkingSpace
from pksvd_cli.stages.stage import Plane
from pksvd_cli.threads import Workers
from pksvd_cli.volume.cfa import site_sets
from pksvd_cli.volume.masks import filled, free_of_saturation, padding
from pksvd_cli.volume.sampling import at_least
from pksvd_cli.volume.volume import Region, Volume


@dataclass(frozen=True)
class Preprocessed:
    """A plane for the stages, with what postprocessing needs. Arrays are (C, height, width), of the noisy channels.

    source: the plane as it was read, mirrored out to the size of a patch if it is smaller.
    pixels: its values less any banding.
    stable: those after variance stabilisation, with gaps and outliers filled in.
    valid: the values that are measurements of the scene. All others come back as they are.
    reserved: for each channel, the values that mark no data, which no valid pixel may become.
    """

    plane: Plane
    source: Volume
    pixels: np.ndarray
    stable: np.ndarray
    valid: np.ndarray
    outliers: np.ndarray
    reserved: list[list[float]]


@dataclass(frozen=True)
class Preprocessing:
    """If it is `robust`, it also looks for padding and outliers."""

    space: WorkingSpace
    robust: bool = True

    def apply(
        self, volume: Volume, maps: ImageMaps, index: tuple[int, ...], window: Region, workers: Workers
    ) -> Preprocessed:
        """The `window` of the plane at `index`."""
        space = self.space
        source = at_least(volume.plane(index).read(window), len(space.patch_amplitudes))
        rows = _mapped_lines(window[0], source.height)
        columns = _mapped_lines(window[1], source.width)

        original = self._noisy_channels(source, source.values)
        pixels = original
        if maps.bands is not None:
            pixels = original - maps.bands.offsets(index, window)[space.channels]
        stable = space.stabilising.forward(pixels, workers)

        gaps = ~(np.abs(stable) < LIMIT)
        if (missing := source.gaps()) is not None:
            gaps |= self._noisy_channels(source, missing)
            original = np.where(gaps, np.nan, original)
        if (graphics := maps.graphics_at((*index, rows[:, None], columns))) is not None:
            gaps |= graphics
        reserved = [[] if source.no_data is None else [source.no_data] for _ in stable]
        if self.robust and (found := padding(original)) is not None:
            flat, beside_noise = found
            gaps |= flat
            for values, channel in zip(reserved, original, strict=True):
                values += np.unique(channel[beside_noise]).tolist()
        self._fill(stable, gaps)

        variance = maps.variance.interpolated(index, rows, columns)
        outliers = np.zeros(stable.shape, bool)
        if self.robust:
            stable, outliers = set_outliers_aside(space.noise, stable, variance)
        valid = ~(gaps | outliers)
        self._clear_protected(valid, source, original)

        noisy = Canvas.of(space.whitened(stable, workers))
        plane = Plane(noisy, noisy, noisy, space.whitened_variance(variance), stable)
        return Preprocessed(plane, source, pixels, stable, valid, outliers & ~gaps, reserved)

    def _noisy_channels(self, source: Volume, array: np.ndarray) -> np.ndarray:
        return source.channels_first(array)[self.space.channels]

    def _fill(self, stable: np.ndarray, gaps: np.ndarray) -> None:
        with_gaps = np.flatnonzero(gaps.any(axis=(1, 2)))
        for channel, sites in product(with_gaps, site_sets(self.space.noise.mosaic)):
            stable[channel][sites] = filled(stable[channel][sites], gaps[channel][sites])

    def _clear_protected(self, valid: np.ndarray, source: Volume, original: np.ndarray) -> None:
        if source.protected is not None:
            valid &= ~self._noisy_channels(source, source.protected)
        if source.saturation is not None:
            valid &= original < source.saturation
        if self.space.noise.mosaic:
            valid &= free_of_saturation(original)


def _mapped_lines(span: slice, count: int) -> np.ndarray:
    """Where `count` rows or columns lie in the maps. Those that were mirrored out count as the last."""
    return (span.start + np.arange(count)).clip(max=span.stop - 1)
