"""Detecting a sensor's colour filter array (CFA) from the values alone."""

from functools import cache
from itertools import product

import numpy as np

from pksvd_cli.volume.cfa import PATTERNS, CFAPattern
from pksvd_cli.volume.sampling import spread_over
from pksvd_cli.volume.volume import Origin, Volume

# Every pattern repeats after this many pixels. Blocks of up to four such periods each way are looked at.
_PERIOD, _PERIODS, _BLOCKS = 12, 4, 32
_DITHER_LEVELS = 6
_CYCLES = np.fft.fftfreq(_PERIOD, 1 / _PERIOD)
_FINE = np.hypot(_CYCLES[:, None], _CYCLES) > 2.5
# A mosaic explains this share of the fine, periodic detail, and this many times as much as any frequency beside it.
_LEAST_SHARE, _LEAST_LEAD = 0.1, 8


def cfa_of(volume: Volume) -> CFAPattern | None:
    """What the file declares. Only data of unknown origin are searched for a pattern."""
    if volume.cfa or volume.origin is not Origin.UNKNOWN:
        return volume.cfa
    return detect_cfa(volume)


def detect_cfa(volume: Volume) -> CFAPattern | None:
    side = _PERIOD * min(_PERIODS, min(volume.height, volume.width) // _PERIOD)
    if volume.channels != 1 or side < 2 * _PERIOD:
        return None
    blocks = _folded_blocks(volume, side)
    spectra = np.fft.fft2(blocks)[:, _FINE]
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True) + 1e-300
    if not len(spectra) or np.square(np.abs(spectra)).mean(axis=0).max() < _LEAST_SHARE / 5:
        return None
    mosaics, bases = _candidates()
    amounts = np.einsum("kfc,bf->kbc", bases.conj(), spectra)
    shares = np.square(np.abs(amounts)).sum(axis=2).mean(axis=1)
    best = int(np.argmax(shares))
    rest = np.square(np.abs(spectra - amounts[best] @ bases[best].T)).mean(axis=0)
    return mosaics[best] if shares[best] > max(_LEAST_SHARE, _LEAST_LEAD * rest.max()) else None


def _folded_blocks(volume: Volume, side: int) -> np.ndarray:
    """(N, 12, 12): what repeats within each of some blocks that have no gap, and are neither flat nor dithered."""
    places = zip(*spread_over((*volume.shape[:-2], volume.height // side, volume.width // side), _BLOCKS), strict=True)
    windows = [(*plane, *(slice(at * side, (at + 1) * side) for at in (y, x))) for *plane, y, x in places]
    sample = volume.map(lambda array: np.stack([array[window] for window in windows]), "Q")
    blocks, gaps = sample.values[..., 0].astype(np.float64), sample.gaps()
    blocks = blocks if gaps is None else blocks[~gaps.any(axis=(1, 2, 3))]
    blocks = blocks[[len(np.unique(block[:_PERIOD])) > _DITHER_LEVELS for block in blocks]] if len(blocks) else blocks
    blocks = (blocks - blocks[:, :1, :1]) / np.ptp(blocks, axis=(1, 2), keepdims=True)
    # This window adds up to the same at every site, and keeps a slope from looking periodic.
    taper = np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 2
    periods = side // _PERIOD
    return (blocks * np.outer(taper, taper)).reshape(-1, periods, _PERIOD, periods, _PERIOD).sum(axis=(1, 3))


@cache
def _candidates() -> tuple[list[CFAPattern], np.ndarray]:
    """Every pattern at every shift, and for each an orthonormal basis of the fine detail that its colours can make."""
    mosaics = {
        shifted.tobytes(): CFAPattern(name, shifted)
        for name, pattern in PATTERNS.items()
        for turned, shift in product((pattern, pattern.T), np.ndindex(pattern.shape))
        for shifted in [np.roll(turned, shift, (0, 1))]
    }
    colours = np.array([each.colours((0, 0), _FINE.shape) for each in mosaics.values()])
    spectra = np.fft.fft2(np.stack([colours == 0, colours == 2], axis=1))[..., _FINE]
    return list(mosaics.values()), np.linalg.qr(spectra.swapaxes(1, 2))[0]
