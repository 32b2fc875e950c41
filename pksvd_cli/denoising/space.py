"""The working space: an image stabilised, rotated across its channels and whitened, so that its noise is
white with σ = 1. The dictionary and the refinement know no other kind of noise."""

import numpy as np

from pksvd_cli.noise.model import NoiseModel, cosine_basis
from pksvd_cli.noise.stabilise import Stabiliser
from pksvd_cli.noise.whiten import amplitudes, filter_image, filter_patches, fine_band
from pksvd_cli.sparse.arrays import row_norms
from pksvd_cli.sparse.patches import local_means
from pksvd_cli.threads import Workers

_LOCAL_SPACING = 6
# The detail of a photo's channels correlates by 0.8 or more, and that of different stains by far less.
_RELATED = 0.45


class WorkingSpace:
    """Fitted to a noise model, and to sampled patches (C, N, side²) of the image's own values.

    channels: those of the image that have noise. The others take no part.
    patches: those patches in this space, without their means.
    related: whether the channels show one picture. If not, they stay apart and each finds its own matches.
    guide_weights: a mix of the channels in which the picture shows best.
    boost: takes the noise as this much stronger than the model says.
    """

    def __init__(self, noise: NoiseModel, patches: np.ndarray, boost: float = 1.0) -> None:
        self._spectra, self._boost = noise.spectra, np.float32(boost)
        self._local_range = noise.local_range
        self.channels = [index for index, each in enumerate(noise.channels) if each.sigma > 0]
        patches = patches[self.channels]
        self._side = round(patches.shape[2] ** 0.5)
        # The median pixel is a value of the image itself, so a constant image maps to exactly 0.
        centres = np.sort(patches[:, :, 0], axis=1)[:, patches.shape[1] // 2]
        self.stabilisers = [
            Stabiliser(noise.channels[index], float(centre))
            for index, centre in zip(self.channels, centres, strict=True)
        ]
        stable = np.stack([each.forward(values) for each, values in zip(self.stabilisers, patches, strict=True)])
        stable -= stable.mean(axis=2, keepdims=True)
        # A few patches of huge contrast, at a hot pixel say, must not decide everything that follows.
        contrast = np.sqrt(np.einsum("cnx,cnx->n", stable, stable) / stable[:, 0].size)
        stable /= np.maximum(contrast / max(40, 10 * np.quantile(contrast, 0.75)), 1)[:, None]
        self._basis, self.related = _channel_basis(stable) if noise.is_white else (cosine_basis(len(stable)), True)
        self.patches = self._rotate(self._basis / self._boost, stable)
        if self._spectra is not None:
            self.patches = np.stack(
                [filter_patches(each, 1 / self.patch_amplitudes(c)) for c, each in enumerate(self.patches)]
            )
        signal = np.array([np.mean(row_norms(each) ** 2) / each.shape[1] - 1 for each in self.patches]).clip(1e-3)
        self.signal_power = float(signal[0])
        self.guide_weights = np.sqrt(signal / signal.sum())

    def patch_amplitudes(self, channel: int = 0) -> np.ndarray:
        """The noise in each DCT coefficient of a patch, before whitening."""
        spectrum = np.ones((8, 8)) if self._spectra is None else self._spectra[channel]
        return amplitudes(spectrum, self._side, self._side)

    def enter(self, stable: np.ndarray, out: np.ndarray, workers: Workers) -> None:
        """Rotate and whiten the stabilised planes (C, height, width) into `out`."""

        def enter_channel(channel: int) -> None:
            plane = self._rotate(self._basis[channel, None] / self._boost, stable)[0]
            out[channel] = plane if self._spectra is None else self._filter(plane, channel, -1)

        workers.run(enter_channel, range(len(stable)))

    def local_variance(self, plane: np.ndarray, origin: tuple[int, int]) -> np.ndarray | None:
        """Where noise is uneven, its variance over the first working channel, read from the finest detail."""
        least, most = self._local_range
        if least == most:
            return None
        band = fine_band(*plane.shape)
        fine = filter_image(plane, band * np.float32(self._boost / np.sqrt(max(band.mean(), 1e-9))))
        return local_means(np.square(fine), _LOCAL_SPACING, origin).clip(least, most)

    def leave(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        """Undo `enter`."""
        if self._spectra is not None:
            planes = np.stack(list(workers.map(lambda c: self._filter(planes[c], c, 1), range(len(planes)))))
        return self._rotate(self._basis.T * self._boost, planes)

    def _filter(self, plane: np.ndarray, channel: int, power: int) -> np.ndarray:
        assert self._spectra is not None
        return filter_image(plane, amplitudes(self._spectra[channel] ** power, *plane.shape))

    @staticmethod
    def _rotate(matrix: np.ndarray, planes: np.ndarray) -> np.ndarray:
        return np.einsum("oc,cyx->oyx", matrix, planes)


def _channel_basis(patches: np.ndarray) -> tuple[np.ndarray, bool]:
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
