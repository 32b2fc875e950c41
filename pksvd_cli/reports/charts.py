"""A noise model as three small charts: its variance against brightness, its map and its spectrum."""

import numpy as np

from pksvd_cli.files.preview import preview_bytes
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.reports.records import Heat, NoiseChart
from pksvd_cli.reports.text import amount

_MAP_SIDE, _MOST_CURVES = 128, 6
# From weak to strong. It grows lighter all the way, so that it needs no colour vision.
_RAMP = np.array([(20, 24, 70), (40, 110, 170), (120, 200, 170), (255, 245, 170)])


def noise_chart(name: str, noise: NoiseModel) -> NoiseChart:
    channels = list(dict.fromkeys(each for each in noise.channels if each.sigma))[:_MOST_CURVES]
    varying = [each.brightness for each in channels if not each.is_constant]
    low, high = (min(each[0] for each in varying), max(each[-1] for each in varying)) if varying else (0.0, 1.0)
    values, places = np.linspace(low, high, 41), np.linspace(0, 100, 41)
    curves = [each.variance_at(values) for each in channels]
    top = 1.1 * float(np.max(curves))
    points = tuple(
        " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(places, 100 - 100 * curve / top, strict=True)) for curve in curves
    )
    gains = ", ".join(amount(each.gain) for each in channels if each.gain is not None)
    logs = np.zeros((1, 1)) if noise.places.logs is None else noise.places.logs[0]
    logs = logs[tuple(size // 2 for size in logs.shape[:-2])]
    step = 1 + max(logs.shape) // _MAP_SIDE
    spectrum = np.ones((8, 8)) if noise.spectra is None else noise.spectra[0] / noise.spectra[0].mean()
    ends = (amount(low), amount(high)) if varying else ("dark", "bright")
    return NoiseChart(
        name, points, ends, amount(top), gains, _heat(logs[::step, ::step] / 2), _heat(np.log(spectrum) / 2)
    )


def _heat(logs: np.ndarray) -> Heat:
    """`logs` are of the noise's strength against its usual one."""
    low, high = np.quantile(logs, [0.01, 0.99])
    shares = ((logs - (low + high) / 2) / max(high - low, 0.5) + 0.5).clip(0, 1) * (len(_RAMP) - 1)
    colours = np.dstack([np.interp(shares, range(len(_RAMP)), each) for each in _RAMP.T])
    return Heat(preview_bytes(colours.round().astype(np.uint8)), float(np.exp(low)), float(np.exp(high)))
