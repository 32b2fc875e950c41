"""Shards that are too large to hold in memory. They are written as smaller shards, which are then joined."""

import shutil
from collections.abc import Sequence
from itertools import product
from math import isqrt, prod
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np

# A shard ends in an index with the offset and the length of each chunk, and then that index's CRC-32C.
_INDEX_TYPE = np.dtype("<u8")
_ABSENT = np.iinfo(_INDEX_TYPE).max
_CHECKSUM_BYTES = 4


def subdivided(shards: Sequence[int], chunks: Sequence[int], most_values: int) -> tuple[int, ...]:
    """A shape of whole chunks that tiles a shard, and has at most `most_values` if a chunk has."""
    counts = [shard // chunk for shard, chunk in zip(shards, chunks, strict=True)]
    while prod(counts) * prod(chunks) > most_values and max(counts) > 1:
        count = max(counts)
        divisor = next((each for each in range(2, isqrt(count) + 1) if count % each == 0), count)
        counts[counts.index(count)] //= divisor
    return tuple(count * chunk for count, chunk in zip(counts, chunks, strict=True))


def join(parts: Any, parts_folder: Path, whole: Any, folder: Path) -> None:
    """Move the chunks of the array `parts` into the larger shards of `whole`, without decoding them."""
    ratios = [large // small for large, small in zip(whole.shards, parts.shards, strict=True)]
    grid = [range(-(-size // shard)) for size, shard in zip(whole.shape, whole.shards, strict=True)]
    part_counts = [shard // chunk for shard, chunk in zip(parts.shards, parts.chunks, strict=True)]
    for place in product(*grid):
        files = {}
        for inner in np.ndindex(*ratios):
            key = parts.metadata.encode_chunk_key(tuple((np.multiply(place, ratios) + inner).tolist()))
            if (parts_folder / key).exists():
                files[inner] = parts_folder / key
        if files:
            _write_shard(folder / whole.metadata.encode_chunk_key(place), files, ratios, part_counts)
    shutil.rmtree(parts_folder)


def _write_shard(path: Path, files: dict[tuple[int, ...], Path], ratios: list[int], part_counts: list[int]) -> None:
    index = np.full((*np.multiply(ratios, part_counts), 2), _ABSENT, _INDEX_TYPE)
    entries = 2 * prod(part_counts)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as shard:
        for place, file in files.items():
            content = file.read_bytes()
            end = len(content) - entries * _INDEX_TYPE.itemsize - _CHECKSUM_BYTES
            own = index[tuple(slice(at * n, (at + 1) * n) for at, n in zip(place, part_counts, strict=True))]
            own[...] = np.frombuffer(content, _INDEX_TYPE, entries, end).reshape(own.shape)
            offsets = own[..., 0]
            offsets[offsets != _ABSENT] += shard.tell()
            shard.write(memoryview(content)[:end])
            file.unlink()
        shard.write(numcodecs.get_codec({"id": "crc32c"}).encode(index.tobytes()))
