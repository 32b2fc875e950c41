"""Holding a result that is too large for memory until its file can be written."""

import tempfile
import threading
from collections.abc import Iterator
from math import prod
from pathlib import Path

import numpy as np

from pksvd_cli.files.arranging import arranged_order, samples_in
from pksvd_cli.files.layout import Layout
from pksvd_cli.files.stored import Region, Stored

_CHUNK_VALUES = 2**22


class Scratch(Stored):
    """An array in a nameless file in `folder`, which takes regions in any order and vanishes when it is closed.

    It holds only the samples that are denoised. Alpha and the like are read from `source`, which has the same layout.
    """

    def __init__(self, layout: Layout, source: Stored, folder: Path) -> None:
        self.shape = layout.shape
        self.dtype = layout.dtype
        self._layout = layout
        self._source = source
        self._order = arranged_order(layout)
        held = [layout.samples if axis == "S" else size for axis, size in zip(layout.axes, self.shape, strict=True)]
        self._held_shape = [held[axis] for axis in self._order]
        rows = max(1, _CHUNK_VALUES // (layout.width * layout.length("S")))
        lengths = {"Y": min(rows, layout.height), "X": layout.width, "S": layout.length("S")}
        self.chunks = tuple(lengths.get(axis, 1) for axis in layout.axes)
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def write(self, region: Region, values: np.ndarray) -> None:
        """`values` has all the denoised samples and no others, whatever `region` says of that axis."""
        arranged = np.ascontiguousarray(values.transpose(self._order), self.dtype)
        with self._lock:
            for run in self._runs(samples_in(self._layout, region), arranged):
                self._file.write(run)

    def read(self, region: Region) -> np.ndarray:
        held = samples_in(self._layout, region)
        arranged = np.empty([held[axis].stop - held[axis].start for axis in self._order], self.dtype)
        with self._lock:
            for run in self._runs(held, arranged):
                if self._file.readinto(run) != run.nbytes:
                    raise RuntimeError("a region was read before it was written")
        values = arranged.transpose(np.argsort(self._order))
        if "S" not in self._layout.axes:
            return values
        axis = self._layout.axes.index("S")
        before = (slice(None),) * axis
        if self._layout.extras:
            extras = (*region[:axis], slice(self._layout.samples, self.shape[axis]), *region[axis + 1 :])
            values = np.concatenate([values, self._source.read(extras)], axis)
        return values[*before, region[axis]]

    def _runs(self, region: Region, arranged: np.ndarray) -> Iterator[memoryview]:
        """The stretches of `arranged` that lie in one piece in the file. It seeks to each before giving it."""
        spans = [region[axis] for axis in self._order]
        partial = [axis for axis, size in enumerate(self._held_shape) if arranged.shape[axis] < size]
        outer = max(partial, default=0)
        strides = [prod(self._held_shape[axis + 1 :]) * self.dtype.itemsize for axis in range(len(spans))]
        first = sum(span.start * stride for span, stride in zip(spans, strides, strict=True))
        offsets = first + np.tensordot(np.array(strides[:outer], np.int64), np.indices(arranged.shape[:outer]), 1)
        runs = arranged.reshape(offsets.size, -1).view(np.uint8)
        for offset, run in zip(offsets.ravel().tolist(), runs, strict=True):
            self._file.seek(offset)
            yield run.data
