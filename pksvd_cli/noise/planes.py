"""The noise that a stack measures on itself: what is left of its planes once their principal components are out."""

from itertools import product
from math import ceil
from typing import NamedTuple

import numpy as np
lazy from scipy import ndimage

from pksvd_cli.noise.features import in_cells
from pksvd_cli.noise.floor import LEAST_VARIANCE, Energies, Floor
from pksvd_cli.noise.frequencies import CELL, cosine_basis
from pksvd_cli.noise.low_rank import separate
from pksvd_cli.noise.reader import Reader, cell_grid
from pksvd_cli.noise.ripple import ripple_power
from pksvd_cli.noise.spectrum import cell_spectrum, needs_full_spectrum, periodogram, smooth_spectrum, white_level
from pksvd_cli.threads import Workers
from pksvd_cli.volume.sampling import spread_over
from pksvd_cli.volume.volume import Region, planes_in

FEWEST_PLANES = 4
_FIRST_RUN = 16
_MOST_PLANES = 64
_SAMPLES_PER_PLANE = 4
# In cells.
_TILE = 16
_BLOCK = 4
# A cell's variance is the mean over this many planes.
_POOLED_PLANES = 9
# The spectrum is from this many planes of each of this many tiles.
_SAMPLED_PLANES = 16
_SAMPLED_TILES = 4
# The measurement is used if this share of the blocks gave one.
_LEAST_MEASURED_SHARE = 0.4
# Noise that is not white could be each plane's own picture, unless this share of the blocks has one in common.
_LEAST_SHARED_SHARE = 0.2
# White noise that the planes share is missed here. It matters from this share of their own on.
_MOST_SHARED_NOISE = 0.1
_FEWEST_FLOOR_CELLS = 16
_CORRELATION_TOLERANCE = 0.03


class PlaneNoise(NamedTuple):
    """The noise of one channel. Arrays have an entry for each cell, and values are on the reader's scale.

    means: the brightness, over the same planes as the `variances`.
    error: that of a variance, as a log.
    spectrum: (8, 8), with a mean of 1, or None for white noise.
    full_spectrum: that for a Fourier transform, in the same units, if a cell's does not do.
    skew: that of the noise.
    keeps_ripple: there is a ripple that is too strong to be taken for noise unasked.
    shares_noise: the planes' mean holds what may be white noise of its own, such as a fixed pattern.
    is_of_a_channel: the planes were the channels of one image.
    """

    variances: np.ndarray
    means: np.ndarray
    measured: np.ndarray
    error: float
    spectrum: np.ndarray | None
    full_spectrum: np.ndarray | None
    skew: float
    keeps_ripple: bool
    shares_noise: bool
    is_of_a_channel: bool = False


class _Cells(NamedTuple):
    """`correlations` are those between neighbouring pixels of the noise, in the block where a cell lies."""

    variances: np.ndarray
    means: np.ndarray
    measured: np.ndarray
    correlations: np.ndarray


class _Tile(NamedTuple):
    """`cells` are (planes, rows, columns). A tile of the sample keeps its `values` and `noise` (planes, height, width).

    shared_share: that of the blocks whose planes have a picture in common.
    """

    cells: _Cells
    shared_share: float
    inflation: float
    values: np.ndarray
    noise: np.ndarray


