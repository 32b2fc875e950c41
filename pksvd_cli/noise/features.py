"""What the judge is shown: statistics of each cell of 8×8 pixels. None depends on the values' scale or offset."""

from typing import NamedTuple

import numpy as np

from pksvd_cli.kernels.products import inner_products
from pksvd_cli.noise.frequencies import ACROSS, CELL, DOWN, FREQUENCY, patch_dct

FEATURES = 112
# The features start with the energies of BANDS. Those of the other planes start here, with the energies of RINGS.
CHANGE, COLOURS = 64, (80, 96)
# An energy is given as its logarithm over this.
LOG_SCALE = 3

_AXIS_BANDS = np.array([0, 1, 2, 3, 3, 4, 4, 5])
BANDS = (_AXIS_BANDS[DOWN] * 6 + _AXIS_BANDS[ACROSS]) == np.arange(1, 36)[:, None]
RINGS = np.digitize(FREQUENCY, [0.5, 1.2, 2.1, 3.1, 4.2, 5.3, 6.5, 8]) == np.arange(1, 9)[:, None]
THIRDS = np.digitize(FREQUENCY, [0.5, 2.5, 5.3]) == np.arange(1, 4)[:, None]
_DIRECTIONS = np.array([ACROSS > 2 * DOWN + 1, DOWN > 2 * ACROSS + 1])
_DETAIL = FREQUENCY[None] > 2.5
_DCT = patch_dct(CELL)
# Values are in units of the picture's spread. Below this energy, float32 holds only its own rounding.
_LEAST_ENERGY = 1e-14


class CellFeatures(NamedTuple):
    """features: (rows, columns, FEATURES). base: the log variance that they, and the judge's answers, are against."""

    features: np.ndarray
    base: np.ndarray


def in_cells(image: np.ndarray) -> np.ndarray:
    """(rows, columns, 64). A cell that would pass the border is moved back inside."""
    for axis, size in enumerate(image.shape):
        if size % CELL:
            image = image.take(np.r_[: size - size % CELL, size - CELL : size], axis)
    rows, columns = image.shape[0] // CELL, image.shape[1] // CELL
    return image.reshape(rows, CELL, columns, CELL).swapaxes(1, 2).reshape(rows, columns, -1)


def around(grid: np.ndarray, distance: int = 1) -> np.ndarray:
    """(9, rows, columns): each cell and its eight neighbours at this distance, in reading order."""
    framed, (rows, columns) = np.pad(grid, distance, "edge"), grid.shape
    return np.array([framed[y * distance :, x * distance :][:rows, :columns] for y, x in np.ndindex(3, 3)])


