"""The working space: a chain of transforms after which the noise is white with σ = 1. Stages know no other noise."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from pksvd_cli.defects.outliers import patches_without_outliers
from pksvd_cli.noise.frequencies import cosine_basis
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.space.colour import principal_axes, scaled_rotation
from pksvd_cli.space.stabilise import LIMIT, Stabiliser, Stabilising
from pksvd_cli.space.whiten import amplitudes, whitening_for
from pksvd_cli.sparse.norms import row_norms
from pksvd_cli.threads import Workers
from pksvd_cli.volume.sampling import Patches

# A measured spectrum is never exact, so σ is taken this many times as high at its quietest frequencies.
_QUIET_MARGIN = 1.3
# The network for photos was trained with this margin at every frequency.
_PHOTO_MARGIN = 1.2
# No picture has patches whose values span this many times as much as most do.
_MARKER_RANGE = 1000
# A patch's RMS is capped at this many σ, or at this many times the upper quartile if that is more.
_MOST_CONTRAST = 40
_MOST_CONTRAST_RATIO = 10
_LEAST_POWER = 1e-3


class Transform(Protocol):
    """An invertible map of planes (C, height, width). It leaves its argument as it is, and may return it."""

    def forward(self, planes: np.ndarray, workers: Workers) -> np.ndarray: ...

    def inverse(self, planes: np.ndarray, workers: Workers) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class WorkingSpace:
    """The way from a volume's pixels to white noise, and what its picture looks like there.

    channels: those of the volume that have noise. The others take no part.
    stabilising: the first transform, which is pointwise.
    later: the linear transforms that follow it, in order.
    basis: (C, C), the mixes of the channels that this space works on, one to a row.
    patches: a sample (C, N, values) in this space, without the patches' means.
    patch_amplitudes: (side, side), the noise in each DCT coefficient of a patch of the first channel, before whitening.
    powers: (C,), the variance of each channel's patches beyond the noise, in units of σ².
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
        """How much stronger than it was measured the noise is taken to be at all frequencies alike."""
        return _margin(self.noise)

    @property
    def signal_power(self) -> float:
        """The signal-to-noise ratio of the first channel's patches, as a ratio of variances."""
        return float(self.powers[0])

    @property
    def guide_weights(self) -> np.ndarray:
        """(C,): a mix of the channels in which the picture shows best. It has unit length."""
        return np.sqrt(self.powers / self.powers.sum())

    @property
    def matching_weights(self) -> np.ndarray | None:
        """The mix on which all channels match their patches together, or None if each matches its own."""
        return self.guide_weights if self.related else None

    def with_curves_of(self, noise: NoiseModel) -> WorkingSpace:
        """For a model that differs only in its curves. The noise still gets σ = 1, so fitted stages hold."""
        pairs = zip(self.channels, self.stabilising.stabilisers, strict=True)
        stabilisers = tuple(Stabiliser(noise.channels[index], old.centre) for index, old in pairs)
        return replace(self, noise=noise, stabilising=Stabilising(stabilisers))

    def without_patches(self) -> WorkingSpace:
        """The patches are of no use once the stages are fitted, and are most of the space's size."""
        return replace(self, patches=self.patches[:, :0].copy())

    def whitened(self, stable: np.ndarray, workers: Workers) -> np.ndarray:
        """Take stabilised planes (C, height, width) into this space."""
        for transform in self.later:
            stable = transform.forward(stable, workers)
        return stable

    def unwhitened(self, planes: np.ndarray, workers: Workers) -> np.ndarray:
        """Undo `whitened`."""
        for transform in reversed(self.later):
            planes = transform.inverse(planes, workers)
        return planes

    def whitened_variance(self, variance: np.ndarray | None) -> np.ndarray | None:
        """A variance map (C, height, width) in this space. That of correlated channels was measured in it."""
        if variance is None or self.noise.correlated_channels:
            return variance
        return np.einsum("oc,cyx->oyx", np.square(self.basis), variance)


