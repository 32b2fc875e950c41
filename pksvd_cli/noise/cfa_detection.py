"""Detecting a sensor's colour filter array (CFA) from the values alone."""

from functools import cache

import numpy as np

from pksvd_cli.volume.cfa import GREEN, PATTERNS, CFAPattern
from pksvd_cli.volume.sampling import spread_windows
from pksvd_cli.volume.volume import Origin, Volume

# Every pattern repeats after this many pixels.
_PERIOD = 12
_MOST_PERIODS_PER_BLOCK = 4
_BLOCKS = 32
_MOST_DITHER_LEVELS = 6
_CYCLES = np.fft.fftfreq(_PERIOD, 1 / _PERIOD)
_FINE_FREQUENCIES = np.hypot(_CYCLES[:, None], _CYCLES) > 2.5
# A CFA explains this share of the fine, periodic detail, and this many times as much as any frequency beside it.
_LEAST_SHARE = 0.1
_LEAST_LEAD = 8
# The colours of one period go on into the next by at least this share of what they do on average.
_LEAST_PERSISTENCE = 0.5
# Two colours differ if their mean squared difference is this many times what noise gives.
_DISTINCT_COLOURS = 3


def cfa_of(volume: Volume) -> CFAPattern | None:
    """What the file declares. Only data of unknown origin are searched for a pattern."""
    if volume.cfa or volume.origin is not Origin.UNKNOWN:
        return volume.cfa
    return detect_cfa(volume)


def detect_cfa(volume: Volume) -> CFAPattern | None:
    """The known pattern whose colours best explain the periodic detail of a one-channel volume, if any does."""
    periods = min(_MOST_PERIODS_PER_BLOCK, min(volume.height, volume.width) // _PERIOD)
    if volume.channels != 1 or periods < 2:
        return None
    blocks = _sample_blocks(volume, periods * _PERIOD)
    if len(blocks) == 0:
        return None
    spectra = np.fft.fft2(_folded(blocks))[:, _FINE_FREQUENCIES]
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True) + 1e-300
    # Most images have no peak at all, and are spared building the candidates.
    if np.square(np.abs(spectra)).mean(axis=0).max() < _LEAST_SHARE / 5:
        return None

    patterns, bases = _candidates()
    projections = np.einsum("kfc,bf->kbc", bases.conj(), spectra)
    explained = np.square(np.abs(projections)).sum(axis=2).mean(axis=1)
    best = int(np.argmax(explained))
    unexplained = np.square(np.abs(spectra - projections[best] @ bases[best].T)).mean(axis=0)
    if explained[best] <= max(_LEAST_SHARE, _LEAST_LEAD * unexplained.max()):
        return None
    return None if _is_grid_of_spots(patterns[best], blocks) else patterns[best]


def _is_grid_of_spots(cfa: CFAPattern, blocks: np.ndarray) -> bool:
    """Such a grid has peaks at a CFA's frequencies too. It leaves periods empty, or has only two levels."""
    tints = _tints(cfa, blocks)
    if not _fill_every_period(tints):
        return True
    # Single sites are finer than any spot, so there two levels are a scene of one pure colour.
    is_red = cfa.pattern == 0
    has_spots = (is_red & np.roll(is_red, 1, axis=0)).any()
    return bool(has_spots) and not _differ_from_green(tints).all()


def _tints(cfa: CFAPattern, blocks: np.ndarray) -> np.ndarray:
    """(N, periods, periods, 2): red and blue less green in each period. Each block's have an RMS of 1."""
    period = len(cfa.pattern)
    count = blocks.shape[1] // period
    means = np.array([(cfa.pattern == colour) / np.count_nonzero(cfa.pattern == colour) for colour in range(3)])
    differences = np.delete(means, GREEN, axis=0) - means[GREEN]
    tints = np.einsum("nyixj,cij->nyxc", blocks.reshape(-1, count, period, count, period), differences)
    return np.asarray(tints / (np.sqrt(np.square(tints).mean(axis=(1, 2, 3), keepdims=True)) + 1e-300))


def _fill_every_period(tints: np.ndarray) -> bool:
    # Noise adds nothing to a product of neighbours.
    down = np.mean(tints[:, 1:] * tints[:, :-1])
    across = np.mean(tints[:, :, 1:] * tints[:, :, :-1])
    overall = np.square(tints.mean(axis=(1, 2))).mean()
    return bool(min(down, across) > _LEAST_PERSISTENCE * overall)


def _differ_from_green(tints: np.ndarray) -> np.ndarray:
    """(2,): whether red does and whether blue does, by the blocks' means against their standard errors."""
    squared_means = np.square(tints.mean(axis=(1, 2)))
    squared_errors = tints.var(axis=(1, 2)) / tints.shape[1] ** 2
    return np.asarray(np.mean(squared_means / (squared_errors + 1e-30), axis=0) > _DISTINCT_COLOURS)


def _sample_blocks(volume: Volume, side: int) -> np.ndarray:
    """(N, side, side): blocks that have no gap, and are neither flat nor dithered. Each has a range of 1."""
    sample = spread_windows(volume, side, side, _BLOCKS)
    blocks = sample.values[..., 0].astype(np.float64)
    usable = np.array([len(np.unique(block[:_PERIOD])) > _MOST_DITHER_LEVELS for block in blocks])
    gaps = sample.gaps()
    if gaps is not None:
        usable &= ~gaps.any(axis=(1, 2, 3))
    blocks = blocks[usable]
    return (blocks - blocks[:, :1, :1]) / np.ptp(blocks, axis=(1, 2), keepdims=True)


def _folded(blocks: np.ndarray) -> np.ndarray:
    """(N, 12, 12): what repeats within each block, as the sum of its periods."""
    side = blocks.shape[1]
    periods = side // _PERIOD
    # A Hann window adds up to the same at every site, and keeps a slope from looking periodic.
    hann = np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 2
    return (blocks * np.outer(hann, hann)).reshape(-1, periods, _PERIOD, periods, _PERIOD).sum(axis=(1, 3))


@cache
def _candidates() -> tuple[list[CFAPattern], np.ndarray]:
    """Every pattern at every shift, and for each an orthonormal basis (frequencies, 2) of the detail it can make."""
    distinct = {}
    for name, pattern in PATTERNS.items():
        for oriented in (pattern, pattern.T):
            for shift in np.ndindex(pattern.shape):
                shifted = np.roll(oriented, shift, (0, 1))
                distinct[shifted.tobytes()] = CFAPattern(name, shifted)
    patterns = list(distinct.values())
    colours = np.array([each.colours((0, 0), (_PERIOD, _PERIOD)) for each in patterns])
    red_and_blue = np.stack([colours == 0, colours == 2], axis=1)
    spectra = np.fft.fft2(red_and_blue)[..., _FINE_FREQUENCIES]
    return patterns, np.linalg.qr(spectra.swapaxes(1, 2)).Q
