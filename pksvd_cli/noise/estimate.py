"""Measuring the noise of an image from the image alone: the estimator's prediction for each cell, made into a model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pksvd_cli.noise import outputs
from pksvd_cli.noise.bands import Bands, measure_bands
from pksvd_cli.noise.brightness import fit_curve, with_offset
from pksvd_cli.noise.cfa_detection import cfa_of
from pksvd_cli.noise.clipping import with_clipping
from pksvd_cli.noise.estimator import Offsets, Prediction, offsets_of, predict_noise
from pksvd_cli.noise.frequencies import CELL
from pksvd_cli.noise.hints import Hints
from pksvd_cli.noise.levels import cell_log_variances, grey_map, photo_levels, photo_maps, white_colour_map
from pksvd_cli.noise.maps import ImageMaps, VarianceMap
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.noise.scale import Scale
from pksvd_cli.threads import Workers
from pksvd_cli.volume.cfa import CFAPattern
from pksvd_cli.volume.sampling import sorted_values
from pksvd_cli.volume.volume import Volume

# A variance map is kept if over this share of its cells differ from the curve by more than this log.
_UNEVEN_SHARE = 0.02
_UNEVEN_LOG = 0.2


class Measurement(NamedTuple):
    """What is true of the sensor, and what only of the volume that it was measured on."""

    model: NoiseModel
    maps: ImageMaps


class _ChannelEstimate(NamedTuple):
    """The noise of one channel, or of one opponent channel.

    spectrum: (8, 8), the relative variance of each DCT coefficient.
    logs, graphics: (..., rows, columns), the log of the variance map and the mask of graphics.
    is_plain: it is white, even and Gaussian.
    """

    curve: ChannelNoise
    spectrum: np.ndarray
    logs: np.ndarray
    graphics: np.ndarray
    is_plain: bool
    dark_outliers: bool = False


def measure_noise(volume: Volume, workers: Workers | None = None, hints: Hints | None = None) -> Measurement:
    """Estimate the noise of a volume blindly.

    Parameters
    ----------
    volume : Volume
        An image or a stack in memory.
    workers : Workers, optional
        By default, one thread does the work.

    Returns
    -------
    Measurement
        A channel with nothing to measure has σ = 0.
    """
    workers = workers or Workers(1)
    samples = sorted_values(volume)
    measurable = [is_measurable(volume, values) for values in samples]
    if not any(measurable):
        return _no_noise(volume)
    cfa = cfa_of(volume)
    bands = None if cfa else measure_bands(volume)

    if measurable == [True] * 3:
        scale = Scale.of_channels(samples)
        prediction = predict_noise(volume, scale, bands, workers)
        if prediction.indicates(outputs.CORRELATED_CHANNELS) or prediction.indicates(outputs.EQUAL_CHANNELS):
            colours = _estimate_colour(prediction, scale.unit)
            is_correlated = not prediction.indicates(outputs.WHITE)
            return _combined(volume, samples, colours, cfa, bands, correlated_channels=is_correlated)

    estimates: list[_ChannelEstimate | None] = [None] * volume.channels
    for channel, values in enumerate(samples):
        if measurable[channel]:
            pattern = offsets_of(cfa, bands, channel)
            estimates[channel] = _estimate_grey(volume.channel(channel), values, pattern, workers)
    return _combined(volume, samples, estimates, cfa, bands, correlated_channels=False)


def _no_noise(volume: Volume) -> Measurement:
    return Measurement(NoiseModel((ChannelNoise(0.0),) * volume.channels), ImageMaps())


def _combined(
    volume: Volume,
    samples: list[np.ndarray],
    estimates: list[_ChannelEstimate | None],
    cfa: CFAPattern | None,
    bands: Bands | None,
    *,
    correlated_channels: bool,
) -> Measurement:
    """From the estimate of each channel, which is None if that has no noise."""
    noisy = [each for each in estimates if each]
    if not noisy:
        return _no_noise(volume)
    channels = [each.curve if each else ChannelNoise(0.0) for each in estimates]
    for channel, each in enumerate(estimates):
        if each and each.is_plain:
            channels[channel] = with_clipping(each.curve, samples[channel], volume.channel(channel))
    spectra = np.array([each.spectrum for each in noisy])
    logs = np.array([each.logs for each in noisy])
    graphics = np.array([each.graphics for each in noisy])
    variance = VarianceMap(logs if logs.any() else None)
    # The sites of a sensor are independent, whatever their pattern makes the estimator believe.
    is_white = cfa is not None or np.ptp(spectra) == 0
    model = NoiseModel(
        tuple(channels),
        spectra=None if is_white else spectra,
        correlated_channels=correlated_channels,
        dark_outliers=any(each.dark_outliers for each in noisy),
        mosaic=cfa,
        places=variance,
        bands=bands,
        graphics_share=float(graphics.mean()),
    )
    return Measurement(model, ImageMaps(variance, graphics if graphics.any() else None, bands, model.channels))


def is_measurable(volume: Volume, values: np.ndarray) -> bool:
    """Whether a channel varies and holds a whole cell. `values` is its sorted sample."""
    return len(values) > 0 and values[0] < values[-1] and min(volume.height, volume.width) >= CELL


def _estimate_colour(prediction: Prediction, unit: float) -> list[_ChannelEstimate | None]:
    """Three colours with one noise. They get no curves, which would differ and so leak brightness into colour."""
    if not prediction.weights.any():
        return [None] * 3
    if prediction.indicates(outputs.WHITE):
        level = np.array([np.average(levels, weights=prediction.weights) for levels in prediction.levels]).mean()
        logs = if_significant(white_colour_map(prediction, level), prediction)
        curve = ChannelNoise(unit * _rounded_sigma(level))
        estimate = _ChannelEstimate(curve, np.ones((CELL, CELL)), logs, prediction.graphics, is_plain=not logs.any())
        return [estimate] * 3
    levels = photo_levels(prediction)
    spectra = prediction.spectra * np.exp(levels)[:, None, None]
    curve = ChannelNoise(unit * float(np.sqrt(spectra.mean())))
    return [
        _ChannelEstimate(curve, spectrum / spectra.mean(), logs, prediction.graphics, is_plain=False)
        for spectrum, logs in zip(spectra, photo_maps(prediction, levels), strict=True)
    ]


def _estimate_grey(volume: Volume, values: np.ndarray, pattern: Offsets, workers: Workers) -> _ChannelEstimate | None:
    """`volume` has one channel, and `values` is its sorted sample."""
    scale = Scale.of(values)
    prediction = predict_noise(volume, scale, pattern, workers)
    if not prediction.weights.any():
        return None
    log_variances = cell_log_variances(prediction)
    if prediction.indicates(outputs.CONSTANT):
        curve = ChannelNoise(_rounded_sigma(np.average(log_variances, weights=prediction.weights)))
    else:
        # The darkest colour under a CFA lies far below the mean of any cell.
        lowest = scale.forward(values[len(values) // 200]) if isinstance(pattern, CFAPattern) else np.inf
        curve = fit_curve(prediction.means, log_variances, prediction.weights, lowest)
        curve = with_offset(curve, prediction.means, prediction.third_moments)
    logs = if_significant(grey_map(prediction, log_variances, curve), prediction)
    if isinstance(pattern, CFAPattern) and curve.is_constant:
        curve = _curve_over_colours(volume, pattern, scale, workers) or curve

    measured = prediction.weights > 0
    variances = curve.variance_at(prediction.means[measured]) * np.exp(logs[measured])
    sigma = float(np.sqrt(np.mean(variances)))
    is_gaussian = prediction.indicates(outputs.CONSTANT) and curve.is_constant
    (spectrum,) = prediction.spectra
    return _ChannelEstimate(
        scale.in_pixel_values(replace(curve, sigma=sigma)),
        spectrum / spectrum.mean(),
        logs,
        prediction.graphics,
        is_plain=is_gaussian and prediction.indicates(outputs.WHITE) and not logs.any(),
        dark_outliers=prediction.indicates(outputs.DARK_OUTLIERS),
    )


def _curve_over_colours(volume: Volume, cfa: CFAPattern, scale: Scale, workers: Workers) -> ChannelNoise | None:
    """An even scene, such as a night sky, shows how noise grows with brightness only from one colour to the next."""
    height = volume.height // len(cfa.pattern)
    width = volume.width // len(cfa.pattern)
    if min(height, width) < CELL:
        return None
    first = volume.plane((0,) * len(volume.axes))
    by_site = first.map(lambda array: np.stack([array[sites][:height, :width] for sites in cfa.sites]), "Q")
    prediction = predict_noise(by_site, scale, None, workers)
    if not prediction.weights.any():
        return None
    log_variances = prediction.levels[0] + np.log(prediction.spectra.mean())
    curve = fit_curve(prediction.means, log_variances, prediction.weights, np.inf)
    return None if curve.is_constant else curve


def if_significant(logs: np.ndarray, prediction: Prediction) -> np.ndarray:
    """The map, or zeros if too little of it differs from the curve."""
    is_uneven = np.mean(np.abs(logs) > _UNEVEN_LOG) > _UNEVEN_SHARE or not prediction.indicates(outputs.EVEN)
    return logs if is_uneven else np.zeros_like(logs)


def _rounded_sigma(log_variance: float) -> float:
    """σ in steps of a quarter of a percent, so that the rounding of a container cannot change it."""
    return float(np.exp(round(200 * float(log_variance)) / 400))
