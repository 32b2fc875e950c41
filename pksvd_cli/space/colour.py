"""Rotating the channels, so that the picture gathers in the first."""

from dataclasses import dataclass

import numpy as np

from pksvd_cli.threads import Workers, row_bands

# The detail of a photo's channels correlates by 0.8 or more, and that of different stains by far less.
_RELATED = 0.45


@dataclass(frozen=True)
class Rotation:
    """Mixes the channels by the orthonormal rows of `basis`, and divides each by its own of the `scales`."""

    basis: np.ndarray
    scales: np.ndarray

    def forward(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        return _mixed(self.basis / self.scales[:, None], planes, workers)

    def inverse(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        return _mixed(self.basis.T * self.scales, planes, workers)


def _mixed(matrix: np.ndarray, planes: np.ndarray, workers: Workers) -> np.ndarray:
    if np.array_equal(matrix, np.eye(len(matrix))):
        return planes
    out = np.empty(planes.shape, np.float32)
    workers.run(
        lambda rows: np.einsum("oc,cyx->oyx", matrix, planes[:, rows], out=out[:, rows]),
        row_bands(*planes.shape[1:]),
    )
    return out


def principal_axes(patches: np.ndarray) -> tuple[np.ndarray, bool]:
    """Orthonormal mixes of the channels, and whether they are related.

    Related channels get their principal axes, strongest first. For a photo those are near the opponent colours.
    """
    channels = len(patches)
    if channels == 1:
        return np.ones((1, 1), np.float32), True
    flat = patches.reshape(channels, -1)
    covariance = np.einsum("ai,bi->ab", flat, flat).astype(np.float64) / flat.shape[1]
    strengths = np.sqrt((np.diag(covariance) - 1).clip(0.05))
    correlations = np.abs(covariance / np.outer(strengths, strengths))[~np.eye(channels, dtype=bool)]
    # Channels with next to no picture cannot show a relation, and lose nothing by sharing matches.
    if correlations.mean() < _RELATED and np.sort(strengths)[-2] > 0.4:
        return np.eye(channels, dtype=np.float32), False
    axes = np.linalg.eigh(covariance)[1].T[::-1]
    return np.ascontiguousarray(axes * np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1), np.float32), True
