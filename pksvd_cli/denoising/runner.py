"""Taking tiles through a pipeline, and writing their results."""

from collections import deque
from collections.abc import Iterable, Iterator
from math import prod

import numpy as np

from pksvd_cli.denoising.pipeline import Counts, Pipeline, TileResult
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.threads import Progress, Workers, no_progress, share_of
from pksvd_cli.volume.lazy import AnyVolume
from pksvd_cli.volume.tiles import TileBounds, Tiling, within
from pksvd_cli.volume.volume import Region, Volume, shape_of

# Tiles up to this size go a tile to a thread. Larger ones have enough jobs of their own.
_SMALL_TILE = 300**2


def run_tiles(
    pipeline: Pipeline,
    volume: Volume,
    maps: ImageMaps,
    tiling: Tiling,
    out: AnyVolume,
    workers: Workers,
    progress: Progress = no_progress,
) -> Counts:
    """`out` has the shape of the tiled region, and may be `volume`."""
    results = _denoised(pipeline, volume, maps, tiling.tiles, out.dtype, workers, progress)
    return write_tiles(results, tiling, out)


def write_tiles(results: Iterable[TileResult], tiling: Tiling, out: AnyVolume) -> Counts:
    """A tile waits until its last neighbour has read its halo, in case `out` is where that is read from."""
    total = Counts()
    waiting = deque[tuple[Region, np.ndarray]]()
    for bounds, result in zip(tiling.tiles, results, strict=True):
        total += result.counts
        waiting.append((within(bounds.core, tiling.region), result.values))
        if len(waiting) > tiling.lag:
            out.write(*waiting.popleft())
    for region, values in waiting:
        out.write(region, values)
    return total


def _denoised(
    pipeline: Pipeline,
    volume: Volume,
    maps: ImageMaps,
    tiles: list[TileBounds],
    dtype: np.dtype,
    workers: Workers,
    progress: Progress,
) -> Iterator[TileResult]:
    if len(tiles) == 1 or prod(shape_of(tiles[0].core)) > _SMALL_TILE:
        for number, bounds in enumerate(tiles):
            yield pipeline.denoise_tile(volume, maps, bounds, dtype, workers, share_of(progress, number, len(tiles)))
        return

    def on_one_thread(bounds: TileBounds) -> TileResult:
        return pipeline.denoise_tile(volume, maps, bounds, dtype, Workers(1), no_progress)

    progress("denoising planes", 0)
    for done, result in enumerate(workers.map(on_one_thread, tiles), 1):
        progress("denoising planes", done / len(tiles))
        yield result
