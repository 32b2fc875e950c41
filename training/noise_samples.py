"""Training samples for the noise estimator: the features of an image, with the predictions that they should give."""

from pathlib import Path
from typing import NamedTuple

import drawings
import noise_shots
import numpy as np
from cameras import RealPairs
from draws import log_uniform, one_of
from instruments import Shot
from noise_shots import SIDE, WithNeighbour
from numpy.random import Generator
from scenes import Photos
from scipy import ndimage

from pksvd_cli.noise import outputs as layout
from pksvd_cli.noise.features import band_means, cell_features, in_cells, transformed
from pksvd_cli.noise.frequencies import CELL, cosine_basis
from pksvd_cli.volume.masks import filled

_CELLS = SIDE // CELL
# No frequency counts as weaker than this share of the strongest.
_WEAKEST_SHARE = 1 / 400
_SHIFT = 1
_KINDS = {
    "measured": 58,
    "clean": 13,
    "graphics": 6,
    "grey camera": 1.5,
    "camera": 18,
    "clean colour": 11,
    "raw": 11,
    "colour graphics": 1.5,
    "equal channels": 5,
    "compressed": 2,
    "unequal channels": 4,
}
# The labels CORRELATED_CHANNELS and EQUAL_CHANNELS, for the kinds that have colour.
_COLOUR_LABELS = {
    "camera": (1, 0),
    "clean colour": (1, 0),
    "colour graphics": (1, 0),
    "compressed": (1, 0),
    "equal channels": (0, 1),
    "unequal channels": (0, 0),
}
# The labels WHITE, CONSTANT and EVEN.
_NOISE_LABELS = slice(layout.WHITE, layout.CORRELATED_CHANNELS)


class NoiseSample(NamedTuple):
    """`cells` (rows, columns, 6) and `summary` are labels, laid out as the estimator's outputs. NaN is unknown."""

    features: np.ndarray
    cells: np.ndarray
    summary: np.ndarray


class NoiseSampler:
    """It draws on the training or the validation part of the sets in the folder `data`."""

    def __init__(self, data: Path, validation: bool = False) -> None:
        self._photos = Photos(data, validation, further=("train_berkeley", "train_web"))
        self._real = RealPairs(data, validation)
        self.paths = [*self._photos.paths, *self._real.paths]

    def make(self, rng: Generator) -> NoiseSample:
        kind = one_of(rng, _KINDS)
        shot, neighbour = self._shot(rng, kind)
        cells, summary = _labels(shot, kind)
        pixels = shot.pixels.astype(np.float64)
        if kind in ("measured", "equal channels", "unequal channels"):
            pixels = _with_defects(rng, pixels, shot.known_variance)
        graphics = self._add_graphics(rng, pixels, kind)

        _label_graphics(cells, graphics, _saturated(pixels, shot.constant))
        if graphics.all():
            summary[_NOISE_LABELS] = np.nan
            summary[layout.SPECTRA] = np.nan
        if neighbour is not None:
            neighbour = np.where(graphics, pixels, neighbour)
        return _sample_of(rng, pixels, neighbour, cells, summary)

    def _shot(self, rng: Generator, kind: str) -> WithNeighbour:
        photos = self._photos
        colour = kind in _COLOUR_LABELS
        if kind == "measured":
            return noise_shots.measured(rng, photos)
        if kind == "raw":
            return noise_shots.raw(rng, photos), None
        if "clean" in kind or "graphics" in kind:
            return noise_shots.clean(rng, photos, colour), None
        if "camera" in kind:
            return noise_shots.camera(rng, photos, self._real, colour), None
        shot = noise_shots.independent_channels(rng, photos, equal=kind != "unequal channels")
        if kind == "compressed":
            shot = noise_shots.compressed(rng, shot)
        return shot, None

    def _add_graphics(self, rng: Generator, pixels: np.ndarray, kind: str) -> np.ndarray:
        """Draw over all of the pixels, over a part of them or over none. Gives the graphics mask."""
        colour = pixels.ndim == 3
        if "graphics" in kind:
            pixels[...] = drawings.drawing(rng, self._photos, SIDE, colour)
            return np.ones((SIDE, SIDE), bool)
        if rng.random() >= 0.14 or "clean" in kind:
            return np.zeros((SIDE, SIDE), bool)
        picture = drawings.drawing(rng, self._photos, SIDE, colour, part=True)
        if rng.random() < 0.5:
            picture = picture * (np.quantile(pixels, 0.999) * rng.uniform(0.5, 2) / 255)
        mask = drawings.region(rng, SIDE)
        pixels[mask] = picture[mask]
        return mask


def _cell_means(plane: np.ndarray) -> np.ndarray:
    return in_cells(plane).mean(axis=-1)


def _opponent(image: np.ndarray) -> np.ndarray:
    """(C, height, width)."""
    return np.tensordot(cosine_basis(3), image, (1, 2)) if image.ndim == 3 else image[None]


