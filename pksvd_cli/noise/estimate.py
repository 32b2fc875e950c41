"""Measuring the noise of an image from the image alone: the judge's answers on each cell, made into one model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pksvd_cli.noise import answers
from pksvd_cli.noise.bands import Bands, measure_bands
from pksvd_cli.noise.brightness import fit_curve, with_offset
from pksvd_cli.noise.clipping import with_clipping
from pksvd_cli.noise.frequencies import CELL
from pksvd_cli.noise.judge import Verdict, judge
from pksvd_cli.noise.maps import NoiseMap
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.noise.mosaic import Mosaic, find_mosaic
from pksvd_cli.threads import Workers
from pksvd_cli.volume.sampling import sorted_values
from pksvd_cli.volume.smoothing import blurred, gaussian_taps
from pksvd_cli.volume.volume import Volume

# The map follows the judge where it differs from the curve by more than its error, and by more than this.
_LEAST_UNEVENNESS = 0.1
_REGION = gaussian_taps(5)
# The least that the map may say, as a log. The working space rounds its values to 1/64 σ.
_QUIETEST = -7


class _Found(NamedTuple):
    """The noise of one channel, or of one opponent channel."""

    curve: ChannelNoise
    spectrum: np.ndarray
    logs: np.ndarray
    drawn: np.ndarray
    plain: bool  # It is white, even and Gaussian.
    cold: bool = False


def estimate_noise(image: Any, *, channel_axis: int | None = None) -> NoiseModel:
    """Measure the noise of an image or a stack, laid out as for `denoise`."""
    with Workers() as workers:
        return measure_noise(Volume.from_array(image, channel_axis).distinct_channels().near_zero()[0], workers)


def measure_noise(volume: Volume, workers: Workers | None = None) -> NoiseModel:
    """A channel with nothing to measure has σ = 0."""
    workers, samples = workers or Workers(1), sorted_values(volume)
    varied = [len(values) > 0 and values[0] < values[-1] and min(volume.shape[-2:]) >= CELL for values in samples]
    mosaic = find_mosaic(volume) if any(varied) else None
    pattern = mosaic or (measure_bands(volume) if any(varied) else None)
    bands = None if isinstance(pattern, Mosaic) else pattern
    found: list[_Found | None] = []
    shared = False
    if varied == [True] * 3:
        origin, unit = _origin_and_unit(np.sort(np.concatenate(samples)))
        verdict = judge(volume, origin, unit, bands, workers)
        if verdict.says(answers.SHARED) or verdict.says(answers.ALIKE):
            found, shared = _as_colour(verdict, unit), not verdict.says(answers.WHITE)
    for channel in range(len(found), volume.channels):
        found.append(_as_grey(volume, channel, samples[channel], pattern, workers) if varied[channel] else None)
    noisy = [each for each in found if each]
    if not noisy:
        return NoiseModel((ChannelNoise(0.0),) * volume.channels)

    channels = [each.curve if each else ChannelNoise(0.0) for each in found]
    for channel, each in enumerate(found):
        if each and each.plain:
            channels[channel] = with_clipping(each.curve, samples[channel], volume.channel(channel))
    spectra = np.array([each.spectrum for each in noisy])
    logs, drawn = np.array([each.logs for each in noisy]), np.array([each.drawn for each in noisy])
    places = NoiseMap(volume.shape, logs if logs.any() else None, drawn if drawn.any() else None)
    # The sites of a sensor are independent, whatever their pattern makes the judge believe.
    is_white, cold = mosaic or not np.ptp(spectra), any(each.cold for each in noisy)
    return NoiseModel(tuple(channels), None if is_white else spectra, shared, places, bands, cold, mosaic)


def _as_colour(verdict: Verdict, unit: float) -> list[_Found | None]:
    """Three colours with one noise. They get no curves, which would differ and so leak brightness into colour."""
    if not verdict.weights.any():
        return [None] * 3
    typical = np.array([np.average(levels, weights=verdict.weights) for levels in verdict.levels])
    if verdict.says(answers.WHITE):
        logs = _unevenness(verdict.levels.mean(axis=0) - typical.mean(), verdict)
        found = _Found(
            ChannelNoise(unit * _rounded_sigma(typical.mean())),
            np.ones((CELL, CELL)),
            logs,
            verdict.drawn,
            not logs.any(),
        )
        return [found] * 3
    typical = np.array([np.log(np.mean(np.exp(levels[verdict.weights > 0]))) for levels in verdict.levels])
    spectra = verdict.spectra * np.exp(typical)[:, None, None]
    curve = ChannelNoise(unit * float(np.sqrt(spectra.mean())))
    return [
        _Found(
            curve,
            spectrum / spectra.mean(),
            np.where(verdict.weights > 0, levels - level, 0).clip(_QUIETEST),
            verdict.drawn,
            False,
        )
        for spectrum, levels, level in zip(spectra, verdict.levels, typical.tolist(), strict=True)
    ]


def _as_grey(
    volume: Volume, channel: int, values: np.ndarray, pattern: Bands | Mosaic | None, workers: Workers
) -> _Found | None:
    origin, unit = _origin_and_unit(values)
    own = pattern.of_channel(channel) if isinstance(pattern, Bands) else pattern
    verdict = judge(volume.channel(channel), origin, unit, own, workers)
    if not verdict.weights.any():
        return None
    (spectrum,), measured = verdict.spectra, verdict.weights > 0
    log_variances = verdict.levels[0] + np.float32(np.log(spectrum.mean()))
    if verdict.says(answers.CONSTANT):
        curve = ChannelNoise(_rounded_sigma(np.average(log_variances, weights=verdict.weights)))
    else:
        if verdict.says(answers.WHITE):
            log_variances = _within_the_data(log_variances, verdict)
        # A mosaic's darkest colour lies far below the mean of any cell.
        lowest = (values[len(values) // 200] - origin) / unit if isinstance(pattern, Mosaic) else np.inf
        curve = fit_curve(verdict.means, log_variances, verdict.weights, lowest)
        curve = with_offset(curve, verdict.means, verdict.thirds)
        log_variances = log_variances + verdict.tails
    logs = _unevenness(log_variances - np.log(curve.effective_variance_at(verdict.means)), verdict)
    if isinstance(pattern, Mosaic) and curve.is_constant:
        curve = _curve_over_colours(pattern.apart(volume), origin, unit, workers) or curve
    sigma = float(np.sqrt(np.mean(curve.variance_at(verdict.means[measured]) * np.exp(logs[measured]))))
    plain = verdict.says(answers.CONSTANT) and curve.is_constant and verdict.says(answers.WHITE) and not logs.any()
    return _Found(
        _rescaled(replace(curve, sigma=sigma), origin, unit),
        spectrum / spectrum.mean(),
        logs,
        verdict.drawn,
        plain,
        verdict.says(answers.COLD),
    )


def _within_the_data(log_variances: np.ndarray, verdict: Verdict) -> np.ndarray:
    """White noise is no stronger than a region's finest detail, which is that noise and some of the picture.

    This mends the judge's usual error only. Where it says far more, it has seen rare and large values.
    """
    ratios, capped = verdict.finest / np.exp(log_variances), log_variances.copy()
    for plane in np.ndindex(ratios.shape[:-2]):
        weights = verdict.weights[plane] + 1e-9
        ratio = blurred(weights * ratios[plane], _REGION) / blurred(weights, _REGION)
        capped[plane] += np.log(ratio.clip(1 - _LEAST_UNEVENNESS, 1))
    return capped


def _curve_over_colours(sites: Volume, origin: float, unit: float, workers: Workers) -> ChannelNoise | None:
    """An even scene, such as a night sky, shows how noise grows with brightness only from one colour to the next."""
    if min(sites.shape[-2:]) < CELL or not (verdict := judge(sites, origin, unit, None, workers)).weights.any():
        return None
    curve = fit_curve(verdict.means, verdict.levels[0] + np.log(verdict.spectra.mean()), verdict.weights, np.inf)
    return None if curve.is_constant else curve


def _unevenness(deviations: np.ndarray, verdict: Verdict) -> np.ndarray:
    """What is believed of each cell's deviation from the curve: first of its region's mean, and then of its own."""

    def believed(deviation: np.ndarray, error: np.ndarray) -> np.ndarray:
        return deviation * (1 - (error**2 + _LEAST_UNEVENNESS**2) / np.maximum(deviation**2, 1e-9)).clip(0)

    logs = np.zeros(deviations.shape, np.float32)
    for plane in np.ndindex(deviations.shape[:-2]):
        deviation, weights, errors = deviations[plane], verdict.weights[plane], verdict.errors[plane]
        total = blurred(weights, _REGION) + 1e-9
        region = believed(blurred(weights * deviation, _REGION) / total, total**-0.5)
        logs[plane] = region + believed(deviation - region, 2 * errors) * (weights > 0)
    uneven = np.mean(np.abs(logs) > 2 * _LEAST_UNEVENNESS) > 0.02 or not verdict.says(answers.EVEN)
    return logs.clip(_QUIETEST) * uneven


def _rounded_sigma(log_variance: float) -> float:
    """In steps of a quarter of a percent, so that the rounding of a container cannot change it."""
    return float(np.exp(round(200 * float(log_variance)) / 400))


def _origin_and_unit(values: np.ndarray) -> tuple[float, float]:
    """The middle and the spread of sorted values. The extremes may be saturation or markers, and are left out."""
    inner = values[(values > values[:1]) & (values < values[-1:])] if len(values) else values
    values = inner if len(inner) > 1 and inner[0] < inner[-1] else values
    if len(values) == 0:
        return 0.0, 1.0
    margin = len(values) // 100
    return float(values[len(values) // 2]), float(values[-1 - margin] - values[margin] or np.ptp(values) or 1)


def _rescaled(noise: ChannelNoise, origin: float, unit: float) -> ChannelNoise:
    """`noise` for the values origin + unit × x."""
    return ChannelNoise(
        noise.sigma * unit,
        tuple(origin + unit * value for value in noise.brightness) if not noise.is_constant else (0.0,),
        tuple(unit * unit * value for value in noise.variance),
        noise.gain and noise.gain * unit,
        None if noise.offset is None else origin + unit * noise.offset,
        noise.read_noise and noise.read_noise * unit,
    )
