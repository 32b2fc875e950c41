"""One Zarr array, known by its path so that any process can use it."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

import imagecodecs.numcodecs
import imagecodecs.zarr
import numpy as np
import zarr

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs.zarr_nodes import node_at
from pksvd_cli.files.layout import native_dtype
from pksvd_cli.files.stored import Region, Stored
from pksvd_cli.storage.failures import one_line

# Every chunk in flight takes memory, and every thread address space.
zarr.config.set({"async.concurrency": 2, "threading.max_workers": 2})
# These are about stray files, and about what other implementations may not read. Both come from the input.
warnings.filterwarnings("ignore", module=r"(zarr|numcodecs)\.")
imagecodecs.numcodecs.register_codecs(verbose=False)
imagecodecs.zarr.register_codecs(verbose=False)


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
        array = open_array(path)
        order = order or tuple(range(array.ndim))
        shape = tuple(array.shape[axis] for axis in np.argsort(order))
        chunks = tuple((array.shards or array.chunks)[axis] for axis in np.argsort(order))
        return cls(path.absolute(), shape, chunks, native_dtype(array.dtype), order)

    def read(self, region: Region) -> np.ndarray:
        """A chunk that is absent has the array's fill value, as the specification says."""
        array = open_array(self.path)
        stored = tuple(region[axis] for axis in self.order)
        try:
            return np.asarray(array[stored], self.dtype).transpose(np.argsort(self.order))
        except MemoryError:
            raise
        except Exception as error:
            raise InputError(
                f"the chunk {self.path.name}/{_damaged_chunk(array, stored)} is damaged ({one_line(error)})"
            ) from error

    def write(self, region: Region, values: np.ndarray) -> None:
        array: Any = zarr.open_array(self.path, mode="r+")
        if array.fill_value is None:
            # Other readers leave an absent chunk undefined then, so even one of zeros must be written.
            array = zarr.Array(zarr.AsyncArray(array.metadata, array.store_path, {"write_empty_chunks": True}))
        array[tuple(region[axis] for axis in self.order)] = values.transpose(self.order)


def open_array(path: Path) -> Any:
    """For reading. Every array of an input is opened here, since unpickling a chunk would run a stranger's code."""
    node = node_at(path.parent, path)
    if node is None:
        raise InputError(f"its array {path.name} is missing")
    if "pickle" in codec_names(node.description):
        raise InputError("its chunks are pickled, and loading them could run any code: save it with another codec")
    return zarr.open_array(path, mode="r", zarr_format=node.description["zarr_format"])


def codec_names(description: dict[str, Any]) -> Iterator[str]:
    """Those that an array's chunks pass through, in either version and within shards."""
    for key in ("filters", "compressor", "codecs"):
        codecs = description.get(key) or []
        for codec in [codecs] if isinstance(codecs, dict) else codecs:
            if isinstance(codec, dict):
                yield str(codec.get("id", codec.get("name"))).removeprefix("numcodecs.")
                yield from codec_names(codec.get("configuration") or {})
            else:
                yield str(codec)


def chunk_region(array: Any, place: Sequence[int]) -> Region:
    """What the file at this place of the array's grid holds."""
    lengths = array.shards or array.chunks
    return tuple(slice(at * length, (at + 1) * length) for at, length in zip(place, lengths, strict=True))


def _damaged_chunk(array: Any, region: Region) -> str:
    """Looks only within `region`, since the array may be vast."""
    lengths = array.shards or array.chunks
    grid = [range(span.start // length, -(-span.stop // length)) for span, length in zip(region, lengths, strict=True)]
    for place in product(*grid):
        spans = zip(chunk_region(array, place), region, strict=True)
        try:
            array[tuple(slice(max(own.start, read.start), min(own.stop, read.stop)) for own, read in spans)]
        except Exception:
            return str(array.metadata.encode_chunk_key(place))
    return "?"
