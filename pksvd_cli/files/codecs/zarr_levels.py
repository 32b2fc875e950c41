"""Filling the levels of a pyramid: the finest with the pixels, and the smaller ones with local means."""

from collections.abc import Sequence
from math import prod

import numpy as np

from pksvd_cli.files.codecs.zarr_array import ZarrArray
from pksvd_cli.files.stored import Region, Stored, regions
from pksvd_cli.volume.casting import cast_like, steer_clear

# Taking means needs several wider copies of a piece, and copying it needs none.
_PIECE_VALUES = 2**18
_COPIED_VALUES = 2**22


def downsampling(finer: Sequence[int], coarser: Sequence[int]) -> list[float]:
    """The factor along each axis between two shapes. A size that it does not divide may be rounded either way."""
    factors = []
    for fine, coarse in zip(finer, coarser, strict=True):
        whole = max(round(fine / coarse), 1)
        factors.append(whole if abs(fine / whole - coarse) < 1 else fine / coarse)
    return factors


def pieces(array: ZarrArray, values: int = _PIECE_VALUES) -> list[Region]:
    """Regions of whole chunks, each with over this many `values` if the array has them."""
    lengths = list(array.chunks)
    for axis in reversed(range(len(lengths))):
        while lengths[axis] < array.shape[axis] and prod(lengths) <= values:
            lengths[axis] *= 2
    return regions(array.shape, lengths)


def fill(target: ZarrArray, pixels: np.ndarray | Stored) -> None:
    """Copy `pixels` into an array of the same shape."""
    if isinstance(pixels, Stored):
        for region in pieces(target, _COPIED_VALUES):
            target.write(region, pixels.read(region))
    else:
        target.write(tuple(slice(0, size) for size in target.shape), pixels)


def fill_by_means(source: ZarrArray, target: ZarrArray, factors: Sequence[float], no_data: float | None) -> None:
    """Make each pixel of `target` the mean of the valid ones that it covers in `source`."""
    for region in pieces(target):
        _reduce(source, target, factors, no_data, region)


def _reduce(
    source: ZarrArray, target: ZarrArray, factors: Sequence[float], no_data: float | None, region: Region
) -> None:
    edges = [
        (np.arange(span.start, span.stop + 1) * factor + 1e-9).astype(int).clip(max=size)
        for span, factor, size in zip(region, factors, source.shape, strict=True)
    ]
    values = source.read(tuple(slice(int(each[0]), int(each[-1])) for each in edges))
    starts = [each[:-1] - each[0] for each in edges]
    # Where no pixel is valid, the first one says how that is marked.
    markers = values[np.ix_(*starts)]
    valid = np.isfinite(values)
    if no_data is not None:
        valid &= values != no_data
    values[~valid] = 0
    counts = _sums(valid, starts)
    means = _sums(values, starts) / np.maximum(counts, 1)
    result = cast_like(means, target.dtype)
    if no_data is not None:
        steer_clear(result, np.where(means < no_data, -np.inf, np.inf), no_data)
    target.write(region, np.where(counts > 0, result, markers))


def _sums(values: np.ndarray, starts: list[np.ndarray]) -> np.ndarray:
    """Over the boxes that begin at `starts`. Planes are summed one at a time, as NumPy first makes a wider copy."""
    if values.ndim > 2:
        return np.add.reduceat(np.stack([_sums(each, starts[1:]) for each in values]), starts[0])
    return np.add.reduceat(np.add.reduceat(values, starts[1], 1, np.float64), starts[0])
