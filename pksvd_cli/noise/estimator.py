"""The trained noise estimator: a network that predicts the noise in every cell of 8×8 pixels of a volume."""

from dataclasses import dataclass, replace
from itertools import product
from math import ceil
from typing import Self

import numpy as np

from pksvd_cli.kernels.buffers import round_up
from pksvd_cli.networks.network import Network, shipped_network
from pksvd_cli.noise import outputs
from pksvd_cli.noise.bands import Bands
from pksvd_cli.noise.features import THIRDS, around, band_means, cell_features, in_cells, transformed
from pksvd_cli.noise.frequencies import CELL, cosine_basis
from pksvd_cli.noise.scale import Scale
from pksvd_cli.threads import Workers
from pksvd_cli.volume.cfa import CFAPattern
from pksvd_cli.volume.masks import filled
from pksvd_cli.volume.tiles import even_spans, within
from pksvd_cli.volume.volume import Region, Volume

# Under a CFA, the network sees the plane less its colour offsets over this width.
COLOUR_OFFSET_WIDTH = 2
# In cells: the side of a tile's core, the context around it, and the least side that the network is given.
_TILE = 72
_HALO = 3
_SMALLEST_INPUT = 32
# Values this many times the picture's own spread away mark missing data.
_MARKER_DISTANCE = 1e5
# From this share of a tile on, graphics bias the prediction for the rest.
_BIASING_SHARE = 0.05
# Neighbouring cells err alike by about this much, so that no cell counts for more.
_CORRELATED_ERROR = 0.05
# Cells that vary this many times as much as their noise hold picture too.
_MOST_VARIANCE_RATIO = 1.3
_MOST_DITHER_LEVELS = 16

# What repeats over a plane and is taken out before its noise is estimated.
Offsets = Bands | CFAPattern | None


@dataclass(frozen=True)
class Prediction:
    """What the estimator says of each cell, as arrays (..., rows, columns). Values are on the `Scale` it was given.

    levels: (C, ..., rows, columns), the log variance in the middle band. Three channels are the opponent ones.
    errors: the expected error of the first level.
    weights: the precision of the first level, or 0 where the cell is no measurement.
    tails: the log of the factor by which skewed noise counts as stronger.
    graphics: the mask of text, labels, dither and padding.
    means: the brightness of the first channel.
    third_moments: those of the first channel. They are NaN unless the cell holds nothing but noise.
    finest: the first channel's mean energy at the highest third of the frequencies.
    summary: one vector for the whole volume, laid out as `outputs` says.
    """

    levels: np.ndarray
    errors: np.ndarray
    weights: np.ndarray
    tails: np.ndarray
    graphics: np.ndarray
    means: np.ndarray
    third_moments: np.ndarray
    finest: np.ndarray
    summary: np.ndarray

    @classmethod
    def empty(cls, channels: int, grid: tuple[int, ...]) -> Self:
        """PageBudget for a `grid` of cells."""
        return cls(
            levels=np.empty((channels, *grid), np.float32),
            errors=np.empty(grid, np.float32),
            weights=np.empty(grid, np.float32),
            tails=np.empty(grid, np.float32),
            graphics=np.empty(grid, bool),
            means=np.empty(grid, np.float32),
            third_moments=np.empty(grid, np.float32),
            finest=np.empty(grid, np.float32),
            summary=np.empty(0),
        )

    def paste(self, target: tuple[int | slice, ...], tile: Self, source: Region) -> None:
        """Copy the `source` cells of a tile's prediction to the `target` cells of this one."""
        for name in vars(self).keys() - {"summary"}:
            getattr(self, name)[..., *target] = getattr(tile, name)[..., *source]

    def indicates(self, kind: int) -> bool:
        """Whether the noise has a property, such as `outputs.WHITE`."""
        return bool(self.summary[kind] > 0)

    @property
    def spectra(self) -> np.ndarray:
        """(C, 8, 8): the variance of each DCT coefficient, over the exponential of the level."""
        channels = len(self.levels)
        if self.indicates(outputs.WHITE):
            return np.ones((channels, CELL, CELL))
        brightness, colour = self.summary[outputs.SPECTRA].reshape(2, CELL, CELL)
        logs = np.array([brightness, colour, colour][:channels])
        # Where repeated pixels or JPEG's blocks line up with the cells, single frequencies of a cell are empty. Those
        # of the whole image are not.
        for along in (logs, logs.swapaxes(1, 2)):
            along[:, 1:-1] = np.maximum(along[:, 1:-1], (along[:, :-2] + along[:, 2:]) / 2)
        return np.exp(logs.astype(np.float64))


def offsets_of(cfa: CFAPattern | None, bands: Bands | None, channel: int) -> Offsets:
    """That of one channel. Under a CFA no bands are measured."""
    if cfa:
        return cfa
    return bands.of_channel(channel) if bands else None


