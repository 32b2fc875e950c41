"""Noise that differs from place to place."""

from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.noise.frequencies import CELL


@dataclass(frozen=True, eq=False)
class NoiseMap:
    """For each square of `cell` pixels, in planes of this `size`. It counts planes as the volume does, or has one.

    logs: (C, ..., rows, columns), the log of the variance over what the channel's curve gives. None if it is even.
    drawn: the same shape, true where there is no measurement but text, labels, dither or padding. None for nowhere.
    """

    size: tuple[int, ...]
    logs: np.ndarray | None = None
    drawn: np.ndarray | None = None
    cell: int = CELL

    @property
    def extent(self) -> tuple[float, float]:
        """The variance of the quietest and of the noisiest hundredth, against the curve's."""
        return (1.0, 1.0) if self.logs is None else tuple(np.exp(np.quantile(self.logs, [0.01, 0.99])).tolist())

    def for_shape(self, shape: tuple[int, ...]) -> "NoiseMap":
        """The map of one plane serves every plane of its size. For any other volume, nothing is known."""
        if self.size not in (shape, shape[-2:]):
            return NoiseMap(shape)

        def spread(cells: np.ndarray | None) -> np.ndarray | None:
            if cells is None or self.size == shape:
                return cells
            return np.moveaxis(np.broadcast_to(cells, (*shape[:-2], *cells.shape)), -3, 0)

        return replace(self, size=shape, logs=spread(self.logs), drawn=spread(self.drawn))

    def at(self, cells: np.ndarray, index: tuple[np.ndarray | int, ...]) -> np.ndarray:
        """The values of `logs` or `drawn` at these pixels."""
        return cells[:, *index[:-2], index[-2] // self.cell, index[-1] // self.cell]

    def variance_in(self, plane: tuple[int, ...], rows: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
        """(C, rows, columns), interpolated between the middles of the cells."""
        if self.logs is None:
            return None
        values = np.moveaxis(self.logs, 0, -3)[plane]
        for axis, pixels in ((1, rows), (2, columns)):
            places = ((pixels + 0.5) / self.cell - 0.5).clip(0, values.shape[axis] - 1)
            before = places.astype(int)
            first, second = (values.take(each, axis, mode="clip") for each in (before, before + 1))
            values = first + (second - first) * (places - before).astype(np.float32).reshape(-1, *[1] * (2 - axis))
        return np.exp(values)
