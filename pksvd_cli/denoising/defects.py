"""Marking the defective pixels of a volume as holes, so that they can be filled."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pksvd_cli.defects.clusters import coloured_specks
from pksvd_cli.defects.detection import passing_pixels, sharp_pixels, sharp_under_cfa, stuck_pixels, stuck_values
from pksvd_cli.defects.outliers import stable_deviation
from pksvd_cli.noise.estimate import Measurement
from pksvd_cli.space.stabilise import Stabiliser
from pksvd_cli.threads import Workers
from pksvd_cli.volume.masks import filled
from pksvd_cli.volume.sampling import raw_patches, sorted_values
from pksvd_cli.volume.tiles import Halo, TileBounds, Tiling, within
from pksvd_cli.volume.volume import Origin, Region, Volume

DEFECT_HALO = Halo(16)
# A plane is compared with this many others, and with the nearest of them alone.
_OTHER_FRAMES = 8
_NEAREST_FRAMES = 4
_QUADS = 4000
# The median of |a − b − c + d| over the pixels of a 2×2 square, for σ = 1.
_MEDIAN_TWIST = 1.349


def with_stuck_marked(volume: Volume) -> Volume:
    """Salt and pepper can be so dense that the noise cannot be measured until it is set aside."""
    stuck = [stuck_values(values) for values in sorted_values(volume)]
    if not any(stuck):
        return volume
    quads, _ = raw_patches(volume, 2, _QUADS, np.random.default_rng(0))
    marks = np.zeros(volume.values.shape, bool)
    for channel, values in enumerate(stuck):
        if not values:
            continue
        sigma = _sigma_without(quads.values[..., channel].astype(np.float64), values)
        for core, read in Tiling.of(volume, volume.whole, DEFECT_HALO).tiles:
            tile = volume.read(read)
            plane = np.nan_to_num(tile.values[..., channel].reshape(tile.height, tile.width))
            marks[core][..., channel] = stuck_pixels(plane, values, sigma)[within(core, read)[-2:]]
    return _with_holes(volume, marks)


def _sigma_without(quads: np.ndarray, stuck: list[float]) -> float:
    """From those squares of 2×2 pixels that hold no stuck value."""
    sound = quads[~np.isin(quads, stuck).any(axis=(1, 2))]
    twists = np.abs(np.diff(np.diff(sound), axis=1))
    return float(np.nanmedian(twists)) / _MEDIAN_TWIST if np.isfinite(twists).any() else 0.0


def with_sharp_marked(volume: Volume, noise: Measurement, workers: Workers, *, plane_by_plane: bool) -> Volume:
    axis = volume.longest_axis
    if axis is not None and (plane_by_plane or volume.shape[axis] <= 2):
        axis = None
    centres = [float(np.median(values)) if len(values) else 0.0 for values in sorted_values(volume)]
    noisy = [index for index, channel in enumerate(noise.model.channels) if channel.sigma > 0]
    searches = [
        _Search(volume.channel(index), Stabiliser(noise.model.channels[index], centres[index]), noise, row, axis)
        for row, index in enumerate(noisy)
    ]
    marks = np.zeros(volume.values.shape, bool)

    def mark(job: tuple[TileBounds, int]) -> None:
        (core, read), row = job
        found = searches[row].find(tuple(span.start for span in core[:-2]), read[-2:])
        marks[core][..., noisy[row]] = found[within(core, read)[-2:]]

    def mark_specks(bounds: TileBounds) -> None:
        core, read = bounds
        planes = np.array([search.plane(tuple(span.start for span in core[:-2]), read[-2:]) for search in searches])
        marks[core] |= coloured_specks(planes)[within(core, read)[-2:]][..., None]

    tiles = Tiling.of(volume, volume.whole, DEFECT_HALO).tiles
    workers.run(mark, product(tiles, range(len(noisy))))
    # In other data, such as stains, a spot in one channel is what the user is looking for.
    is_photo = noise.model.correlated_channels or volume.origin is Origin.DEVELOPED
    if is_photo and len(noisy) == volume.channels == 3:
        workers.run(mark_specks, tiles)
    return _with_holes(volume, marks)


@dataclass(frozen=True)
class _Search:
    """In one channel, which is this `row` of the noise's maps. Frames of one scene lie along `axis`, if any do."""

    channel: Volume
    stabiliser: Stabiliser
    noise: Measurement
    row: int
    axis: int | None

    def plane(self, index: tuple[int, ...], window: Region) -> np.ndarray:
        """In units of the local σ."""
        return self._stable(index, window) / self._deviation(index, window)

    def find(self, index: tuple[int, ...], window: Region) -> np.ndarray:
        plane = self.plane(index, window)
        if cfa := self.noise.model.mosaic:
            return sharp_under_cfa(plane, cfa, self.channel.plane(index).read(window).corner)
        found = sharp_pixels(plane)
        if self.axis is None:
            return found
        deviation = self._deviation(index, window)
        others = [self._stable(other, window) / deviation for other in self._nearest_frames(index, self.axis)]
        # A hot pixel that is too faint for one frame shows in their median.
        lasting = np.median([plane, *others], axis=0) * np.float32(((len(others) + 1) / 1.6) ** 0.5)
        return found | passing_pixels(plane, others[:_NEAREST_FRAMES]) | sharp_pixels(lasting)

    def _stable(self, index: tuple[int, ...], window: Region) -> np.ndarray:
        part = self.channel.plane(index).read(window)
        values = self.stabiliser.forward(part.values[..., 0])
        gaps = part.gaps()
        return values if gaps is None else filled(values, gaps[..., 0])

    def _deviation(self, index: tuple[int, ...], window: Region) -> np.ndarray | int:
        rows, columns = (np.arange(span.start, span.stop) for span in window)
        variance = self.noise.maps.variance.interpolated(index, rows, columns)
        if variance is None:
            return 1
        deviation = np.broadcast_to(stable_deviation(self.noise.model, variance), variance.shape)
        # A map that errs low must make no outliers.
        return deviation[self.row].clip(1)

    def _nearest_frames(self, index: tuple[int, ...], axis: int) -> list[tuple[int, ...]]:
        own = index[axis]
        near = range(max(0, own - _OTHER_FRAMES - 1), min(self.channel.shape[axis], own + _OTHER_FRAMES + 1))
        nearest = sorted(near, key=lambda frame: abs(frame - own))[1 : _OTHER_FRAMES + 1]
        return [(*index[:axis], frame, *index[axis + 1 :]) for frame in nearest]


def _with_holes(volume: Volume, marks: np.ndarray) -> Volume:
    """Pixels that are missing anyway are no defects."""
    if (gaps := replace(volume, holes=None).gaps()) is not None:
        marks = marks & ~gaps
    if not marks.any():
        return volume
    return replace(volume, holes=marks if volume.holes is None else marks | volume.holes)
