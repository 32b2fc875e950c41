"""Finding the axes along which a stack's planes resemble each other."""

from math import ceil

import numpy as np

from pksvd_cli.denoising.preprocess import Preprocessing
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.space.working import WorkingSpace
from pksvd_cli.stages.coherence import MIN_COHERENCE, BlockSpectra, measure_coherence
from pksvd_cli.threads import Workers
from pksvd_cli.volume.sampling import spread_over
from pksvd_cli.volume.volume import Volume

_PAIRS = 8
_WINDOW = 256


def coherent_axes(volume: Volume, maps: ImageMaps, space: WorkingSpace, workers: Workers) -> tuple[int, ...]:
    """Up to two of the leading axes, the one to span first."""
    preprocessing = Preprocessing(space)

    def spectra(index: tuple[int, ...], window: tuple[slice, slice]) -> BlockSpectra:
        plane = preprocessing.apply(volume, maps, index, window, Workers(1)).plane
        return BlockSpectra.of(plane, space.guide_weights)

    def coherence(job: tuple[int, tuple[int, ...]]) -> float:
        axis, (*index, row, column) = job
        window = _window_span(row, volume.height), _window_span(column, volume.width)
        following = (*index[:axis], index[axis] + 1, *index[axis + 1 :])
        return measure_coherence(spectra(tuple(index), window), spectra(following, window)).coherence

    worth = {}
    for axis in volume.stack_axes:
        planes = volume.shape[axis]
        if planes == 1:
            continue
        grid = [*volume.shape[:-2], ceil(volume.height / _WINDOW), ceil(volume.width / _WINDOW)]
        grid[axis] -= 1
        cells = zip(*spread_over(tuple(grid), _PAIRS), strict=True)
        values = list(workers.map(coherence, [(axis, cell) for cell in cells]))
        if max(values) >= MIN_COHERENCE:
            # The planes' worth adds up, and in a smooth scene it falls with the square of their distance.
            distances = np.arange(1, min(planes, _PAIRS))
            worth[axis] = float(np.sum(np.mean(values) ** distances**2))
    return tuple(sorted(worth, key=worth.__getitem__, reverse=True)[:2])


def _window_span(cell: int, size: int) -> slice:
    start = min(cell * _WINDOW, max(size - _WINDOW, 0))
    return slice(start, min(start + _WINDOW, size))