def fit_space(
    noise: NoiseModel,
    maps: ImageMaps,
    sample: Patches,
    *,
    sigma_multipliers: tuple[float, float] = (1.0, 1.0),
    robust: bool = True,
) -> WorkingSpace:
    """Choose the transforms that make a volume's noise white, and take a sample of its patches through them.

    Parameters
    ----------
    noise, maps : NoiseModel, ImageMaps
        The noise of the sensor, and what belongs to the sampled volume alone.
    sample : Patches
        Patches of all channels, in pixel values.
    sigma_multipliers : (float, float)
        The noise of brightness and of colour is taken as that much stronger.
    robust : bool
        Leave outliers and markers for missing data out of the sample.
    """
    serial = Workers(1)
    side = sample.side
    channels = [index for index, each in enumerate(noise.channels) if each.sigma > 0]
    patches, variance = _without_graphics(sample, channels, maps)
    stabilising = _fit_stabilising(noise, channels, patches)
    patches = stabilising.forward(patches, serial)

    usable = (np.abs(patches) < LIMIT).all(axis=(0, 2))
    if robust:
        usable &= _free_of_markers(patches)
    if usable.any() and not usable.all():
        patches = patches[:, usable]
        variance = None if variance is None else variance[:, usable]
    if robust:
        patches = patches_without_outliers(noise, patches, side, variance)
    patches -= patches.mean(axis=2, keepdims=True)

    brightness, colour = (_margin(noise) * multiplier for multiplier in sigma_multipliers)
    basis = cosine_basis(len(channels))
    related = True
    patch_amplitudes = np.ones((side, side), np.float32)
    later: list[Transform] = []
    # The spectra and the map of correlated channels are those of the opponent colours, so the rotation comes first.
    rotates_first = noise.correlated_channels
    if rotates_first:
        later.append(scaled_rotation(basis, brightness, colour))
        patches = later[-1].forward(patches, serial)
    if noise.spectra is not None:
        whitening = whitening_for(_with_spectral_margin(noise))
        later.append(whitening)
        patches = whitening.forward_patches(patches, side)
        patch_amplitudes = amplitudes(whitening.spectra[0], side, side)
    if variance is not None:
        patches /= np.sqrt(variance)
    _cap_contrast(patches)
    if not rotates_first:
        axes, related = principal_axes(patches)
        rotation = scaled_rotation(axes, brightness, colour)
        basis = rotation.basis
        later.append(rotation)
        patches = rotation.forward(patches, serial)
    powers = _signal_powers(patches)
    return WorkingSpace(noise, channels, stabilising, tuple(later), basis, patches, patch_amplitudes, powers, related)


def _margin(noise: NoiseModel) -> float:
    return _PHOTO_MARGIN if noise.correlated_channels and not noise.is_white else 1.0


def _with_spectral_margin(noise: NoiseModel) -> NoiseModel:
    """With its quiet frequencies raised, where whitening would amplify any error of the measurement.

    The loud ones are nearly left as they are. They are mostly the low ones, where a margin erases faint detail.
    """
    if noise.correlated_channels:
        return noise

    def raised(spectra: np.ndarray | None) -> np.ndarray | None:
        if spectra is None:
            return None
        loudness = spectra / spectra.mean(axis=(1, 2), keepdims=True)
        return np.asarray(spectra * (1 + (_QUIET_MARGIN**2 - 1) / (1 + loudness)))

    return replace(noise, spectra=raised(noise.spectra), full_spectra=raised(noise.full_spectra))


def _without_graphics(sample: Patches, channels: list[int], maps: ImageMaps) -> tuple[np.ndarray, np.ndarray | None]:
    """The patches (C, N, values) that lie on no text or labels, or all if none does, and their variances (C, N, 1)."""
    chosen: Any = slice(None)
    graphics = maps.graphics_at(sample.places)
    if graphics is not None and not graphics.any(axis=0).all():
        chosen = ~graphics.any(axis=0)
    variance = maps.variance_at(sample.places)
    if variance is not None:
        variance = variance[:, chosen, None]
    return sample.values[channels][:, chosen], variance


def _fit_stabilising(noise: NoiseModel, channels: list[int], patches: np.ndarray) -> Stabilising:
    # The median pixel is a value of the image itself, so a constant image maps to exactly 0.
    centres = np.sort(patches[:, :, 0], axis=1)[:, patches.shape[1] // 2].tolist()
    pairs = zip(channels, centres, strict=True)
    return Stabilising(tuple(Stabiliser(noise.channels[index], centre) for index, centre in pairs))


def _free_of_markers(patches: np.ndarray) -> np.ndarray:
    """(N,): false for the patches over the edge of a marker for no data, which say nothing of the picture."""
    ranges = np.ptp(patches, axis=2).max(axis=0)
    return ranges <= _MARKER_RANGE * max(np.quantile(ranges, 0.75), 1)


def _cap_contrast(patches: np.ndarray) -> None:
    """Scale down the few patches of huge contrast in place, so that they do not decide everything that follows."""
    contrast = np.sqrt(np.einsum("cnx,cnx->n", patches, patches) / patches[:, 0].size)
    cap = max(_MOST_CONTRAST, _MOST_CONTRAST_RATIO * np.quantile(contrast, 0.75))
    patches /= np.maximum(contrast / cap, 1)[:, None]


def _signal_powers(patches: np.ndarray) -> np.ndarray:
    variances = [np.mean(row_norms(channel) ** 2) / channel.shape[1] for channel in patches]
    return (np.array(variances) - 1).clip(_LEAST_POWER)
