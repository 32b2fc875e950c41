"""Pixels that are no measurement of the scene: gaps, padding and saturation."""

from typing import NamedTuple

import numpy as np

from pksvd_cli.volume.smoothing import blurred, box_taps

# Rectangles that noise leaves at a single value only if neighbouring pixels are often equal anyway.
_FLAT_SHAPES = (4, 4), (1, 16), (16, 1)
_BORDER = box_taps(7)
_SURROUNDINGS = box_taps(25)
# A flat area may be chance if over one in this many of the pixels around it hint at that.
_CHANCE_ODDS = 5
# A pixel is enclosed by a flat area that covers more than this share of the 3×3 pixels around it.
_ENCLOSED_SHARE = 0.7
_SATURATED_PIXELS = 4


class Padding(NamedTuple):
    """Masks (height, width) of all the flat `areas` to leave alone, and of those of them that lie `beside_noise`."""

    areas: np.ndarray
    beside_noise: np.ndarray


def filled(image: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """A 2-D image whose missing pixels mirror the nearest known ones, so that they look like their surroundings."""
    from scipy.ndimage import distance_transform_edt

    if missing.all():
        return np.zeros_like(image)
    holes = np.nonzero(missing)
    nearest_known = distance_transform_edt(missing, return_distances=False, return_indices=True)
    nearest = tuple(axis[holes] for axis in nearest_known)
    mirrored = tuple(
        np.clip(2 * near - hole, 0, size - 1) for near, hole, size in zip(nearest, holes, image.shape, strict=True)
    )
    out = image.copy()
    out[holes] = np.where(missing[mirrored], image[nearest], image[mirrored])
    return out


def free_of_saturation(planes: np.ndarray) -> np.ndarray:
    """False at the greatest value if several pixels have it. One colour of a CFA saturates with no flat area."""
    at_top = planes == np.fmax.reduce(planes, axis=None)
    if np.count_nonzero(at_top) < _SATURATED_PIXELS:
        return np.ones(planes.shape, bool)
    return ~at_top


def padding(planes: np.ndarray) -> Padding | None:
    """Find the areas of one value that noise cannot have left: borders, scale bars and saturation.

    Photon counts, clipped noise and JPEG leave flat areas too, but in surroundings where neighbours are often equal.
    So an area is padding if it lies beside ordinary noise, and so is the interior of any large flat area.

    Parameters
    ----------
    planes : ndarray
        (C, height, width), in pixel values. An area must be flat in every channel.

    Returns
    -------
    Padding or None
        None if nothing is flat.
    """
    equals_right = (planes[..., 1:] == planes[..., :-1]).all(axis=0)
    equals_below = (planes[:, 1:] == planes[:, :-1]).all(axis=0)
    flat = _flat_areas(equals_right, equals_below)
    if not flat.any():
        return None
    chance = _chance_score(planes, flat, equals_right, equals_below)
    beside_noise = _areas_beside_noise(planes, flat, chance)
    interior = blurred(~flat, _SURROUNDINGS) == 0
    return Padding(beside_noise | interior, beside_noise)


def _flat_areas(equals_right: np.ndarray, equals_below: np.ndarray) -> np.ndarray:
    """The pixels that lie in one of the `_FLAT_SHAPES` with a single value: a morphological opening."""
    flat = np.zeros((equals_right.shape[0], equals_below.shape[1]), bool)
    for height, width in _FLAT_SHAPES:
        if height > flat.shape[0] or width > flat.shape[1]:
            continue
        corners = np.ones((flat.shape[0] - height + 1, flat.shape[1] - width + 1), bool)
        if width > 1:
            corners &= _eroded(equals_right, height, width - 1)
        if height > 1:
            corners &= _eroded(equals_below, height - 1, width)
        if corners.any():
            flat |= _dilated(corners, height, width)
    return flat


def _chance_score(
    planes: np.ndarray, flat: np.ndarray, equals_right: np.ndarray, equals_below: np.ndarray
) -> np.ndarray:
    """How far each pixel hints that the flat areas near it are chance. It is −1 in ordinary noise, and 0 in the areas.

    A pixel hints at that if it equals a neighbour, has the value of a flat area, or is enclosed by one.
    """
    ties = np.pad(equals_right, [(0, 0), (0, 1)]) / np.float32(2)
    ties += np.pad(equals_below, [(0, 1), (0, 0)]) / np.float32(2)
    is_enclosed = blurred(flat, box_taps(3)) > _ENCLOSED_SHARE
    hints = np.maximum(ties, _has_values_of(planes, flat) | is_enclosed)
    return (_CHANCE_ODDS * hints - 1) * ~flat


def _areas_beside_noise(planes: np.ndarray, flat: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """The connected components of `flat` along whose borders the `chance` score is negative overall."""
    from scipy.ndimage import binary_propagation, label

    labels, _ = label(flat)
    scores = np.bincount(labels[flat], blurred(chance, _BORDER)[flat])
    beside_noise = (scores < 0)[labels]
    if not beside_noise.any():
        return beside_noise
    # This reaches the tips that are too thin to hold a flat shape.
    reachable = _has_values_of(planes, beside_noise) & (blurred(chance, _SURROUNDINGS) < 0)
    return binary_propagation(beside_noise, mask=reachable)


def _has_values_of(planes: np.ndarray, area: np.ndarray) -> np.ndarray:
    """The pixels that have, in every channel, a value that occurs in the `area`."""
    return np.logical_and.reduce([np.isin(plane, np.unique(plane[area])) for plane in planes])


def _eroded(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """Whether the rectangle with each top-left corner is all true. Each side shrinks by the rectangle's less one.

    The length that is covered doubles at each step, which is far faster than SciPy's erosion.
    """
    for length in (height, width):
        covered = 1
        while covered < length:
            step = min(covered, length - covered)
            mask = mask[step:] & mask[:-step]
            covered += step
        mask = mask.T
    return mask


def _dilated(corners: np.ndarray, height: int, width: int) -> np.ndarray:
    """The union of the rectangles with these top-left corners. Each side grows by the rectangle's less one."""
    padded = np.pad(corners, [(height - 1, height - 1), (width - 1, width - 1)])
    return ~_eroded(~padded, height, width)
