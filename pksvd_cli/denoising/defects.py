"""Marking the broken pixels of a volume, so that they can be filled."""

from dataclasses import replace

import numpy as np

from pksvd_cli.defects.detection import passing_pixels, sharp_pixels, stuck_pixels, stuck_values
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.space.stabilise import Stabiliser
from pksvd_cli.threads import Workers
from pksvd_cli.volume.masks import filled
from pksvd_cli.volume.sampling import raw_patches, sorted_values
from pksvd_cli.volume.tiles import TileBounds, Halo, Tiling, within
from pksvd_cli.volume.volume import Volume

_HALO, _FRAMES = Halo(16), 9


def with_holes(volume: Volume, marks: np.ndarray) -> Volume:
    gaps = replace(volume, holes=None).gaps()
    marks = marks if gaps is None else marks & ~gaps
    return replace(volume, holes=marks if volume.holes is None else marks | volume.holes) if marks.any() else volume


def with_stuck_marked(volume: Volume) -> Volume:
    """Salt and pepper can be so dense that the noise cannot be measured until it is set aside."""
    stuck = [stuck_values(values) for values in sorted_values(volume)]
    if not any(stuck):
        return volume
    corners = raw_patches(volume, 2, 4000, np.random.default_rng(0))[0].values.astype(np.float64)
    marks = np.zeros(volume.values.shape, bool)
    for channel, values in enumerate(stuck):
        own = corners[..., channel][~np.isin(corners[..., channel], values).any(axis=(1, 2))]
        twists = np.abs(np.diff(np.diff(own), axis=1))
        sigma = float(np.nanmedian(twists)) / 1.349 if np.isfinite(twists).any() else 0.0
        for core, read in Tiling.of(volume, volume.whole, _HALO).cuts if values else ():
            plane = np.nan_to_num(volume.values[read][..., channel].reshape(volume.read(read).shape[-2:]))
            marks[core][..., channel] = stuck_pixels(plane, values, sigma)[within(core, read)[-2:]]
    return with_holes(volume, marks)


def with_sharp_marked(volume: Volume, noise: NoiseModel, workers: Workers, *, plane_by_plane: bool) -> Volume:
    marks = np.zeros(volume.values.shape, bool)
    axis = int(np.argmax(volume.shape[:-2])) if volume.axes else None
    centres = [float(np.median(values)) if len(values) else 0.0 for values in sorted_values(volume)]
    channels = [channel for channel, each in enumerate(noise.channels) if each.sigma > 0]

    def stable(index: tuple[int, ...], window: tuple[slice, ...], own: int) -> np.ndarray:
        part = volume.plane(index).read(window).channel(channels[own])
        values = Stabiliser(noise.channels[channels[own]], centres[channels[own]]).forward(part.values[..., 0])
        return values if (gaps := part.gaps()) is None else filled(values, gaps[..., 0])

    def mark(job: tuple[TileBounds, int]) -> None:
        (core, read), own = job
        index, window = tuple(span.start for span in core[:-2]), read[-2:]
        variance = noise.places.variance_in(index, *(np.arange(span.start, span.stop) for span in window))
        # The strongest noise near a pixel counts, so that a map that errs low makes no outliers.
        deviation = 1 if variance is None else np.sqrt(variance.max(axis=0) if noise.correlated_channels else variance[own]).clip(1)
        plane = stable(index, window, own) / deviation
        found = _sharp_among_own_colour(plane, (window[0].start, window[1].start), noise)
        if axis is not None and volume.shape[axis] > 2 and not plane_by_plane and not noise.mosaic:
            nearest = sorted(
                range(max(0, index[axis] - _FRAMES), min(volume.shape[axis], index[axis] + _FRAMES)),
                key=lambda at: abs(at - index[axis]),
            )
            others = [
                stable((*index[:axis], at, *index[axis + 1 :]), window, own) / deviation for at in nearest[1:_FRAMES]
            ]
            # A hot pixel that is too faint for one frame shows in their median.
            lasting = np.median([plane, *others], axis=0) * np.float32(((len(others) + 1) / 1.6) ** 0.5)
            found |= passing_pixels(plane, others[:4]) | sharp_pixels(lasting)
        marks[core][..., channels[own]] = found[within(core, read)[-2:]]

    workers.run(
        mark, ((cut, own) for cut in Tiling.of(volume, volume.whole, _HALO).cuts for own in range(len(channels)))
    )
    return with_holes(volume, marks)


def _sharp_among_own_colour(plane: np.ndarray, origin: tuple[int, int], noise: NoiseModel) -> np.ndarray:
    """In a mosaic, a pixel must stand out both among its own colour and among its nearest neighbours."""
    if not noise.mosaic:
        return sharp_pixels(plane)
    found = sharp_pixels(plane - noise.mosaic.colour_offsets(plane, origin, 5))
    for sites in noise.mosaic.sites:
        found[sites] &= sharp_pixels(np.ascontiguousarray(plane[sites]))
    return found
