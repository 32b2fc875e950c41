"""The parts of a record, from what was measured on each part of a picture."""

import math
from collections.abc import Sequence

from pksvd_cli.batch.scoring.reference import Reference, Score, mean_over_parts
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.risk import ErrorEstimate
from pksvd_cli.denoising.volumes import Denoised
from pksvd_cli.files.picture import Part, Picture
from pksvd_cli.metrics import psnr_from_mse
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.reports.records import ImageFacts, Scores, Treatment


def overall_rms(parts: Sequence[Part], values: Sequence[float]) -> float:
    return math.sqrt(mean_over_parts(parts, [float(value) ** 2 for value in values]))


def history(options: DenoiseOptions, results: Sequence[Denoised], *, fills: bool) -> str:
    """One line of ASCII that fits a FITS card."""
    from importlib.metadata import version

    sigma = max(denoised.noise.sigma for denoised in results)
    choices = [options.preset, f"sigma {sigma:.3g}"]
    if not options.trained:
        choices.append("untrained")
    if options.strength != 1:
        choices.append(f"strength {options.strength:.3g}")
    if options.remove_outliers:
        choices.append("outliers filled")
    if any(denoised.pattern_rms for denoised in results):
        choices.append("fixed pattern")
    if options.remove_stripes:
        choices.append("stripes")
    return f"{'Inpainted' if fills else 'Denoised'} by pksvd {version('pksvd')}: {', '.join(choices)}"[:72]


def image_facts(picture: Picture, data_range: float) -> ImageFacts:
    layout = picture.series[0].layout
    planes = sum(series.layout.planes for series in picture.series)
    return ImageFacts(*layout.displayed_size, layout.samples * layout.parts, planes, layout.dtype.name, data_range)


def noise_facts(parts: Sequence[Part], models: Sequence[NoiseModel]) -> Treatment:
    pairs = list(zip(parts, models, strict=True))
    return Treatment(
        sigma=overall_rms(parts, [model.sigma for model in models]),
        noise=[{"name": part.name or None, **model.as_dict()} for part, model in pairs],
        noise_description=[
            f"{part.name}: {line}" if part.name else line for part, model in pairs for line in model.describe()
        ],
    )


def doubts(parts: Sequence[Part], models: Sequence[NoiseModel]) -> list[str]:
    """A note for each thing that was kept though it may be noise, with the names of its parts unless all have it."""
    notes = []
    for doubt in dict.fromkeys(doubt for model in models for doubt in model.doubts):
        names = [part.name for part, model in zip(parts, models, strict=True) if doubt in model.doubts]
        notes.append(doubt.value if len(names) == len(parts) else f"{'; '.join(names)}: {doubt.value}")
    return notes


def named_noises(parts: Sequence[Part], results: Sequence[Denoised]) -> list[tuple[str, NoiseModel]]:
    return [(part.name, denoised.noise) for part, denoised in zip(parts, results, strict=True)]


def measured_scores(reference: Reference, before: Score, after: Score) -> Scores:
    values = before.mse, after.mse, before.psnr, after.psnr, before.ssim, after.ssim
    return Scores(reference.name, reference.peak, *values)


def estimated_scores(parts: Sequence[Part], estimates: Sequence[ErrorEstimate], peak: float) -> Scores:
    """One part without an estimate leaves the image without one."""
    errors = [estimate.mse for estimate in estimates if estimate.mse is not None]
    if estimates and len(errors) == len(estimates):
        return Scores(psnr_peak=peak, estimated_psnr=psnr_from_mse(mean_over_parts(parts, errors), peak))
    return Scores(psnr_peak=peak, no_estimate_reason=next((each.reason for each in estimates if each.reason), None))
