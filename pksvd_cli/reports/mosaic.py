"""A dictionary's atoms as one picture."""

import math

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.sparse.dictionary import Dictionary

_LINE_COLOUR = (24, 28, 36)
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_GROUP_COLOURS = np.array(
    [(0, 114, 178), (230, 159, 0), (0, 158, 115), (204, 121, 167), (86, 180, 233), (213, 94, 0)], np.uint8
)
_MID_GREY = 127.5
# A dictionary with more values than this is not enlarged.
_MAX_VALUES_TO_ZOOM = 2**18


def by_popularity(dictionary: Dictionary) -> np.ndarray:
    """Atom numbers, the most used first. A dictionary that records no use keeps its order."""
    if dictionary.usage is not None:
        use = dictionary.usage.astype(np.float64)
    elif dictionary.popularity is not None:
        use = dictionary.popularity.sum(axis=0, dtype=np.float64)
    else:
        use = np.zeros(dictionary.size)
    if dictionary.fixed_dc:
        use[0] = np.inf
    return np.argsort(-use, kind="stable")


def atom_mosaic(dictionary: Dictionary, *, by_group: bool = False, zoom: int = 4) -> np.ndarray:
    """Draw the atoms in reading order, the most used first, each at full contrast.

    The planes of a 3-D atom stand side by side. Atoms that are not square patches are drawn as rows.

    Parameters
    ----------
    dictionary : Dictionary
        The atoms.
    by_group : bool
        Keep each group of sub-clustering K-SVD together, and frame its atoms in one colour.
    zoom : int
        The side in pixels of the block that one value becomes, so that the frames can be thinner than a value.

    Returns
    -------
    ndarray of uint8, shape (height, width, 3)
    """
    order = by_popularity(dictionary)
    if by_group:
        order, frame_colours = _in_groups(dictionary, order)
        border = 2
    else:
        frame_colours = np.full((dictionary.size, 3), _LINE_COLOUR, np.uint8)
        border = 1

    patches = _grey_patches(dictionary, order)
    count, height, width = patches.shape
    # This many columns make the picture about square.
    columns = math.ceil(math.sqrt(count * (height + 1) / (width + 1)))
    if patches.size <= _MAX_VALUES_TO_ZOOM:
        patches = patches.repeat(zoom, axis=1).repeat(zoom, axis=2)
    return _framed_grid(patches, frame_colours, border, columns)


def _in_groups(dictionary: Dictionary, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The atom numbers `order` sorted by group, and the (K, 3) colour of each one's group."""
    if dictionary.groups is None:
        raise InputError("this dictionary has no groups; only --method subksvd makes them")
    _, group_numbers = np.unique(dictionary.groups, return_inverse=True)
    order = order[np.argsort(group_numbers[order], kind="stable")]
    return order, _GROUP_COLOURS[group_numbers[order] % len(_GROUP_COLOURS)]


def _grey_patches(dictionary: Dictionary, order: np.ndarray) -> np.ndarray:
    """(K, height, width) uint8, in which 0 is mid-grey and each atom's largest magnitude is black or white."""
    atoms = dictionary.atoms[order]
    peaks = np.abs(atoms).max(axis=1, keepdims=True)
    levels = np.rint(_MID_GREY + _MID_GREY * atoms / peaks).astype(np.uint8)
    side = dictionary.patch_size
    if not side:
        return levels[:, None, :]
    planes = levels.reshape(len(atoms), dictionary.patch_depth, side, side)
    return planes.swapaxes(1, 2).reshape(len(atoms), side, dictionary.patch_depth * side)


def _framed_grid(patches: np.ndarray, frame_colours: np.ndarray, border: int, columns: int) -> np.ndarray:
    """Grey (K, height, width) patches, each within `border` pixels of its colour, as one RGB picture."""
    count, height, width = patches.shape
    rows = math.ceil(count / columns)
    cell_height = height + 2 * border
    cell_width = width + 2 * border
    cells = np.full((rows * columns, cell_height, cell_width, 3), _LINE_COLOUR, np.uint8)
    cells[:count] = frame_colours[:, None, None]
    cells[:count, border:-border, border:-border] = patches[..., None]
    grid = cells.reshape(rows, columns, cell_height, cell_width, 3).swapaxes(1, 2)
    return grid.reshape(rows * cell_height, columns * cell_width, 3)
