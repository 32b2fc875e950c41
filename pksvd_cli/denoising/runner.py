"""Taking the tiles of a volume through a fitted denoiser."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from pksvd_cli.denoising.denoiser import Denoiser
from pksvd_cli.threads import Progress, Workers, no_progress, spans
from pksvd_cli.volume.tiles import Cut, Tiling, within
from pksvd_cli.volume.volume import Region, Volume

# Tiles up to this size go a tile to a thread. Larger ones have enough jobs of their own.
_SMALL_TILE = 300**2


def run_tiles(
    denoiser: Denoiser, volume: Volume, region: Region, out: Volume, workers: Workers, progress: Progress
) -> float:
    """Denoise `region` into `out`, which has its shape and may be `volume`. Returns the sum of the squares removed."""
    tiling = Tiling.of(volume, region, denoiser.halo)

    def write(cut: Cut, values: np.ndarray) -> float:
        squares = _squared_difference(volume.read(cut.core).values, values)
        out.write(within(cut.core, region), values)
        return squares

    # A tile waits until its last neighbour has read its halo.
    waiting: deque[tuple[Cut, np.ndarray]] = deque()
    removed = 0.0
    for finished in zip(tiling.cuts, _denoised(denoiser, volume, tiling.cuts, workers, progress), strict=True):
        waiting.append(finished)
        if len(waiting) > tiling.lag:
            removed += write(*waiting.popleft())
    return removed + sum(write(*finished) for finished in waiting)


def _denoised(
    denoiser: Denoiser, volume: Volume, cuts: list[Cut], workers: Workers, progress: Progress
) -> Iterator[np.ndarray]:
    def report(number: int) -> Progress:
        return lambda name, done: progress(name, (number + done) / len(cuts))

    if len(cuts) == 1 or volume.read(cuts[0].core).pixels > _SMALL_TILE:
        for number, cut in enumerate(cuts):
            yield denoiser.denoise_tile(volume, cut, workers, report(number))
        return
    progress("denoising planes", 0)
    results = workers.map(lambda cut: denoiser.denoise_tile(volume, cut, Workers(1), no_progress), cuts)
    for number, values in enumerate(results):
        report(number)("denoising planes", 1)
        yield values


def _squared_difference(before: np.ndarray, after: np.ndarray) -> float:
    squares = 0.0
    for rows in spans(before.shape[-3], 64):
        with np.errstate(invalid="ignore"):
            change = np.subtract(before[..., rows, :, :], after[..., rows, :, :], dtype=np.float64).ravel()
        change[np.isnan(change)] = 0
        squares += float(np.einsum("i,i->", change, change))
    return squares
