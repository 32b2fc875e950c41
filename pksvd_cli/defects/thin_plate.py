"""A smooth surface through the known pixels of a plane."""

import numpy as np

from pksvd_cli.volume.smoothing import blurred

_TAPS = np.array([0.25, 0.5, 0.25], np.float32)
# A little tension keeps the plate from bulging over a large hole.
_TENSION, _MOST_STEPS, _SETTLED = 0.01, 40, 1e-4


def smoothly_filled(plane: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """A thin plate, solved from coarse to fine. A plane with no known pixel is 0."""
    known = np.where(holes, 0, plane).astype(np.float32)
    if holes.all() or not holes.any():
        return known
    height, width = plane.shape
    sums, counts = (
        np.pad(each, [(0, height % 2), (0, width % 2)])
        .reshape(-1, 2, (width + 1) // 2, 2)
        .sum(axis=(1, 3), dtype=np.float32)
        for each in (known, ~holes)
    )
    coarse = smoothly_filled(sums / counts.clip(1), counts == 0).repeat(2, axis=0).repeat(2, axis=1)
    return _relaxed(np.where(holes, blurred(coarse[:height, :width], _TAPS), known), np.nonzero(holes))


def _relaxed(surface: np.ndarray, holes: tuple[np.ndarray, ...]) -> np.ndarray:
    """By conjugate gradients."""

    def forces(values: np.ndarray) -> np.ndarray:
        bend = values - blurred(values, _TAPS)
        return ((1 + _TENSION) * bend[holes] - blurred(bend, _TAPS)[holes]).astype(np.float64)

    direction = residual = -forces(surface)
    spread, energy = np.zeros_like(surface), float(np.square(residual).sum())
    enough = _SETTLED * energy
    for _ in range(_MOST_STEPS):
        if energy <= enough:
            break
        spread[holes] = direction
        answer = forces(spread)
        step = energy / max(float((direction * answer).sum()), 1e-30)
        surface[holes] += step * direction
        residual, before = residual - step * answer, energy
        energy = float(np.square(residual).sum())
        direction = residual + energy / before * direction
    return surface
