"""How weights are stored: inner layers are quantised with a scale for each output channel, and the rest are float16."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

_SCALE = "_scale"
# Quantising to this many levels on each side of zero costs a thousandth of a dB.
_LEVELS = 31
_MIN_PEAK = 1e-12
# These layers face the inputs or the outputs.
_OUTER = ("first", "last", "summary", "direct")


def is_inner(name: str, values: Any) -> bool:
    """Whether these are the weights, not the biases, of an inner layer, and so are quantised."""
    return values.ndim == 3 and name not in _OUTER


def write_weights(path: Path, weights: Mapping[str, np.ndarray]) -> None:
    """Save a network's weights as a compressed .npz file."""
    arrays: dict[str, Any] = {}
    for name, values in weights.items():
        if is_inner(name, values):
            scale = np.abs(values).max(axis=(0, 1)).clip(_MIN_PEAK) / _LEVELS
            arrays[name + _SCALE] = scale
            arrays[name] = np.rint(values / scale).astype(np.int8)
        else:
            arrays[name] = values.astype(np.float16)
    np.savez_compressed(path, **arrays)


def read_weights(path: Path) -> dict[str, np.ndarray]:
    """The dequantised weights of a file that `write_weights` made."""
    weights = {}
    with np.load(path) as arrays:
        for name in arrays:
            if not name.endswith(_SCALE):
                scale = arrays.get(name + _SCALE, 1)
                weights[name] = arrays[name].astype(np.float32) * scale
    return weights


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
