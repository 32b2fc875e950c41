"""Decorrelating the channels by a rotation, so that the picture gathers in the first."""

from dataclasses import dataclass

import numpy as np

from pksvd_cli.threads import Workers, row_bands

# The detail of a photo's channels correlates by 0.8 or more, and that of different stains by far less.
_RELATED_CORRELATION = 0.45
# A channel whose picture varies by less than this many σ cannot show a relation, and loses nothing by joint matching.
_FAINT_SIGNAL = 0.4
_LEAST_SIGNAL_VARIANCE = 0.05


@dataclass(frozen=True)
class Rotation:
    """Mixes the channels by the orthonormal rows of `basis`, and divides each by its own of the `scales`."""

    basis: np.ndarray
    scales: np.ndarray

    def forward(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        return _mixed(self.basis / self.scales[:, None], planes, workers)

    def inverse(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        return _mixed(self.basis.T * self.scales, planes, workers)


def scaled_rotation(basis: np.ndarray, brightness: float, colour: float) -> Rotation:
    """The rotation for noise of one σ in the mean of the channels, and of another in their differences.

    The further the two lie apart, the nearer the first row of `basis` is turned to that mean. So the result is
    continuous in both, and keeps `basis` if they are equal.
    """
    channels = len(basis)
    if brightness == colour or channels == 1:
        return Rotation(basis, np.full(channels, brightness, np.float32))
    grey = np.full(channels, channels**-0.5)
    share = 1 - (min(brightness, colour) / max(brightness, colour)) ** 2
    first = (1 - share) * basis[0] + share * grey
    turned = basis @ _turning(basis[0], first / np.linalg.norm(first)).T
    in_brightness = np.square(turned @ grey)
    scales = np.sqrt(brightness**2 * in_brightness + colour**2 * (1 - in_brightness))
    return Rotation(turned.astype(np.float32), scales.astype(np.float32))


def _turning(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The least rotation that takes one unit vector to another, by Rodrigues' formula."""
    generator = np.outer(end, start) - np.outer(start, end)
    return np.asarray(np.eye(len(start)) + generator + generator @ generator / (1 + start @ end))


def _mixed(matrix: np.ndarray, planes: np.ndarray, workers: Workers) -> np.ndarray:
    if np.array_equal(matrix, np.eye(len(matrix))):
        return planes
    out = np.empty(planes.shape, np.float32)

    def mix(rows: slice) -> None:
        np.einsum("oc,cyx->oyx", matrix, planes[:, rows], out=out[:, rows])

    workers.run(mix, row_bands(*planes.shape[1:]))
    return out


def principal_axes(patches: np.ndarray) -> tuple[np.ndarray, bool]:
    """Principal component analysis of the channels.

    Parameters
    ----------
    patches : ndarray
        (C, N, values), without their means, and with white noise of σ = 1.

    Returns
    -------
    basis : ndarray
        (C, C), an orthonormal mix to a row, strongest first. For a photo they are near the opponent colours.
        Unrelated channels get the identity.
    related : bool
        Whether the channels show one picture.
    """
    channels = len(patches)
    if channels == 1:
        return np.ones((1, 1), np.float32), True
    flat = patches.reshape(channels, -1)
    covariance = np.einsum("ai,bi->ab", flat, flat).astype(np.float64) / flat.shape[1]
    signal_rms = np.sqrt((np.diag(covariance) - 1).clip(_LEAST_SIGNAL_VARIANCE))
    off_diagonal = ~np.eye(channels, dtype=bool)
    correlations = np.abs(covariance / np.outer(signal_rms, signal_rms))[off_diagonal]
    second_strongest = np.sort(signal_rms)[-2]
    if correlations.mean() < _RELATED_CORRELATION and second_strongest > _FAINT_SIGNAL:
        return np.eye(channels, dtype=np.float32), False
    axes = np.linalg.eigh(covariance).eigenvectors.T[::-1]
    # An eigenvector's sign is arbitrary. This one makes the first channel brightness, and not its negative.
    signs = np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
    return np.ascontiguousarray(axes * signs, np.float32), True
