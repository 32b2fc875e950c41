"""A smooth surface through the known pixels of a plane: a thin-plate spline under slight tension."""

import numpy as np

from pksvd_cli.volume.smoothing import blurred

# An image less its blur by these taps is a discrete Laplacian.
_BINOMIAL = np.array([0.25, 0.5, 0.25], np.float32)
# A little tension keeps the plate from bulging over a large hole.
_TENSION = 0.01
_MOST_ITERATIONS = 40
# The solver stops once the squared residual has fallen to this share.
_TOLERANCE = 1e-4


def smoothly_filled(plane: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """`plane` (height, width) as float32 with its `holes` filled, from coarse to fine. With no known pixel it is 0."""
    known = np.where(holes, 0, plane).astype(np.float32)
    if holes.all() or not holes.any():
        return known
    counts = _sums_of_2x2(~holes)
    coarse = smoothly_filled(_sums_of_2x2(known) / counts.clip(1), counts == 0)
    height, width = plane.shape
    enlarged = coarse.repeat(2, axis=0).repeat(2, axis=1)[:height, :width]
    surface = np.where(holes, blurred(enlarged, _BINOMIAL), known)
    _minimise_bending(surface, np.nonzero(holes))
    return surface


def _sums_of_2x2(image: np.ndarray) -> np.ndarray:
    height, width = image.shape
    even = np.pad(image, [(0, height % 2), (0, width % 2)])
    return even.reshape(-1, 2, (width + 1) // 2, 2).sum(axis=(1, 3), dtype=np.float32)


def _minimise_bending(surface: np.ndarray, holes: tuple[np.ndarray, ...]) -> None:
    """Solve (L² + tension × L) surface = 0 at the `holes` in place, by conjugate gradients. L is the Laplacian."""

    def operator(values: np.ndarray) -> np.ndarray:
        laplacian = values - blurred(values, _BINOMIAL)
        return ((1 + _TENSION) * laplacian[holes] - blurred(laplacian, _BINOMIAL)[holes]).astype(np.float64)

    residual = -operator(surface)
    direction = residual
    direction_image = np.zeros_like(surface)
    squared_norm = float(np.square(residual).sum())
    target = _TOLERANCE * squared_norm
    for _ in range(_MOST_ITERATIONS):
        if squared_norm <= target:
            break
        direction_image[holes] = direction
        response = operator(direction_image)
        step = squared_norm / max(float((direction * response).sum()), 1e-30)
        surface[holes] += step * direction
        residual = residual - step * response
        previous_norm = squared_norm
        squared_norm = float(np.square(residual).sum())
        direction = residual + squared_norm / previous_norm * direction
