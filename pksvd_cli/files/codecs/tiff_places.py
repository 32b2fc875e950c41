"""The tags that tie pixels to places in the world, moved to suit a crop."""

import re

from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_tags import Directory

_DOUBLE = 12
_PIXEL_SCALE = 33550
_TIEPOINTS = 33922
_TRANSFORMATION = 34264
_RATIONAL_POLYNOMIALS = 50844
_IMAGEJ_ORIGIN = re.compile(rb"(?m)^([xy])origin=(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)$")


def moved(directory: Directory, left: int, top: int) -> Directory:
    """For a picture that now starts at this column and row of the old one."""
    directory = directory | _moved_geotiff(directory, left, top)
    description = tags.text(directory, tags.DESCRIPTION)
    if description.startswith(b"ImageJ="):
        shifts = {b"x": left, b"y": top}
        description = _IMAGEJ_ORIGIN.sub(
            lambda line: b"%borigin=%r" % (line[1], float(line[2]) - shifts[line[1]]), description
        )
        directory[tags.DESCRIPTION] = tags.Tag(tags.ASCII, description)
    return directory


def _moved_geotiff(directory: Directory, left: int, top: int) -> Directory:
    geotiff = tags.only(directory, (_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION, _RATIONAL_POLYNOMIALS))
    numbers = {code: tags.numbers(tag) for code, tag in geotiff.items() if not isinstance(tag.value, bytes)}
    points = numbers.get(_TIEPOINTS, [])
    scale = numbers.get(_PIXEL_SCALE, [])
    if len(points) == 6 and len(scale) >= 2:
        # Many readers take a lone tiepoint to be the corner, so its place in the world moves, and not its pixel.
        points[3] += left * scale[0]
        points[4] -= top * scale[1]
    else:
        points[0::6] = [x - left for x in points[0::6]]
        points[1::6] = [y - top for y in points[1::6]]
    matrix = numbers.get(_TRANSFORMATION, [])
    if len(matrix) == 16:
        for row in (0, 4, 8):
            matrix[row + 3] += left * matrix[row] + top * matrix[row + 1]
    polynomials = numbers.get(_RATIONAL_POLYNOMIALS, [])
    if len(polynomials) > 3:
        polynomials[2] -= top
        polynomials[3] -= left
    # The standard asks for doubles, and another type might not hold the new values.
    return {code: tags.Tag(_DOUBLE, tuple(values)) for code, values in numbers.items()}
