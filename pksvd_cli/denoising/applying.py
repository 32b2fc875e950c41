"""Applying a model to a region of a volume of any size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pksvd_cli.denoising.model import Analysis, Model
from pksvd_cli.denoising.pipeline import Counts, TileResult
from pksvd_cli.denoising.runner import run_tiles, write_tiles
from pksvd_cli.threads import Progress, Workers, between, no_progress, share_of
from pksvd_cli.volume.casting import converted
from pksvd_cli.volume.lazy import AnyVolume, LazyVolume, empty_result
from pksvd_cli.volume.tiles import TileBounds, Tiling, within
from pksvd_cli.volume.volume import Region, Volume

# Runs the work on some blocks elsewhere, giving each a number of threads, and yields the results in order.
BlockRunner = Callable[[Sequence[Callable[[int], TileResult]]], Iterator[TileResult]]

_SHARE_OF_FILLING = 0.5


def apply_model(
    model: Model,
    volume: AnyVolume,
    analysis: Analysis | None,
    region: Region,
    out: AnyVolume,
    workers: Workers,
    progress: Progress = no_progress,
    runner: BlockRunner | None = None,
) -> Counts:
    """Denoise `region` into `out`, which has its shape and may be `volume`.

    A volume without an `analysis` is read and analysed block by block. The blocks are those of the whole volume,
    whatever the region, and wherever the data lie.
    """
    if analysis is not None:
        return _denoise_region(model, volume.read(volume.whole), analysis, region, out, Tiling.of, workers, progress)

    tiling = Tiling.of_blocks(volume, model.halo, model.spanned_in(volume)).limited_to(region)
    if isinstance(out, LazyVolume) and out.is_scratch:
        tiling = replace(tiling, lag=0)
    work = partial(_denoise_block, model.extrapolated(), volume, out.dtype)
    count = len(tiling.tiles)

    def here() -> Iterator[TileResult]:
        for number, bounds in enumerate(tiling.tiles):
            yield work(bounds, workers, share_of(progress, number, count))

    def elsewhere(run: BlockRunner) -> Iterator[TileResult]:
        for done, result in enumerate(run([partial(_with_threads, work, bounds) for bounds in tiling.tiles]), 1):
            progress("denoising blocks", done / count)
            yield result

    return write_tiles(elsewhere(runner) if runner else here(), tiling, out)


def _with_threads(work: Callable[..., TileResult], bounds: TileBounds, threads: int) -> TileResult:
    with Workers(threads) as workers:
        return work(bounds, workers, no_progress)


def _denoise_block(
    model: Model, volume: AnyVolume, dtype: np.dtype, bounds: TileBounds, workers: Workers, progress: Progress
) -> TileResult:
    progress("reading", 0)
    block = volume.read(bounds.read)
    core = within(bounds.core, bounds.read)
    out = empty_result(block, core, dtype)
    analysis = model.analyse(block, workers, progress, is_block=True)
    counts = _denoise_region(model, block, analysis, core, out, Tiling.within_block, workers, progress)
    return TileResult(out.values, counts)


def _denoise_region(
    model: Model,
    volume: Volume,
    analysis: Analysis,
    region: Region,
    out: AnyVolume,
    tiling_of: Callable[..., Tiling],
    workers: Workers,
    progress: Progress,
) -> Counts:
    pipeline = model.pipeline
    share = 0.0
    if analysis.holes is not None and analysis.filled is None:
        share = _SHARE_OF_FILLING if pipeline else 1.0
    source = model.filled(volume, analysis, region, workers, between(progress, 0, share))
    counts = Counts()
    if analysis.holes is not None and source.holes is None:
        counts = Counts(filled=int(np.count_nonzero(analysis.holes[region].any(axis=-1))))

    target = model.preparation.restoring(out, volume.dtype)
    if pipeline is None:
        target.write(target.whole, converted(source.read(region), target.dtype))
        return counts
    tiling = tiling_of(source, region, pipeline.halo, pipeline.spanned_in(source))
    return counts + run_tiles(pipeline, source, analysis.maps, tiling, target, workers, between(progress, share, 1))
