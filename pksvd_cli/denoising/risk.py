"""The error of a result with no clean image to compare with: Stein's unbiased risk estimate (SURE).

For white Gaussian noise, MSE ≈ mean((f(y) − y)²) − σ² + 2σ² div f. The divergence comes from a second run on
y + εb, with b standard normal.

A small error in a measured σ is a large one in SURE. For the best possible denoiser, the error is also σ² div f, which
hardly depends on σ but is off for a real one. So with measured noise, a figure is given only where the two agree.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.volumes import Denoised, denoise_volume
from pksvd_cli.noise.clipping import clip_as, mean_square_beyond
from pksvd_cli.noise.estimate import measure_noise
from pksvd_cli.noise.given import known_noise
from pksvd_cli.noise.model import ChannelNoise, NoiseModel
from pksvd_cli.volume.blocks import read_regions, sample_regions
from pksvd_cli.volume.casting import scale_to
from pksvd_cli.volume.lazy import AnyVolume
from pksvd_cli.volume.sampling import windows
from pksvd_cli.volume.volume import Volume

_PROBE = 0.1  # ε, in σ
_SAMPLE_VALUES = 2**21
_WINDOW = 256
_MOST_CLIPPED = 0.25
# Measured σ over given σ. Texture can only add to the measure, so there is more room above.
_AGREEMENT = (0.93, 1.12)
_LARGEST_RELATIVE_ERROR = 0.4
# With measured noise: the divergence's figure over SURE's, and the error over the divergence's figure.
_FIGURES_AGREE = (0.87, 1.3)
_EXCESS = 1.04
# The two figures err alike where much is clipped, or where little of the noise is left.
_MOST_CLIPPED_IF_MEASURED = 0.05
_LEAST_DIVERGENCE = 0.2


class ErrorEstimate(NamedTuple):
    """The mean squared error in pixel values, or the reason that there is none."""

    mse: float | None
    reason: str | None = None


def estimate_error(volume: AnyVolume, denoised: Denoised, options: DenoiseOptions) -> ErrorEstimate:
    """Estimate the error of `denoised`, which `options` made from the noisy `volume`."""
    is_given = options.sigma is not None
    sigma = denoised.noise.sigma
    if not sigma:
        return ErrorEstimate(None, "there is no noise to estimate it from")
    if denoised.filled:
        return ErrorEstimate(None, "some pixels were filled in")
    if denoised.pattern_rms:
        return ErrorEstimate(None, "a fixed pattern was taken out")
    regions = sample_regions(volume)
    channels = len(denoised.noise.channels)
    sample = read_regions(volume, regions)
    sample = sample.map(lambda array: array[..., :channels], sample.axes)
    if reason := _contradiction(measure_noise(sample).model if is_given else denoised.noise, sigma):
        return ErrorEstimate(None, reason)

    limits = known_noise(sample, sigma).channels
    budget = _SAMPLE_VALUES // channels
    noisy = windows(sample, budget, _WINDOW)
    gaps = noisy.gaps()
    valid = np.ones(noisy.values.shape, bool) if gaps is None else ~gaps
    clipped = (noisy.values == _limits(limits, "clipped_below")) | (noisy.values == _limits(limits, "clipped_above"))
    share = clipped[valid].mean()
    if share > (_MOST_CLIPPED if is_given else _MOST_CLIPPED_IF_MEASURED):
        return ErrorEstimate(None, f"{share:.0%} of the values are clipped")

    result = windows(read_regions(denoised.volume, regions), budget, _WINDOW).values[..., :channels]
    result = result / np.float64(scale_to(denoised.volume.dtype, volume.dtype))
    white = options.with_white_noise(sigma)
    divergences = _divergences(noisy, result, clipped, valid, limits, white)
    # The residual of a clipped pixel is that of the tail it hides.
    distance = (result[valid] - noisy.values[valid]) / sigma
    squares = np.where(clipped[valid], mean_square_beyond(np.abs(distance)), distance**2)
    risks = squares - 1 + 2 * divergences
    if risks.std() / np.sqrt(risks.size) > _LARGEST_RELATIVE_ERROR * risks.mean():
        return ErrorEstimate(None, "the error left is too small to measure from this many pixels")
    if is_given:
        return ErrorEstimate(float(risks.mean()) * sigma**2)
    divergence = float(divergences.mean())
    if divergence < _LEAST_DIVERGENCE or not _FIGURES_AGREE[0] < divergence / risks.mean() < _FIGURES_AGREE[1]:
        return ErrorEstimate(None, "the measured noise is not exact enough")
    return ErrorEstimate(_EXCESS * divergence * sigma**2)


def _divergences(
    noisy: Volume,
    result: np.ndarray,
    clipped: np.ndarray,
    valid: np.ndarray,
    limits: tuple[ChannelNoise, ...],
    options: DenoiseOptions,
) -> np.ndarray:
    """Of each valid value, by one Monte Carlo probe (Ramani, Blu and Unser, 2008)."""
    assert options.sigma
    step = _PROBE * options.sigma
    # A clipped pixel does not answer a small change in its noise.
    probe = np.random.default_rng([options.seed, 1]).standard_normal(clipped.shape) * ~clipped
    moved = noisy.values + step * probe
    moved = np.stack([clip_as(moved[..., channel], noise) for channel, noise in enumerate(limits)], axis=-1)
    answer = Volume(np.empty_like(moved), noisy.axes)
    denoise_volume(replace(noisy, values=moved), options, out=answer)
    return probe[valid] * (answer.values[valid] - result[valid]) / step


def _limits(channels: tuple[ChannelNoise, ...], name: str) -> np.ndarray:
    return np.array([getattr(channel, name) for channel in channels], np.float64)


def _contradiction(noise: NoiseModel, sigma: float) -> str | None:
    if not noise.is_white:
        return "the noise is not white"
    if not all(_AGREEMENT[0] < channel.sigma / sigma < _AGREEMENT[1] for channel in noise.channels):
        return f"the image shows σ = {noise.sigma:.3g}, not {sigma:.3g}"
    if any(max(channel.variance) > 2 * min(channel.variance) for channel in noise.channels):
        return "the noise varies with brightness"
    if noise.places.extent[1] > 2 * noise.places.extent[0] or noise.bands:
        return "the noise varies from place to place"
    return None
