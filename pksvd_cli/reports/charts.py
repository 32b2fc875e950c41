"""A noise model as three small charts: its variance against brightness, its variance map and its spectrum."""

import numpy as np

from pksvd_cli.files.preview import preview_bytes
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.reports.records import Heatmap, NoiseChart
from pksvd_cli.reports.text import amount

_MAX_CURVES = 6
_POINTS_PER_CURVE = 41
_SVG_SIDE = 100
# The vertical axis reaches this many times the largest variance.
_AXIS_HEADROOM = 1.1
_MAX_MAP_SIDE = 128
_SPECTRUM_SHAPE = (8, 8)
# The colours span at least this range of log σ, so that noise which is nearly even looks even.
_MIN_LOG_RANGE = 0.5
# From weak to strong. It grows lighter all the way, so that it needs no colour vision.
_COLOUR_MAP = np.array([(20, 24, 70), (40, 110, 170), (120, 200, 170), (255, 245, 170)])


def noise_chart(name: str, noise: NoiseModel) -> NoiseChart:
    """The charts of a model that has some noise, under the heading `name`. Equal channels get one curve."""
    noisy_channels = [channel for channel in noise.channels if channel.sigma]
    channels = list(dict.fromkeys(noisy_channels))[:_MAX_CURVES]
    brightness, brightness_labels = _brightness_axis(channels)
    variances = [channel.variance_at(brightness) for channel in channels]
    axis_top = _AXIS_HEADROOM * float(np.max(variances))
    return NoiseChart(
        name=name,
        curves=tuple(_svg_points(variance, axis_top) for variance in variances),
        brightness_labels=brightness_labels,
        variance_label=amount(axis_top),
        gains=", ".join(amount(channel.gain) for channel in channels if channel.gain is not None),
        variance_map=_heatmap(_log_variance_map(noise)),
        spectrum=_heatmap(_log_power_spectrum(noise)),
    )


def _brightness_axis(channels: list[ChannelNoise]) -> tuple[np.ndarray, tuple[str, str]]:
    """The pixel values at which the curves are drawn, and the labels of both ends."""
    signal_dependent = [channel for channel in channels if not channel.is_constant]
    if not signal_dependent:
        return np.linspace(0.0, 1.0, _POINTS_PER_CURVE), ("dark", "bright")
    darkest = min(channel.brightness[0] for channel in signal_dependent)
    brightest = max(channel.brightness[-1] for channel in signal_dependent)
    return np.linspace(darkest, brightest, _POINTS_PER_CURVE), (amount(darkest), amount(brightest))


def _svg_points(variance: np.ndarray, axis_top: float) -> str:
    xs = np.linspace(0, _SVG_SIDE, len(variance))
    ys = _SVG_SIDE - _SVG_SIDE * variance / axis_top  # In SVG, y runs down.
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))


def _log_variance_map(noise: NoiseModel) -> np.ndarray:
    """(rows, columns), of the first channel's middle plane."""
    if noise.places.logs is None:
        return np.zeros((1, 1))
    first_channel = noise.places.logs[0]
    middle = tuple(size // 2 for size in first_channel.shape[:-2])
    plane = first_channel[middle]
    step = 1 + max(plane.shape) // _MAX_MAP_SIDE
    return plane[::step, ::step]


def _log_power_spectrum(noise: NoiseModel) -> np.ndarray:
    """Of the first channel's DCT coefficients, against their mean power."""
    if noise.spectra is None:
        return np.zeros(_SPECTRUM_SHAPE)
    power = noise.spectra[0]
    return np.log(power / power.mean())


def _heatmap(log_variance: np.ndarray) -> Heatmap:
    """`log_variance` is (rows, columns), against the usual variance. The picture shows the standard deviation."""
    log_sigma = log_variance / 2
    low, high = np.quantile(log_sigma, [0.01, 0.99])
    centre = (low + high) / 2
    span = max(high - low, _MIN_LOG_RANGE)
    fraction = ((log_sigma - centre) / span + 0.5).clip(0, 1)

    position = fraction * (len(_COLOUR_MAP) - 1)
    stops = np.arange(len(_COLOUR_MAP))
    rgb = np.dstack([np.interp(position, stops, component) for component in _COLOUR_MAP.T])
    picture = preview_bytes(rgb.round().astype(np.uint8))
    return Heatmap(picture, float(np.exp(low)), float(np.exp(high)))
