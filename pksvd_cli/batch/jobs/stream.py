"""Denoising a stack that stays on disk. Each block is measured, learned from and denoised by itself."""

from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import NamedTuple

from pksvd_cli.batch.jobs.denoise import DenoiseJob, Timings
from pksvd_cli.batch.jobs.job import Outcome, attempt
from pksvd_cli.batch.outputs.writing import writing
from pksvd_cli.batch.scoring import facts
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.volumes import denoise_volume
from pksvd_cli.files import images
from pksvd_cli.files.formats import TIFF, ZARR, Format
from pksvd_cli.files.layout import Header, Layout
from pksvd_cli.files.picture import Picture, Series
from pksvd_cli.files.stored import Region, Runner, Stored, in_turn, regions
from pksvd_cli.reports.pictures import Before
from pksvd_cli.reports.records import Record
from pksvd_cli.stages.stack import HALO
from pksvd_cli.threads import Progress, no_progress
from pksvd_cli.volume.casting import check_fits
from pksvd_cli.volume.tiles import within

# A stack of more pixels than this is streamed, in blocks of about as many with their halos.
BLOCK_PIXELS = 12_000_000
_HALO_PIXELS = 48
_IN_BLOCKS = "each block of it had its own noise model and dictionary, and those reported are the middle's"


def is_streamed(header: Header, format: Format) -> bool:
    # Another format's axes may have to be put in TIFF's order, which takes the whole array.
    is_paged = format == header.format or all(layout.axes.endswith("YX") for layout in header.layouts)
    return header.streams and (format == ZARR or (format == TIFF and is_paged)) and header.pixels > BLOCK_PIXELS


class _Tally(NamedTuple):
    values: int
    removed: float
    outliers: int
    filled: int


@dataclass(frozen=True)
class StreamJob(DenoiseJob):
    @property
    def can_be_shared(self) -> bool:
        """Whether its blocks can go to other processes."""
        return self.settings.reader.probe(self.source).format == ZARR and self.extension.lower() == ZARR.extension

    def run_with(self, run: Runner) -> Outcome:
        return self._timed(lambda: attempt(self.source, lambda: self._stream(run, 1, no_progress)))

    def _work(self, threads: int, progress: Progress) -> Outcome:
        return self._stream(in_turn(threads), threads, progress)

    def _stream(self, run: Runner, threads: int, progress: Progress) -> Outcome:
        assert self.output is not None
        settings, timings = self.settings, Timings()
        path = settings.reader.directory / self.output
        with settings.reader.stored(self.source) as picture:
            # A sample decides what must be the same for all blocks, and stands for them in the report.
            noisy = picture.sample()
            with timings.of("noise"):
                tasks = self._tasks(noisy, threads, progress)
            sample, notes = self._in_result_type(noisy.copy(), tasks)
            results, estimates = self._denoise(tasks, sample, timings, no_progress)
            options = {id(task.part.layout): task.options for task in tasks}
            result = picture.declared_as([each.layout.dtype for each in sample.series])
            tallies = []
            with (
                writing(path, [settings.reader.directory / self.source.path]),
                images.creating(
                    result, path, run, overwrite=settings.overwrite, strip_metadata=settings.strip_metadata
                ) as made,
                timings.of("blocks"),
            ):
                blocks = [
                    partial(
                        _denoise_block,
                        picture.format,
                        series,
                        core,
                        target,
                        options.get(id(seen.layout), settings.options),
                        settings.fills,
                    )
                    for series, seen, target in zip(picture.series, noisy.series, made.arrays, strict=True)
                    for core in _cores(series, target)
                ]
                for tally in run(blocks):
                    tallies.append(tally)
                    progress("denoising blocks", len(tallies) / len(blocks))
        values, removed, outliers, filled = map(sum, zip(*tallies, strict=True))
        notes += self._remarks(results, outliers, filled)
        parts, full_range = [task.part for task in tasks], settings.reader.full_range(noisy)
        dictionary = next((denoised.dictionary for denoised in results if denoised.dictionary), None)
        origin = (
            (result.series[0].layout.width - sample.series[0].layout.width) // 2,
            (result.series[0].layout.height - sample.series[0].layout.height) // 2,
        )
        record = Record(
            str(self.source.path),
            output=str(self.output),
            image=facts.image_facts(result, full_range),
            treatment=replace(
                self._treatment(parts, results, dictionary), removed_rms=(removed / max(values, 1)) ** 0.5
            ),
            scores=facts.estimated_scores(parts, estimates, full_range),
            timings=dict(timings),
            notes=(*self.notes, *picture.notes, *notes, _IN_BLOCKS, *made.notes),
            pictures=self.room
            and Before(noisy, self.room, origin).beside(sample, facts.named_noises(parts, results), dictionary),
        )
        return Outcome(record, dictionary=dictionary if settings.return_dictionary else None)


def _halos(layout: Layout) -> list[int]:
    """In a hyperstack, a halo along both axes would be most of the block."""
    is_plain = sum(size > 1 for size in layout.plane_shape) == 1
    return [_HALO_PIXELS if axis in "YX" else HALO.planes * (is_plain and axis not in "CS") for axis in layout.axes]


def _cores(series: Series, target: Stored) -> list[Region]:
    """Blocks of whole chunks, so that no two write to one. Each grows along the axis where its edges cost most."""
    layout, halos = series.layout, _halos(series.layout)
    costs = [0 if axis in "CS" else _HALO_PIXELS if axis in "YX" else HALO.planes for axis in layout.axes]
    lengths = [
        size if axis == "S" else min(chunk, size)
        for axis, size, chunk in zip(layout.axes, layout.shape, target.chunks, strict=True)
    ]
    while short := [axis for axis, size in enumerate(layout.shape) if costs[axis] and lengths[axis] < size]:
        axis = max(short, key=lambda axis: costs[axis] / lengths[axis])
        read = prod(
            min(size, length + 2 * halo) for size, length, halo in zip(layout.shape, lengths, halos, strict=True)
        )
        if read >= BLOCK_PIXELS and lengths[axis] >= costs[axis] + halos[axis]:
            break
        lengths[axis] += target.chunks[axis]
    return regions(layout.shape, lengths)


def _denoise_block(
    format: Format, series: Series, core: Region, target: Stored, options: DenoiseOptions, fills: bool, threads: int
) -> _Tally:
    layout = series.layout
    read = tuple(
        slice(max(0, span.start - halo), min(size, span.stop + halo))
        for span, halo, size in zip(core, _halos(layout), layout.shape, strict=True)
    )
    block, inner = series.block(read), within(core, read)
    result = block.with_pixels(block.pixels[inner]).as_type(target.dtype)
    spans = dict(zip(layout.axes, inner, strict=True))
    region = (
        *(span for axis, span in zip(layout.axes, inner, strict=True) if axis not in "CYXS"),
        spans["Y"],
        spans["X"],
    )
    tallies = [_Tally(0, 0.0, 0, 0)]
    for part, out in zip(*(Picture(format, [each]).parts() for each in (block, result)), strict=True):
        volume = replace(part.volume, holes=replace(part.volume, missing=None).gaps()) if fills else part.volume
        check_fits(volume, target.dtype)
        denoised, size = (
            denoise_volume(volume, replace(options, threads=threads), region=region, out=out.volume),
            out.volume.values.size,
        )
        tallies.append(_Tally(size, size * denoised.removed_rms**2, denoised.outliers, denoised.filled))
    result.clip()
    target.write(core, result.pixels)
    return _Tally(*map(sum, zip(*tallies, strict=True)))
