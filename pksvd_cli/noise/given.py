"""Models of noise that the user has described."""

from dataclasses import replace

import numpy as np

from pksvd_cli.noise.brightness import line_noise
from pksvd_cli.noise.cfa_detection import cfa_of
from pksvd_cli.noise.clipping import with_clipping
from pksvd_cli.noise.maps import VarianceMap
from pksvd_cli.noise.model import ChannelNoise, Detector, NoiseModel
from pksvd_cli.volume.sampling import sorted_values
from pksvd_cli.volume.volume import Volume

# A map of σ is averaged over squares of this side, since a stage takes one value for a whole patch.
_MAP_CELL = 4
_LEAST_VARIANCE_RATIO = 1e-3
# The stages can take values together whose σ differs by up to this factor.
WIDEST_SIGMA_RATIO = 8
# The model's level is that of the quietest values that make up this share.
_QUIET_SHARE = 0.05


def known_noise(volume: Volume, sigma: float) -> NoiseModel:
    """White noise of this σ, clipped wherever the values show it."""
    channels = [
        with_clipping(ChannelNoise(sigma), values, volume.channel(channel))
        for channel, values in enumerate(sorted_values(volume))
    ]
    return NoiseModel(tuple(channels), mosaic=cfa_of(volume))


def detector_noise(volume: Volume, detector: Detector) -> NoiseModel:
    """The Poisson–Gaussian noise that this detector gives the volume's values."""
    channels = [
        _detector_channel(detector, values, volume.channel(channel))
        for channel, values in enumerate(sorted_values(volume))
    ]
    return NoiseModel(tuple(channels), mosaic=cfa_of(volume))


def _detector_channel(detector: Detector, values: np.ndarray, channel: Volume) -> ChannelNoise:
    if len(values) == 0:
        return ChannelNoise(0.0)
    if detector.gain == 0:
        return ChannelNoise(detector.read_noise)
    read_variance = detector.read_noise**2
    intercept = read_variance - detector.gain * detector.offset
    _, brightest = channel.extent()
    line = line_noise(detector.gain, intercept, least=read_variance / 8, brightest=brightest)
    sigma = float(np.sqrt(line.variance_at(values).mean()))
    return replace(line, sigma=sigma, offset=detector.offset, read_noise=detector.read_noise)


def mapped_noise(volume: Volume) -> NoiseModel:
    """White noise with the volume's own σ for each value."""
    channels = []
    for variance in _cell_variances(volume):
        typical = _typical_variance(variance[variance > 0]) if variance.any() else 0.0
        channels.append(ChannelNoise(float(np.sqrt(variance.mean())), variance=(typical,)))
    model = NoiseModel(tuple(channels), mosaic=cfa_of(volume))
    return replace(model, places=given_map(volume, model))


def _typical_variance(variances: np.ndarray) -> float:
    """The median of the quiet ones. They are what the stages must be fitted to, however many others there are."""
    ceiling = WIDEST_SIGMA_RATIO**2 * np.quantile(variances, _QUIET_SHARE, method="lower")
    return float(np.median(variances[variances <= ceiling]))


def given_map(volume: Volume, model: NoiseModel) -> VarianceMap:
    """The volume's own σ for each value, against the model's level."""
    logs = [
        np.log((variance / channel.variance[0]).clip(_LEAST_VARIANCE_RATIO))
        for variance, channel in zip(_cell_variances(volume), model.channels, strict=True)
        if channel.sigma
    ]
    return VarianceMap(np.array(logs, np.float32), _MAP_CELL)


def _cell_variances(volume: Volume) -> np.ndarray:
    """(C, ..., rows, columns): the mean of the given σ² in each cell of the map."""
    assert volume.sigmas is not None
    variance = np.square(volume.channels_first(volume.sigmas), dtype=np.float64)
    for axis in (-2, -1):
        starts = np.arange(0, variance.shape[axis], _MAP_CELL)
        counts = np.diff(starts, append=variance.shape[axis])
        if axis == -2:
            counts = counts[:, None]
        variance = np.add.reduceat(variance, starts, axis) / counts
    return variance
