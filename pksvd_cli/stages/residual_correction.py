"""The stage that holds the estimate against the data. What was removed must look like noise, or it is put back."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from pksvd_cli.stages.stage import Halo, Sample, Tile
from pksvd_cli.threads import Workers
from pksvd_cli.volume.smoothing import blurred, gaussian_taps
from pksvd_cli.volume.tiles import even_spans, within

_BROAD, _NARROW = gaussian_taps(4.5), gaussian_taps(1.8)
# Noise alone passes 4 standard errors in one place of 16,000. A source of its own making would show, and takes 5.
_SIGNIFICANT, _DETECTED = 4, 5
_SOURCE_WIDTHS = 2.2, 1.3, 0.8
_RING = np.exp(2j * np.pi * np.arange(12) / 12)
_BESIDE = np.array([[-1, 0, 0, 1], [0, -1, 1, 0]])
_BAND_ROWS, _CONTEXT = 256, 20


@dataclass(frozen=True)
class ResidualCorrection:
    name = "checking"
    halo = Halo(_CONTEXT)

    def fit(self, sample: Sample, workers: Workers) -> "ResidualCorrection":
        return self

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        channels, height, _ = tile.planes[0].noisy.pixels.shape

        def checked(job: Any) -> np.ndarray:
            plane, channel, (core, read) = job
            noisy, estimate = plane.noisy.pixels[channel, read], plane.estimate.pixels[channel, read]
            deviation = np.float32(1) if plane.variance is None else np.sqrt(plane.variance[channel, read])
            removed = only_noise((noisy - estimate) / deviation)
            restore_sources(noisy, removed, deviation)
            return (noisy - deviation * removed)[within((core,), (read,))]

        jobs = list(product(tile.planes, range(channels), even_spans(slice(0, height), height, _BAND_ROWS, _CONTEXT)))
        for (plane, channel, (core, _)), values in zip(jobs, list(workers.map(checked, jobs)), strict=True):
            plane.estimate.pixels[channel, core] = values
        return tile


def only_noise(removed: np.ndarray) -> np.ndarray:
    """`removed` less what white noise of σ = 1 cannot explain: local means that are too large, and too much energy."""
    # Nothing is known beyond the borders, and repeating them would weigh their noise many times.
    removed = np.pad(removed, 1)
    for taps in (_BROAD, _NARROW):
        means, limit = blurred(removed, taps)[1:-1, 1:-1], _SIGNIFICANT * np.square(taps).sum()
        far = np.nonzero(np.abs(means) > limit)
        removed[1:-1, 1:-1][far] -= means[far] - limit**2 / means[far]
    most = 1 + 2 * _SIGNIFICANT * np.square(_NARROW).sum() * 2**0.5
    return (removed / np.maximum(blurred(np.square(removed), _NARROW) / most, 1))[1:-1, 1:-1]


def restore_sources(noisy: np.ndarray, removed: np.ndarray, deviation: np.ndarray | np.float32) -> None:
    """Give each compact bright source, such as a star, the flux that it has in the data. This changes `removed`.

    A denoiser shrinks a faint source, which lowers the mean error but spoils photometry.
    """
    for width in _SOURCE_WIDTHS:
        taps, reach = gaussian_taps(width), round(3.2 * width)
        smooth, estimate = blurred(noisy, taps), noisy - deviation * removed
        level = smooth - _DETECTED * np.square(taps).sum() * deviation
        # Two points of the ring around a source rule out nearly every pixel.
        middle = level[reach:-reach, reach:-reach]
        above = (middle > estimate[: -2 * reach, reach:-reach]) & (middle > estimate[2 * reach :, reach:-reach])
        rows, columns = (each[:, None] + reach for each in np.divmod(np.flatnonzero(above), middle.shape[1] or 1))
        ring = rows + np.rint(reach * _RING.real).astype(int), columns + np.rint(reach * _RING.imag).astype(int)
        found = level[rows, columns] > estimate[ring].max(axis=1, keepdims=True)
        found &= smooth[rows, columns] > smooth[rows + _BESIDE[0], columns + _BESIDE[1]].max(axis=1, keepdims=True)

        down, across = np.indices((2 * reach + 1,) * 2).reshape(2, -1) - reach
        window, radii = (rows[found, None] + down, columns[found, None] + across), np.hypot(down, across) / width
        shape, aperture = np.exp(-(radii**2) / 2), np.exp(-((radii / 2.5) ** 4))
        lost = np.einsum("nx,x->n", removed[window], aperture) / (shape * aperture).sum()
        np.subtract.at(removed, window, np.outer(lost, shape).astype(np.float32))
