"""Taking the tiles of a volume through a fitted denoiser."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from pksvd_cli.denoising.denoiser import Denoiser, Finished
from pksvd_cli.threads import Progress, Workers, no_progress
from pksvd_cli.volume.tiles import TileBounds, Tiling, within
from pksvd_cli.volume.volume import Region, Volume

# Tiles up to this size go a tile to a thread. Larger ones have enough jobs of their own.
_SMALL_TILE = 300**2


def run_tiles(
    denoiser: Denoiser, volume: Volume, region: Region, out: Volume, workers: Workers, progress: Progress
) -> tuple[float, int]:
    """Denoise `region` into `out`, which has its shape and may be `volume`.

    Returns the sum of the squares removed, and the number of outliers.
    """
    tiling, removed, outliers = Tiling.of(volume, region, denoiser.halo, denoiser.spanned), 0.0, 0
    results = _denoised(denoiser, volume, tiling.cuts, out.values.dtype, workers, progress)
    # A tile waits until its last neighbour has read its halo.
    waiting: deque[tuple[Region, np.ndarray]] = deque()
    for cut, finished in zip(tiling.cuts, results, strict=True):
        removed, outliers = removed + finished.removed, outliers + finished.outliers
        waiting.append((within(cut.core, region), finished.values))
        if len(waiting) > tiling.lag:
            out.write(*waiting.popleft())
    for place, values in waiting:
        out.write(place, values)
    return removed, outliers


def _denoised(
    denoiser: Denoiser, volume: Volume, cuts: list[TileBounds], dtype: np.dtype, workers: Workers, progress: Progress
) -> Iterator[Finished]:
    def report(number: int) -> Progress:
        return lambda name, done: progress(name, (number + done) / len(cuts))

    if len(cuts) == 1 or volume.read(cuts[0].core).pixels > _SMALL_TILE:
        for number, cut in enumerate(cuts):
            yield denoiser.denoise_tile(volume, cut, dtype, workers, report(number))
        return
    progress("denoising planes", 0)
    results = workers.map(lambda cut: denoiser.denoise_tile(volume, cut, dtype, Workers(1), no_progress), cuts)
    for number, finished in enumerate(results):
        report(number)("denoising planes", 1)
        yield finished
