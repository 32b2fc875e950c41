"""Making a noise model from other data suit the image in hand."""

from dataclasses import replace

import numpy as np

from pksvd_cli.errors import UsageError
from pksvd_cli.noise.cfa_detection import cfa_of
from pksvd_cli.noise.model import ChannelNoise, Evidence, NoiseModel
from pksvd_cli.volume.volume import Volume

# A value lies up to this many σ above its true brightness.
_NOISE_REACH = 6


def for_image(model: NoiseModel, volume: Volume) -> NoiseModel:
    """Where the CFA pattern starts depends on how an image was cropped, and doubts were about the measured image."""
    check_channels(len(model.channels), volume)
    channels = []
    for number, channel in enumerate(model.channels):
        darkest, brightest = volume.channel(number).extent()
        _check_scale(channel, darkest, brightest)
        channels.append(_reaching(channel, brightest))
    return replace(model, channels=tuple(channels), mosaic=cfa_of(volume), evidence=Evidence.GIVEN, doubts=())


def check_channels(count: int, volume: Volume) -> None:
    """Refuse a volume that has another number of channels than a model."""
    if count != volume.channels:
        raise UsageError(f"the noise model is of {count} channel(s), but the image has {volume.channels}")


def shifted(model: NoiseModel, base: int) -> NoiseModel:
    """The same noise, on values to which `base` has been added."""
    if not base:
        return model
    pattern = model.fixed_pattern and replace(model.fixed_pattern, levels=model.fixed_pattern.levels + float(base))
    return replace(model, channels=tuple(_shifted(each, base) for each in model.channels), fixed_pattern=pattern)


def _shifted(channel: ChannelNoise, base: int) -> ChannelNoise:
    def moved(value: float | None) -> float | None:
        return None if value is None else value + base

    channel = replace(channel, clipped_below=moved(channel.clipped_below), clipped_above=moved(channel.clipped_above))
    if channel.is_constant:
        return channel
    brightness = tuple(value + base for value in channel.brightness)
    # Above 2⁵³, floats may not tell the knots apart.
    if (np.diff(brightness) <= 0).any():
        return ChannelNoise(channel.sigma)
    return replace(channel, brightness=brightness, offset=moved(channel.offset))


def _check_scale(channel: ChannelNoise, darkest: float, brightest: float) -> None:
    sigma = float(np.sqrt(channel.effective_variance_at(brightest)))
    if darkest < brightest and sigma > max(-darkest, brightest, brightest - darkest):
        raise UsageError(
            f"the noise model has σ = {sigma:.3g}, which is more than the values vary, from {darkest:.3g} to "
            f"{brightest:.3g}: it was measured on another scale of pixel values"
        )


def _reaching(channel: ChannelNoise, brightest: float) -> ChannelNoise:
    """With a rising curve carried on to the `brightest` value, if that lies beyond it by more than the noise."""
    extrapolated = channel.extrapolated()
    end = min(brightest, extrapolated.brightness[-1])
    if end <= channel.brightness[-1] + _NOISE_REACH * channel.variance[-1] ** 0.5:
        return channel
    variance = float(extrapolated.variance_at(end))
    return replace(channel, brightness=(*channel.brightness, end), variance=(*channel.variance, variance))
