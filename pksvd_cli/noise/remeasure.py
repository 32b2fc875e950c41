"""The maps and masks of an image whose sensor is already known: another image, or one block of a large volume."""

import numpy as np

from pksvd_cli.noise.bands import Bands, measure_bands
from pksvd_cli.noise.clipping import with_clipping
from pksvd_cli.noise.estimate import if_significant, is_measurable
from pksvd_cli.noise.estimator import Offsets, cell_grid, offsets_of, predict_noise
from pksvd_cli.noise.hints import Hints
from pksvd_cli.noise.levels import cell_log_variances, grey_map, photo_maps, white_colour_map
from pksvd_cli.noise.maps import ImageMaps, VarianceMap
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.noise.scale import Scale
from pksvd_cli.threads import Workers
from pksvd_cli.volume.sampling import sorted_values
from pksvd_cli.volume.volume import Volume


def measure_maps(
    volume: Volume, model: NoiseModel, workers: Workers, hints: Hints | None = None, *, is_block: bool = False
) -> ImageMaps:
    """Measure a volume's own maps against a model that was fitted to other data.

    Banding, clipping and uneven noise are looked for only if the model has them, and graphics always. The variance map
    is nowhere above the strongest noise that the model has seen, so that texture cannot overrule the model.

    Parameters
    ----------
    volume : Volume
        It has as many channels as the model.
    model : NoiseModel
        The noise of its sensor.
    workers : Workers
        They share the estimator's tiles.
    is_block : bool
        The model is from a sample of the same data, which may have missed whatever this block holds. Banding and
        uneven noise are then always looked for, and the map has no bound.
    """
    samples = sorted_values(volume)
    bands = measure_bands(volume) if model.bands or (is_block and not model.mosaic) else None
    noisy = [index for index, channel in enumerate(model.channels) if channel.sigma]
    logs = np.zeros((len(noisy), *cell_grid(volume)), np.float32)
    graphics = np.zeros(logs.shape, bool)
    if _has_joint_colours(model):
        if any(is_measurable(volume, values) for values in samples):
            logs[...], graphics[...] = _colour_maps(volume, samples, model, bands, workers)
    else:
        for row, index in enumerate(noisy):
            if is_measurable(volume, samples[index]):
                pattern = offsets_of(model.mosaic, bands, index)
                channel = volume.channel(index)
                logs[row], graphics[row] = _grey_maps(channel, samples[index], model.channels[index], pattern, workers)
    clipping = measure_clipping(volume, model)
    variance = VarianceMap(logs if logs.any() else None) if is_block else _within_the_model(logs, model)
    return ImageMaps(variance, graphics if graphics.any() else None, bands, clipping)


def _grey_maps(
    channel: Volume, values: np.ndarray, noise: ChannelNoise, pattern: Offsets, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """The log variance map and the graphics of one channel, of which `values` is a sorted sample."""
    scale = Scale.of(values)
    prediction = predict_noise(channel, scale, pattern, workers)
    logs = grey_map(prediction, cell_log_variances(prediction), scale.from_pixel_values(noise))
    return if_significant(logs, prediction), prediction.graphics


def _has_joint_colours(model: NoiseModel) -> bool:
    """Whether the model has one noise level for three colours."""
    return len(model.channels) == 3 and model.sigma > 0 and len({each.variance for each in model.channels}) == 1


def _colour_maps(
    volume: Volume, samples: list[np.ndarray], model: NoiseModel, bands: Bands | None, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """The same for three colours together."""
    scale = Scale.of_channels(samples)
    prediction = predict_noise(volume, scale, bands, workers)
    variance = model.channels[0].variance[0] / scale.unit**2
    if model.spectra is None:
        return if_significant(white_colour_map(prediction, np.log(variance)), prediction), prediction.graphics
    ratios = model.spectra.mean(axis=(1, 2)) / prediction.spectra.mean(axis=(1, 2))
    levels = np.log(variance * ratios).astype(np.float32)
    return np.array(photo_maps(prediction, levels)), prediction.graphics


def _within_the_model(logs: np.ndarray, model: NoiseModel) -> VarianceMap:
    """Cap each channel of `logs`, in place, at the most that the model has seen. An even channel stays even."""
    if model.places.logs is None:
        return VarianceMap()
    for own, seen in zip(logs, model.places.logs, strict=True):
        own[...] = np.minimum(own, seen.max()) if seen.any() else 0
    return VarianceMap(logs)


def measure_clipping(volume: Volume, model: NoiseModel) -> tuple[ChannelNoise, ...]:
    """The model's channels. Those that it has as clipped get this volume's own limits."""
    channels = list(model.channels)
    for index, channel in enumerate(channels):
        if channel.clipping_limits:
            own = volume.channel(index)
            (values,) = sorted_values(own)
            channels[index] = with_clipping(channel, values, own)
    return tuple(channels)
