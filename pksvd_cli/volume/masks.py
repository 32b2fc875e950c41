"""Pixels that are no measurement of the scene: gaps, padding and outliers."""

import numpy as np

from pksvd_cli.volume.smoothing import blurred, box_taps

# Shapes in which noise leaves a single value only if neighbours often tie anyway.
_FLAT_SHAPES = (4, 4), (1, 16), (16, 1)
_RIM, _SURROUNDINGS = box_taps(7), box_taps(25)
_SATURATED_PIXELS = 4
_NEIGHBOURS = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x])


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


def _all_in(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """Whether the rectangle with this top-left corner is all true. Each side shrinks by the rectangle's less one."""
    for length in (height, width):
        covered = 1
        while covered < length:
            step = min(covered, length - covered)
            mask, covered = mask[step:] & mask[:-step], covered + step
        mask = mask.T
    return mask


def padding(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Areas of one value that noise cannot have left: borders, scale bars and saturation. None if there is none.

    Photon counts, clipped noise and JPEG leave flat areas too, but in surroundings where neighbours often tie.
    `planes` is (C, H, W). Returns the areas, and the part of them that lies beside noise.
    """
    across, down = (planes[..., 1:] == planes[..., :-1]).all(axis=0), (planes[:, 1:] == planes[:, :-1]).all(axis=0)
    flat = np.zeros(planes.shape[1:], bool)
    for height, width in _FLAT_SHAPES:
        if height > planes.shape[1] or width > planes.shape[2]:
            continue
        rows_tie = _all_in(across, height, width - 1) if width > 1 else True
        corners = rows_tie & (_all_in(down, height - 1, width) if height > 1 else True)
        if np.any(corners):
            flat |= ~_all_in(~np.pad(corners, [(height - 1,) * 2, (width - 1,) * 2]), height, width)
    if not flat.any():
        return None
    from scipy.ndimage import binary_propagation, label

    def like(area: np.ndarray) -> np.ndarray:
        return np.logical_and.reduce([np.isin(plane, np.unique(plane[area])) for plane in planes])

    # A pixel beside the area speaks for chance if it has the area's value, ties with a neighbour, or lies alone in it.
    ties = np.pad(across, [(0, 0), (0, 1)]) / np.float32(2) + np.pad(down, [(0, 1), (0, 0)]) / np.float32(2)
    chance = np.maximum(ties, like(flat) | (blurred(flat, box_taps(3)) > 0.7))
    doubt, areas = (5 * chance - 1) * ~flat, label(flat)[0]
    beside_noise = (np.bincount(areas[flat], blurred(doubt, _RIM)[flat]) < 0)[areas]
    if beside_noise.any():
        # This reaches the tips that are too thin to hold a flat shape.
        beside_noise = binary_propagation(beside_noise, mask=like(beside_noise) & (blurred(doubt, _SURROUNDINGS) < 0))
    return beside_noise | (blurred(~flat, _SURROUNDINGS) == 0), beside_noise


def free_of_saturation(planes: np.ndarray) -> np.ndarray:
    """False at the greatest value if several pixels have it. One colour of a mosaic saturates with no flat area."""
    at_top = planes == np.fmax.reduce(planes, axis=None)
    return ~at_top if np.count_nonzero(at_top) >= _SATURATED_PIXELS else np.ones(planes.shape, bool)


def without_outliers(
    images: np.ndarray, deviation: np.ndarray | float, *, cold: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A copy of `images` (N, H, W) with each outlier replaced by its neighbours' median, and where they were.

    An outlier stands far beyond both the noise and its neighbours' spread, so a star with any width is none.
    If the noise is `cold`, its own dark specks are replaced too, but are not outliers.
    """
    framed = np.pad(images, [(0, 0), (1, 1), (1, 1)], "reflect")
    beside = framed[:, :-2, 1:-1] + framed[:, 2:, 1:-1] + framed[:, 1:-1, :-2] + framed[:, 1:-1, 2:]
    flat = np.flatnonzero(np.abs(images - beside / 4) > (2 if cold else 4) * deviation)
    image, row, column = suspects = np.unravel_index(flat, images.shape)
    # A second outlier may lie beside the first, so the most extreme neighbour on each side does not count.
    ranked = np.sort(
        framed[image[:, None], row[:, None] + 1 + _NEIGHBOURS[:, 0], column[:, None] + 1 + _NEIGHBOURS[:, 1]]
    )
    low, high, values = ranked[:, 1], ranked[:, -2], images[suspects]
    sigmas = np.broadcast_to(deviation, images.shape)[suspects]
    margin = 3 * sigmas + 2 * (high - low)
    found = (values > high + margin) | (values < low - margin - cold * 6 * sigmas)
    replaced = found | (cold & (values < low - sigmas - (high - low) / 2))
    mended, outliers = images.copy(), np.zeros(images.shape, bool)
    outliers[suspects], mended[suspects] = found, np.where(replaced, ranked[:, 3:5].mean(axis=1), values)
    return mended, outliers
