"""Denoising the parts of one picture, each with a model of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pksvd_cli.batch.inputs.masks import with_holes
from pksvd_cli.batch.jobs.job import Timings
from pksvd_cli.batch.jobs.settings import DenoiseSettings
from pksvd_cli.denoising.applying import BlockRunner
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.risk import ErrorEstimate, estimate_error
from pksvd_cli.denoising.volumes import Denoised, Fitted, region_of, share_of_fitting
from pksvd_cli.files.picture import Part, Picture
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.threads import Progress, between, share_of
from pksvd_cli.volume.blocks import loaded_unless_large
from pksvd_cli.volume.lazy import AnyVolume
from pksvd_cli.volume.volume import Region, Volume


@dataclass
class Task:
    """A part with its own options. It is fitted when that is first needed, and keeps the fit only until it is used."""

    part: Part
    options: DenoiseOptions
    _fitted: Fitted | None = None

    def noise(self, progress: Progress) -> NoiseModel:
        self._fitted = self._fitted or Fitted.to(self.part.volume, self.options, progress)
        return self._fitted.model.noise

    def denoise(self, region: Region, out: AnyVolume, progress: Progress, runner: BlockRunner | None) -> Denoised:
        volume = loaded_unless_large(self.part.volume)
        share = share_of_fitting(volume, self.options)
        fitted = self._fitted or Fitted.to(volume, self.options, between(progress, 0, share))
        self._fitted = None
        return fitted.apply(volume, region, out, between(progress, share, 1), runner)


def plan_tasks(picture: Picture, mask: Picture | None, settings: DenoiseSettings, threads: int) -> list[Task]:
    parts, full_ranges = zip(*settings.reader.ranged_parts(picture), strict=True)
    if settings.fills:
        parts = tuple(with_holes(parts, mask))
    all_options = settings.given_noise.options_for(picture, settings.options)
    tasks = []
    for part, full_range, options in zip(parts, full_ranges, all_options, strict=True):
        sigma = settings.sigma.in_pixel_values(part, full_range) if settings.sigma else None
        tasks.append(Task(part, replace(options, sigma=sigma, threads=threads, fills=settings.fills)))
    return tasks


class PartResults(NamedTuple):
    """`estimates` is empty unless they were asked for."""

    denoised: list[Denoised]
    estimates: list[ErrorEstimate]


def denoise_parts(
    tasks: Sequence[Task],
    result: Picture,
    settings: DenoiseSettings,
    timings: Timings,
    progress: Progress,
    *,
    estimate_psnr: bool,
    runner: BlockRunner | None = None,
) -> PartResults:
    """`result` is the tasks' own picture, or one that differs from it by the crop, its type or where it lies."""
    results = PartResults([], [])
    for number, (task, target) in enumerate(zip(tasks, result.parts(upright=True), strict=True)):
        own_progress = share_of(progress, number, len(tasks))
        noisy = task.part.volume
        if estimate_psnr and not settings.crop and isinstance(noisy, Volume):
            # The estimate needs the noisy pixels, which the result may replace.
            noisy = noisy.map(np.copy, noisy.axes)
        denoised = task.denoise(region_of(noisy, settings.crop), target.volume, own_progress, runner)
        results.denoised.append(denoised)
        timings.update(denoised.timings)
        if estimate_psnr and settings.crop:
            results.estimates.append(ErrorEstimate(None, "a crop has too few pixels to estimate it from"))
        elif estimate_psnr:
            own_progress("estimating PSNR", 1)
            with timings.of("estimating PSNR"):
                results.estimates.append(estimate_error(noisy, denoised, task.options))
    return results
