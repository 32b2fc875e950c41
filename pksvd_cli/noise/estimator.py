"""The trained noise estimator: a network that guesses the noise in every cell of 8×8 pixels of a volume."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pksvd_cli.kernels.buffers import round_up
from pksvd_cli.networks.network import Network, shipped_network
from pksvd_cli.noise import outputs
from pksvd_cli.noise.cells import CellNoise, precision
from pksvd_cli.noise.features import THIRDS, around, band_means, cell_features, in_cells, transformed
from pksvd_cli.noise.frequencies import CELL
from pksvd_cli.noise.reader import Reader, cell_grid, pixels_of
from pksvd_cli.threads import Workers
from pksvd_cli.volume.masks import filled
from pksvd_cli.volume.tiles import even_spans, within
from pksvd_cli.volume.volume import Region, Volume

# In cells: the side of a tile's core, the context around it, and the least side that the network is given.
_TILE = 72
_HALO = 3
_SMALLEST_INPUT = 32
# From this share of a tile on, graphics bias the prediction for the rest.
_BIASING_SHARE = 0.05
# Cells that vary this many times as much as their noise hold picture too.
_MOST_VARIANCE_RATIO = 1.3
_MOST_DITHER_LEVELS = 16


class _Cells(NamedTuple):
    """The fields of `CellNoise` that have an entry for each cell."""

    levels: np.ndarray
    errors: np.ndarray
    measured: np.ndarray
    tails: np.ndarray
    graphics: np.ndarray
    means: np.ndarray
    third_moments: np.ndarray
    finest: np.ndarray


def guess_noise(reader: Reader, workers: Workers) -> CellNoise:
    """Run the estimator over a volume, tile by tile.

    Parameters
    ----------
    reader : Reader
        Its volume has planes of at least one cell.
    workers : Workers
        They share the tiles.

    Returns
    -------
    CellNoise
        Its spectra and properties are from the mean summary of the tiles, weighted by their precision.
    """
    network = shipped_network("noise_estimator")
    volume = reader.volume
    grid = cell_grid(volume)
    cells = _Cells(
        levels=np.empty((volume.channels, *grid), np.float32),
        errors=np.empty(grid, np.float32),
        measured=np.empty(grid, bool),
        tails=np.empty(grid, np.float32),
        graphics=np.empty(grid, bool),
        means=np.empty(grid, np.float32),
        third_moments=np.empty(grid, np.float32),
        finest=np.empty(grid, np.float32),
    )

    def predict_tile(job: tuple[tuple[int, ...], tuple[slice, slice], tuple[slice, slice]]) -> np.ndarray:
        index, row_spans, column_spans = job
        core, with_halo = zip(row_spans, column_spans, strict=True)
        tile, summary = _predict_around_graphics(network, _read_tile(reader, index, pixels_of(with_halo)))
        inner = within(core, with_halo)
        target: tuple[Any, ...] = (..., *index, *core)
        source: tuple[Any, ...] = (..., *inner)
        for whole, part in zip(cells, tile, strict=True):
            whole[target] = part[source]
        return precision(tile.errors, tile.measured)[inner].sum() * summary

    down, across = (even_spans(slice(0, size), size, _TILE, _HALO) for size in grid[-2:])
    weighted_sum = sum(workers.map(predict_tile, product(volume.plane_indices(), down, across)))
    total_weight = max(precision(cells.errors, cells.measured).sum(dtype=np.float64), 1e-9)
    summary = np.asarray(weighted_sum) / total_weight

    properties = frozenset(np.flatnonzero(summary[outputs.KINDS] > 0).tolist())
    brightness, colour = summary[outputs.SPECTRA].reshape(2, CELL, CELL).astype(np.float64)
    logs = np.array([brightness, colour, colour][: volume.channels])
    # Where repeated pixels or JPEG's blocks line up with the cells, single frequencies of a cell are empty. Those of
    # the whole image are not.
    for along in (logs, logs.swapaxes(1, 2)):
        along[:, 1:-1] = np.maximum(along[:, 1:-1], (along[:, :-2] + along[:, 2:]) / 2)
    spectra = np.exp(logs)
    if outputs.WHITE in properties:
        spectra[...] = 1
    return CellNoise(*cells, spectra, properties)


@dataclass(frozen=True)
class _Tile:
    """A part of a plane, as `cell_features` takes it."""

    planes: np.ndarray
    gaps: np.ndarray
    change: np.ndarray | None

    def without(self, cells: np.ndarray) -> _Tile:
        """With the cells of this mask made into gaps."""
        height, width = self.gaps.shape
        gaps = self.gaps | cells.repeat(CELL, axis=0).repeat(CELL, axis=1)[:height, :width]
        planes = np.array([filled(plane, gaps) for plane in self.planes])
        change = None if self.change is None else filled(self.change, gaps)
        return _Tile(planes, gaps, change)


def _read_tile(reader: Reader, index: tuple[int, ...], window: Region) -> _Tile:
    planes, gaps = reader.read(index, window)
    neighbour = _neighbour(reader.volume, index)
    if len(planes) > 1 or neighbour is None:
        return _Tile(planes, gaps, None)
    other = reader.read(neighbour, window).planes
    return _Tile(planes, gaps, planes[0] - other[0])


def _neighbour(volume: Volume, index: tuple[int, ...]) -> tuple[int, ...] | None:
    """The adjacent plane in time if there is one, or else along the last axis that has several."""
    axes = [axis for axis in volume.stack_axes if volume.shape[axis] > 1]
    if not axes:
        return None
    time_axes = [axis for axis in axes if volume.axes[axis] == "T"]
    axis = time_axes[0] if time_axes else axes[-1]
    adjacent = index[axis] - 1 if index[axis] else 1
    return (*index[:axis], adjacent, *index[axis + 1 :])


def _predict_around_graphics(network: Network, tile: _Tile) -> tuple[_Cells, np.ndarray]:
    """Graphics bias the prediction for the rest of a tile, so that is made again without them."""
    first, summary = _predict(network, tile)
    if not _BIASING_SHARE < first.graphics.mean() < 1 - _BIASING_SHARE:
        return first, summary
    second, summary = _predict(network, tile.without(first.graphics))
    return second._replace(graphics=first.graphics), summary


def _predict(network: Network, tile: _Tile) -> tuple[_Cells, np.ndarray]:
    features, base = cell_features(tile.planes, tile.gaps if tile.gaps.any() else None, tile.change)
    on_cells, summary = _run(network, features)
    levels = np.moveaxis(on_cells[..., : len(tile.planes)], -1, 0) + base
    errors = np.exp(on_cells[..., outputs.LOG_ERROR].clip(-4, 2))
    tails = on_cells[..., outputs.LOG_TAIL].clip(0, 6)

    cells = in_cells(tile.planes[0])
    energies = np.square(transformed(cells))
    (finest,) = band_means(energies, THIRDS[2:])
    graphics = _majority_filtered(on_cells[..., outputs.GRAPHICS] > 0)
    if _is_quantised_white_noise(cells, energies, graphics):
        graphics[...] = False
    is_saturated = (cells == cells.max()).mean(axis=-1) >= 0.5
    is_gap = in_cells(tile.gaps).mean(axis=-1) >= 0.9
    is_measured = ~(graphics | is_saturated | is_gap)

    variances = np.exp(levels[0])
    means = cells.mean(axis=-1)
    third_moments = _third_moments(cells - means[..., None], variances)
    means = _pooled_means(means, variances)
    return _Cells(levels, errors, is_measured, tails, graphics, means, third_moments, finest), summary


def _run(network: Network, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The outputs (rows, columns, ON_CELLS) and the summary, for features that are mirrored to a size that suits."""
    rows, columns, _ = features.shape
    extra = [(0, max(_SMALLEST_INPUT, round_up(size, network.shape.multiple)) - size) for size in (rows, columns)]
    batch = np.ascontiguousarray(np.pad(features, [*extra, (0, 0)], "symmetric"))[None]
    on_cells = network.apply(batch, Workers(1))
    return on_cells[0, :rows, :columns], network.summarise(batch, on_cells)