def measure_planes(
    reader: Reader, channel: int, usable: np.ndarray, workers: Workers, *, any_ripple: bool = False
) -> PlaneNoise | None:
    """Measure the noise along the longest axis.

    Parameters
    ----------
    reader : Reader
        Of a volume whose planes hold at least one cell.
    channel : int
        One of the channels that it reads.
    usable : ndarray
        The mask of the cells that may be measured.
    workers : Workers
        They share the tiles.
    any_ripple : bool
        Take ripple for noise however strong it is.

    Returns
    -------
    PlaneNoise or None
        None if the planes are too few or too unlike.
    """
    volume = reader.volume
    axis = volume.longest_axis
    if axis is None or volume.shape[axis] < FEWEST_PLANES:
        return None

    def measure(region: Region, keep: bool = False) -> _Tile:
        windows = [reader.read(index, region[-2:]) for index in planes_in(region)]
        values = np.array([window.planes[channel] for window in windows])
        gaps = np.array([window.gaps for window in windows])
        return _measure_tile(values, gaps, usable[_cells_of(region)].reshape(len(values), -1), keep=keep)

    regions = _tile_regions(volume.shape, axis, _FIRST_RUN)
    if volume.shape[axis] > _FIRST_RUN:
        # A bulk is narrow only if a block has far more independent pixels than planes.
        samples = _block_pixels(volume.shape) / measure(regions[len(regions) // 2]).inflation
        regions = _tile_regions(
            volume.shape, axis, int(np.clip(samples / _SAMPLES_PER_PLANE, _FIRST_RUN, _MOST_PLANES))
        )
    (sampled,) = spread_over((len(regions),), _SAMPLED_TILES)
    tiles = list(workers.map(lambda number: measure(regions[number], number in sampled), range(len(regions))))
    cells = _Cells(*(np.zeros(cell_grid(volume), part.dtype) for part in tiles[0].cells))
    for region, tile in zip(regions, tiles, strict=True):
        for whole, part in zip(cells, tile.cells, strict=True):
            target = whole[_cells_of(region)]
            target[...] = part.reshape(target.shape)
    if not cells.measured.any():
        return None

    # Noise has one spectrum everywhere. A block that is smoother than the roughest ones holds some moving scene.
    planes = len(tiles[0].cells.variances)
    inflation = np.mean([tile.inflation for tile in tiles])
    chance = 3 * np.sqrt(inflation / ((planes - 1) * _block_pixels(volume.shape)))
    smoothest = np.quantile(cells.correlations[cells.measured], 0.1) + _CORRELATION_TOLERANCE + chance
    for each in (cells, *(tile.cells for tile in tiles)):
        each.measured[each.correlations > smoothest] = False
    sample = [tiles[number] for number in sampled if tiles[number].cells.measured.mean() >= _LEAST_MEASURED_SHARE]
    if not sample or cells.measured.sum() < _LEAST_MEASURED_SHARE * usable.sum():
        return None
    shares_noise = bool(np.median([_shared_variance(tile) for tile in sample]) > _MOST_SHARED_NOISE)

    error = float(np.sqrt(2 * inflation / (CELL**2 * min(_POOLED_PLANES, planes - 1))))
    found = PlaneNoise(cells.variances, cells.means, cells.measured, error, None, None, 0.0, False, shares_noise)
    found = _with_spectrum(found, sample, any_ripple)
    shares_scene = np.mean([tile.shared_share for tile in tiles]) >= _LEAST_SHARED_SHARE
    return found if found.spectrum is None or shares_scene else None


def _with_spectrum(found: PlaneNoise, sample: list[_Tile], any_ripple: bool) -> PlaneNoise:
    # Some planes of a tile may be blank.
    planes = [np.flatnonzero(tile.cells.measured.any(axis=(1, 2)))[:_SAMPLED_PLANES] for tile in sample]
    count = min(map(len, planes))
    chosen = [(tile, numbers[:count]) for tile, numbers in zip(sample, planes, strict=True)]
    noise = np.concatenate([_unit_noise(tile, numbers) for tile, numbers in chosen])
    filled_share = np.count_nonzero(noise) / noise.size
    skew = float(np.mean(noise**3) / np.mean(noise**2) ** 1.5 * filled_share**0.5)
    spectrum = cell_spectrum(noise) / filled_share
    full = smooth_spectrum(periodogram(noise), len(noise)) / filled_share
    level = white_level(spectrum, filled_share * noise.size / CELL**2)

    deviations = [np.sqrt(np.median(tile.cells.variances[tile.cells.measured])) for tile in sample]
    values = np.array([tile.values[numbers] for tile, numbers in chosen]) / np.reshape(deviations, (-1, 1, 1, 1))
    ripple = ripple_power(values, full)
    # Removing a wave that was picture costs its own power, so one below the other noise does no harm.
    keeps_ripple = bool(ripple.mean() > spectrum.mean() and not any_ripple)
    found = found._replace(skew=skew, keeps_ripple=keeps_ripple)
    has_ripple = ripple.any() and not keeps_ripple
    if has_ripple:
        full += ripple
        spectrum += _in_a_cell(ripple)
    elif level is not None:
        return found._replace(variances=level * found.variances)
    total = spectrum.mean()
    found = found._replace(variances=total * found.variances, spectrum=spectrum / total)
    return found._replace(full_spectrum=full / total) if has_ripple or needs_full_spectrum(full, spectrum) else found


def _unit_noise(tile: _Tile, planes: np.ndarray) -> np.ndarray:
    """The noise of these planes over its own deviation, and 0 where it was not measured."""
    gains = (tile.cells.measured / np.sqrt(tile.cells.variances))[planes]
    _, height, width = tile.noise.shape
    return tile.noise[planes] * gains.repeat(CELL, axis=1).repeat(CELL, axis=2)[:, :height, :width]


def _block_pixels(shape: tuple[int, ...]) -> int:
    return min(shape[-2], _BLOCK * CELL) * min(shape[-1], _BLOCK * CELL)


def _in_a_cell(power: np.ndarray) -> np.ndarray:
    """(8, 8): the variance that noise of this Fourier spectrum gives each DCT coefficient of a cell."""
    down, across = (np.square(np.abs(np.fft.fft(cosine_basis(CELL), size))) for size in power.shape)
    return np.einsum("uy,yx,vx->uv", down, power, across, optimize=True) / power.size


def _tile_regions(shape: tuple[int, ...], axis: int, longest_run: int) -> list[Region]:
    """Regions of one shape, each a run of planes along `axis`. The last ones are moved back inside."""
    lengths = [1] * (len(shape) - 2)
    lengths[axis] = longest_run
    spans = [_equal_spans(size, length, 1) for size, length in zip(shape[:-2], lengths, strict=True)]
    spans += [_equal_spans(size, _TILE * CELL, CELL) for size in shape[-2:]]
    return list(product(*spans))


def _equal_spans(size: int, longest: int, grid: int) -> list[slice]:
    """As few spans of one length as cover `size`. All but the last start at multiples of `grid`."""
    length = min(size, grid * ceil(size / ceil(size / longest) / grid))
    return [slice(min(start, size - length), min(start + length, size)) for start in range(0, size, length)]


def _cells_of(region: Region) -> Region:
    """The cells that stand for a region. A last one that is not aligned gets the last cells."""
    ends = [(ceil(span.stop / CELL), ceil((span.stop - span.start) / CELL)) for span in region[-2:]]
    return (*region[:-2], *(slice(stop - count, stop) for stop, count in ends))


def _measure_tile(values: np.ndarray, gaps: np.ndarray, usable: np.ndarray, *, keep: bool) -> _Tile:
    """For `values` and `gaps` (planes, height, width), and the mask (planes, cells) of those that may be measured."""
    windows = list(product(*(_equal_spans(size, _BLOCK * CELL, CELL) for size in values.shape[1:])))
    found = separate(np.array([values[:, *window] for window in windows]))
    noise = np.empty(values.shape, np.float32)
    plane_variances = np.empty(values.shape, np.float32)
    plane_means = np.empty(values.shape, np.float32)
    is_noise = np.empty(values.shape[1:], bool)
    correlations = np.empty(values.shape[1:], np.float32)
    for number, window in enumerate(windows):
        noise[:, *window] = found.noise[number]
        plane_variances[:, *window] = found.variances[number, :, None, None]
        plane_means[:, *window] = values[:, *window].mean(axis=(1, 2), keepdims=True)
        is_noise[window] = found.is_noise[number] and not _differ(gaps[:, *window])
        correlations[window] = found.correlations[number]

    # A plane's own level is known from the whole block. How that varies within the block takes several planes.
    levels = _cell_means(plane_variances)
    variances = levels * _pooled(_cell_means(np.square(noise)) / levels) + LEAST_VARIANCE
    measured = in_cells(is_noise).all(axis=-1) & usable.reshape(variances.shape) & (levels > 100 * LEAST_VARIANCE)
    correlations = np.broadcast_to(in_cells(correlations).max(axis=-1), variances.shape)
    # The brightness is pooled in the same way, so that it matches the variances across a narrow spectral line.
    means = _cell_means(plane_means) + _pooled(_cell_means(values - plane_means))
    cells = _Cells(variances, means, measured, correlations)
    if not keep:
        values = noise = np.empty(0, np.float32)
    return _Tile(cells, found.is_shared.mean(), found.inflation, values, noise)


def _differ(gaps: np.ndarray) -> bool:
    """Whether some planes have gaps that others lack. The error of filling those would pass for noise."""
    partial = gaps[~gaps.all(axis=(1, 2))]
    return bool((partial != partial[:1]).any())


def _cell_means(planes: np.ndarray) -> np.ndarray:
    return np.array([in_cells(plane).mean(axis=-1) for plane in planes])


def _pooled(cells: np.ndarray) -> np.ndarray:
    return ndimage.uniform_filter1d(cells, min(_POOLED_PLANES, 2 * len(cells)), axis=0)


def _shared_variance(tile: _Tile) -> float:
    """The white noise in the planes' mean beyond what their own variances leave there, against those."""
    rows, columns = (size // CELL for size in tile.values.shape[1:])
    whole = np.s_[None, :rows, :columns]
    measured = tile.cells.measured.all(axis=0)[whole]
    if measured.sum() < _FEWEST_FLOOR_CELLS:
        return 0.0
    mean = tile.values.mean(axis=0)[None, : rows * CELL, : columns * CELL]
    floor = Floor.of(Energies.of(mean), measured, tile.cells.variances.mean(axis=0)[whole])
    return floor.sure * (1 - floor.error) - 1 / len(tile.values)
