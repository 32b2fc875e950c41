"""Variance stabilisation: pixel values to a scale on which the noise has σ = 1, and back."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pksvd_cli.noise.model import ChannelNoise
from pksvd_cli.threads import Workers, row_bands

# float32 resolves a tenth of σ up to here. Pixels beyond are left as they are.
LIMIT = 1e6
# Stabilised values snap to 1/64 σ, so that one picture gives the same bits from any container. The odd
# offset keeps round numbers off the ties.
_GRID, _GRID_OFFSET = 64, 0.4142
_KNOTS = 256


class Stabiliser:
    """One channel's transform f, with f′ = 1 / σ(value) and f(centre) = 0.

    For variance = a × value + b this is the generalised Anscombe transform, and for speckle the logarithm.
    """

    def __init__(self, noise: ChannelNoise, centre: float) -> None:
        self._centre, self._sigma = centre, noise.variance[0] ** 0.5
        self._table = None if noise.is_constant else self._integrate(noise)

    @property
    def is_linear(self) -> bool:
        return self._table is None

    def forward(self, values: np.ndarray) -> np.ndarray:
        """float32 stabilised values, within ±LIMIT. NaN stays NaN."""
        if values.dtype in (np.uint8, np.uint16) and values.size > 2 * (levels := 256**values.itemsize):
            return self.forward(np.arange(float(levels))).take(values)
        values = values.astype(np.float64)
        stable = (values - self._centre) / self._sigma if self._table is None else np.interp(values, *self._table)
        return (np.floor(stable.clip(-LIMIT, LIMIT) * _GRID + _GRID_OFFSET) / _GRID).astype(np.float32)

    def inverse(self, stable: np.ndarray) -> np.ndarray:
        """float64 pixel values."""
        if self._table is None:
            return np.multiply(stable, self._sigma, dtype=np.float64) + self._centre
        return np.interp(stable, *self._table[::-1])

    def slope(self, stable: np.ndarray) -> np.ndarray | float:
        """The pixel values that one stabilised unit is worth there."""
        if self._table is None:
            return self._sigma
        values, knots = self._table
        return np.interp(stable, knots[1:-1], np.gradient(values[1:-1], knots[1:-1]))

    def _integrate(self, noise: ChannelNoise) -> tuple[np.ndarray, np.ndarray]:
        # Knots crowd at the dark end, where f bends most.
        darkest, span = noise.brightness[0], noise.brightness[-1] - noise.brightness[0]
        scale = min(span, float(np.sqrt(noise.effective_variance_at(darkest))))
        reach = 4 * LIMIT * float(np.sqrt(noise.effective_variance_at(darkest + span)))
        knots = np.r_[darkest - reach, darkest - scale + np.geomspace(scale, scale + span, _KNOTS), darkest + reach]
        steps = np.diff(knots) / np.sqrt(noise.effective_variance_at((knots[1:] + knots[:-1]) / 2))
        stable = np.r_[-steps[0], 0, np.cumsum(steps[1:])]
        return knots, stable - np.interp(self._centre, knots, stable)


@dataclass(frozen=True)
class Stabilising:
    """Takes each channel through its own stabiliser. The way back gives float64."""

    stabilisers: tuple[Stabiliser, ...]

    def forward(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        return self._apply(Stabiliser.forward, planes, np.empty(planes.shape, np.float32), workers)

    def inverse(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        return self._apply(Stabiliser.inverse, planes, np.empty(planes.shape, np.float64), workers)

    def _apply(
        self, method: Callable[..., np.ndarray], planes: np.ndarray, out: np.ndarray, workers: Workers
    ) -> np.ndarray:
        def apply_to(rows: slice) -> None:
            for channel, each in enumerate(self.stabilisers):
                out[channel, rows] = method(each, planes[channel, rows])

        workers.run(apply_to, row_bands(*planes.shape[1:]))
        return out
