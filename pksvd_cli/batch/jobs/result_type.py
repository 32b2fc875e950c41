"""The type of a file's result, and whether anything that can be seen was done."""

from collections.abc import Sequence

import numpy as np

from pksvd_cli.batch.jobs.job import blamed_on_options
from pksvd_cli.batch.jobs.parts import Task
from pksvd_cli.batch.jobs.settings import DenoiseSettings
from pksvd_cli.denoising.volumes import Denoised
from pksvd_cli.files.formats import Format
from pksvd_cli.files.picture import Picture
from pksvd_cli.threads import Progress, between
from pksvd_cli.volume.blocks import sample_of
from pksvd_cli.volume.casting import check_fits, scale_to
from pksvd_cli.volume.sampling import sorted_values

# Whole numbers cannot hold a result if nine tenths of the pixels lie within this many, with at most this σ.
_FEW_LEVELS = 16
_FINE_SIGMA = 2
# Removing less than this share of a picture's range cannot be seen.
_NEXT_TO_NOTHING = 1 / 400


def in_result_type(
    picture: Picture, tasks: Sequence[Task], settings: DenoiseSettings, format: Format, progress: Progress
) -> tuple[Picture, list[str]]:
    """The picture itself if the result has its type, or else a copy, and any notes."""
    if settings.result_type is not None:
        with blamed_on_options():
            return with_type(picture, settings.result_type)
    is_free = settings.dtype is None and format.measures and not picture.series[0].layout.raw
    if is_free and any(_needs_fractions(task, between(progress, 0, 0)) for task in tasks):
        note = "the result is float32, since whole numbers cannot hold so faint a picture: --dtype same rounds it"
        return picture.as_type(np.dtype(np.float32)), [note]
    return picture, []


def with_type(picture: Picture, dtype: np.dtype) -> tuple[Picture, list[str]]:
    """The picture itself if it has this type, or else a copy, and any notes."""
    sources = {series.layout.dtype for series in picture.series} - {dtype}
    if not sources:
        return picture, []
    for part in picture.parts():
        check_fits(part.volume, dtype)
    scales = {scale_to(dtype, source) for source in sources} - {1}
    notes = [f"the values were multiplied by {scale}, from 8 bits to 16" for scale in scales]
    if any(series.lookup_table is not None for series in picture.series):
        notes.append(f"the lookup table was left out, since it has no place beside {dtype} values")
    return picture.as_type(dtype), notes


def _needs_fractions(task: Task, progress: Progress) -> bool:
    """Whether rounding would undo much of the denoising, as it does at a photon or so a pixel."""
    layout = task.part.layout
    if layout.limits is None or layout.extras or layout.indexed or not any(task.options.strengths):
        return False
    for index, values in enumerate(sorted_values(sample_of(task.part.volume))):
        if not len(values):
            continue
        low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
        if high - low > _FEW_LEVELS:
            continue
        # Channels that are copies of the first have no noise of their own.
        for noise in task.noise(progress).channels[index : index + 1]:
            if noise.sigma > 0 and noise.variance_at(middle) <= _FINE_SIGMA**2:
                return True
    return False


def is_idle(denoised: Denoised) -> bool:
    if not denoised.removed_rms:
        return True
    channels = sorted_values(sample_of(denoised.volume))
    spans = [np.ptp(np.quantile(values, [0.01, 0.99])) for values in channels if len(values)]
    return bool(denoised.removed_rms <= _NEXT_TO_NOTHING * max(spans, default=0))