def _level_and_spectrum(noise: np.ndarray, variance: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The labels of one plane of noise, as logs. Without a map of its `variance`, the draw has to show that."""
    # Where repeated pixels or JPEG's blocks line up with the cells, single frequencies of a cell are empty. Those of
    # the whole image are not, so cells that lie elsewhere count too.
    shifted = np.pad(noise[_SHIFT:, _SHIFT:], (0, _SHIFT), "reflect")
    energies = np.mean([np.square(transformed(in_cells(each.astype(np.float32)))) for each in (noise, shifted)], axis=0)
    if variance is None:
        energies += 1e-3
        means = _cell_means(noise)
        energies[..., 0] = np.square(CELL * means - CELL * ndimage.uniform_filter(means, 7))
        cells = ndimage.gaussian_filter(band_means(energies, layout.MIDDLE_BAND[None])[0], 1.1)
    else:
        cells = _cell_means(variance)
    # Nearly empty cells would add little but their rounding, or their single photon.
    weights = cells / (cells + 0.3 * cells.mean())
    spectrum = np.einsum("yx,yxf->f", weights / cells, energies) / weights.sum()
    spectrum = np.log(np.maximum(spectrum, _WEAKEST_SHARE * spectrum[1:].max()))
    middle = spectrum[layout.MIDDLE_BAND].mean()
    return np.log(cells) + middle, spectrum - middle


def _labels(shot: Shot, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Of each cell and of the whole image, before any graphics are drawn on it."""
    cells = np.full((_CELLS, _CELLS, layout.GRAPHICS + 1), np.nan)
    summary = np.full(layout.IN_SUMMARY, np.nan)
    correlated, equal = _COLOUR_LABELS.get(kind, (np.nan, np.nan))
    summary[layout.KINDS] = shot.noise is None, shot.constant, shot.even, correlated, equal, shot.dark_outliers
    if kind == "unequal channels":
        # Such channels are measured one by one, so nothing else is asked of them together.
        summary[_NOISE_LABELS] = np.nan
        return cells, summary

    variance = None if shot.variance is None else np.atleast_3d(shot.variance).mean(axis=2)
    channels = 3 if shot.pixels.ndim == 3 else 1
    if shot.noise is None:
        assert variance is not None
        found = [(np.log(_cell_means(variance)), np.zeros(CELL**2))] * channels
    else:
        found = [_level_and_spectrum(plane, variance) for plane in _opponent(shot.noise)]
    levels, spectra = zip(*found, strict=True)
    cells[..., :channels] = np.dstack(levels)
    chroma = np.full(CELL**2, np.nan) if channels == 1 else (spectra[1] + spectra[2]) / 2
    summary[layout.SPECTRA] = np.concatenate([spectra[0], chroma])

    cells[..., layout.LOG_TAIL] = 0
    if variance is not None and np.ndim(shot.skew) == 2:
        skew = _cell_means(shot.skew * variance**1.5) / _cell_means(variance).astype(float) ** 1.5
        cells[..., layout.LOG_TAIL] = np.log1p(3 / 8 * np.square(skew)).clip(max=6)
    return cells, summary


def _with_defects(rng: Generator, pixels: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Perhaps with hot or stuck pixels and faint bands, none of which is noise."""
    if rng.random() < 0.12:
        is_defect = rng.random(pixels.shape) < log_uniform(rng, 1e-4, 0.025)
        height = np.sqrt(variance.mean()) * log_uniform(rng, 15, 1000)
        stuck = rng.choice([pixels.min(), pixels.max()], pixels.shape)
        defects = stuck if rng.random() < 0.25 else pixels + height * rng.uniform(0.1, 1, pixels.shape)
        pixels = np.where(is_defect, defects, pixels)
    if rng.random() < 0.06 and pixels.ndim == 2:
        strength = rng.uniform(0, 0.4)
        rows_or_columns = rng.permutation([SIDE, 1])
        pixels = pixels + np.sqrt(variance.min()) * rng.normal(0, strength, rows_or_columns)
    return pixels


def _saturated(pixels: np.ndarray, at_black_too: bool) -> np.ndarray:
    """The pixels that are clipped in every channel."""
    clipped = pixels == 255
    if at_black_too:
        clipped |= pixels == 0
    return clipped.all(axis=2) if clipped.ndim == 3 else clipped


def _label_graphics(cells: np.ndarray, graphics: np.ndarray, saturated: np.ndarray) -> None:
    """Nothing is known of the noise in cells that are mostly graphics or saturated."""
    share = _cell_means(graphics)
    is_mixed = (share > 0.75) & (share < 1)
    cells[..., layout.GRAPHICS] = np.where(is_mixed, np.nan, share == 1)
    cells[share > 0.75, : layout.GRAPHICS] = np.nan
    cells[(_cell_means(saturated) > 0.9) & (share < 1)] = np.nan


def _sample_of(
    rng: Generator, pixels: np.ndarray, neighbour: np.ndarray | None, cells: np.ndarray, summary: np.ndarray
) -> NoiseSample:
    """Some images are made small, and some get gaps."""
    rows, columns = rng.integers(3, 24, size=2) if rng.random() < 0.1 else (_CELLS, _CELLS)
    crop = np.s_[: rows * CELL, : columns * CELL]
    cells = cells[:rows, :columns]
    origin = np.median(pixels[::4, ::4])
    unit = np.ptp(np.quantile(pixels[::4, ::4], [0.01, 0.99])) or 1
    planes = _opponent((pixels[crop] - origin) / unit).astype(np.float32)
    change = None if neighbour is None else ((pixels - neighbour)[crop] / unit).astype(np.float32)

    gaps = None
    if rng.random() < 0.06:
        scattered = rng.random((SIDE, SIDE)) < log_uniform(rng, 0.005, 0.5)
        mask = scattered if rng.random() < 0.7 else drawings.region(rng, SIDE)
        gaps = mask[crop]
        planes = np.array([filled(plane, gaps) for plane in planes])
        change = None
        cells[_cell_means(gaps) > 0.9] = np.nan

    features, base = cell_features(planes, gaps, change)
    cells[..., layout.LEVELS] -= (base + 2 * np.log(unit))[..., None]
    frame = [(0, _CELLS - rows), (0, _CELLS - columns), (0, 0)]
    features = np.pad(features, frame, "symmetric")
    cells = np.pad(cells, frame, constant_values=np.nan)
    return NoiseSample(features.astype(np.float16, order="C"), cells.astype(np.float32), summary.astype(np.float32))
