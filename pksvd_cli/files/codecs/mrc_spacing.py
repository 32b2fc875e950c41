"""The voxel size in an MRC header: the cell's sides in ångströms, over the number of samples along each."""

from typing import Any

import numpy as np

from pksvd_cli.volume.volume import Spacing

USUAL_AXES = (1, 2, 3)
_ANGSTROMS = {
    "picometer": 1e-2,
    "angstrom": 1.0,
    "nanometer": 10.0,
    "micrometer": 1e4,
    "millimeter": 1e7,
    "centimeter": 1e8,
    "meter": 1e10,
}


def cell_axes(fields: Any) -> list[str]:
    """The side of the cell ("x", "y" or "z") along which the columns, the rows and the sections are counted."""
    numbers = (int(fields.mapc), int(fields.mapr), int(fields.maps))
    if tuple(sorted(numbers)) != USUAL_AXES:
        numbers = USUAL_AXES
    return ["xyz"[number - 1] for number in numbers]


def read_spacing(fields: Any, axes: str) -> Spacing:
    """The steps along those of X, Y and Z that are among `axes`. A cell of 0 means that they are unknown."""
    spacing = {}
    for letter, side in zip("XYZ", cell_axes(fields), strict=True):
        length = float(fields.cella[side])
        samples = int(fields[f"m{side}"])
        if letter in axes and samples > 0 and 0 < length < np.inf:
            # The header has single precision, so any further digits are only its rounding.
            spacing[letter] = (float(f"{length / samples:.7g}"), "angstrom")
    return spacing


def write_spacing(fields: Any, spacing: Spacing, axes: str) -> list[str]:
    """Set the cell of a new header along `axes`. Returns a note on other steps, and on those in no known length."""
    lost = []
    for letter, (size, unit) in spacing.items():
        if letter in axes and unit in _ANGSTROMS:
            side = letter.lower()
            fields.cella[side] = size * _ANGSTROMS[unit] * int(fields[f"m{side}"])
        else:
            lost.append(letter)
    if not lost:
        return []
    return [f"left out, as MRC has no place for it: the step along {', '.join(lost)}"]