def _majority_filtered(graphics: np.ndarray) -> np.ndarray:
    """Captions and legends are larger than a cell, so a clear majority of its neighbours overrules it."""
    for _ in range(2):
        near_votes = around(graphics).sum(axis=0)
        far_votes = around(graphics, 2).sum(axis=0)
        graphics = (near_votes >= 6) | (graphics & (near_votes > 2)) | (far_votes >= 8)
    return graphics


def _is_quantised_white_noise(cells: np.ndarray, energies: np.ndarray, mask: np.ndarray) -> bool:
    """Whether most cells of the `mask` hold white noise of a few levels. Dither looks alike, but is never white."""
    if not mask.any() or len(np.unique(cells[mask])) > _MOST_DITHER_LEVELS:
        return False
    in_thirds = band_means(energies, THIRDS) * mask
    pooled = np.array([around(each).sum(axis=0)[mask] for each in in_thirds])
    has_flat_spectrum = pooled.max(axis=0) < 1.7 * pooled.min(axis=0)
    return bool(has_flat_spectrum.mean() > 0.6)


def _third_moments(centred: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The unbiased estimate for each cell (Fisher's k₃), or NaN where the cells around it vary more than the noise."""
    count = CELL**2
    moments = np.einsum("yxi,yxi,yxi->yx", centred, centred, centred) * count / ((count - 1) * (count - 2))
    variance_ratios = around(centred.var(axis=-1) / variances).mean(axis=0)
    moments[variance_ratios > _MOST_VARIANCE_RATIO] = np.nan
    return moments


def _pooled_means(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """A sigma filter. A cell of a few photons knows its brightness only together with the neighbours within σ / 2."""
    nearby = around(means)
    alike = np.square(nearby - means) <= variances / 4
    return (nearby * alike).sum(axis=0) / alike.sum(axis=0)
