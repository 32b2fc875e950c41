"""The noise estimator's inputs: statistics of each cell of 8×8 pixels. None depends on the values' scale or offset.

An energy is a squared DCT coefficient. The features of a cell, in order:

    35  mean energies in BANDS
     3  mean energies in THIRDS, of a cell that lies half a step further on
     2  coarse energies, from the means of the cells around it
    12  squared order statistics
     4  noise floors
     6  skew, kurtosis, and shares of ties and of extremes
     1  its base against that of the median cell
     1  its share of gaps
    16  for the change to a neighbouring plane, and as many for each of two colours. They are 0 where there is none.
"""

from typing import NamedTuple

import numpy as np

from pksvd_cli.kernels.products import inner_products
from pksvd_cli.noise.frequencies import ACROSS, CELL, DOWN, FREQUENCY, patch_dct

FEATURES = 112
# Where the features of the other planes start, each with the energies of RINGS.
CHANGE = 64
COLOURS = (80, 96)
# An energy is given as its logarithm over this.
LOG_SCALE = 3

# Sets of DCT coefficients, as masks (sets, 64). None holds the mean.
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
    """The network's input for one plane.

    features: (rows, columns, FEATURES).
    base: (rows, columns), the log of the local energy of fine detail. The features and the predicted levels are
        relative to it.
    """

    features: np.ndarray
    base: np.ndarray


