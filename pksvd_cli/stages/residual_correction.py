"""Residual correction. What was removed from the data must look like noise, or it is put back."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from pksvd_cli.stages.stage import Halo, Plane, Sample, Tile
from pksvd_cli.threads import Workers
from pksvd_cli.volume.smoothing import blurred, gaussian_taps
from pksvd_cli.volume.tiles import even_spans, within

_BROAD = gaussian_taps(4.5)
_NARROW = gaussian_taps(1.8)
# Noise alone passes 4 standard errors in one place of 16,000.
_SIGNIFICANT = 4
# A source that noise had made would show, so a detection takes more.
_DETECTION_THRESHOLD = 5
# The standard deviations of the Gaussian sources that are looked for, in pixels.
_SOURCE_WIDTHS = 2.2, 1.3, 0.8
# In those widths: the radius of the ring that gives a source's background, and that of the aperture for its flux.
_RING_RADIUS = 3.2
_APERTURE_RADIUS = 2.5
_UNIT_RING = np.exp(2j * np.pi * np.arange(12) / 12)
_NEAREST_ROWS = np.array([-1, 0, 0, 1])
_NEAREST_COLUMNS = np.array([0, -1, 1, 0])
# As multiples of the noise's variance: what may be removed from a photo where it is smooth and where it is textured,
# and the energy of fine texture from which the first falls to the second.
_MOST_REMOVED = 3.0
_LEAST_REMOVED = 0.2
_TEXTURE_KNEE = 0.7
_FINE = gaussian_taps(1.2)
_PHOTO_WINDOW = gaussian_taps(6)
_ROWS_PER_JOB = 256
_CONTEXT = 20


@dataclass(frozen=True)
class ResidualCorrection:
    """It has nothing to fit, so it is its own step."""

    name = "checking"
    halo = Halo(_CONTEXT)

    def fit(self, sample: Sample, workers: Workers) -> ResidualCorrection:
        return self

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        channels, height, _ = tile.planes[0].noisy.pixels.shape

        def corrected(job: tuple[Plane, int, tuple[slice, slice]]) -> np.ndarray:
            plane, channel, (core, read) = job
            noisy = plane.noisy.pixels[channel, read]
            deviation = np.float32(1) if plane.variance is None else np.sqrt(plane.variance[channel, read])
            residual = only_noise((noisy - plane.estimate.pixels[channel, read]) / deviation)
            restore_sources(noisy, residual, deviation)
            return (noisy - deviation * residual)[within((core,), (read,))]

        bands = even_spans(slice(0, height), height, _ROWS_PER_JOB, _CONTEXT)
        jobs = list(product(tile.planes, range(channels), bands))
        # Each band reads the rows of its neighbours, so none is written until all are done.
        results = list(workers.map(corrected, jobs))
        for (plane, channel, (core, _)), values in zip(jobs, results, strict=True):
            plane.estimate.pixels[channel, core] = values
        return tile


def only_noise(residual: np.ndarray) -> np.ndarray:
    """A residual (height, width) less what white noise of σ = 1 cannot explain: large local means and energies."""
    # Nothing is known beyond the borders, and repeating them would weigh their noise many times.
    padded = np.pad(residual, 1)
    inner = np.s_[1:-1, 1:-1]
    for taps in (_BROAD, _NARROW):
        means = blurred(padded, taps)[inner]
        limit = _SIGNIFICANT * _standard_error(taps)
        significant = np.nonzero(np.abs(means) > limit)
        # What is taken out is m − t² / m for a mean m beyond the limit t: the non-negative garrote.
        padded[inner][significant] -= means[significant] - limit**2 / means[significant]
    # Squared noise has a mean of 1 and a standard deviation of √2.
    energy_limit = 1 + 2 * _SIGNIFICANT * _standard_error(_NARROW) * 2**0.5
    excess = np.maximum(blurred(np.square(padded), _NARROW) / energy_limit, 1)
    return (padded / excess)[inner]


def excess_detail(noisy: np.ndarray, estimate: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """What an `estimate` has removed from a plane of a photo beyond what noise of this `variance` can explain.

    Where the picture is smooth, all the noise can go. Where it is textured throughout, a Wiener filter would remove the
    less, the stronger the texture. Coarse changes are left, since they also undo what clipping did to the tones.
    """
    removed = _detail(noisy - estimate, _BROAD)
    energies = blurred(np.square(_detail(noisy, _FINE)) / variance, _NARROW) + 1e-3
    geometric_mean = np.exp(blurred(np.log(energies), _PHOTO_WINDOW))
    # The two means agree in a random texture, and not at edges or print, where the stages can tell noise from picture.
    evenness = geometric_mean / blurred(energies, _PHOTO_WINDOW)
    texture = geometric_mean * np.square(np.square(evenness))
    rise = np.maximum(texture / _TEXTURE_KNEE, 1)
    limit = np.maximum(_MOST_REMOVED / (rise * rise * rise), _LEAST_REMOVED)
    # Of a residual with energy E, noise is no more than the share limit / E.
    return removed * (1 - limit / np.maximum(blurred(np.square(removed) / variance, _PHOTO_WINDOW), limit))


def _detail(plane: np.ndarray, taps: np.ndarray) -> np.ndarray:
    return plane - blurred(plane, taps)


def restore_sources(noisy: np.ndarray, residual: np.ndarray, deviation: np.ndarray | np.float32) -> None:
    """Give each compact bright source, such as a star, the flux that it has in the data.

    A denoiser shrinks a faint source, which lowers the mean error but spoils photometry. Sources are found by a matched
    filter, and the flux that each has lost is measured in the residual by aperture photometry.

    Parameters
    ----------
    noisy : ndarray
        (height, width).
    residual : ndarray
        What the estimate lacks of `noisy`, in units of σ. The lost flux is taken out of it, in place.
    deviation : ndarray or float32
        The σ of the noise, or a map of it.
    """
    for width in _SOURCE_WIDTHS:
        radius = round(_RING_RADIUS * width)
        estimate = noisy - deviation * residual
        rows, columns = _find_sources(noisy, estimate, deviation, width, radius)
        _take_out_flux(residual, rows, columns, width, radius)


def _standard_error(taps: np.ndarray) -> np.float32:
    """Of white noise with σ = 1, once it is blurred by these taps along both axes."""
    return np.square(taps).sum()


def _find_sources(
    noisy: np.ndarray, estimate: np.ndarray, deviation: np.ndarray | np.float32, width: float, radius: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns (N, 1) where the matched filter peaks significantly above all of a ring of this radius."""
    taps = gaussian_taps(width)
    response = blurred(noisy, taps)
    lower_bound = response - _DETECTION_THRESHOLD * _standard_error(taps) * deviation

    # The top and the bottom of the ring rule out nearly every pixel.
    inside = slice(radius, -radius)
    centres = lower_bound[inside, inside]
    is_candidate = (centres > estimate[: -2 * radius, inside]) & (centres > estimate[2 * radius :, inside])
    rows, columns = np.divmod(np.flatnonzero(is_candidate), max(centres.shape[1], 1))
    rows = rows[:, None] + radius
    columns = columns[:, None] + radius

    ring_rows = rows + np.rint(radius * _UNIT_RING.real).astype(int)
    ring_columns = columns + np.rint(radius * _UNIT_RING.imag).astype(int)
    background = estimate[ring_rows, ring_columns].max(axis=1, keepdims=True)
    nearest = response[rows + _NEAREST_ROWS, columns + _NEAREST_COLUMNS].max(axis=1, keepdims=True)
    found = (lower_bound[rows, columns] > background) & (response[rows, columns] > nearest)
    return rows[found, None], columns[found, None]


def _take_out_flux(residual: np.ndarray, rows: np.ndarray, columns: np.ndarray, width: float, radius: int) -> None:
    """At each source, subtract the Gaussian that leaves the residual no flux within a soft aperture."""
    side = 2 * radius + 1
    down, across = np.indices((side, side)).reshape(2, -1) - radius
    distances = np.hypot(down, across) / width
    profile = np.exp(-(distances**2) / 2)
    aperture = np.exp(-((distances / _APERTURE_RADIUS) ** 4))
    windows = (rows + down, columns + across)
    amplitudes = np.einsum("nx,x->n", residual[windows], aperture) / (profile * aperture).sum()
    np.subtract.at(residual, windows, np.outer(amplitudes, profile).astype(np.float32))
