"""The working space: a chain of transforms after which the noise is white with σ = 1. Stages know no other noise."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from pksvd_cli.noise.frequencies import cosine_basis
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.space.colour import Rotation, principal_axes
from pksvd_cli.space.stabilise import LIMIT, Stabiliser, Stabilising
from pksvd_cli.space.whiten import Whitening, amplitudes
from pksvd_cli.sparse.norms import row_norms
from pksvd_cli.threads import Workers
from pksvd_cli.volume.masks import without_outliers
from pksvd_cli.volume.sampling import Patches

# A measured spectrum is never exact, and taking one frequency's noise too low costs far more than taking it too high.
_MARGIN = 1.2
# No picture has patches whose values span this many times as much as most do.
_MARKER = 1000


class Transform(Protocol):
    """An invertible map of planes (C, height, width). It leaves its argument as it is, and may return it."""

    def forward(self, planes: np.ndarray, workers: Workers) -> np.ndarray: ...

    def inverse(self, planes: np.ndarray, workers: Workers) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class WorkingSpace:
    """The way from a volume's pixels to white noise, and what its picture looks like there.

    channels: those of the volume that have noise. The others take no part.
    stabilising, later: the first transform, which is pointwise, and those that follow it.
    basis: the mixes of the channels that this space works on.
    patches: a sample (C, N, values) in this space, without the patches' means.
    patch_amplitudes: the noise in each DCT coefficient of a patch of the first channel, before whitening.
    powers: how much each channel's patches vary beyond the noise.
    related: whether the channels show one picture. If not, they stay apart and each finds its own matches.
    """

    noise: NoiseModel
    channels: list[int]
    stabilising: Stabilising
    later: tuple[Transform, ...]
    basis: np.ndarray
    patches: np.ndarray
    patch_amplitudes: np.ndarray
    powers: np.ndarray
    related: bool

    @property
    def margin(self) -> float:
        """How much stronger than it was measured the noise is taken to be."""
        return _margin(self.noise)

    @property
    def signal_power(self) -> float:
        return float(self.powers[0])

    @property
    def guide_weights(self) -> np.ndarray:
        """A mix of the channels in which the picture shows best."""
        return np.sqrt(self.powers / self.powers.sum())

    def without_patches(self) -> "WorkingSpace":
        """The patches are of no use once the stages are fitted, and are most of the space's size."""
        return replace(self, patches=self.patches[:, :0].copy())

    def whitened(self, stable: np.ndarray, workers: Workers) -> np.ndarray:
        for transform in self.later:
            stable = transform.forward(stable, workers)
        return stable

    def unwhitened(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        for transform in reversed(self.later):
            planes = transform.inverse(planes, workers)
        return planes

    def whitened_variance(self, variance: np.ndarray | None) -> np.ndarray | None:
        """The model's map, for the channels of this space."""
        if variance is None or self.noise.correlated_channels:
            return variance
        return np.einsum("oc,cyx->oyx", np.square(self.basis), variance)


def _margin(noise: NoiseModel) -> float:
    return 1.0 if noise.is_white else _MARGIN


def stable_deviation(noise: NoiseModel, variance: np.ndarray | None) -> np.ndarray | float:
    """Of the stabilised channels, from the model's map."""
    return 1.0 if variance is None else np.sqrt(variance.max(axis=0) if noise.correlated_channels else variance)


def set_outliers_aside(
    noise: NoiseModel, stable: np.ndarray, variance: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """As `without_outliers`. In a mosaic, an outlier must also stand out among the pixels of its own colour."""
    deviation = np.broadcast_to(np.float32(stable_deviation(noise, variance)), stable.shape)
    mended, outliers = without_outliers(stable, deviation, cold=noise.dark_outliers)
    for sites in noise.mosaic.sites if noise.mosaic else ():
        among_own, found = without_outliers(stable[:, *sites], deviation[:, *sites])
        outliers[:, *sites] &= found
        mended[:, *sites] = np.where(outliers[:, *sites], among_own, stable[:, *sites])
    return mended, outliers


def _without_outliers(patches: np.ndarray, side: int, deviation: np.ndarray | float, cold: bool) -> np.ndarray:
    squares = patches.reshape(-1, side, side)
    deviation = np.broadcast_to(np.float32(deviation), (*patches.shape[:2], patches.shape[2] // side**2)).reshape(
        -1, 1, 1
    )
    # Outliers too rare to show in an eighth of the sample cannot sway the dictionary.
    if cold or without_outliers(squares[::8], deviation[::8])[1].any():
        return without_outliers(squares, deviation, cold=cold)[0].reshape(patches.shape)
    return patches


def fit_space(
    noise: NoiseModel,
    maps: ImageMaps,
    sample: Patches,
    *,
    sigma_multipliers: tuple[float, float] = (1.0, 1.0),
    robust: bool = True,
) -> WorkingSpace:
    """`sigma_multipliers` take the noise of brightness and of colour as that much stronger. `robust` leaves out outliers."""
    channels = [index for index, each in enumerate(noise.channels) if each.sigma > 0]
    scales = _margin(noise) * np.array(
        [sigma_multipliers[0]] + [sigma_multipliers[1]] * (len(channels) - 1), np.float32
    )
    measured: Any = slice(None)
    graphics = maps.graphics_at(sample.places)
    if graphics is not None and not graphics.any(axis=0).all():
        measured = ~graphics.any(axis=0)
    patches, side, here = sample.values[channels][:, measured], sample.side, Workers(1)
    variance = maps.variance_at(sample.places)
    if variance is not None:
        variance = variance[:, measured, None]
    # The median pixel is a value of the image itself, so a constant image maps to exactly 0.
    centres = np.sort(patches[:, :, 0], axis=1)[:, patches.shape[1] // 2].tolist()
    stabilising = Stabilising(tuple(map(Stabiliser, [noise.channels[index] for index in channels], centres)))
    patches = stabilising.forward(patches, here)
    # Patches that hold a marker for no data, or its edge, say nothing of the picture.
    spans = np.ptp(patches, axis=2).max(axis=0) * robust
    usable = (np.abs(patches) < LIMIT).all(axis=(0, 2)) & (spans <= _MARKER * max(np.quantile(spans, 0.75), 1))
    if usable.any() and not usable.all():
        patches, variance = patches[:, usable], None if variance is None else variance[:, usable]
    if robust and not noise.mosaic:
        patches = _without_outliers(patches, side, stable_deviation(noise, variance), noise.dark_outliers)
    patches -= patches.mean(axis=2, keepdims=True)

    later: list[Transform] = []
    basis, related, in_patches = cosine_basis(len(patches)), True, np.ones((side, side), np.float32)
    if noise.correlated_channels:
        later.append(Rotation(basis, scales))
        patches = later[-1].forward(patches, here)
    if noise.spectra is not None:
        later.append(whitening := Whitening(noise.spectra))
        patches, in_patches = whitening.forward_patches(patches, side), amplitudes(noise.spectra[0], side, side)
    if variance is not None:
        patches /= np.sqrt(variance)
    # A few patches of huge contrast must not decide everything that follows.
    contrast = np.sqrt(np.einsum("cnx,cnx->n", patches, patches) / patches[:, 0].size)
    patches /= np.maximum(contrast / max(40, 10 * np.quantile(contrast, 0.75)), 1)[:, None]
    if not noise.correlated_channels:
        if sigma_multipliers[0] == sigma_multipliers[1]:
            basis, related = principal_axes(patches)
        later.append(Rotation(basis, scales))
        patches = later[-1].forward(patches, here)
    powers = np.array([np.mean(row_norms(each) ** 2) / each.shape[1] - 1 for each in patches]).clip(1e-3)
    return WorkingSpace(noise, channels, stabilising, tuple(later), basis, patches, in_patches, powers, related)
