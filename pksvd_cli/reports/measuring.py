"""Filling in a record from what was measured on each channel."""

import math
from collections.abc import Sequence

from pksvd_cli.denoising.risk import ErrorEstimate
from pksvd_cli.files.picture import Channel, Picture
from pksvd_cli.metrics import psnr_from_mse
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.reports.records import Record
from pksvd_cli.reports.scores import Reference, mean_over_channels


def overall_rms(channels: Sequence[Channel], values: Sequence[float]) -> float:
    return math.sqrt(mean_over_channels(channels, [float(value) ** 2 for value in values]))


def record_shape(record: Record, picture: Picture) -> None:
    layout = picture.series[0].layout
    record.width, record.height = layout.displayed_size
    record.channels = layout.samples * layout.channels
    record.planes = sum(series.layout.planes for series in picture.series)
    record.dtype = layout.dtype.name


def record_noise(record: Record, channels: Sequence[Channel], models: Sequence[NoiseModel]) -> None:
    record.sigma = overall_rms(channels, [model.sigma for model in models])
    for channel, model in zip(channels, models, strict=True):
        record.noise.append({"name": channel.name or None, **model.as_dict()})
        record.noise_description += [f"{channel.name}: {line}" if channel.name else line for line in model.describe()]


def record_score_before(record: Record, reference: Reference, noisy: Picture) -> None:
    record.reference, record.psnr_peak = reference.name, reference.peak
    record.notes += reference.notes
    record.mse_before, record.psnr_before, record.ssim_before = reference.score(noisy)


def record_score_after(record: Record, reference: Reference, result: Picture) -> None:
    record.mse_after, record.psnr_after, record.ssim_after = reference.score(result)


def record_estimates(record: Record, channels: Sequence[Channel], estimates: Sequence[ErrorEstimate]) -> None:
    """One channel without an estimate leaves the image without one."""
    errors = [estimate.mse for estimate in estimates if estimate.mse is not None]
    if len(errors) == len(estimates) and record.psnr_peak:
        record.estimated_psnr = psnr_from_mse(mean_over_channels(channels, errors), record.psnr_peak)
    else:
        record.no_estimate_reason = next(estimate.reason for estimate in estimates if estimate.mse is None)
