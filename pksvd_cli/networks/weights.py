"""How weights are stored: inner layers as small whole numbers with a scale for each output, and the rest as float16."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

_SCALE = "_scale"
# Rounding to this many steps each way costs a thousandth of a dB.
_STEPS = 31
# These layers face the inputs or the outputs.
_OUTER = ("first", "last", "summary", "direct")


def is_inner(name: str, values: Any) -> bool:
    return values.ndim == 3 and name not in _OUTER


def write_weights(path: Path, weights: Mapping[str, np.ndarray]) -> None:
    arrays: dict[str, Any] = {}
    for name, values in weights.items():
        if is_inner(name, values):
            scale = arrays[name + _SCALE] = np.abs(values).max(axis=(0, 1)).clip(1e-12) / _STEPS
            arrays[name] = np.rint(values / scale).astype(np.int8)
        else:
            arrays[name] = values.astype(np.float16)
    np.savez_compressed(path, **arrays)


def read_weights(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as arrays:
        names = [name for name in arrays if not name.endswith(_SCALE)]
        return {name: arrays[name].astype(np.float32) * arrays.get(name + _SCALE, 1) for name in names}


class WeightFile(Mapping[str, np.ndarray]):
    """The weights in a file, which is read when they are first needed."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @cached_property
    def _weights(self) -> dict[str, np.ndarray]:
        return read_weights(self._path)

    def __getitem__(self, name: str) -> np.ndarray:
        return self._weights[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._weights)

    def __len__(self) -> int:
        return len(self._weights)
