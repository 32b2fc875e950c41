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
    """(H, W, 3) uint8: the atoms in reading order, each at full contrast, and framed in its group's colour.

    The planes of an atom stand side by side. Atoms that are not square patches are drawn as rows.
    """
    order = by_popularity(dictionary)
    frames = np.tile(np.array(_LINE_COLOUR, np.uint8), (dictionary.size, 1))
    if by_group:
        if dictionary.groups is None:
            raise InputError("this dictionary has no groups; only --method subksvd makes them")
        ranks = np.unique(dictionary.groups, return_inverse=True)[1]
        order = order[np.argsort(ranks[order], kind="stable")]
        frames = _GROUP_COLOURS[ranks[order] % len(_GROUP_COLOURS)]

    atoms = dictionary.atoms[order]
    shades = np.rint(127.5 + 127.5 * atoms / np.abs(atoms).max(axis=1, keepdims=True)).astype(np.uint8)
    side = dictionary.patch_size
    height, width = (side, dictionary.patch_depth * side) if side else (1, atoms.shape[1])
    if side:
        shades = shades.reshape(len(atoms), -1, side, side).swapaxes(1, 2)
    columns = math.ceil(math.sqrt(len(atoms) * (height + 1) / (width + 1)))
    rows = math.ceil(len(atoms) / columns)

    # Each value becomes a block of `zoom` pixels, so that the frames can be thinner than one value.
    zoom = zoom if atoms.size <= 1 << 18 else 1
    tiles = shades.reshape(-1, height, width, 1).repeat(zoom, axis=1).repeat(zoom, axis=2)
    border = 2 if by_group else 1
    cell_shape = (height * zoom + 2 * border, width * zoom + 2 * border, 3)
    cells = np.full((rows * columns, *cell_shape), _LINE_COLOUR, np.uint8)
    cells[: len(atoms)] = frames[:, None, None]
    cells[: len(atoms), border:-border, border:-border] = tiles
    grid = cells.reshape(rows, columns, *cells.shape[1:]).swapaxes(1, 2)
    return grid.reshape(rows * cells.shape[1], columns * cells.shape[2], 3)
