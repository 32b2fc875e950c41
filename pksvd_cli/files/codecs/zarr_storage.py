"""How the arrays that we write are chunked and compressed."""

from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.codecs import BloscCodec

from pksvd_cli.files.codecs import zarr_shards
from pksvd_cli.files.codecs.zarr_array import ZarrArray, codec_names, open_array
from pksvd_cli.files.layout import native_dtype
from pksvd_cli.files.limits import check_chunks
from pksvd_cli.volume.casting import cast_like, scale_to

_LOSSLESS = {"blosc", "bz2", "crc32c", "gzip", "lz4", "lzma", "zlib", "zstd"}
# The most that one worker writes at a time.
_MOST_CHUNK_VALUES = 2**24
_PARTS = ".pksvd-parts"


@dataclass(frozen=True)
class NewArray:
    """Once `array` is filled, `finish` leaves the result at `path`. `notes` say how it differs from its model."""

    path: Path
    array: ZarrArray
    notes: list[str]

    def finish(self) -> None:
        if self.array.path != self.path:
            zarr_shards.join(open_array(self.array.path), self.array.path, open_array(self.path), self.path)


def blosc(zarr_format: int, dtype: np.dtype) -> Any:
    """jzarr, under Bio-Formats, reads only Blosc and zlib, and refuses Blosc's automatic shuffle."""
    if zarr_format == 2:
        return numcodecs.Blosc(cname="lz4", clevel=5, shuffle=numcodecs.Blosc.SHUFFLE)
    return BloscCodec(cname="lz4", clevel=5, shuffle="shuffle", typesize=dtype.itemsize)


def create_like(
    original: Path,
    path: Path,
    shape: tuple[int, ...],
    dtype: np.dtype,
    attributes: dict[str, Any],
    no_data: float | None = None,
) -> NewArray:
    """With the same chunks, unless they are too large to work on, and with no codec that would lose anything."""
    model = open_array(original)
    check_chunks(model.shape, model.chunks, model.shards)
    keeps_type = native_dtype(model.dtype) == dtype
    chunks = _workable(model.chunks)
    options: dict[str, Any] = _format_options(model) | {
        "shape": shape,
        "dtype": model.dtype if keeps_type else dtype,
        "chunks": chunks,
        "compressors": _compressors(model, dtype),
        "fill_value": model.fill_value if keeps_type else _fill_value(model, dtype, no_data),
    }
    shards = None
    if model.shards:
        shards = tuple(-(-shard // chunk) * chunk for shard, chunk in zip(model.shards, chunks, strict=True))
    zarr.create_array(path, shards=shards, attributes=attributes, **options)
    filled = path
    if shards and prod(shards) > _MOST_CHUNK_VALUES:
        filled = path / _PARTS
        zarr.create_array(filled, shards=zarr_shards.subdivided(shards, chunks, _MOST_CHUNK_VALUES), **options)
    return NewArray(path, ZarrArray.at(filled), _changes(model, open_array(path)))


def _workable(chunks: tuple[int, ...]) -> tuple[int, ...]:
    lengths = list(chunks)
    while prod(lengths) > _MOST_CHUNK_VALUES:
        longest = max(lengths)
        lengths[lengths.index(longest)] = -(-longest // 2)
    return tuple(lengths)


def _format_options(model: Any) -> dict[str, Any]:
    metadata = model.metadata
    if metadata.zarr_format == 2:
        keys = {"name": "v2", "separator": metadata.dimension_separator}
        return {"zarr_format": 2, "chunk_key_encoding": keys, "order": metadata.order}
    return {
        "zarr_format": 3,
        "chunk_key_encoding": metadata.chunk_key_encoding,
        "dimension_names": metadata.dimension_names,
    }


def _compressors(model: Any, dtype: np.dtype) -> Any:
    """In version 3, a picture's codec such as JPEG is not among the compressors, and Blosc knows a value's size."""
    names = set(_codecs(model))
    is_resized = "blosc" in names and model.metadata.zarr_format == 3 and dtype.itemsize != model.dtype.itemsize
    if names <= _LOSSLESS and not is_resized:
        return model.compressors or None
    return blosc(model.metadata.zarr_format, dtype)


def _codecs(array: Any) -> list[str]:
    """Those that filter or compress, and do not only arrange bytes."""
    names = codec_names(array.metadata.to_dict())
    return list(dict.fromkeys(name for name in names if name not in ("bytes", "sharding_indexed", "transpose")))


def _fill_value(model: Any, dtype: np.dtype, no_data: float | None) -> Any:
    """What absent chunks become in the new type, so that they stay absent."""
    value = float(model.fill_value or 0)
    if dtype.kind != "f" and not np.isfinite(value):
        return 0
    if value != no_data:
        value *= scale_to(dtype, model.dtype)
    return cast_like(np.array([value]), dtype)[0]


def _changes(model: Any, result: Any) -> list[str]:
    notes = []
    if result.chunks != model.chunks:
        before, after = ("×".join(map(str, array.chunks)) for array in (model, result))
        notes.append(f"its chunks of {before} are too large to work on, and became {after}")
    if _codecs(result) != _codecs(model):
        notes.append(f"the result is compressed with Blosc, without loss, in place of {', '.join(_codecs(model))}")
    return notes
