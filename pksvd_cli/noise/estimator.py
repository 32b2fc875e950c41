"""Asking the trained judge about the noise in every cell of a volume."""

from dataclasses import dataclass, replace
from itertools import product
from math import ceil
from typing import Any

import numpy as np

from pksvd_cli.kernels.buffers import round_up
from pksvd_cli.networks.network import Network, shipped_network
from pksvd_cli.noise import outputs as layout
from pksvd_cli.noise.bands import Bands
from pksvd_cli.noise.features import THIRDS, around, band_means, cell_features, in_cells, transformed
from pksvd_cli.noise.frequencies import CELL, cosine_basis
from pksvd_cli.noise.scale import Scale
from pksvd_cli.threads import Workers
from pksvd_cli.volume.cfa import CFAPattern
from pksvd_cli.volume.masks import filled
from pksvd_cli.volume.tiles import even_spans, within
from pksvd_cli.volume.volume import Volume

# The judge sees this many cells each way at a time, and a few more around them.
_TILE, _HALO = 72, 3
# Values this many times the picture's own spread away mark missing data.
_FAR = 1e5
# A mosaic is shown less its tints over this width.
COLOUR_OFFSET_WIDTH = 2
_FEW_LEVELS, _SWAYING = 16, 0.05
# Neighbouring cells err alike by about this much, so that no cell counts for more.
_SHARED_ERROR = 0.05


@dataclass(frozen=True)
class Prediction:
    """The judge's layout. Arrays have a value for each cell of each plane, and values are (pixel − origin) / unit.

    levels: (C, ...), the log variance in the middle band. With three channels these are the opponent ones.
    errors: the expected error of the first level. weights: its precision, or 0 where there is no measurement.
    tails: the log of the factor by which skewed noise counts as stronger.
    means, thirds: of the first channel. The third moments are NaN unless the cell holds nothing but noise.
    finest: the first channel's mean energy at the highest third of the frequencies.
    whole: the answers on the whole volume, laid out as in `answers`.
    """

    levels: np.ndarray
    errors: np.ndarray
    weights: np.ndarray
    tails: np.ndarray
    graphics: np.ndarray
    means: np.ndarray
    thirds: np.ndarray
    finest: np.ndarray
    whole: np.ndarray

    def indicates(self, kind: int) -> bool:
        return bool(self.whole[kind] > 0)

    @property
    def spectra(self) -> np.ndarray:
        """(C, 8, 8): the variance of each DCT coefficient, against the exponential of the level."""
        logs = self.whole[layout.SPECTRA].reshape(2, CELL, CELL)[[0, 1, 1][: len(self.levels)]]
        # Where repeated pixels or JPEG's blocks line up with the cells, single frequencies of a cell are empty. Those
        # of the whole image are not.
        for along in (logs, logs.swapaxes(1, 2)):
            along[:, 1:-1] = np.maximum(along[:, 1:-1], (along[:, :-2] + along[:, 2:]) / 2)
        return np.exp(logs.astype(np.float64) * (not self.indicates(layout.WHITE)))


def predict_noise(volume: Volume, scale: Scale, pattern: Bands | CFAPattern | None, workers: Workers) -> Prediction:
    """`volume` has one channel or three, and planes of at least one cell. `pattern` is taken out of it first."""
    network, grid = (
        shipped_network("noise_estimator"),
        (*volume.shape[:-2], ceil(volume.height / CELL), ceil(volume.width / CELL)),
    )
    levels, (errors, weights, tails, means, thirds, finest) = (
        np.empty((count, *grid), np.float32) for count in (volume.channels, 6)
    )
    prediction = Prediction(levels, errors, weights, tails, np.empty(grid, bool), means, thirds, finest, np.empty(0))

    def read(index: tuple[int, ...], window: tuple[slice, ...]) -> tuple[np.ndarray, np.ndarray]:
        part = volume.plane(index).read(window)
        values, gaps = part.channels_first(part.values) - np.float64(scale.centre), part.gaps()
        if isinstance(pattern, Bands):
            values -= pattern.offsets(index, window)
        values /= scale.unit
        missing = ~(np.abs(values) < _FAR) | (False if gaps is None else part.channels_first(gaps))
        for channel in np.flatnonzero(missing.any(axis=(1, 2))):
            values[channel] = filled(values[channel], missing[channel])
        if isinstance(pattern, CFAPattern):
            values -= pattern.colour_offsets(values[0], part.corner, COLOUR_OFFSET_WIDTH)
        return np.einsum("oc,cyx->oyx", cosine_basis(len(values)), values.astype(np.float32)), missing.any(axis=0)

    def judge_tile(job: tuple[tuple[int, ...], Any, Any]) -> np.ndarray:
        index, (core, seen) = job[0], zip(*job[1:], strict=True)
        window = tuple(slice(span.start * CELL, span.stop * CELL) for span in seen)
        (planes, gaps), change = read(index, window), None
        if len(planes) == 1 and (neighbour := _neighbour(index, volume)) is not None:
            change = planes[0] - read(neighbour, window)[0][0]
        own = _answers(network, planes, gaps, change)
        if _SWAYING < own.graphics.mean() < 1 - _SWAYING:
            # What is drawn sways the judgement of the rest, so that is made again without it.
            gaps = gaps | own.graphics.repeat(CELL, axis=0).repeat(CELL, axis=1)[: len(gaps), : gaps.shape[1]]
            planes = np.array([filled(plane, gaps) for plane in planes])
            change = None if change is None else filled(change, gaps)
            own = replace(_answers(network, planes, gaps, change), graphics=own.graphics)
        inner = within(core, seen)
        for name in vars(own).keys() - {"whole"}:
            getattr(prediction, name)[..., *index, *core] = getattr(own, name)[..., *inner]
        return own.weights[inner].sum() * own.whole

    down, across = (even_spans(slice(0, size), size, _TILE, _HALO) for size in grid[-2:])
    sums = sum(workers.map(judge_tile, product(volume.plane_indices(), down, across)))
    return replace(prediction, whole=np.asarray(sums) / max(weights.sum(dtype=np.float64), 1e-9))