def in_cells(image: np.ndarray) -> np.ndarray:
    """(rows, columns, 64): the pixels of each cell. A cell that would pass the border is moved back inside."""
    for axis, size in enumerate(image.shape):
        if size % CELL:
            image = image.take(np.r_[: size - size % CELL, size - CELL : size], axis)
    rows, columns = (size // CELL for size in image.shape)
    return image.reshape(rows, CELL, columns, CELL).swapaxes(1, 2).reshape(rows, columns, -1)


def around(grid: np.ndarray, distance: int = 1) -> np.ndarray:
    """(9, rows, columns): each cell and its eight neighbours at this distance, in reading order."""
    rows, columns = grid.shape
    padded = np.pad(grid, distance, "edge")
    return np.array([padded[y * distance :, x * distance :][:rows, :columns] for y, x in np.ndindex(3, 3)])


def band_means(values: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """(B, rows, columns): the mean of each cell's 64 `values` in each of the `bands` (B, 64)."""
    means = inner_products(values.reshape(-1, CELL**2), bands / bands.sum(axis=1, keepdims=True))
    return np.ascontiguousarray(means.T).reshape(-1, *values.shape[:2])


def transformed(cells: np.ndarray) -> np.ndarray:
    """(rows, columns, 64): the DCT of each cell."""
    # Taking the first pixel out beforehand leaves exact zeros where a cell is flat.
    relative = (cells - cells[..., :1]).reshape(-1, CELL**2)
    coefficients = np.ascontiguousarray(inner_products(relative, _DCT))
    coefficients[:, 0] += CELL * cells[..., 0].ravel()
    return coefficients.reshape(cells.shape)


def cell_features(planes: np.ndarray, gaps: np.ndarray | None = None, change: np.ndarray | None = None) -> CellFeatures:
    """Compute the features of each cell of a plane. Values are float32, in units of the picture's spread.

    Parameters
    ----------
    planes : ndarray
        (C, height, width): a grey plane, or the three opponent channels of a colour one, with its gaps filled in.
    gaps : ndarray, optional
        (height, width): the mask of the pixels that were filled in.
    change : ndarray, optional
        (height, width): the first channel's difference from a neighbouring plane.
    """
    plane = planes[0]
    cells = in_cells(plane)
    coefficients = transformed(cells)
    energies = np.square(coefficients)
    base, typical_energy = _base(energies)
    gain = np.exp(-base)

    relative_base = (base - np.log(typical_energy)).clip(-15, 15) / LOG_SCALE
    gap_shares = np.zeros_like(base) if gaps is None else in_cells(gaps).mean(-1)
    own = np.concatenate(
        [
            _log_scaled(band_means(energies, BANDS), gain),
            _log_scaled(_shifted_energies(plane), gain),
            _log_scaled(_coarse_energies(coefficients), gain),
            _log_scaled(np.square(_order_statistics(cells, plane)), gain),
            _log_scaled(_noise_floors(energies * gain[..., None]) / gain, gain),
            _distribution_shape(cells, plane),
            [relative_base, gap_shares],
        ],
        dtype=np.float32,
    )
    features = np.zeros((FEATURES, *base.shape), np.float32)
    features[: len(own)] = own
    others = dict(zip(COLOURS, planes[1:], strict=False))
    if change is not None:
        others[CHANGE] = change
    for start, other in others.items():
        _describe_other_plane(features[start:], other, coefficients, energies, gain)
    return CellFeatures(np.moveaxis(features, 0, -1), base)


def _base(energies: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean log energy of fine detail around each cell, and the energy of that detail in the median cell."""
    (detail,) = band_means(energies, _DETAIL)
    not_flat = detail[detail > _LEAST_ENERGY]
    faint = typical = 1.0
    if not_flat.size:
        faint, typical = np.quantile(not_flat, [0.1, 0.5]).tolist()
    return around(np.log(detail + faint / 100)).mean(axis=0), typical


def _log_scaled(energies: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Energies as the network takes them. `gain` is exp(−base)."""
    return np.log((energies * gain).clip(1e-4, 1e6)) / np.float32(LOG_SCALE)


def _describe_other_plane(
    out: np.ndarray, other: np.ndarray, coefficients: np.ndarray, energies: np.ndarray, gain: np.ndarray
) -> None:
    """Write 16 features: its energies, its correlations with the first plane's `coefficients`, and a flag."""
    other_coefficients = transformed(in_cells(other))
    other_energies = np.square(other_coefficients)
    out[:10] = _log_scaled(band_means(other_energies, np.r_[RINGS, _DIRECTIONS]), gain)
    out[10:12] = _log_scaled(_coarse_energies(other_coefficients), gain)
    norms = np.sqrt(band_means(other_energies, THIRDS)) * np.sqrt(band_means(energies, THIRDS)) + _LEAST_ENERGY
    out[12:15] = 2 * band_means(other_coefficients * coefficients, THIRDS) / norms
    out[15] = 1


def _shifted_energies(plane: np.ndarray) -> np.ndarray:
    """(3, rows, columns): those of cells half a step on, which straddle the seams of JPEG's blocks."""
    half = CELL // 2
    cells = in_cells(np.pad(plane[half:, half:], (0, half), "reflect"))
    return band_means(np.square(transformed(cells)), THIRDS)


def _coarse_energies(coefficients: np.ndarray) -> np.ndarray:
    """(2, rows, columns): how far the cell's mean stands out from those one and two cells away."""
    means = coefficients[..., 0]
    return np.array([np.square(means - around(means, distance).mean(axis=0)) for distance in (1, 2)])


def _noise_floors(energies: np.ndarray) -> np.ndarray:
    """(4, rows, columns): the energy at the frequencies that the picture leaves emptiest. White noise is no stronger.

    The frequencies are chosen by other cells than the one that is measured, so that the choice does not read low.
    """
    energies = energies[..., 1:].clip(max=1e8)
    padded = np.pad(energies, [(1, 1), (1, 1), (0, 0)], "reflect")
    sums_of_3 = padded[:-2] + padded[1:-1] + padded[2:]
    sums_of_9 = sums_of_3[:, :-2] + sums_of_3[:, 1:-1] + sums_of_3[:, 2:]

    def where_emptiest(reference: np.ndarray) -> np.ndarray:
        weights = 1 / np.square(reference + np.float32(1e-4))
        return np.einsum("yxf,yxf->yx", energies, weights) / weights.sum(axis=-1)

    by_neighbours = where_emptiest(np.abs(sums_of_9 - energies))
    by_whole_plane = where_emptiest(np.broadcast_to(energies.clip(max=30).mean(axis=(0, 1)), energies.shape))
    low_quantiles = np.sort(sums_of_9)[..., 4:16].mean(axis=-1) / 9
    return np.array([by_neighbours, around(by_neighbours).mean(axis=0), by_whole_plane, low_quantiles])


def _order_statistics(cells: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """(12, rows, columns): distances between values that a few outliers cannot move, and those that show outliers."""
    rows, columns, _ = cells.shape
    squares = cells.reshape(rows, columns, CELL, CELL)
    # These are twice the diagonal Haar coefficients, whose median is Donoho's estimate of σ.
    diagonal_detail = np.sort(np.abs(np.diff(np.diff(squares, axis=2), axis=3)).reshape(rows, columns, -1))
    ranked = np.sort(cells)
    median = ranked[..., 32, None]
    steps = np.diff(ranked)
    quantisation_step = np.min(steps, axis=-1, where=steps > 0, initial=1, keepdims=True)
    darkest, brightest = np.quantile(plane[::3, ::3], [0.002, 0.998]).tolist()
    distances = [
        diagonal_detail[..., [12, 24, 36, 48]] / 2,
        ranked[..., [0, 10, 53, 61, 63]] - median,
        quantisation_step,
        (median - darkest) / 8,
        (brightest - median) / 8,
    ]
    return np.moveaxis(np.concatenate(distances, axis=-1), -1, 0)


def _distribution_shape(cells: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """(6, rows, columns): skew, kurtosis, and how many pixels equal a neighbour or an extreme of the plane."""
    standardised = cells - cells[..., :1]
    standardised -= standardised.mean(axis=-1, keepdims=True)
    standardised /= np.sqrt(_mean_product(standardised, standardised) + _LEAST_ENERGY)[..., None]
    squares = np.square(standardised)
    skew = _mean_product(squares, standardised)
    kurtosis = _mean_product(squares, squares)
    equalities = [
        cells[..., 1:] == cells[..., :-1],
        cells[..., CELL:] == cells[..., :-CELL],
        cells == plane.min(),
        cells == plane.max(),
    ]
    counts = [np.count_nonzero(each, axis=-1) / 8 for each in equalities]
    return np.array([np.arcsinh(skew), np.log((kurtosis + 0.5) / 3.5), *np.sqrt(counts)])


def _mean_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("yxi,yxi->yx", first, second) / CELL**2
