"""The working space: a chain of transforms after which the noise is white with σ = 1. Stages know no other noise."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pksvd_cli.noise.frequencies import cosine_basis, fine_band
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.space.colour import Rotation, principal_axes
from pksvd_cli.space.stabilise import Stabiliser, Stabilising
from pksvd_cli.space.whiten import Whitening, amplitudes, filter_image
from pksvd_cli.sparse.norms import row_norms
from pksvd_cli.threads import Workers
from pksvd_cli.volume.masks import filled
from pksvd_cli.volume.smoothing import local_means
from pksvd_cli.volume.volume import Volume

_LOCAL_SPACING = 6


class Transform(Protocol):
    """An invertible map of planes (C, height, width). It leaves its argument as it is, and may return it."""

    def forward(self, planes: np.ndarray, workers: Workers) -> np.ndarray: ...

    def inverse(self, planes: np.ndarray, workers: Workers) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class WorkingSpace:
    """The way from a volume's pixels to white noise, and what its picture looks like there.

    channels: those of the volume that have noise. The others take no part.
    stabilising, later: the first transform, which is pointwise, and those that follow it.
    patches: a sample (C, N, side²) in this space, without the patches' means.
    patch_amplitudes: the noise in each DCT coefficient of a patch of the first channel, before whitening.
    powers: how much each channel's patches vary beyond the noise.
    related: whether the channels show one picture. If not, they stay apart and each finds its own matches.
    """

    noise: NoiseModel
    boost: float
    channels: list[int]
    stabilising: Stabilising
    later: tuple[Transform, ...]
    patches: np.ndarray
    patch_amplitudes: np.ndarray
    powers: np.ndarray
    related: bool

    @property
    def signal_power(self) -> float:
        return float(self.powers[0])

    @property
    def guide_weights(self) -> np.ndarray:
        """A mix of the channels in which the picture shows best."""
        return np.sqrt(self.powers / self.powers.sum())

    def noisy_channels(self, plane: Volume) -> tuple[np.ndarray, np.ndarray]:
        """The channels that take part (C, height, width) with their gaps filled in, and where those gaps are."""
        planes = np.moveaxis(plane.values, -1, 0)[self.channels]
        gaps = self.stabilising.out_of_reach(planes)
        if plane.missing is not None:
            gaps |= np.moveaxis(np.broadcast_to(plane.missing, plane.values.shape), -1, 0)[self.channels]
        for channel in np.flatnonzero(gaps.any(axis=(1, 2))):
            centre = self.stabilising.stabilisers[channel].centre
            planes[channel] = centre if gaps[channel].all() else filled(planes[channel], gaps[channel])
        return planes, gaps

    def forward(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        for transform in (self.stabilising, *self.later):
            planes = transform.forward(planes, workers)
        return planes

    def inverse(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        for transform in (*reversed(self.later), self.stabilising):
            planes = transform.inverse(planes, workers)
        return planes

    def local_variance(self, plane: np.ndarray, origin: tuple[int, int]) -> np.ndarray | None:
        """Where noise is uneven, its variance over the first working channel, read from the finest detail."""
        least, most = self.noise.local_range
        if least == most:
            return None
        band = fine_band(*plane.shape)
        fine = filter_image(plane, band * np.float32(self.boost / np.sqrt(max(band.mean(), 1e-9))))
        return local_means(np.square(fine), _LOCAL_SPACING, origin).clip(least, most)


def fit_space(noise: NoiseModel, patches: np.ndarray, boost: float = 1.0) -> WorkingSpace:
    """From sampled patches (C, N, side²) of a volume's own values. `boost` takes the noise as that much stronger."""
    channels = [index for index, each in enumerate(noise.channels) if each.sigma > 0]
    patches, side, here = patches[channels], round(patches.shape[2] ** 0.5), Workers(1)
    # The median pixel is a value of the image itself, so a constant image maps to exactly 0.
    centres = np.sort(patches[:, :, 0], axis=1)[:, patches.shape[1] // 2].tolist()
    stabilising = Stabilising(tuple(map(Stabiliser, [noise.channels[index] for index in channels], centres)))
    patches = stabilising.forward(patches, here)
    patches -= patches.mean(axis=2, keepdims=True)
    # A few patches of huge contrast, at a hot pixel say, must not decide everything that follows.
    contrast = np.sqrt(np.einsum("cnx,cnx->n", patches, patches) / patches[:, 0].size)
    patches /= np.maximum(contrast / max(40, 10 * np.quantile(contrast, 0.75)), 1)[:, None]

    basis, related = principal_axes(patches) if noise.is_white else (cosine_basis(len(patches)), True)
    later: list[Transform] = [Rotation(basis, boost)]
    patches, in_patches = later[0].forward(patches, here), np.ones((side, side), np.float32)
    if noise.spectra is not None:
        later.append(whitening := Whitening(noise.spectra))
        patches, in_patches = whitening.forward_patches(patches), amplitudes(noise.spectra[0], side, side)
    powers = np.array([np.mean(row_norms(each) ** 2) / side**2 - 1 for each in patches]).clip(1e-3)
    return WorkingSpace(noise, boost, channels, stabilising, tuple(later), patches, in_patches, powers, related)
