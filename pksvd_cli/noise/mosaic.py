"""A sensor's mosaic of colour filters, found from the values alone."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from pksvd_cli.volume.sampling import spread_over
from pksvd_cli.volume.smoothing import blurred, gaussian_taps
from pksvd_cli.volume.volume import Volume

GREEN = 1
_BAYER = np.array([[0, 1], [1, 2]])
PATTERNS = {
    "Bayer": _BAYER,
    "quad Bayer": np.kron(_BAYER, np.ones((2, 2), int)),
    "X-Trans": np.array([list(map(int, row)) for row in ("110112", "112110", "201021", "112110", "110112", "021201")]),
}
# Every pattern repeats after this many pixels. Blocks of up to four such periods each way are looked at.
_PERIOD, _PERIODS, _BLOCKS = 12, 4, 32
_DITHER_LEVELS = 6
_CYCLES = np.fft.fftfreq(_PERIOD, 1 / _PERIOD)
_FINE = np.hypot(_CYCLES[:, None], _CYCLES) > 2.5
# A mosaic explains this share of the fine, periodic detail, and this many times as much as any frequency beside it.
_LEAST_SHARE, _LEAST_LEAD = 0.1, 8

Sites = tuple[slice, slice]
EVERY_SITE: Sites = (slice(None), slice(None))


@dataclass(frozen=True, eq=False)
class Mosaic:
    """`pattern` gives the colour of each site, from the plane's corner. Which of 0 and 2 is red is not known."""

    name: str
    pattern: np.ndarray

    @property
    def sites(self) -> list[Sites]:
        """Evenly spaced pixels, each set of which has one colour."""
        period = len(self.pattern)
        return [(slice(y, None, period), slice(x, None, period)) for y, x in np.ndindex(period, period)]

    def apart(self, volume: Volume) -> Volume:
        """A stack with a plane for each set of sites, from the volume's first plane."""
        tall, wide = (size // len(self.pattern) for size in volume.shape[-2:])
        plane = volume.plane((0,) * len(volume.axes))
        return plane.map(lambda array: np.stack([array[sites][:tall, :wide] for sites in self.sites]), "Q")

    def colours(self, origin: tuple[int, int], shape: tuple[int, ...]) -> np.ndarray:
        rows, columns = (np.arange(at, at + size) % len(self.pattern) for at, size in zip(origin, shape, strict=True))
        return self.pattern.astype(np.int8)[rows][:, columns]

    def tints(self, plane: np.ndarray, origin: tuple[int, int], width: float) -> np.ndarray:
        """How far each pixel's own colour lies above the mean of all colours, over a Gaussian of this `width`.

        A mosaic less its tints looks like a grey picture.
        """
        colours, taps = self.colours(origin, plane.shape), gaussian_taps(width)
        # The blur repeats the border, which must then hold every colour.
        frame = [(len(taps) // 2, len(taps) // 2)] * 2
        inner = tuple(slice(before, -after) for before, after in frame)
        framed, framed_colours = (np.pad(each, frame, "reflect") for each in (plane, colours))
        own, overall = np.empty(plane.shape, np.float32), np.zeros(plane.shape, np.float32)
        for colour in range(3):
            mask = framed_colours == colour
            mean = blurred(framed * mask, taps)[inner] / blurred(mask, taps)[inner].clip(1e-6)
            np.copyto(own, mean, where=colours == colour)
            overall += mean * np.float32(np.mean(self.pattern == colour))
        return own - overall


def find_mosaic(volume: Volume) -> Mosaic | None:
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
def _candidates() -> tuple[list[Mosaic], np.ndarray]:
    """Every pattern at every shift, and for each an orthonormal basis of the fine detail that its colours can make."""
    mosaics = {
        shifted.tobytes(): Mosaic(name, shifted)
        for name, pattern in PATTERNS.items()
        for turned, shift in product((pattern, pattern.T), np.ndindex(pattern.shape))
        for shifted in [np.roll(turned, shift, (0, 1))]
    }
    colours = np.array([each.colours((0, 0), _FINE.shape) for each in mosaics.values()])
    spectra = np.fft.fft2(np.stack([colours == 0, colours == 2], axis=1))[..., _FINE]
    return list(mosaics.values()), np.linalg.qr(spectra.swapaxes(1, 2))[0]
