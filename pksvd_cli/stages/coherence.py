"""How much two planes have in common, among the detail that stands out from their noise."""

from typing import NamedTuple

import numpy as np

from pksvd_cli.stages.stage import Plane
from pksvd_cli.volume.sampling import spread_over

# Below this, planes have too little in common to gain from each other.
MIN_COHERENCE = 0.45
# Repeated and interpolated planes share their noise too, which would pass for picture.
_MOST_SHARED_NOISE = 0.35
_SIDE, _BLOCKS, _REACH = 64, 16, 24
# The best of many shifts stands this many standard errors high by chance alone.
_CHANCE = 3.2


class Coherence(NamedTuple):
    """coherence: from 0 for unrelated pictures to 1 for the same one. Planes of nothing but noise count as close.

    drift: how far the second plane's scene lies below and to the right of the first's.
    """

    coherence: float
    drift: tuple[int, int]


class BlockSpectra:
    """The spectra of some blocks of a plane whose noise is white. `variance` maps that where it is not 1."""

    def __init__(self, plane: np.ndarray, variance: np.ndarray | None = None) -> None:
        from scipy import fft

        tall, wide = (min(_SIDE, size) for size in plane.shape)
        tops, lefts = (
            np.linspace(0, max(size - _SIDE, 0), round(size / _SIDE + 0.25) or 1, dtype=int) for size in plane.shape
        )
        rows, columns = spread_over((len(tops), len(lefts)), _BLOCKS)
        windows = [np.s_[y : y + tall, x : x + wide] for y, x in zip(tops[rows], lefts[columns], strict=True)]
        self.variances = np.array([1.0 if variance is None else variance[window].mean() for window in windows])
        blocks = np.array([plane[window] for window in windows]) / np.sqrt(self.variances)[:, None, None]
        # A plain cut would give all blocks the same edges, which would look like kinship.
        taper = np.outer(*(np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 0.7 for size in (tall, wide)))
        blocks = (blocks - blocks.mean(axis=(1, 2), keepdims=True)) * (taper / np.sqrt(np.mean(taper**2)))
        spectra = fft.fft2(blocks.astype(np.float32), norm="ortho")
        power = fft.ifft2(fft.fft2(np.square(np.abs(spectra))) * _smoothing(tall, wide)).real.clip(1e-9)
        # This share of each frequency is picture. Less than a quarter is what chance gives pure noise.
        self.share = (1 - 1.3 / power).clip(0)
        self.whitened = spectra / np.sqrt(power)
        self.power, self.shape = power, (tall, wide)

    @classmethod
    def of(cls, plane: Plane, guide_weights: np.ndarray) -> "BlockSpectra":
        variance = None if plane.variance is None else np.einsum("c,cyx->yx", guide_weights**2, plane.variance)
        return cls(np.einsum("c,cyx->yx", guide_weights, plane.noisy.pixels), variance)


def _smoothing(tall: int, wide: int) -> np.ndarray:
    """The transform of a mean over some 60 neighbouring frequencies."""
    return np.exp(-2 * (np.pi * 2.2) ** 2 * (np.fft.fftfreq(tall)[:, None] ** 2 + np.fft.fftfreq(wide) ** 2))


def measure_coherence(first: BlockSpectra, second: BlockSpectra) -> Coherence:
    """The coherence of the two at the best shift, weighted as the likelihood of a common picture weighs it."""
    from scipy import fft

    weights, products = np.sqrt(first.share * second.share), second.whitened * first.whitened.conj()
    empty = first.share + second.share == 0
    if empty.any() and (products.real * np.sqrt(first.power * second.power))[empty].mean() > _MOST_SHARED_NOISE:
        return Coherence(0.0, (0, 0))
    surfaces = fft.ifft2(weights * products, norm="forward").real
    shifts = [np.r_[: min(_REACH, size // 2) + 1, -min(_REACH, (size - 1) // 2) : 0] for size in first.shape]
    surfaces = surfaces[:, shifts[0][:, None], shifts[1]]
    # Either plane's own detail is the measure, so that a blank plane is not close to a busy one.
    full = (np.square(first.share) + np.square(second.share)).sum(axis=(1, 2)) / 2
    errors = np.sqrt(np.square(weights).sum(axis=(1, 2)) * 1.5)
    overall, error = surfaces.sum(axis=0), float(np.linalg.norm(errors))
    peak = np.unravel_index(np.argmax(overall), overall.shape)
    moved = overall[peak] > max(_CHANCE * error * 1.5, overall[0, 0] + error)
    together = overall[peak] if moved else overall[0, 0] + 2 * error
    apart = (surfaces.max(axis=(1, 2)) - _CHANCE * errors).sum()
    coherence = min((max(together, apart) + 10) / (full.sum() + 10), 1)
    # A group of patches has one noise level, so planes of unlike levels harm each other.
    coherence *= np.exp(-4 * np.log(first.variances / second.variances).mean() ** 2)
    return Coherence(float(max(coherence, 0)), (int(shifts[0][peak[0]] * moved), int(shifts[1][peak[1]] * moved)))
