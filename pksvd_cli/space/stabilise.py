"""Variance stabilisation: pixel values to a scale on which the noise has σ = 1, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pksvd_cli.noise.model import ChannelNoise
from pksvd_cli.threads import Workers, row_bands

# float32 resolves a tenth of σ up to here. Pixels beyond are left as they are.
LIMIT = 1e6
# Stabilised values snap to 1/64 σ, so that one picture gives the same bits from any container. The odd
# offset keeps round numbers off the ties.
_STEPS_PER_SIGMA = 64
_ROUNDING_OFFSET = 0.4142
_KNOTS = 256


class _Table(NamedTuple):
    """The knots of a piecewise linear transform."""

    values: np.ndarray
    stable: np.ndarray


class Stabiliser:
    """One channel's transform f, with f′ = 1 / σ(value) and f(centre) = 0.

    For variance = a × value + b this is the generalised Anscombe transform, and for speckle the logarithm.
    """

    def __init__(self, noise: ChannelNoise, centre: float) -> None:
        self.centre = centre
        self._sigma = noise.variance[0] ** 0.5
        self._table = None if noise.is_constant else self._integrate(noise)

    @property
    def is_linear(self) -> bool:
        return self._table is None

    def forward(self, values: np.ndarray) -> np.ndarray:
        """float32 stabilised values, within ±LIMIT. NaN stays NaN."""
        levels = 256**values.itemsize
        if values.dtype in (np.uint8, np.uint16) and values.size > 2 * levels:
            lookup_table = self.forward(np.arange(float(levels)))
            return lookup_table.take(values)
        values = values.astype(np.float64)
        stable = (values - self.centre) / self._sigma if self._table is None else np.interp(values, *self._table)
        steps = np.floor(stable.clip(-LIMIT, LIMIT) * _STEPS_PER_SIGMA + _ROUNDING_OFFSET)
        return (steps / _STEPS_PER_SIGMA).astype(np.float32)

    def inverse(self, stable: np.ndarray) -> np.ndarray:
        """The algebraic inverse, as float64 pixel values."""
        if self._table is None:
            return np.multiply(stable, self._sigma, dtype=np.float64) + self.centre
        return np.interp(stable, self._table.stable, self._table.values)

    def slope(self, stable: np.ndarray) -> np.ndarray | float:
        """The derivative of the inverse: the pixel values that one stabilised unit is worth there."""
        if self._table is None:
            return self._sigma
        values = self._table.values[1:-1]
        knots = self._table.stable[1:-1]
        return np.interp(stable, knots, np.gradient(values, knots))

    def _integrate(self, noise: ChannelNoise) -> _Table:
        """f(value) = ∫ 1 / σ, by the midpoint rule."""
        darkest = noise.brightness[0]
        span = noise.brightness[-1] - darkest
        # Knots crowd at the dark end, where f bends most.
        first_step = min(span, float(np.sqrt(noise.effective_variance_at(darkest))))
        inner = darkest - first_step + np.geomspace(first_step, first_step + span, _KNOTS)
        # The variance is level beyond them, so one far knot on each side carries f past ±LIMIT.
        far = 4 * LIMIT * float(np.sqrt(noise.effective_variance_at(darkest + span)))
        values = np.r_[darkest - far, inner, darkest + far]
        midpoints = (values[1:] + values[:-1]) / 2
        steps = np.diff(values) / np.sqrt(noise.effective_variance_at(midpoints))
        stable = np.r_[-steps[0], 0, np.cumsum(steps[1:])]
        return _Table(values, stable - np.interp(self.centre, values, stable))


@dataclass(frozen=True)
class Stabilising:
    """Takes each channel of planes (C, height, width) through its own stabiliser. The way back gives float64."""

    stabilisers: tuple[Stabiliser, ...]

    def forward(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        return self._apply(Stabiliser.forward, planes, np.empty(planes.shape, np.float32), workers)

    def inverse(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        return self._apply(Stabiliser.inverse, planes, np.empty(planes.shape, np.float64), workers)

    def _apply(
        self, method: Callable[..., np.ndarray], planes: np.ndarray, out: np.ndarray, workers: Workers
    ) -> np.ndarray:
        def apply_to(rows: slice) -> None:
            for channel, stabiliser in enumerate(self.stabilisers):
                out[channel, rows] = method(stabiliser, planes[channel, rows])

        workers.run(apply_to, row_bands(*planes.shape[1:]))
        return out
