"""Finding the axes along which a stack's planes resemble each other."""

import numpy as np

from pksvd_cli.denoising.passage import enter
from pksvd_cli.space.working import WorkingSpace
from pksvd_cli.stages.coherence import MIN_COHERENCE, BlockSpectra, measure_coherence
from pksvd_cli.threads import Workers
from pksvd_cli.volume.sampling import spread_over
from pksvd_cli.volume.volume import Volume

_PAIRS, _WINDOW = 8, 256


def coherent_axes(volume: Volume, space: WorkingSpace, workers: Workers) -> tuple[int, ...]:
    """Up to two of the leading axes, the one to span first."""
    rows, columns = (-(-size // _WINDOW) for size in volume.shape[-2:])

    def coherence(job: tuple[int, tuple[int, ...]]) -> float:
        axis, (*index, row, column) = job
        tops = (
            min(at * _WINDOW, max(size - _WINDOW, 0)) for at, size in ((row, volume.height), (column, volume.width))
        )
        window = tuple(slice(top, min(top + _WINDOW, size)) for top, size in zip(tops, volume.shape[-2:], strict=True))
        places = tuple(index), (*index[:axis], index[axis] + 1, *index[axis + 1 :])
        planes = (enter(space, volume, place, window, Workers(1), robust=True).plane for place in places)
        return measure_coherence(*(BlockSpectra.of(plane, space.guide_weights) for plane in planes)).coherence

    worth = {}
    for axis, size in enumerate(volume.shape[:-2]):
        if size > 1:
            pairs = (*volume.shape[:axis], size - 1, *volume.shape[axis + 1 : -2], rows, columns)
            values = list(workers.map(coherence, ((axis, at) for at in zip(*spread_over(pairs, _PAIRS), strict=True))))
            if max(values) >= MIN_COHERENCE:
                # The planes' worth adds up, and in a smooth scene it falls with the square of their distance.
                worth[axis] = float(np.sum(np.mean(values) ** np.arange(1, min(size, _PAIRS)) ** 2))
    return tuple(sorted(worth, key=worth.__getitem__, reverse=True)[:2])