def cell_grid(volume: Volume) -> tuple[int, ...]:
    """The shape (..., rows, columns) of the cells that cover a volume."""
    return (*volume.shape[:-2], ceil(volume.height / CELL), ceil(volume.width / CELL))


def predict_noise(volume: Volume, scale: Scale, pattern: Offsets, workers: Workers) -> Prediction:
    """Run the estimator over a volume, tile by tile.

    Parameters
    ----------
    volume : Volume
        It has one channel or three, and planes of at least one cell.
    scale : Scale
        The centre and the spread of its values.
    pattern : Bands, CFAPattern or None
        What to take out of it first.
    workers : Workers
        They share the tiles.

    Returns
    -------
    Prediction
        Its summary is the mean of those of the tiles, weighted by their precision.
    """
    network = shipped_network("noise_estimator")
    reader = _TileReader(volume, scale, pattern)
    grid = cell_grid(volume)
    prediction = Prediction.empty(volume.channels, grid)

    def predict_tile(job: tuple[tuple[int, ...], tuple[slice, slice], tuple[slice, slice]]) -> np.ndarray:
        index, row_spans, column_spans = job
        core, with_halo = zip(row_spans, column_spans, strict=True)
        window = tuple(slice(span.start * CELL, span.stop * CELL) for span in with_halo)
        tile = _predict_around_graphics(network, reader.read(index, window))
        inner = within(core, with_halo)
        prediction.paste((*index, *core), tile, inner)
        return tile.weights[inner].sum() * tile.summary

    down, across = (even_spans(slice(0, size), size, _TILE, _HALO) for size in grid[-2:])
    weighted_sum = sum(workers.map(predict_tile, product(volume.plane_indices(), down, across)))
    total_weight = max(prediction.weights.sum(dtype=np.float64), 1e-9)
    return replace(prediction, summary=np.asarray(weighted_sum) / total_weight)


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


@dataclass(frozen=True)
class _TileReader:
    volume: Volume
    scale: Scale
    pattern: Offsets

    def read(self, index: tuple[int, ...], window: Region) -> _Tile:
        planes, gaps = self._opponent_planes(index, window)
        neighbour = self._neighbour(index)
        if len(planes) > 1 or neighbour is None:
            return _Tile(planes, gaps, None)
        other, _ = self._opponent_planes(neighbour, window)
        return _Tile(planes, gaps, planes[0] - other[0])

    def _opponent_planes(self, index: tuple[int, ...], window: Region) -> tuple[np.ndarray, np.ndarray]:
        """Scaled planes (C, height, width) without the pattern, and the mask of the gaps that were filled in."""
        part = self.volume.plane(index).read(window)
        values = part.channels_first(part.values) - np.float64(self.scale.centre)
        if isinstance(self.pattern, Bands):
            values -= self.pattern.offsets(index, window)
        values /= self.scale.unit
        missing = ~(np.abs(values) < _MARKER_DISTANCE)
        gaps = part.gaps()
        if gaps is not None:
            missing |= part.channels_first(gaps)
        for channel in np.flatnonzero(missing.any(axis=(1, 2))):
            values[channel] = filled(values[channel], missing[channel])
        if isinstance(self.pattern, CFAPattern):
            values -= self.pattern.colour_offsets(values[0], part.corner, COLOUR_OFFSET_WIDTH)
        planes = np.einsum("oc,cyx->oyx", cosine_basis(len(values)), values.astype(np.float32))
        return planes, missing.any(axis=0)

    def _neighbour(self, index: tuple[int, ...]) -> tuple[int, ...] | None:
        """The adjacent plane in time if there is one, or else along the last axis that has several."""
        axes = [axis for axis in self.volume.stack_axes if self.volume.shape[axis] > 1]
        if not axes:
            return None
        time_axes = [axis for axis in axes if self.volume.axes[axis] == "T"]
        axis = time_axes[0] if time_axes else axes[-1]
        adjacent = index[axis] - 1 if index[axis] else 1
        return (*index[:axis], adjacent, *index[axis + 1 :])


def _predict_around_graphics(network: Network, tile: _Tile) -> Prediction:
    """Graphics bias the prediction for the rest of a tile, so that is made again without them."""
    first = _predict(network, tile)
    if not _BIASING_SHARE < first.graphics.mean() < 1 - _BIASING_SHARE:
        return first
    second = _predict(network, tile.without(first.graphics))
    return replace(second, graphics=first.graphics)


def _predict(network: Network, tile: _Tile) -> Prediction:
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
    weights = is_measured / (errors**2 + _CORRELATED_ERROR**2)

    variances = np.exp(levels[0])
    means = cells.mean(axis=-1)
    third_moments = _third_moments(cells - means[..., None], variances)
    means = _pooled_means(means, variances)
    return Prediction(levels, errors, weights, tails, graphics, means, third_moments, finest, summary)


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
