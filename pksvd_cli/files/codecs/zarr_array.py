"""One Zarr array, known by its path so that any process can use it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import zarr

from pksvd_cli.errors import InputError
from pksvd_cli.files.failures import one_line
from pksvd_cli.files.layout import native_dtype
from pksvd_cli.files.stored import Region, Runner, Stored, regions

# Every chunk in flight takes memory, and every thread address space.
zarr.config.set({"async.concurrency": 2, "threading.max_workers": 2})
_LOSSLESS = {"blosc", "bz2", "crc32c", "gzip", "lz4", "lzma", "zlib", "zstd"}
_MOST_CHUNK_VALUES, _REDUCED_VALUES = 2**24, 2**22


@dataclass(frozen=True)
class ZarrArray(Stored):
    """`order` says which of our axes each stored one is. `chunks` are its shards if it has any."""

    path: Path
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    order: tuple[int, ...]

    @classmethod
    def at(cls, path: Path, order: tuple[int, ...] | None = None) -> Self:
        array = zarr.open_array(path, mode="r")
        order = order or tuple(range(array.ndim))
        shape, chunks = (
            tuple(each[axis] for axis in np.argsort(order)) for each in (array.shape, array.shards or array.chunks)
        )
        return cls(path.absolute(), shape, chunks, native_dtype(array.dtype), order)

    def read(self, region: Region) -> np.ndarray:
        """A chunk that is absent has the array's fill value, as the specification says."""
        array, stored = zarr.open_array(self.path, mode="r"), tuple(region[axis] for axis in self.order)
        try:
            return np.asarray(array[stored], self.dtype).transpose(np.argsort(self.order))
        except MemoryError:
            raise
        except Exception as error:
            raise InputError(
                f"the chunk {self.path.name}/{_damaged_chunk(array, stored)} is damaged ({one_line(error)})"
            ) from error

    def write(self, region: Region, values: np.ndarray) -> None:
        zarr.open_array(self.path, mode="r+")[tuple(region[axis] for axis in self.order)] = values.transpose(self.order)


def _name(codec: Any) -> str:
    return str(codec.codec_id if hasattr(codec, "codec_id") else codec.to_dict()["name"])


def _damaged_chunk(array: Any, region: Region) -> str:
    lengths = array.shards or array.chunks
    for piece in regions(array.shape, lengths):
        if all(a.start < b.stop and b.start < a.stop for a, b in zip(piece, region, strict=True)):
            try:
                array[piece]
            except Exception:
                return str(
                    array.metadata.encode_chunk_key(
                        tuple(span.start // size for span, size in zip(piece, lengths, strict=True))
                    )
                )
    return "?"


def create_like(original: Path, path: Path, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """With the same chunks, unless they are too large to work on, and with no codec that would lose anything."""
    array: Any = zarr.open_array(original, mode="r")
    chunks, shards = list(array.chunks), array.shards
    while np.prod(chunks) > _MOST_CHUNK_VALUES:
        chunks[np.argmax(chunks)] = -(-max(chunks) // 2)
    is_third = array.metadata.zarr_format == 3
    separator = (
        array.metadata.chunk_key_encoding
        if is_third
        else {"name": "v2", "separator": array.metadata.dimension_separator}
    )
    is_lossless = dtype == array.dtype and all(_name(codec) in _LOSSLESS for codec in array.compressors)
    zarr.create_array(
        path,
        shape=shape,
        dtype=dtype,
        chunks=tuple(chunks),
        shards=shards if shards and np.prod(shards) <= _MOST_CHUNK_VALUES else None,
        compressors=(array.compressors or None) if is_lossless else "auto",
        fill_value=array.fill_value if np.can_cast(array.dtype, dtype) else 0,
        zarr_format=array.metadata.zarr_format,
        attributes=dict(array.attrs),
        chunk_key_encoding=separator,
        dimension_names=array.metadata.dimension_names if is_third else None,
    )


def fill_by_means(source: ZarrArray, target: ZarrArray, run: Runner) -> None:
    """Make `target` a smaller copy of `source`, each pixel the mean of those that it covers."""
    lengths = list(target.chunks)
    for axis in reversed(range(len(lengths))):
        while lengths[axis] < target.shape[axis] and 16 * np.prod(lengths) <= _REDUCED_VALUES:
            lengths[axis] *= 2
    list(run([partial(_reduce, source, target, region) for region in regions(target.shape, lengths)]))


def _reduce(source: ZarrArray, target: ZarrArray, region: Region, threads: int) -> None:
    edges = []
    for span, fine, coarse in zip(region, source.shape, target.shape, strict=True):
        # An odd size may have been rounded either way.
        factor = round(fine / coarse) if abs(fine / max(round(fine / coarse), 1) - coarse) < 1 else fine / coarse
        edges.append((np.arange(span.start, span.stop + 1) * factor).astype(int).clip(max=fine))
    values = source.read(tuple(slice(int(each[0]), int(each[-1])) for each in edges))
    for axis, each in reversed(list(enumerate(edges))):
        if len(each) <= each[-1] - each[0]:
            counts = np.diff(each).reshape(-1, *[1] * (values.ndim - 1 - axis))
            values = np.add.reduceat(values, each[:-1] - each[0], axis, np.float64) / counts
    target.write(region, (values if target.dtype.kind == "f" else np.rint(values)).astype(target.dtype))
