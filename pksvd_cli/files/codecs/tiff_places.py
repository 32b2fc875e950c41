"""The tags that tie pixels to places in the world, moved to suit a crop."""

import re

from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_tags import Directory

_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION, _RATIONAL_POLYNOMIALS = 33550, 33922, 34264, 50844


def moved(directory: Directory, left: int, top: int) -> Directory:
    """For a picture that now starts at this column and row of the old one."""
    numbers = {
        code: list(tag.value)
        for code, tag in tags.only(
            directory, (_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION, _RATIONAL_POLYNOMIALS)
        ).items()
    }
    points, scale = numbers.get(_TIEPOINTS, []), numbers.get(_PIXEL_SCALE, [])
    if len(points) == 6 and len(scale) >= 2:
        # Many readers take a lone tiepoint to be the corner, so its place in the world moves, and not its pixel.
        points[3], points[4] = points[3] + left * scale[0], points[4] - top * scale[1]
    else:
        points[0::6], points[1::6] = [x - left for x in points[0::6]], [y - top for y in points[1::6]]
    if len(matrix := numbers.get(_TRANSFORMATION, [])) == 16:
        for row in (0, 4, 8):
            matrix[row + 3] += left * matrix[row] + top * matrix[row + 1]
    if len(polynomials := numbers.get(_RATIONAL_POLYNOMIALS, [])) > 3:
        polynomials[2:4] = polynomials[2] - top, polynomials[3] - left
    directory = directory | {code: directory[code]._replace(value=tuple(values)) for code, values in numbers.items()}
    if (description := tags.text(directory, tags.DESCRIPTION)).startswith(b"ImageJ="):
        shifts = {b"x": left, b"y": top}
        description = re.sub(
            rb"(?m)^([xy])origin=(-?[\d.]+)$",
            lambda line: b"%borigin=%r" % (line[1], float(line[2]) - shifts[line[1]]),
            description,
        )
        directory[tags.DESCRIPTION] = tags.Tag(tags.ASCII, description)
    return directory
