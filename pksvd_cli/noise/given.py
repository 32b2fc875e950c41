"""Models of noise that the user has described."""

from dataclasses import replace

import numpy as np

from pksvd_cli.errors import UsageError
from pksvd_cli.noise.bands import measure_bands
from pksvd_cli.noise.brightness import line_noise
from pksvd_cli.noise.clipping import with_clipping
from pksvd_cli.noise.maps import NoiseMap
from pksvd_cli.noise.model import ChannelNoise, Detector, NoiseModel
from pksvd_cli.noise.mosaic import find_mosaic
from pksvd_cli.volume.sampling import sorted_values
from pksvd_cli.volume.volume import Volume

# A map of σ is averaged over squares of this side, since a stage takes one value for a whole patch.
_MAP_CELL = 4


def known_noise(volume: Volume, sigma: float) -> NoiseModel:
    """White noise of this σ, clipped wherever the values show it."""
    samples = enumerate(sorted_values(volume))
    channels = tuple(with_clipping(ChannelNoise(sigma), each, volume.channel(c)) for c, each in samples)
    return NoiseModel(channels, mosaic=find_mosaic(volume))


def detector_noise(volume: Volume, detector: Detector) -> NoiseModel:
    gain, read_variance = detector.gain, detector.read_noise**2

    def of_channel(values: np.ndarray, brightest: float) -> ChannelNoise:
        if gain == 0 or len(values) == 0:
            return ChannelNoise(detector.read_noise if len(values) else 0.0)
        line = line_noise(gain, read_variance - gain * detector.offset, read_variance / 8, brightest)
        sigma = float(np.sqrt(line.variance_at(values).mean()))
        return replace(line, sigma=sigma, offset=detector.offset, read_noise=detector.read_noise)

    return NoiseModel(
        tuple(of_channel(each, volume.channel(c).extent()[1]) for c, each in enumerate(sorted_values(volume))),
        mosaic=find_mosaic(volume),
    )


def mapped_noise(sigmas: np.ndarray) -> NoiseModel:
    """White noise with a σ for each value of a volume (..., height, width, channels)."""
    variance = np.square(np.moveaxis(sigmas, -1, 0), dtype=np.float64)
    for axis in (-2, -1):
        starts = np.arange(0, variance.shape[axis], _MAP_CELL)
        counts = np.diff(starts, append=variance.shape[axis]).reshape(-1, *[1] * (-1 - axis))
        variance = np.add.reduceat(variance, starts, axis) / counts
    typical = [float(np.median(each[each > 0])) if each.any() else 0.0 for each in variance]
    logs = [np.log((each / level).clip(1e-3)) for each, level in zip(variance, typical, strict=True) if level]
    channels = tuple(
        ChannelNoise(float(np.sqrt(each.mean())), variance=(level,))
        for each, level in zip(variance, typical, strict=True)
    )
    return NoiseModel(channels, places=NoiseMap(sigmas.shape[:-1], np.array(logs, np.float32), cell=_MAP_CELL))


def carried_over(noise: NoiseModel, volume: Volume) -> NoiseModel:
    """A model that may be from another image. Its bands, clipping limits and mosaic are each image's own."""
    if len(noise.channels) != volume.channels:
        raise UsageError(f"the noise model is of {len(noise.channels)} channel(s), but the image has {volume.channels}")
    channels = tuple(
        each
        if (each.clipped_below, each.clipped_above) == (None, None)
        else with_clipping(each, values, volume.channel(channel))
        for channel, (each, values) in enumerate(zip(noise.channels, sorted_values(volume), strict=True))
    )
    return replace(
        noise,
        channels=channels,
        places=noise.places.for_shape(volume.shape),
        bands=noise.bands and measure_bands(volume),
        mosaic=find_mosaic(volume),
    )
