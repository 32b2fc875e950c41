"""Variance stabilisation: pixel values to a scale on which the noise has σ = 1, and back without bias."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.noise.clipping import NORMAL_NODES, NORMAL_WEIGHTS, clip_as
from pksvd_cli.noise.model import ChannelNoise
from pksvd_cli.threads import Workers, row_bands

# float32 resolves a tenth of σ up to here. Pixels beyond are left as they are.
LIMIT = 1e6
# Stabilised values snap to 1/64 σ, so that one picture gives the same bits from any container. The odd
# offset keeps round numbers off the ties.
_GRID, _GRID_OFFSET = 64, 0.4142
_KNOTS = 256


@dataclass(frozen=True)
class Stabilising:
    """Takes each channel through its own stabiliser. The way back gives float64."""

    stabilisers: tuple["Stabiliser", ...]

    @property
    def is_linear(self) -> bool:
        """Otherwise the stabilised noise is skewed."""
        return all(each.is_linear for each in self.stabilisers)

    def out_of_reach(self, planes: np.ndarray) -> np.ndarray:
        """The pixels of `planes` (C, H, W) that are not finite, or are too far out to be stabilised."""
        beyond = np.zeros(planes.shape, bool)
        for channel, (plane, each) in enumerate(zip(planes, self.stabilisers, strict=True)):
            if not (np.abs(each.forward(np.array([plane.min(), plane.max()]))) < LIMIT).all():
                beyond[channel] = ~(np.abs(each.forward(plane)) < LIMIT)
        return beyond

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


class Stabiliser:
    """One channel's transform f, with f′ = 1 / σ(value) and f(centre) = 0.

    For variance = a × value + b this is the generalised Anscombe transform. A denoiser returns
    E[f(clip(x + noise))], so the way back inverts that function of x, not f. That removes the bias of the
    transform and of clipping alike.
    """

    def __init__(self, noise: ChannelNoise, centre: float) -> None:
        self.centre, self._sigma = centre, noise.sigma
        # A pile far out of reach is a marker for no data, and clips nothing.
        below, above = (
            None if limit is None or abs(limit - centre) > LIMIT * noise.sigma else limit
            for limit in (noise.clipped_below, noise.clipped_above)
        )
        self._noise = replace(noise, clipped_below=below, clipped_above=above)
        self._table = None if noise.is_constant else self._integrate()
        self._expected = self._expectations()

    @property
    def is_linear(self) -> bool:
        return self._expected is None

    def forward(self, values: np.ndarray) -> np.ndarray:
        """float32 stabilised values, within ±LIMIT. NaN stays NaN."""
        if values.dtype in (np.uint8, np.uint16) and values.size > 2 * (levels := 256**values.itemsize):
            return self.forward(np.arange(float(levels))).take(values)
        stable = self._exact(values.astype(np.float64)).clip(-LIMIT, LIMIT)
        return (np.floor(stable * _GRID + _GRID_OFFSET) / _GRID).astype(np.float32)

    def inverse(self, stable: np.ndarray) -> np.ndarray:
        """float64 pixel values, of denoised stabilised ones."""
        if self._expected is None:
            return np.multiply(stable, self._sigma, dtype=np.float64) + self.centre
        return np.interp(stable, *self._expected)

    def _exact(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) / self._sigma if self._table is None else np.interp(values, *self._table)

    def _far_ends(self) -> np.ndarray:
        return self.centre + 4 * LIMIT * np.sqrt(max(self._noise.variance)) * np.array([-1, 1])

    def _integrate(self) -> tuple[np.ndarray, np.ndarray]:
        noise, (low, high) = self._noise, self._far_ends()
        # Knots crowd at the dark end, where f bends most.
        span = noise.brightness[-1] - noise.brightness[0]
        inner = noise.brightness[0] - (scale := noise.gain or span) + np.geomspace(scale, scale + span, _KNOTS)
        knots = np.r_[low, inner, high]
        variance = noise.variance_at((knots[1:] + knots[:-1]) / 2) + 3 / 8 * (noise.gain or 0) ** 2
        steps = np.diff(knots) / np.sqrt(variance)
        stable = np.r_[-steps[0], 0, np.cumsum(steps[1:])]
        return knots, stable - np.interp(self.centre, knots, stable)

    def _expectations(self) -> tuple[np.ndarray, np.ndarray] | None:
        """E[f(clip(x + noise))] and x at knots, or None where that is just f."""
        noise = self._noise
        limits = [limit for limit in (noise.clipped_below, noise.clipped_above) if limit is not None]
        if self._table is None and not limits:
            return None
        near_limits = [limit + np.sqrt(noise.variance_at(limit)) * NORMAL_NODES for limit in limits]
        knots = self._far_ends() if self._table is None else self._table[0]
        values = np.unique(clip_as(np.concatenate([knots, *near_limits]), noise))
        spread = np.sqrt(noise.variance_at(values))[:, None]
        if noise.gain is None:
            seen, weights = clip_as(values[:, None] + spread * NORMAL_NODES, noise), NORMAL_WEIGHTS
        else:
            seen, weights = self._photon_outcomes(values)
        expected = (self._exact(seen) * weights).sum(axis=1)
        return np.maximum.accumulate(expected), values

    def _photon_outcomes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What a detector may read at each of `values`, and the chances: Poisson counts plus read noise."""
        noise, gain = self._noise, self._noise.gain or 1.0
        read_variance = (noise.read_noise or 0) ** 2
        photons = np.maximum(noise.variance_at(values) - read_variance, 0)[:, None] / gain**2
        counts = np.arange(len(NORMAL_NODES))
        few = np.clip(photons, 1e-12, 25)
        poisson = np.exp(counts * np.log(few) - few - np.r_[0, np.cumsum(np.log(counts[1:]))])
        shots = gain * np.where(photons > 25, np.sqrt(photons) * NORMAL_NODES, counts - photons)
        chances = np.where(photons > 25, NORMAL_WEIGHTS, poisson)
        reads, read_chances = np.polynomial.hermite_e.hermegauss(5)
        seen = values[:, None, None] + shots[..., None] + np.sqrt(read_variance) * reads
        weights = (chances[..., None] * read_chances).reshape(len(values), -1)
        # Zero counts pile up at the dark end by themselves, so that end is not taken as clipped.
        top = np.inf if noise.clipped_above is None else noise.clipped_above
        return np.minimum(seen, top).reshape(len(values), -1), weights / weights.sum(axis=1, keepdims=True)