def _neighbour(index: tuple[int, ...], volume: Volume) -> tuple[int, ...] | None:
    """The next plane in time if there is one, or else along the last axis that has several."""
    axes = [axis for axis in volume.stack_axes if volume.shape[axis] > 1]
    if not axes:
        return None
    axis = next((axis for axis in axes if volume.axes[axis] == "T"), axes[-1])
    return (*index[:axis], index[axis] - 1 if index[axis] else 1, *index[axis + 1 :])


def _answers(network: Network, planes: np.ndarray, gaps: np.ndarray, change: np.ndarray | None) -> Prediction:
    """On one tile."""
    features, base = cell_features(planes, gaps if gaps.any() else None, change)
    frame = [(0, max(32, round_up(size, network.shape.multiple)) - size) for size in base.shape]
    framed = np.ascontiguousarray(np.pad(features, [*frame, (0, 0)], "symmetric"))
    outputs = network.apply(framed[None], Workers(1))
    summary, outputs = network.summarise(framed[None], outputs), outputs[0, : len(base), : base.shape[1]]
    levels = np.moveaxis(outputs[..., : len(planes)], -1, 0) + base
    errors, graphics = np.exp(outputs[..., layout.LOG_ERROR].clip(-4, 2)), outputs[..., layout.GRAPHICS] > 0
    # Captions and legends are larger than a cell, so a clear majority of its neighbours overrules it.
    for _ in range(2):
        votes = around(graphics).sum(axis=0)
        graphics = (votes >= 6) | (graphics & (votes > 2)) | (around(graphics, 2).sum(axis=0) >= 8)
    graphics &= not _looks_white(planes[0], graphics)
    saturated = in_cells(planes[0] == planes[0].max()).mean(axis=-1) >= 0.5
    weights = (~graphics & ~saturated & (in_cells(gaps).mean(axis=-1) < 0.9)) / (errors**2 + _SHARED_ERROR**2)

    cells, variances = in_cells(planes[0]), np.exp(levels[0])
    means = cells.mean(axis=-1)
    centred = cells - means[..., None]
    thirds = np.einsum("yxi,yxi,yxi->yx", centred, centred, centred) * 64 / (63 * 62)
    thirds[around(centred.var(axis=-1) / variances).mean(axis=0) > 1.3] = np.nan
    # A cell of a few photons knows its brightness only together with those neighbours that are like it.
    nearby = around(means)
    alike = np.square(nearby - means) <= variances / 4
    means = (nearby * alike).sum(axis=0) / alike.sum(axis=0)
    tails = outputs[..., layout.LOG_TAIL].clip(0, 6)
    (finest,) = band_means(np.square(transformed(cells)), THIRDS[2:])
    return Prediction(levels, errors, weights, tails, graphics, means, thirds, finest, summary)


def _looks_white(plane: np.ndarray, cells: np.ndarray) -> bool:
    """Whether most of these `cells` hold white noise of a few levels. That looks like dither, which is never white."""
    if not cells.any() or len(np.unique(in_cells(plane)[cells])) > _FEW_LEVELS:
        return False
    thirds = band_means(np.square(transformed(in_cells(plane))), THIRDS) * cells
    low, middle, high = (around(each).sum(axis=0)[cells] for each in thirds)
    return bool(np.mean(np.maximum.reduce([low, middle, high]) < 1.7 * np.minimum.reduce([low, middle, high])) > 0.6)