def band_means(values: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """(B, rows, columns): the mean of each cell's 64 `values` in each of the `bands` (B, 64)."""
    means = inner_products(values.reshape(-1, CELL**2), bands / bands.sum(axis=1, keepdims=True))
    return np.ascontiguousarray(means.T).reshape(-1, *values.shape[:2])


def transformed(cells: np.ndarray) -> np.ndarray:
    """The DCT of each cell. Taking its first pixel out beforehand leaves exact zeros where it is flat."""
    coefficients = np.ascontiguousarray(inner_products((cells - cells[..., :1]).reshape(-1, CELL**2), _DCT))
    coefficients[:, 0] += CELL * cells[..., 0].ravel()
    return coefficients.reshape(cells.shape)


def cell_features(planes: np.ndarray, gaps: np.ndarray | None = None, change: np.ndarray | None = None) -> CellFeatures:
    """`planes` (C, H, W) is a grey plane, or the three opponent channels of a colour one, with its gaps filled in.

    `change` is the first channel's difference from a neighbouring plane. All are float32, in units of the spread.
    """
    cells = in_cells(planes[0])
    coefficients = transformed(cells)
    energies = np.square(coefficients)
    (detail,) = band_means(energies, _DETAIL)
    varied = detail[detail > _LEAST_ENERGY]
    faint, typical = np.quantile(varied, [0.1, 0.5]).tolist() if varied.size else (1.0, 1.0)
    base = around(np.log(detail + faint / 100)).mean(axis=0)
    unit = np.exp(-base)

    def scaled(squares: np.ndarray) -> np.ndarray:
        return np.log((squares * unit).clip(1e-4, 1e6)) / np.float32(LOG_SCALE)

    # Cells half a step on straddle the seams of JPEG's blocks.
    straddling = in_cells(np.pad(planes[0, CELL // 2 :, CELL // 2 :], (0, CELL // 2), "reflect"))
    own = np.concatenate(
        [
            scaled(band_means(energies, BANDS)),
            scaled(band_means(np.square(transformed(straddling)), THIRDS)),
            scaled(_coarse_energies(coefficients)),
            scaled(np.square(_spreads(cells, planes[0]))),
            scaled(_floors(energies * unit[..., None]) / unit),
            _shapes(cells, planes[0]),
            [
                (base - np.log(typical)).clip(-15, 15) / 3,
                np.zeros_like(base) if gaps is None else in_cells(gaps).mean(-1),
            ],
        ],
        dtype=np.float32,
    )
    features = np.zeros((FEATURES, *base.shape), np.float32)
    features[: len(own)] = own
    for slot, other in {CHANGE: change, **dict(zip(COLOURS, planes[1:], strict=False))}.items():
        if other is not None:
            theirs = transformed(in_cells(other))
            squares = np.square(theirs)
            norms = np.sqrt(band_means(squares, THIRDS)) * np.sqrt(band_means(energies, THIRDS)) + _LEAST_ENERGY
            features[slot : slot + 10] = scaled(band_means(squares, np.r_[RINGS, _DIRECTIONS]))
            features[slot + 10 : slot + 12] = scaled(_coarse_energies(theirs))
            features[slot + 12 : slot + 15] = 2 * band_means(theirs * coefficients, THIRDS) / norms
            features[slot + 15] = 1
    return CellFeatures(np.moveaxis(features, 0, -1), base)


def _coarse_energies(coefficients: np.ndarray) -> np.ndarray:
    """How far the cell's mean stands out from those one and two cells away."""
    means = coefficients[..., 0]
    return np.array([np.square(means - around(means, distance).mean(axis=0)) for distance in (1, 2)])


def _floors(energies: np.ndarray) -> np.ndarray:
    """The energy at those frequencies that the picture leaves emptiest. White noise cannot be stronger than that.

    The frequencies are chosen by other cells than the one that is measured, so that the choice does not read low.
    """
    energies = energies[..., 1:].clip(max=1e8)
    framed = np.pad(energies, [(1, 1), (1, 1), (0, 0)], "reflect")
    strips = framed[:-2] + framed[1:-1] + framed[2:]
    nearby = strips[:, :-2] + strips[:, 1:-1] + strips[:, 2:]
    choices = np.abs(nearby - energies), np.broadcast_to(energies.clip(max=30).mean(axis=(0, 1)), energies.shape)
    local, overall = (
        np.einsum("yxf,yxf->yx", energies, weights) / weights.sum(axis=-1)
        for weights in (1 / np.square(each + np.float32(1e-4)) for each in choices)
    )
    return np.array([local, around(local).mean(axis=0), overall, np.sort(nearby)[..., 4:16].mean(axis=-1) / 9])


def _spreads(cells: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Distances in pixel values that a few outliers cannot move, and those that show the outliers."""
    square = cells.reshape(*cells.shape[:2], CELL, CELL)
    corners = np.sort(np.abs(np.diff(np.diff(square, axis=2), axis=3)).reshape(*cells.shape[:2], -1))
    ranked = np.sort(cells)
    steps, middle = np.diff(ranked), ranked[..., 32, None]
    darkest, brightest = np.quantile(plane[::3, ::3], [0.002, 0.998]).tolist()
    distances = [
        corners[..., [12, 24, 36, 48]] / 2,
        ranked[..., [0, 10, 53, 61, 63]] - middle,
        np.min(steps, axis=-1, where=steps > 0, initial=1, keepdims=True),
        (middle - darkest) / 8,
        (brightest - middle) / 8,
    ]
    return np.moveaxis(np.concatenate(distances, axis=-1), -1, 0)


def _shapes(cells: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Skew, kurtosis, and the shares of pixels that equal a neighbour or an extreme of the plane."""
    centred = cells - cells[..., :1]
    centred -= centred.mean(axis=-1, keepdims=True)
    centred /= np.sqrt(np.einsum("yxi,yxi->yx", centred, centred) / CELL**2 + _LEAST_ENERGY)[..., None]
    squares = np.square(centred)
    skew, kurtosis = (np.einsum("yxi,yxi->yx", squares, each) / CELL**2 for each in (centred, squares))
    ties = cells[..., 1:] == cells[..., :-1], cells[..., CELL:] == cells[..., :-CELL]
    shares = [np.count_nonzero(each, axis=-1) / 8 for each in (*ties, cells == plane.min(), cells == plane.max())]
    return np.array([np.arcsinh(skew), np.log((kurtosis + 0.5) / 3.5), *np.sqrt(shares)])
