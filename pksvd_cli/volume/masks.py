"""Filling in missing pixels, and finding areas of exactly one value."""

import numpy as np


def filled(image: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """A 2-D image whose missing pixels mirror the nearest known ones, so that they look like their surroundings."""
    from scipy.ndimage import distance_transform_edt

    if missing.all():
        return np.zeros_like(image)
    holes = np.nonzero(missing)
    nearest = tuple(axis[holes] for axis in distance_transform_edt(missing, None, False, True))
    mirrored = tuple(
        np.clip(2 * near - hole, 0, size - 1) for near, hole, size in zip(nearest, holes, image.shape, strict=True)
    )
    out = image.copy()
    out[holes] = np.where(missing[mirrored], image[nearest], image[mirrored])
    return out


def all_in_square(mask: np.ndarray, side: int) -> np.ndarray:
    """Over the last two axes: whether the square with this top-left corner is all true. Each shrinks by side − 1."""
    covered = 1
    while covered < side:
        step = min(covered, side - covered)
        mask = mask[..., step:, :] & mask[..., :-step, :]
        mask = mask[..., step:] & mask[..., :-step]
        covered += step
    return mask


def flat_areas(images: np.ndarray, side: int) -> np.ndarray:
    """Over the last two axes: the pixels that lie in a square of this side that holds a single value."""
    if min(images.shape[-2:]) < side:
        return np.zeros(images.shape, bool)
    corner = images[..., :-1, :-1]
    level = (corner == images[..., 1:, :-1]) & (corner == images[..., :-1, 1:]) & (corner == images[..., 1:, 1:])
    margins = [(0, 0)] * (images.ndim - 2) + [(side - 1, side - 1)] * 2
    return ~all_in_square(~np.pad(all_in_square(level, side - 1), margins), side)
