"""PSNR and SSIM, in bounded memory. Pixels that are NaN or infinite in either image are left out."""

import math

import numpy as np

from pksvd_cli.errors import InputError

# The errors are summed over this many values at once, and SSIM over tiles of this side.
_BLOCK_VALUES = 1 << 18
_SSIM_TILE = 512
# The window of Wang et al. (2004): a Gaussian of σ = 1.5, 11 pixels wide.
_WINDOW_SIGMA = 1.5
_WINDOW_RADIUS = 5


def mean_squared_error(reference: np.ndarray, image: np.ndarray) -> float:
    """The mean of (image − reference)², in float64. It is NaN when no pixel is finite in both images."""
    _require_same_shape(reference, image)
    total = 0.0
    count = 0
    blocks = np.nditer(
        [reference, image],
        flags=["buffered", "external_loop", "zerosize_ok"],
        op_dtypes=[np.float64, np.float64],
        casting="same_kind",
        buffersize=_BLOCK_VALUES,
    )
    with np.errstate(invalid="ignore"):
        for expected, found in blocks:
            error = found - expected
            error = error[np.isfinite(error)]
            total += float(np.square(error).sum())
            count += error.size
    return total / count if count else math.nan


def psnr_from_mse(mse: float, data_range: float) -> float:
    """10 log₁₀(data_range² / mse), in decibels."""
    if mse == 0:
        return math.inf
    return 20 * math.log10(data_range) - 10 * math.log10(mse)


def psnr(reference: np.ndarray, image: np.ndarray, data_range: float = 255) -> float:
    """The peak signal-to-noise ratio.

    Parameters
    ----------
    reference, image : ndarray
        The clean image and the one to score, of one shape.
    data_range : float, default 255
        The peak, in the images' units.

    Returns
    -------
    float
        In decibels. It is infinite for identical images.
    """
    return psnr_from_mse(mean_squared_error(reference, image), data_range)


def ssim(reference: np.ndarray, image: np.ndarray, data_range: float = 255) -> float:
    """The mean structural similarity over all planes and channels.

    Parameters
    ----------
    reference, image : ndarray
        The clean image and the one to score. Both are (H, W), (H, W, channels) or (planes, H, W, channels).
    data_range : float, default 255
        The range of the values, in the images' units.

    Returns
    -------
    float
        It is NaN when no 11×11 window of finite pixels fits.
    """
    _require_same_shape(reference, image)
    reference = _with_all_axes(reference)
    image = _with_all_axes(image)
    planes, height, width, channels = image.shape
    overlap = 2 * _WINDOW_RADIUS
    total = 0.0
    count = 0
    for plane, channel in np.ndindex(planes, channels):
        for top in range(0, height - overlap, _SSIM_TILE):
            for left in range(0, width - overlap, _SSIM_TILE):
                rows = slice(top, top + _SSIM_TILE + overlap)
                columns = slice(left, left + _SSIM_TILE + overlap)
                tile = (plane, rows, columns, channel)
                similarity = _similarity_of_windows(reference[tile], image[tile], data_range)
                total += float(similarity.sum())
                count += similarity.size
    return total / count if count else math.nan


def _with_all_axes(image: np.ndarray) -> np.ndarray:
    """A view as (planes, H, W, channels)."""
    if image.ndim == 4:
        return image
    return np.atleast_3d(image)[None]


def _similarity_of_windows(reference: np.ndarray, image: np.ndarray, data_range: float) -> np.ndarray:
    """The SSIM of each window that lies inside the tile and holds only finite pixels."""
    from skimage.metrics import structural_similarity  # Slow to import, and most runs have no reference.

    with np.errstate(invalid="ignore", over="ignore"):
        _, similarity = structural_similarity(
            reference.astype(np.float64) / data_range,
            image.astype(np.float64) / data_range,
            data_range=1.0,
            gaussian_weights=True,
            sigma=_WINDOW_SIGMA,
            use_sample_covariance=False,
            full=True,
        )
    inside = similarity[_WINDOW_RADIUS:-_WINDOW_RADIUS, _WINDOW_RADIUS:-_WINDOW_RADIUS]
    return inside[np.isfinite(inside)]


def _require_same_shape(reference: np.ndarray, image: np.ndarray) -> None:
    if reference.shape != image.shape:
        raise InputError(f"the reference has shape {reference.shape}, but the image has {image.shape}")
